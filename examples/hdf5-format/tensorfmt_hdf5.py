"""HDF5 for tensorfmt. Each dataset of a group is a column, whose first axis counts rows."""

from contextlib import contextmanager
from functools import cached_property

import h5py

from tensorfmt import DataError, columns
from tensorfmt.formats import START, Block, Format, Reader, SeekPoint, Settings, Survey

BLOCK_BYTES = 2 << 20


class Options(Settings):
    group: str = "/"
    datasets: tuple[str, ...] = ()  # by default, all of the group


class Hdf5Reader(Reader[Options]):
    splittable = True

    def _refusal(self, cause, remedy="Choose others with the options `group` and `datasets`"):
        return DataError(cause, path=self.source.url, remedy=remedy)

    @contextmanager
    def _datasets(self):
        """Read through the source's stream, so that files in a bucket work too."""
        try:
            with self.source.open() as stream, h5py.File(stream) as file:
                group = self._member(file, self.options.group, h5py.Group)
                names = self.options.datasets or [
                    name for name in group if group.get(name, getclass=True) is h5py.Dataset
                ]
                yield {name: self._member(group, name, h5py.Dataset) for name in names}
        except OSError as failure:
            raise self._refusal(f"not a whole HDF5 file ({failure})", "Copy it again") from None

    def _member(self, group, name, kind):
        if not isinstance(found := group.get(name), kind):
            raise self._refusal(f"there is no {kind.__name__.lower()} {name!r}")
        # Their values lie in other files, whose changes a build would not see.
        if kind is h5py.Dataset and (found.external or found.is_virtual):
            raise self._refusal(f"{name!r} is stored outside the file")
        return found

    @cached_property
    def _layout(self):
        """The schema, the number of rows, and the bytes of one row."""
        with self._datasets() as datasets:
            for name, dataset in datasets.items():
                if not dataset.shape or dataset.dtype.name not in columns.DTYPE_NAMES:
                    raise self._refusal(f"{name!r} does not hold rows of numbers")
            if len(counts := {len(dataset) for dataset in datasets.values()}) != 1:
                raise self._refusal("the datasets are none, or differ in their number of rows")
            empty = {name: columns.from_numpy(dataset[:0]) for name, dataset in datasets.items()}
            rows, size = counts.pop(), sum(dataset.nbytes for dataset in datasets.values())
        return columns.batch_of(empty).schema, rows, size // max(rows, 1) + 1

    @property
    def schema(self):
        return self._layout[0]

    def known_rows(self):
        return self._layout[1]

    def survey(self, step):
        _, rows, row_bytes = self._layout
        step_rows = step // row_bytes + 1
        return Survey(rows, [START, *map(SeekPoint, range(step_rows, rows, step_rows))])

    def blocks(self, start=START):
        _, rows, row_bytes = self._layout
        step_rows = BLOCK_BYTES // row_bytes + 1
        with self._datasets() as datasets:
            for first in range(start.row, rows, step_rows):
                part = slice(first, first + step_rows)
                arrays = {name: columns.from_numpy(data[part]) for name, data in datasets.items()}
                yield Block(columns.batch_of(arrays))


FORMAT = Format(Hdf5Reader, Options, suffixes=(".h5", ".hdf5"), typed_header=True)
