"""Reads a unit's sources side by side, remembering where each row came from."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES
from tensorfmt.formats.schema import describe
from tensorfmt.pipeline.inputs import InputFile, require_equal_rows
from tensorfmt.pipeline.units import Span, Unit
from tensorfmt.spec.recipe import SourcePlan, are_positions, match_picks

_SMALL_BYTES = BLOCK_BYTES // 8  # smaller blocks are joined, to share the cost of later steps
_MOST_JOINED = 256
# A tiny file is nearly all Python with a few short kernels. Threads that parse such files at once
# pass the GIL back and forth at each kernel, which takes longer than the work, so they take turns.
_TINY_BYTES = 32 << 10
_parsing_tiny = threading.Lock()


class Origin(NamedTuple):
    input: InputFile
    first: int  # the row's number in its file, from 0
    rows: int
    lines: Array | None


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of one source."""

    batch: pa.RecordBatch
    bad_rows: Sequence[BadRow]
    origins: Sequence[Origin]
    filled: Sequence[tuple[str, Array]]  # a field, and the rows of gaps in it

    def __len__(self) -> int:
        return len(self.batch)

    def part(self, start: int, end: int) -> "Stretch":
        if (start, end) == (0, len(self)):
            return self
        origins, passed = [], 0
        for entry, first, rows, lines in self.origins:
            low, high = max(start - passed, 0), min(end - passed, rows)
            if low < high:
                kept = None if lines is None else lines[low:high]
                origins.append(Origin(entry, first + low, high - low, kept))
            passed += rows
        bad_rows = [f._replace(row=f.row - start) for f in self.bad_rows if start <= f.row < end]
        filled = [(name, at[(at >= start) & (at < end)] - start) for name, at in self.filled]
        return Stretch(self.batch.slice(start, end - start), bad_rows, origins, filled)

    def locate(self, row: int) -> tuple[InputFile, int, int | None]:
        """A row's file, its number there from 0, and its line."""
        for origin in self.origins:
            if row < origin.rows:
                break
            row -= origin.rows
        return (
            origin.input,
            origin.first + row,
            None if origin.lines is None else int(origin.lines[row]),
        )

    def by_file(self, value: Callable[[InputFile], int]) -> Array:
        """For each row, a 64-bit number that depends on its file."""
        values = np.array([value(origin.input) for origin in self.origins], np.uint64)
        return np.repeat(values, [origin.rows for origin in self.origins])

    def row_numbers(self) -> Array:
        return np.concatenate([np.arange(o.first, o.first + o.rows) for o in self.origins])


def _join(stretches: Sequence[Stretch]) -> Stretch:
    if len(stretches) == 1:
        return stretches[0]
    bad_rows: list[BadRow] = []
    filled, passed = [], 0
    for stretch in stretches:
        bad_rows += [bad_row._replace(row=bad_row.row + passed) for bad_row in stretch.bad_rows]
        filled += [(name, at + passed) for name, at in stretch.filled]
        passed += len(stretch)
    origins = [origin for stretch in stretches for origin in stretch.origins]
    return Stretch(
        pa.concat_batches([stretch.batch for stretch in stretches]), bad_rows, origins, filled
    )


def _read_span(source: SourcePlan, span: Span, opened: storage.Input) -> Iterator[Stretch]:
    reader = source.open(opened)
    names = reader.column_names()
    if are_positions(names) and are_positions(source.names) and len(names) != len(source.names):
        cause = f"it has {len(names)} columns, but its source's first file has {len(source.names)}"
        remedy = "Check its delimiter, or leave it out of `paths`"
        raise DataError(cause, path=opened.url, remedy=remedy)
    picks = match_picks(source.picks, source.names, names, opened.url) if names else None
    row = span.seek_point.row
    end = None if span.to_end or span.rows is None else span.first + span.rows
    for block in reader.pick(picks, span.seek_point) if picks else ():
        if not (rows := len(block.batch)):
            continue
        if not block.batch.schema.equals(source.schema):
            block = dataclasses.replace(block, batch=_conform(block.batch, source, opened.url))
        origin = Origin(span.input, row, rows, block.lines)
        stretch = Stretch(block.batch, block.bad_rows, [origin], list(block.filled.items()))
        low, high = max(span.first - row, 0), rows if end is None else min(end - row, rows)
        if low < high:
            yield stretch.part(low, high)
        row += rows
        if end is not None and row >= end:
            return
    if span.rows is not None and row != span.first + span.rows:
        cause = f"it ends after {row:,} rows, though {span.first + span.rows:,} were counted"
        raise DataError(cause, path=opened.url, remedy="Check that the file is whole")


def _conform(batch: pa.RecordBatch, source: SourcePlan, url: str) -> pa.RecordBatch:
    for found, wanted in zip(batch.schema, source.schema, strict=True):
        if found.type != wanted.type:
            raise DataError(
                f"{found.name!r} is {describe(found.type)} here, "
                f"but {describe(wanted.type)} in its source's first file",
                path=url,
                remedy=source.reader.disagreement
                or "State the field's `dtype`, or with `per_file` a `shape` that has -1 for "
                "each axis that varies",
            )
    return pa.RecordBatch.from_arrays(batch.columns, schema=source.schema)


class _Feed:
    """One source's rows across a unit's pieces."""

    def __init__(self, source: SourcePlan, pieces: Sequence[Sequence[Span]]) -> None:
        self.counts: list[int] = []  # the rows of each piece that has been read to its end
        files = [span.input.file for spans in pieces for span in spans]
        self._is_tiny = all(file.size <= _TINY_BYTES for file in files)
        self._opened, self._fetched = storage.open_inputs(files), deque[storage.Input]()
        self._stretches = self._read(source, pieces)
        self.held: Stretch | None = None

    def _read(self, source: SourcePlan, pieces: Sequence[Sequence[Span]]) -> Iterator[Stretch]:
        for spans in pieces:
            rows = 0
            for span in spans:
                opened = self._fetched.popleft() if self._fetched else next(self._opened)
                for stretch in _read_span(source, span, opened):
                    rows += len(stretch)
                    yield stretch
            self.counts.append(rows)

    def fill(self) -> int:
        """How many rows are held, which is none only at the end."""
        if not self.held:
            if self._is_tiny:  # nobody waits for a turn while this one waits for the storage
                self._fetched += islice(self._opened, _MOST_JOINED - len(self._fetched))
            with _parsing_tiny if self._is_tiny else nullcontext():
                self.held = self._gather()
        return len(self.held or ())

    def _gather(self) -> Stretch | None:
        gathered, size = [], 0
        for stretch in islice(self._stretches, _MOST_JOINED):
            gathered.append(stretch)
            if (size := size + stretch.batch.get_total_buffer_size()) >= _SMALL_BYTES:
                break
        return _join(gathered) if gathered else None

    def take(self, rows: int) -> Stretch:
        assert self.held
        held = self.held
        self.held = held.part(rows, len(held)) if rows < len(held) else None
        return held.part(0, rows)

    def count(self, piece: int) -> int:
        """A piece's rows, found by dropping the rest of it."""
        while len(self.counts) <= piece:
            next(self._stretches, None)
        return self.counts[piece]


def read_unit(sources: Sequence[SourcePlan], unit: Unit) -> Iterator[tuple[int, list[Stretch]]]:
    """Stretches of equal length from every source, with the number of the shard they go to."""
    feeds = [_Feed(s, [piece[n] for piece in unit.pieces]) for n, s in enumerate(sources)]
    passed = part = compared = 0
    while True:
        rows = min(feed.fill() for feed in feeds)
        ended = min(len(feed.counts) for feed in feeds) if rows else len(unit.pieces)
        for piece in range(compared, ended):
            paths = [spans[0].input.file.url for spans in unit.pieces[piece]]
            require_equal_rows(paths, [feed.count(piece) for feed in feeds])
        compared = ended
        if not rows:
            return
        if part < len(unit.cuts) and passed == unit.cuts[part]:
            part += 1
        if part < len(unit.cuts):
            rows = min(rows, unit.cuts[part] - passed)
        passed += rows
        yield unit.part + part, [feed.take(rows) for feed in feeds]
