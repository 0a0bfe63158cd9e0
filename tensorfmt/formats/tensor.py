"""What all tensor formats share when reading: a flat run of values becomes rows of one column.

A format subclasses ``TensorReader``, says what its files state (``stored``) and yields their values
in ``runs``. The shape's arithmetic, rows, faults, marks, threads and the count check are done here.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.errors import DataError, TransientError, UsageError
from tensorfmt.formats import shapes
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, Fault, Mark, Reader, Survey
from tensorfmt.limits import MAX_RANK, MAX_RECORD_BYTES
from tensorfmt.parallel import map_ahead
from tensorfmt.settings import Settings

RANK_0 = {b"rank": b"0"}  # the metadata of a column whose one row is a whole tensor without axes
_FAULTS_A_BLOCK = 1000  # each takes a while to put into words, and often the first is enough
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

    dtype: str

    @pydantic.model_validator(mode="after")
    def _one_varying_axis(self) -> "RawOptions":
        if (self.shape or ()).count(-1) > 1:
            raise ValueError("the files store no shape, so only one axis can be -1. State the rest")
        return self


class Stored(NamedTuple):
    """What a file states about itself."""

    dtype: DType | None = None
    shape: Shape | None = None
    offset: int = 0  # of its first value


class Flaws(NamedTuple):
    """Values that could not be read."""

    indices: Array  # rising, within their run
    describe: Callable[[int], tuple[str, str, str]]  # text, what follows "value N ", remedy


class Run(NamedTuple):
    """Consecutive values, counted but not yet decoded."""

    offset: int  # where `runs` could start with them
    length: int
    fill: Callable[[Array], Flaws | None]  # decodes them; may be called late and in any thread


class _Flaw(NamedTuple):
    row: int
    describe: Callable[[], tuple[str, str, str]]


class TensorReader(Reader[TensorOptions]):
    splittable = True

    @property
    def stored(self) -> Stored:
        """Override it with a ``cached_property`` where files have a header."""
        return Stored()

    @abstractmethod
    def runs(self, offset: int, size: int) -> Iterator[Run]:
        """The values from ``offset`` to the end, about ``size`` bytes of the file at a time."""

    @abstractmethod
    def most_values(self) -> int:
        """How many values fit in the file's size, were it not gzipped."""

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

    @cached_property
    def count(self) -> int:
        """How many values there are, by a pass over the file."""
        return self._count_again()

    def _count_again(self) -> int:
        return sum(length for _, length in self.tally(BLOCK_BYTES))

    @cached_property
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

    @cached_property
    def _pattern(self) -> Shape:
        """The whole tensor's shape, perhaps with -1."""
        shape = self.stored.shape if self.options.shape is None else self.options.shape
        return self.default_shape() if shape is None else shape

    def shape_for(self, count: int) -> Shape:
        """The whole tensor's shape, or an error if it cannot have ``count`` values."""
        return shapes.resolve(self._pattern, self.stored.shape, count, self.source.url)

    @cached_property
    def _promised(self) -> int | None:
        """``known_count``, once it is seen to fit the file and the stated shape."""
        count = self.known_count()
        if count is not None:
            self.shape_for(count)
            if not self.source.gzipped and count > self.most_values():
                self.shape_for(self._count_again())
        return count

    @cached_property
    def _row_shape(self) -> Shape:
        count = self._promised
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

    @cached_property
    def schema(self) -> pa.Schema:
        type_ = columns.type_of(self.dtype, self._row_shape)
        metadata = None if self._pattern or self.options.per_file else RANK_0
        return pa.schema([pa.field(self.options.name, type_, False, metadata)])

    def _rows_for(self, count: int) -> int:
        return math.prod(self.shape_for(count)[:1])

    def known_rows(self) -> int | None:
        if self.options.per_file:
            return 1
        return None if self._promised is None else self._rows_for(self._promised)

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
        whole = (
            self.options.per_file or self.source.gzipped or step >= self.source.size or not width
        )
        if whole and rows is not None:
            return Survey(rows)
        marks, index = [START], 0
        for offset, length in self.tally(min(max(step // 4, 1), BLOCK_BYTES)):
            skip = 0 if whole else -index % width
            if not whole and index and skip < length and offset - marks[-1].offset >= step:
                marks.append(Mark((index + skip) // width, offset, skip))
            index += length
        return Survey(self._rows_for(index), marks)

    def details(self) -> dict[str, Any]:
        return {} if self.stored.shape is None else {"shape": list(self.stored.shape)}

    def _checked_runs(self, offset: int, index: int) -> Iterator[tuple[int, Run]]:
        """Each run with its first value's index. The last waits until the count is seen to hold."""
        promised, last = self._promised, None
        size = BLOCK_BYTES if self.source.gzipped else min(BLOCK_BYTES, self.source.size)
        for run in self.runs(offset or self.stored.offset, size):
            if promised is None or index + run.length < promised:
                yield index, run
            elif last is None:
                last = index, run
            index += run.length
        self.shape_for(index)
        if last:
            yield last

    def _decode(
        self, index: int, run: Run, out: Array, width: int
    ) -> tuple[Array, Iterator[_Flaw]]:
        """The values, and the first flaw in each row of ``width`` of them."""
        flaws = run.fill(out)
        if out.dtype == np.bool_ and flaws is None:
            flaws = _non_bools(out.view(np.uint8))
        columns.clear_padding(out)
        return out, iter(()) if flaws is None else _first_flaws(flaws, index, width)

    def _whole(self, allocate: Callable[[int, DType], Array]) -> tuple[Array, _Flaw | None]:
        """All values in their shape, and the first flaw."""
        count = None if self.source.gzipped else self._promised
        if count is None and not self.source.gzipped and self.source.size > BLOCK_BYTES:
            count = self.count  # cheaper than joining the parts, and half the memory
        if self.options.per_file:
            self._check_row_size(count or 0)
        values = None if count is None else allocate(count, self.dtype)

        def decode(item: tuple[int, Run]) -> tuple[Array, Iterator[_Flaw]]:
            index, run = item
            if self.options.per_file:
                self._check_row_size(index + run.length)
            if values is None:
                return self._decode(index, run, allocate(run.length, self.dtype), 1)
            if index + run.length > len(values):
                raise TransientError("the file changed", path=self.source.url, remedy="Run again")
            return self._decode(index, run, values[index : index + run.length], 1)

        parts, flaw = [], None
        for part, flaws in map_ahead(decode, self._checked_runs(0, 0), self._useful_threads):
            parts.append(part)
            if (flaw := flaw or next(flaws, None)) and not self.options.per_file:
                return part, flaw
        found = sum(map(len, parts))
        return (self._join(parts) if values is None else values[:found]).reshape(
            self.shape_for(found)
        ), flaw

    @property
    def _useful_threads(self) -> int:
        return self.threads if self.source.size > BLOCK_BYTES else 1

    def _join(self, parts: Sequence[Array]) -> Array:
        if len(parts) == 1:
            return parts[0]
        joined = columns.empty(sum(map(len, parts)), self.dtype)
        if parts:
            np.concatenate([part.view(np.uint8) for part in parts], out=joined.view(np.uint8))
        return joined

    def array(self) -> Array:
        """The whole tensor, writable. Unlike a row, it can have any size."""
        values, flaw = self._whole(np.empty)
        if flaw:
            _, cause, remedy = flaw.describe()
            raise DataError(cause, path=self.source.url, remedy=remedy)
        return values

    def blocks(self, start: Mark = START) -> Iterator[Block]:
        width = math.prod(self._row_shape)
        if self.options.per_file:
            values, flaw = self._whole(columns.empty)
            faults = [Fault(0, "", *flaw.describe())] if flaw else []
            yield Block(self._batch(shapes.one_row(values, self._row_shape)), faults)
        elif width:
            yield from self._row_blocks(start, width)
        elif len(values := self.array()):
            yield Block(self._batch(columns.from_numpy(values)))

    def _batch(self, column: pa.Array) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([column], schema=self.schema)

    def _row_blocks(self, start: Mark, width: int) -> Iterator[Block]:
        def decode(item: tuple[int, Run]) -> tuple[Array, Iterator[_Flaw]]:
            return self._decode(*item, columns.empty(item[1].length, self.dtype), width)

        runs = self._checked_runs(start.offset, start.row * width - start.extra)
        row, held = start.row, -start.extra
        parts: list[Array] = []
        flaws: dict[int, _Flaw] = {}
        for part, found in map_ahead(decode, runs, self._useful_threads):
            parts.append(part[max(-held, 0) :])
            held += len(part)
            for flaw in found:
                if flaw.row >= row:
                    flaws.setdefault(flaw.row, flaw)
            if held < width:
                continue
            values, (rows, held) = self._join(parts), divmod(held, width)
            parts = [values[-held:].copy()] if held else []
            column = columns.from_numpy(values[: rows * width].reshape(rows, *self._row_shape))
            yield from self._with_faults(
                column, row, [flaws.pop(r) for r in list(flaws) if r < row + rows]
            )
            row += rows

    def _with_faults(self, column: pa.Array, row: int, flaws: list[_Flaw]) -> Iterator[Block]:
        first = row
        for at in range(0, max(len(flaws), 1), _FAULTS_A_BLOCK):
            more = at + _FAULTS_A_BLOCK
            end = flaws[more].row if more < len(flaws) else row + len(column)
            faults = [Fault(flaw.row - first, "", *flaw.describe()) for flaw in flaws[at:more]]
            yield Block(self._batch(column[first - row : end - row]), faults)
            first = end


def _first_flaws(flaws: Flaws, index: int, width: int) -> Iterator[_Flaw]:
    def describe(position: int) -> tuple[str, str, str]:
        text, cause, remedy = flaws.describe(position)
        return text, f"value {index + position + 1} {cause}", remedy

    rows, firsts = np.unique((index + flaws.indices) // width, return_index=True)
    for row, position in zip(rows.tolist(), flaws.indices[firsts].tolist(), strict=True):
        yield _Flaw(row, partial(describe, position))


def _non_bools(stored: Array) -> Flaws | None:
    def describe(index: int) -> tuple[str, str, str]:
        text = str(stored[index])
        return text, f"is the byte {text}, but a bool is 0 or 1", "Read the file as uint8"

    return Flaws(np.flatnonzero(stored > 1), describe) if stored.max(initial=0) > 1 else None
