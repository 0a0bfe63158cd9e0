"""What the formats that frame each record alone share: mxnet, sagemaker and tfrecord."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.casts import cast
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.columns.rebatching import numbered, rebatched
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, Reader, Rows, SeekPoint, Survey
from tensorfmt.formats.recordio import RAW_SCHEMA
from tensorfmt.formats.slot_specs import without_nulls
from tensorfmt.parallel import cached
from tensorfmt.recordio import Chunk, ChunkWriter, Records, read_chunks
from tensorfmt.settings import Settings

_WORTH_REMEMBERING = 1 << 20


class FramedOptions(Settings):
    raw: bool = False  # give each record as it is


OptionsT = TypeVar("OptionsT", bound=FramedOptions)
ScanT = TypeVar("ScanT")


@lru_cache(maxsize=4096)
def scans(key: Hashable) -> list[Any]:
    """Holds a file's scan once it is made: every unit of a build opens the file again."""
    return []


class FramedReader(Reader[OptionsT], Generic[OptionsT, ScanT]):
    dialect: str
    splittable = True

    @abstractmethod
    def _scan(self) -> ScanT:
        """Reads the whole file to find its columns, which no header states."""

    @abstractmethod
    def _sample_schema(self) -> pa.Schema: ...

    @abstractmethod
    def _sample_blocks(self, start: SeekPoint) -> Iterator[Block]: ...

    def _files(self) -> Hashable:
        """The files that a scan depends on."""
        return self.source.file

    @cached
    def _scanned(self) -> ScanT:
        large = self.source.size >= _WORTH_REMEMBERING
        held: list[ScanT] = scans((self.dialect, self._files(), self.options)) if large else []
        if not held:
            held.append(self._scan())
        return held[0]

    @cached
    def schema(self) -> pa.Schema:
        return RAW_SCHEMA if self.options.raw else self._sample_schema()

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        if not self.options.raw:
            return self._sample_blocks(start)
        arrays = (chunk.records.to_arrow() for chunk in self._chunks(start.offset))
        return (Block(pa.RecordBatch.from_arrays([array], schema=RAW_SCHEMA)) for array in arrays)

    def _chunks(self, offset: int = 0) -> Iterator[Chunk]:
        url, size = self.source.url, self.source.size
        with self.source.open(offset) as stream:
            yield from read_chunks(stream, url, size, offset, self.dialect, read_bytes=BLOCK_BYTES)

    def _row_starts(self, chunk: Chunk) -> Array:
        """The offsets of those records that are rows."""
        return np.asarray(chunk.starts)

    def survey(self, step: int) -> Survey:
        seek_points, rows = [START], 0
        for chunk in self._chunks():
            starts = self._row_starts(chunk)
            while chunk.compression == "none":
                due = min(seek_points[-1].offset + step, self.source.size)
                if (at := int(starts.searchsorted(due))) == len(starts):
                    break
                seek_points.append(SeekPoint(rows + at, int(starts[at])))
            rows += len(starts)
        return Survey(rows, [START, *(seek_point for seek_point in seek_points if seek_point.row)])

    def estimate_rows(self) -> int:
        source = self.source
        with source.open() as stream:
            for chunk in read_chunks(stream, source.url, source.size, 0, self.dialect):
                used = chunk.size if chunk.compression == "none" else stream.tell()
                return len(chunk.records) * source.size // used
        return 0


def check_names(names: Sequence[str]) -> None:
    if not names or len(set(names)) < len(names):
        cause = "a record needs at least one column, and no two of one name"
        raise DataError(cause, remedy="Choose the columns to keep")


def label_of(fields: Sequence[pa.Field], stated: str | None) -> str | None:
    """The label's column: as stated, or named "label", or the only scalar of two columns.

    An empty name states that there is none.
    """
    names = [field.name for field in fields]
    if stated and stated not in names:
        cause = f"there is no column {stated!r} to be the label"
        raise UsageError(cause, remedy=suggest(stated, names))
    if stated is not None or "label" in names:
        return "label" if stated is None else stated or None
    layouts = {field.name: columns.fixed_layout(field.type) for field in fields}
    singles = [name for name, layout in layouts.items() if layout and not layout[1]]
    return singles[0] if (len(names), len(singles)) == (2, 1) else None


class WriteBatch:
    """Rows that are being written, after ``first`` others."""

    def __init__(self, batch: pa.RecordBatch, first: int, url: str) -> None:
        self.batch, self.first, self._url = batch, first, url

    def present(self, name: str) -> pa.Array:
        """The column without its nulls."""
        column = self.batch[name]
        return column.drop_null() if column.null_count else column

    def refuse_row(self, name: str, row: int, cause: str, remedy: str) -> NoReturn:
        raise bad_row_error(BadRow(row, name, "", cause, remedy), self._url, self.first + row, None)

    def refuse_item(self, name: str, position: int, cause: str, remedy: str) -> NoReturn:
        """``position`` is among the flat items of ``present(name)``."""
        (among_present,) = Nesting(self.present(name)).rows(np.array([position]))
        row = np.flatnonzero(~nulls_of(self.batch[name]))[among_present]
        self.refuse_row(name, int(row), cause, remedy)

    def exactly(self, name: str, dtype: str) -> Array:
        """The flat numbers of ``present(name)`` as ``dtype``, which must hold them all."""
        given = columns.to_numpy(Nesting(self.present(name)).items)
        values, bad = cast(given, np.dtype(dtype))
        if bad is not None:
            cause = f"it is stored as {dtype}, which cannot hold {given[bad.argmax()]}"
            rounds = f"Consent to rounding with `cast={ {name: dtype}!r}`, or write another format"
            remedy = rounds if "float" in dtype else "Correct the value, or write another format"
            self.refuse_item(name, int(bad.argmax()), cause, remedy)
        return values


def value_offsets(nesting: Nesting, depth: int = 0) -> Array:
    """Where each row starts among the flat items; at ``depth`` 1, each step of a row."""
    outer = nesting.levels[depth:]
    count = int(nesting.levels[0][-1]) if depth else len(nesting.column)
    offsets: Array = outer[0].astype(np.int64) if outer else np.arange(count + 1)
    return offsets * nesting.width


def write_records(
    writer: ChunkWriter, rows: Rows, url: str, encode: Callable[[WriteBatch], Records] | None
) -> None:
    """Without ``encode``, the one column holds the records themselves."""
    if encode is None:
        rows = without_nulls(rows, rows.schema.names, url)
    size = columns.step_bytes(len(rows.schema), BLOCK_BYTES // 2)
    for first, batch in numbered(rebatched(rows.batches, size, copy=False)):
        step = WriteBatch(batch, first, url)
        writer.write(encode(step) if encode else Records.from_arrow(step.batch[0]))
    writer.flush()
