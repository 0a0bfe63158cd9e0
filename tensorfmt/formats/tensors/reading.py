"""What all tensor formats share when reading: a flat run of values becomes rows of one column.

A format subclasses ``TensorReader``, says what its files state (``stored``) and yields their values
in ``runs``. Shapes, rows, bad rows, seek points, threads and the check of the count are done here.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError, TransientError, UsageError
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, Reader, SeekPoint, Survey
from tensorfmt.formats.tensors import shapes
from tensorfmt.formats.tensors.values import Decoded, Flaw, ValueBlock, decode, join, whole_rows
from tensorfmt.limits import MAX_RANK, MAX_RECORD_BYTES
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.settings import Settings

RANK_0 = {b"rank": b"0"}  # the metadata of a column whose one row is a whole tensor without axes
_SAMPLE_BYTES = 256 << 10


Axis = Annotated[int, pydantic.Field(ge=-1, strict=True)]


class TensorOptions(Settings):
    name: str = pydantic.Field("tensor", min_length=1)
    dtype: str | None = None
    shape: tuple[Axis, ...] | None = pydantic.Field(None, max_length=MAX_RANK)
    per_file: bool = False

    @pydantic.field_validator("dtype")
    @classmethod
    def _known_dtype(cls, name: str | None) -> str | None:
        try:
            return name if name is None else columns.dtype_name(columns.dtype_named(name))
        except UsageError as failure:
            raise ValueError(f"{failure.cause}. {failure.remedy}") from None

    @pydantic.model_validator(mode="after")
    def _one_unknown_axis(self) -> "TensorOptions":
        if not self.per_file and (self.shape or ()).count(-1) > 1:
            raise ValueError("only one axis of `shape` can be -1. State the others")
        return self


class RawOptions(TensorOptions):
    """For formats that store neither type nor shape."""

    dtype: str = pydantic.Field(
        description="The files store no type, so state it", examples=["float32"]
    )

    @pydantic.model_validator(mode="after")
    def _one_varying_axis(self) -> "RawOptions":
        if (self.shape or ()).count(-1) > 1:
            raise ValueError("the files store no shape, so only one axis can be -1. State the rest")
        return self


class StatedLayout(NamedTuple):
    """What a file states about itself."""

    dtype: DType | None = None
    shape: Shape | None = None
    offset: int = 0  # of its first value


class TensorReader(Reader[TensorOptions]):
    splittable = True

    @property
    def stored(self) -> StatedLayout:
        """Override it with a ``cached`` property where files have a header."""
        return StatedLayout()

    @abstractmethod
    def runs(self, offset: int, size: int) -> Iterator[ValueBlock]:
        """The values from ``offset`` to the end, about ``size`` bytes of the file at a time."""

    @abstractmethod
    def most_values(self) -> int:
        """How many values fit in the file's size, were it not compressed."""

    def tally(self, size: int) -> Iterable[tuple[int, int]]:
        """The offset and length of every run. Override it where that can be known faster."""
        return (run[:2] for run in self.runs(self.stored.offset, size))

    def default_shape(self) -> Shape:
        """For a file that stores none, if the user states none."""
        return (-1,)

    def known_count(self) -> int | None:
        """How many values there must be, where that takes no pass over the file."""
        shape = self.options.shape if self.stored.shape is None else self.stored.shape
        return None if shape is None or -1 in shape else math.prod(shape)

    @cached
    def count(self) -> int:
        """How many values there are, by a pass over the file."""
        return self._count_values()

    def _count_values(self) -> int:
        return sum(length for _, length in self.tally(BLOCK_BYTES))

    @cached
    def dtype(self) -> DType:
        stored, stated = self.stored.dtype, self.options.dtype
        if stored is None:
            if stated is None:
                raise UsageError(
                    "the file stores no type", path=self.source.url, remedy="State `dtype`"
                )
            return columns.dtype_named(stated)
        shapes.check_dtype(stored, stated, self.source.url)
        return stored

    @cached
    def _pattern(self) -> Shape:
        """The whole tensor's shape, perhaps with -1."""
        shape = self.stored.shape if self.options.shape is None else self.options.shape
        return self.default_shape() if shape is None else shape

    def shape_for(self, count: int) -> Shape:
        """The whole tensor's shape, or an error if it cannot have ``count`` values."""
        return shapes.resolve(self._pattern, self.stored.shape, count, self.source.url)

    @cached
    def _checked_count(self) -> int | None:
        """``known_count``, checked against the file's size and the stated shape."""
        count = self.known_count()
        if count is not None:
            self.shape_for(count)
            if not self.source.compressed and count > self.most_values():
                self.shape_for(self._count_values())
        return count

    @cached
    def _row_shape(self) -> Shape:
        count = self._checked_count
        if self.options.per_file or -1 not in self._pattern[1:]:
            shape = self._pattern if self.options.per_file else self._pattern[1:]
        else:
            shape = self.shape_for(self.count if count is None else count)[1:]
        self._check_row_size(math.prod(max(axis, 1) for axis in shape))
        return shape

    def _check_row_size(self, values: int) -> None:
        if values * self.dtype.itemsize > MAX_RECORD_BYTES:
            raise DataError(
                f"one row would take more than {MAX_RECORD_BYTES:,} bytes",
                path=self.source.url,
                remedy="State a `shape` whose first axis counts smaller rows",
            )

    @cached
    def schema(self) -> pa.Schema:
        type_ = columns.type_of(self.dtype, self._row_shape)
        metadata = None if self._pattern or self.options.per_file else RANK_0
        return pa.schema([pa.field(self.options.name, type_, False, metadata)])

    def _rows_for(self, count: int) -> int:
        return math.prod(self.shape_for(count)[:1])

    def known_rows(self) -> int | None:
        if self.options.per_file:
            return 1
        return None if self._checked_count is None else self._rows_for(self._checked_count)

    def estimate_rows(self) -> int:
        if (rows := self.known_rows()) is not None:
            return rows
        runs = self.runs(self.stored.offset, _SAMPLE_BYTES)
        first, second = next(runs, None), next(runs, None)
        count = first.length if first else 0
        if first and second:
            count = count * self.source.estimate_unpacked_size() // (second.offset - first.offset)
        return count // max(math.prod(self._row_shape), 1)

    def survey(self, step: int) -> Survey:
        """It checks all but the values themselves, so ranges need not see the whole file."""
        width, rows = math.prod(self._row_shape), self.known_rows()
        whole = self.options.per_file or self.source.compressed or not 0 < step < self.source.size
        if (whole or not width) and rows is not None:
            return Survey(rows)
        seek_points, index = [START], 0
        for offset, length in self.tally(min(max(step // 4, 1), BLOCK_BYTES)):
            skip = -index % max(width, 1)
            if not whole and index and skip < length and offset - seek_points[-1].offset >= step:
                seek_points.append(SeekPoint((index + skip) // width, offset, skip))
            index += length
        return Survey(self._rows_for(index), seek_points)

    def details(self) -> dict[str, Any]:
        return {} if self.stored.shape is None else {"shape": list(self.stored.shape)}

    def _checked_runs(self, offset: int, index: int) -> Iterator[tuple[int, ValueBlock]]:
        """Each run with its first value's index. The last waits until the count is seen to hold."""
        promised, last = self._checked_count, None
        size = BLOCK_BYTES if self.source.compressed else min(BLOCK_BYTES, self.source.size)
        for run in self.runs(offset or self.stored.offset, size):
            if promised is None or index + run.length < promised:
                yield index, run
            elif last is None:
                last = index, run
            index += run.length
        self.shape_for(index)
        if last:
            yield last

    def _whole(self) -> tuple[Array, Flaw | None]:
        """All values in their shape, and the first flaw."""
        count = None if self.source.compressed else self._checked_count
        if count is None and not self.source.compressed and self.source.size > BLOCK_BYTES:
            count = self.count  # cheaper than joining the parts, and half the memory
        if self.options.per_file:
            self._check_row_size(count or 0)
        values = None if count is None else columns.empty(count, self.dtype)

        def decode_run(item: tuple[int, ValueBlock]) -> Decoded:
            index, run = item
            if self.options.per_file:
                self._check_row_size(index + run.length)
            if values is None:
                return decode(index, run, columns.empty(run.length, self.dtype), 1)
            if index + run.length > len(values):
                raise TransientError("the file changed", path=self.source.url, remedy="Run again")
            return decode(index, run, values[index : index + run.length], 1)

        parts, flaw = [], None
        for part, flaws in map_ahead(decode_run, self._checked_runs(0, 0), self._useful_threads):
            parts.append(part)
            if (flaw := flaw or next(flaws, None)) and not self.options.per_file:
                return part, flaw
        found = sum(map(len, parts))
        flat = join(parts, self.dtype) if values is None else values[:found]
        return flat.reshape(self.shape_for(found)), flaw

    @property
    def _useful_threads(self) -> int:
        return self.threads if self.source.size > BLOCK_BYTES else 1

    def array(self) -> Array:
        """The whole tensor, writable. Unlike a row, it can have any size."""
        values, flaw = self._whole()
        if flaw:
            _, cause, remedy = flaw.describe()
            raise DataError(cause, path=self.source.url, remedy=remedy)
        return values

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        width = math.prod(self._row_shape)
        if self.options.per_file:
            values, flaw = self._whole()
            bad_rows = [BadRow(0, "", *flaw.describe())] if flaw else []
            yield Block(self._batch(shapes.one_row(values, self._row_shape)), bad_rows)
        elif width:
            yield from self._row_blocks(start, width)
        elif len(values := self.array()):
            yield Block(self._batch(columns.from_numpy(values)))

    def _batch(self, column: pa.Array) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([column], schema=self.schema)

    def _row_blocks(self, start: SeekPoint, width: int) -> Iterator[Block]:
        def decode_run(item: tuple[int, ValueBlock]) -> Decoded:
            return decode(*item, columns.empty(item[1].length, self.dtype), width)

        runs = self._checked_runs(start.offset, start.row * width - start.extra)
        parts = map_ahead(decode_run, runs, self._useful_threads)
        for values, bad_rows in whole_rows(parts, start, width):
            column = columns.from_numpy(values.reshape(-1, *self._row_shape))
            yield Block(self._batch(column), bad_rows)
