"""Reads a unit's sources side by side."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import no_rows
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES
from tensorfmt.formats.schema import describe
from tensorfmt.parallel import TINY_BYTES, taking_turns
from tensorfmt.pipeline.planning.inputs import require_equal_rows
from tensorfmt.pipeline.planning.units import Span, Unit
from tensorfmt.pipeline.samples.source_rows import Origin, SourceRows, join
from tensorfmt.spec.source_plan import SourcePlan

_SMALL_BYTES = BLOCK_BYTES // 8  # smaller blocks are joined, to share the cost of later steps
_MOST_JOINED = 256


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
        self.empty_rows, self._least_bytes = 0, source.least_batch_bytes or _SMALL_BYTES
        files = [span.input.file for spans in pieces for span in spans]
        self._largest = max((file.size for file in files), default=0)
        self._opened, self._fetched = storage.open_inputs(files), deque[storage.Input]()
        self._parts = self._read(source, pieces)
        self.held: SourceRows | None = None

    def _read(self, source: SourcePlan, pieces: Sequence[Sequence[Span]]) -> Iterator[SourceRows]:
        for spans in pieces:
            rows = 0
            for span in spans:
                opened = self._fetched.popleft() if self._fetched else next(self._opened)
                for part in self._read_span(source, span, opened):
                    rows += len(part)
                    yield part
            self.counts.append(rows)

    def _read_span(
        self, source: SourcePlan, span: Span, opened: storage.Input
    ) -> Iterator[SourceRows]:
        reader = source.open(opened, source.threads, span.input.name)
        names = reader.column_names()
        row = span.seek_point.row
        end = None if span.to_end or span.rows is None else span.first + span.rows
        for block in (
            reader.pick(source.picks_for(names, opened.url), span.seek_point) if names else ()
        ):
            self.empty_rows += block.empty_rows if span.to_end else 0
            if not (rows := len(block.batch)):
                continue
            batch = block.batch
            if not batch.schema.equals(source.schema):
                batch = _conform(batch, source, opened.url)
            origin = Origin(span.input, row, rows, block.lines)
            whole = SourceRows(batch, block.bad_rows, [origin], list(block.filled.items()))
            low, high = max(span.first - row, 0), rows if end is None else min(end - row, rows)
            if low < high:
                yield whole.part(low, high)
            row += rows
            if end is not None and row >= end:
                return
        if span.rows is not None and row != span.first + span.rows:
            cause = f"it ends after {row:,} rows, though {span.first + span.rows:,} were counted"
            raise DataError(cause, path=opened.url, remedy="Check that the file is whole")

    def fill(self) -> int:
        """How many rows are held, which is none only at the end."""
        if not self.held:
            # First, so that nobody waits for a turn while this one waits for the storage.
            if self._largest <= TINY_BYTES:
                self._fetched += islice(self._opened, _MOST_JOINED - len(self._fetched))
            with taking_turns(self._largest):
                self.held = self._gather()
        return len(self.held or ())

    def _gather(self) -> SourceRows | None:
        gathered, size = [], 0
        for part in islice(self._parts, _MOST_JOINED):
            gathered.append(part)
            if (size := size + part.batch.get_total_buffer_size()) >= self._least_bytes:
                break
        return join(gathered) if gathered else None

    def take(self, rows: int) -> SourceRows:
        assert self.held
        held = self.held
        self.held = held.part(rows, len(held)) if rows < len(held) else None
        return held.part(0, rows)

    def count(self, piece: int) -> int:
        """A piece's rows, found by dropping the rest of it."""
        while len(self.counts) <= piece:
            next(self._parts, None)
        return self.counts[piece]


def read_unit(sources: Sequence[SourcePlan], unit: Unit) -> Iterator[tuple[int, list[SourceRows]]]:
    """Equally many rows from every source, with the number of the shard they go to."""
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
            if empty_rows := feeds[0].empty_rows:
                none = [
                    SourceRows(no_rows(s.schema), (), (), (), empty_rows=empty_rows)
                    for s in sources
                ]
                yield unit.part + part, none
            return
        if part < len(unit.cuts) and passed == unit.cuts[part]:
            part += 1
        if part < len(unit.cuts):
            rows = min(rows, unit.cuts[part] - passed)
        passed += rows
        yield unit.part + part, [feed.take(rows) for feed in feeds]
