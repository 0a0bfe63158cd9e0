"""A Python stream as a file for pyarrow, which is taken back before the program goes on.

pyarrow reads footers and prefetched ranges on its own threads. Those let go of the file and of the
bytes only after the caller has its result or its error, and need the interpreter to do so. If
Python has begun to exit by then, the process aborts.
"""

import io
import queue
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import pyarrow as pa

_LONGEST_WAIT_SECONDS = 10


class _Loans:
    def __init__(self) -> None:
        self._lent: list[weakref.ref[Any]] = []
        self._returned = queue.SimpleQueue[Any]()

    def add(self, lent: object) -> None:
        self._lent.append(weakref.ref(lent, self._returned.put))

    def wait(self) -> None:
        with suppress(queue.Empty):
            for _ in self._lent:  # the list may still grow
                self._returned.get(timeout=_LONGEST_WAIT_SECONDS)


class _PooledFile:
    """Reads into Arrow's pool, and never allocates for more bytes than are left."""

    closed = False

    def __init__(self, stream: BinaryIO, size: int, loans: _Loans) -> None:
        self._stream, self._size, self._loans = stream, size, loans
        self._position = self._stream_position = 0
        loans.add(self)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position <= self._size:
            raise ValueError(f"it points to byte {position}")
        self._position = position  # pyarrow goes to the end and back before every batch

    def read_buffer(self, size: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(min(size, self._size - self._position))
        if self._stream_position != self._position:
            self._stream.seek(self._position)
        filled = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._position = self._stream_position = self._position + filled
        buffer = buffer if filled == size else buffer[:filled]
        if not _is_called_from_python():
            self._loans.add(buffer)
        return buffer

    read = read_buffer

    def close(self) -> None:
        """The stream belongs to whoever opened it."""


def _is_called_from_python() -> bool:
    """False on a thread of pyarrow's, where `read_buffer` is the outermost Python function."""
    return sys._getframe(1).f_back is not None


@contextmanager
def lending(stream: BinaryIO, size: int) -> Iterator[Callable[[], pa.NativeFile]]:
    """Gives a function that makes the file. Pass its result on, and keep no name for it."""
    loans = _Loans()
    try:
        yield lambda: pa.PythonFile(_PooledFile(stream, size, loans), "r")
    except BaseException as failure:
        traceback.clear_frames(failure.__traceback__)  # their variables still hold the file
        raise
    finally:
        loans.wait()
