"""Cuts a stream of records into chunks, and writes them in order."""

import sys
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import UsageError, suggest
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.compression import DEFLATE_LEVEL, WINDOW_BITS
from tensorfmt.recordio.dialect import Encoded, Scratch
from tensorfmt.recordio.dialects import dialect_named
from tensorfmt.recordio.records import PREFIX, Records, check_record_size, require_records
from tensorfmt.storage import Sink

_WORTH_A_THREAD = 1 << 17


class ChunkWriter:
    """Writes records to ``sink``. The bytes do not depend on how they are spread over calls.

    A chunk closes before its records would exceed ``chunk_bytes`` or ``chunk_records``; a larger
    record gets a chunk to itself. None stands for the dialect's default. ``chunks`` lists the
    offset and record count of each chunk written. In the dialects that frame each record alone,
    ``on_starts`` is given the records' offsets, a chunk at a time.
    """

    def __init__(
        self,
        sink: Sink,
        dialect: str = "paddle",
        compression: str | None = None,
        chunk_bytes: int | None = None,
        threads: int = 1,
        *,
        chunk_records: int | None = None,
        on_starts: Callable[[Array], object] | None = None,
    ) -> None:
        self._dialect = dialect_named(dialect)
        known = self._dialect.compressions
        self._compression = known[0] if compression is None else compression
        if self._compression not in known:
            cause = f"the {dialect} dialect has no compression {compression!r}"
            raise UsageError(cause, path=sink.url, remedy=suggest(str(compression), known))
        for name, limit in (("chunk_bytes", chunk_bytes), ("chunk_records", chunk_records)):
            if limit is not None and not 0 < limit <= MAX_RECORD_BYTES:
                remedy = f"Give a number from 1 to {MAX_RECORD_BYTES:,}"
                raise UsageError(f"{name} cannot be {limit}", path=sink.url, remedy=remedy)
        self._most_bytes = chunk_bytes or self._dialect.chunk_bytes or sys.maxsize
        self._most_records = chunk_records or self._dialect.chunk_records or sys.maxsize
        self.chunks: list[tuple[int, int]] = []
        self._sink, self._threads, self._on_starts = sink, threads, on_starts
        self._offset = sink.size
        self._open = columns.empty(0)  # the body of the chunk that is still open
        self._size = self._count = 0
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[tuple[Future[Encoded], int, Scratch]] = deque()
        self._spare: list[Scratch] = []
        self._deflater = None
        self._ended = False
        if self._dialect.compresses_whole_file and self._compression != "none":
            self._deflater = zlib.compressobj(DEFLATE_LEVEL, wbits=WINDOW_BITS[self._compression])

    def write(self, records: Records) -> None:
        records = require_records(records)
        if self._ended:
            cause = "flush() has ended the compressed stream"
            raise UsageError(cause, path=self._sink.url, remedy="Flush only after the last record")
        offsets, first = records.offsets.data, 0
        while first < len(records):
            stop = self._end_of_chunk(offsets, first)
            body = records.data[offsets[first] : offsets[stop]]
            closes = stop < len(records) or len(body) - PREFIX * (stop - first) > self._most_bytes
            if closes and not self._count:
                self._emit(body, stop - first)
            else:
                self._gather(body, stop - first)
                if closes:
                    self._close_chunk()
            first = stop

    def flush(self) -> None:
        """End the open chunk and write all that waits. It ends a whole-file compression too."""
        self._close_chunk(last=True)
        self._drain(0)
        if self._pool:
            self._pool.shutdown()
            self._pool = None
        if self._deflater and not self._ended:
            self._ended = True
            self._sink.write(self._deflater.flush())

    def _end_of_chunk(self, offsets: memoryview, first: int) -> int:
        """The first record from ``first`` on that the open chunk has no room for."""
        stop = min(len(offsets), first + 1 + self._most_records - self._count)
        before = offsets[first] - self._size
        # Empty records count for nothing against chunk_bytes, so the body has its own cap.
        largest = self._dialect.largest_record
        stop = bisect_right(offsets, before + largest + PREFIX, first, stop)
        most = before - PREFIX * (first - self._count) + self._most_bytes
        stop = bisect_right(range(stop), most, first, key=lambda i: offsets[i] - PREFIX * i) - 1
        if stop <= first and not self._count:
            check_record_size(offsets[first + 1] - offsets[first] - PREFIX, self._sink.url, largest)
            return first + 1
        return max(stop, first)

    def _gather(self, body: Array, count: int) -> None:
        size = self._size + len(body)
        if size > len(self._open):
            usual = min(self._most_bytes, 1 << 20) * 9 // 8
            larger = columns.empty(max(size, usual, 2 * len(self._open)))
            larger[: self._size] = self._open[: self._size]
            self._open = larger
        self._open[self._size : size] = body
        self._size, self._count = size, self._count + count

    def _close_chunk(self, last: bool = False) -> None:
        if self._count:
            self._emit(self._open[: self._size], self._count, last)
            if self._running:  # another thread still reads this buffer
                self._open = columns.empty(len(self._open))
            self._size = self._count = 0

    def _emit(self, body: Array, count: int, last: bool = False) -> None:
        scratch = self._spare.pop() if self._spare else Scratch()
        arguments = body, count, self._compression, scratch
        if self._threads <= 1 or last or len(body) < _WORTH_A_THREAD:
            encoded = self._dialect.encode(*arguments)
            self._drain(0)
            self._store(encoded, count, scratch)
            return
        self._pool = self._pool or ThreadPoolExecutor(self._threads, "tensorfmt")
        self._running.append((self._pool.submit(self._dialect.encode, *arguments), count, scratch))
        self._drain(2 * self._threads)

    def _drain(self, left: int) -> None:
        while len(self._running) > left:
            future, count, scratch = self._running.popleft()
            self._store(future.result(), count, scratch)

    def _store(self, encoded: Encoded, count: int, scratch: Scratch) -> None:
        self.chunks.append((self._offset, count))
        if self._on_starts and encoded.starts is not None:
            self._on_starts(encoded.starts + self._offset)
        for part in encoded.parts:
            self._sink.write(self._deflater.compress(part) if self._deflater else part)
            self._offset += len(part)
        self._spare.append(scratch)
