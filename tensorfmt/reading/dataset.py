"""Reads a built dataset, from a disk or a bucket."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array, no_rows
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.reading.arrays import Ragged, sample_at, stack_batch
from tensorfmt.reading.chunks import Chunks
from tensorfmt.reading.epoch import WINDOW_BYTES, Epoch, Options
from tensorfmt.reading.schedule import Uneven
from tensorfmt.recordio import Records
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.versions.manifest import Version, find_version, open_version


class Dataset:
    """One split of one version. It stays on that version, and can be pickled and forked."""

    def __init__(self, stored: Version, split: str, fields: Sequence[str] | None = None) -> None:
        if split not in stored.manifest.splits:
            remedy = suggest(split, stored.manifest.splits)
            raise UsageError(f"there is no split {split!r}", path=stored.url, remedy=remedy)
        self._stored, self._files = stored, stored.manifest.splits[split]
        self.url, self.version, self.split = stored.url, stored.manifest.version, split
        self.fields = [fields] if isinstance(fields, str) else fields
        self.codec = SampleCodec(stored.schema)
        self.schema = stored.schema if self.fields is None else self.codec.schema_of(self.fields)
        self.chunks = Chunks(stored.url, self._files)
        self.chunk_bytes: int = stored.manifest.spec["shards"]["chunk"]
        stored_bytes = sum(entry.bytes for entry in self._files.records)
        self.sample_bytes = max(stored_bytes // len(self), self.codec.least_bytes, 1)  # roughly
        self.shards = [stored.url_of(entry) for entry in self._files.records]
        self.batch_files = [stored.url_of(entry) for entry in self._files.batches]
        self._last: tuple[range, Records | None] = range(0), None

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (Version(self.url, self._stored.manifest), self.split, self.fields)

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.url}, split {self.split}: {len(self):,} rows of {self.schema.names}>"
        )

    def __len__(self) -> int:
        return self._files.rows

    def __getitem__(self, where: int | slice | Sequence[int] | Array) -> dict[str, Any]:
        """One sample; or, for several positions, the samples stacked as in ``batches``."""
        if isinstance(where, slice):
            return stack_batch(self.take(np.arange(*where.indices(len(self)))))
        if np.ndim(where):
            return stack_batch(self.take(where))  # type: ignore[arg-type]
        return sample_at(self.take([operator.index(where)]), 0)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (sample_at(b, row) for b in self.arrow_batches() for row in range(len(b)))

    def take(self, positions: Sequence[int] | Array) -> pa.RecordBatch:
        """These rows in this order, fetching only the chunks that hold them."""
        wanted = np.asarray(positions)
        if not wanted.size:
            return no_rows(self.schema)
        if wanted.dtype.kind not in "iu" or wanted.ndim != 1:
            raise TypeError("positions are a flat sequence of integers")
        if not -len(self) <= int(wanted.min()) <= int(wanted.max()) < len(self):
            raise IndexError(f"a position is outside the split's {len(self):,} rows")
        wanted = wanted.astype(np.int64) % len(self)
        held, records = self._last  # neighbours are often asked for one by one
        if records and int(wanted.min()) in held and int(wanted.max()) in held:
            return self.codec.decode(records, self.url, self.fields, wanted - held.start)
        order = np.argsort(wanted, kind="stable")
        table = self.chunks.table(wanted)
        numbers = np.searchsorted(table[:, 3], wanted[order], side="right") - 1
        needed, starts = np.unique(numbers, return_index=True)
        parts = []
        for (*_, first, count), records, rows in zip(
            table[needed].tolist(),
            self.chunks.read(table[needed]),
            np.split(wanted[order], starts[1:]),
            strict=True,
        ):
            parts.append(self.codec.decode(records, self.url, self.fields, rows - first))
            self._last = range(first, first + count), records
        batch = pa.concat_batches(parts)
        return batch if (np.diff(order) > 0).all() else batch.take(np.argsort(order))

    def arrow_batches(self) -> Iterator[pa.RecordBatch]:
        """All rows in their stored order, a chunk at a time."""
        for records in self.chunks.read(self.chunks.table()):
            yield self.codec.decode(records, self.url, self.fields)

    def batches(
        self,
        size: int,
        *,
        seed: int | None = None,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        uneven: Uneven = "error",
        ragged: Ragged = "offsets",
        window: int | str = WINDOW_BYTES,
        state: Mapping[str, Any] | None = None,
    ) -> Epoch:
        """One epoch of NumPy batches: shuffled if there is a ``seed``, and resumed from ``state``.

        Ranks get disjoint samples and equally many batches. Where smaller last batches cannot
        achieve that, ``uneven`` must say whether to drop or to repeat samples.
        """
        given = {"size": size, "seed": seed, "epoch": epoch, "rank": rank, "world_size": world_size}
        return Epoch(
            self,
            Options.parse(given | {"uneven": uneven, "ragged": ragged, "window": window}),
            state,
        )


def open_dataset(
    location: storage.Location, split: str = ONLY_SPLIT, fields: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset's current version, or the one version that ``location`` names."""
    return Dataset(open_version(location), split, fields)


def dataset_at(path: str) -> Version | None:
    """For commands that take datasets and files alike."""
    return None if "*" in path else find_version(path)


def files_of(path: str, split: str | None) -> str | list[str]:
    """The shards of a split if ``path`` is a dataset, and otherwise ``path`` itself."""
    if version := dataset_at(path):
        return Dataset(version, split or ONLY_SPLIT).shards
    if split:
        raise UsageError("this is not a dataset", path=path, remedy="Leave --split out")
    return path
