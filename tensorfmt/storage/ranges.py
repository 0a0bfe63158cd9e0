"""A seekable stream over ranged requests. It prefetches more as it is read in order."""

import io
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

FIRST_RANGE_BYTES = 64 << 10
RANGE_BYTES = 8 << 20
RANGES_AHEAD = 4


class RangeStream(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._pool = ThreadPoolExecutor(RANGES_AHEAD, thread_name_prefix="tensorfmt-download")
        self._pending: deque[tuple[int, Future[bytes]]] = deque()
        self._restart(0)

    def _restart(self, position: int) -> None:
        while self._pending:
            self._pending.pop()[1].cancel()
        self._position = self._requested = self._run_start = position
        self._held = memoryview(b"")

    def _request(self, wanted: int) -> None:
        streak = self._position - self._run_start
        length = min(max(wanted, 4 * streak, FIRST_RANGE_BYTES), RANGE_BYTES)
        ahead = RANGES_AHEAD if length == RANGE_BYTES else 1
        while len(self._pending) < ahead and self._requested < self._size:
            start, self._requested = self._requested, min(self._requested + length, self._size)
            future = self._pool.submit(self._fetch, start, self._requested)
            self._pending.append((self._requested - start, future))

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if not self._held and self._position < self._size:
            self._request(len(target))
            length, future = self._pending.popleft()
            self._held = memoryview(future.result())
            if len(self._held) != length:
                raise ConnectionError(f"asked for {length} bytes and got {len(self._held)}")
        count = min(len(target), len(self._held))
        target[:count] = self._held[:count]
        self._held = self._held[count:]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if 0 <= position - self._position <= len(self._held):
            self._held = self._held[position - self._position :]
            self._position = position
        else:
            self._restart(position)
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        super().close()
