"""What a dialect supplies, and the small types that all dialects share."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DamagedError
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.records import Records

HEAD_BYTES = 32  # enough to tell any dialect by
READ_BYTES = 1 << 20


class Chunk(NamedTuple):
    """Checked records from ``size`` stored bytes at ``offset``.

    Where each record is framed alone, a chunk is several of them, and ``starts`` has each one's
    offset. In a file that is compressed as a whole, offsets and sizes count plain bytes.
    """

    offset: int
    size: int
    dialect: str
    compression: str
    records: Records
    starts: Array | None = None


class PendingChunk(NamedTuple):
    """Stored bytes that have been read, and the rest of the work, which any thread may do."""

    size: int
    decode: Callable[[], Chunk]


class Encoded(NamedTuple):
    parts: tuple[memoryview, ...]
    starts: Array | None = None  # of each record, from the start of the first part


class Claim(NamedTuple):
    """What a header that may be damaged says about its chunk or record."""

    size: int  # with the header
    records: int


class Scratch:
    """A buffer that is used again and again."""

    def __init__(self) -> None:
        self._buffer = columns.empty(0)

    def take(self, size: int) -> Array:
        if size > len(self._buffer):
            self._buffer = columns.empty(size + size // 8)
        return self._buffer[:size]


class _Filling(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


Readable: TypeAlias = _Filling | BinaryIO  # binary streams have readinto, though BinaryIO omits it


class ByteSource:
    """A stream read strictly forward, from ``offset`` up to ``end`` if that is known."""

    def __init__(
        self,
        stream: Readable,
        url: str,
        offset: int,
        end: int | None,
        compression: str = "none",
        first_read: int = READ_BYTES,
    ) -> None:
        self.url, self.offset, self.end = url, offset, end
        self.compression = compression  # of the whole file, which the stream has undone
        self.first_read = first_read  # how much to read at first, where records are framed alone
        self._stream = cast(_Filling, stream)
        self._ahead = b""

    def readinto(self, buffer: memoryview, /) -> int:
        """Fill ``buffer``, or as much of it as there are bytes left."""
        if self.end is not None:
            buffer = buffer[: max(self.end - self.offset, 0)]
        filled = min(len(self._ahead), len(buffer))
        if filled:
            buffer[:filled], self._ahead = self._ahead[:filled], self._ahead[filled:]
        while filled < len(buffer) and (count := self._stream.readinto(buffer[filled:])):
            filled += count
        self.offset += filled
        if filled < len(buffer) and self.end is not None:
            raise cut(self.url, self.offset, f"it should have {self.end:,} bytes")
        return filled

    def take(self, size: int) -> Array:
        """The next ``size`` bytes, which the caller knows to be there."""
        self.readinto((stored := columns.empty(size)).data)
        return stored

    def read(self, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return buffer[: self.readinto(buffer)].tobytes()

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self._ahead = data + self._ahead
        self.offset -= len(data)
        return data


class HeldSource(ByteSource):
    """Bytes that are in memory already, and so need no copy."""

    def __init__(self, data: bytes, url: str, offset: int) -> None:
        self._held, self._data, self._first = io.BytesIO(data), data, offset
        super().__init__(self._held, url, offset, offset + len(data), first_read=len(data))

    def take(self, size: int) -> Array:
        start, self._ahead = self.offset - self._first, b""
        self.offset = self._first + self._held.seek(start + size)
        return np.frombuffer(self._data, np.uint8, size, start)


class Dialect(ABC):
    name: str
    compressions: tuple[str, ...]  # the default first
    chunk_bytes: int | None = 1 << 20  # a writer's defaults
    chunk_records: int | None = None
    header_bytes: int
    magic = b""
    largest_record = MAX_RECORD_BYTES
    checksummed = True
    compresses_whole_file = False

    @abstractmethod
    def encode(self, body: Array, count: int, compression: str, scratch: Scratch) -> Encoded:
        """One chunk, from the ``data`` of ``count`` records."""

    @abstractmethod
    def split(self, source: ByteSource) -> Iterator[PendingChunk]:
        """Read the chunks that remain in ``source``."""

    def find_header(self, block: bytes, start: int) -> int:
        """The first place from ``start`` on that looks like a header, or -1."""
        return block.find(self.magic, start)

    @abstractmethod
    def claim(self, head: bytes) -> Claim | None:
        """Read a header without checking its magic or checksum. None if it makes no sense."""

    def size_before(self, before: bytes) -> int:
        """The size of a record that starts right after these bytes, or 0 if they do not say."""
        return 0

    def is_header(self, head: bytes) -> bool:
        return self.find_header(head, 0) == 0


REMEDY = "Copy the file again, or keep its intact records with `tensorfmt salvage`"


def cut(url: str, offset: int, detail: str) -> DamagedError:
    return DamagedError(f"the file is cut short: {detail}", path=url, offset=offset, remedy=REMEDY)


def corrupt(url: str, offset: int, detail: str) -> DamagedError:
    return DamagedError(f"the file is corrupt: {detail}", path=url, offset=offset, remedy=REMEDY)
