"""Files opened for reading."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import xxhash
from isal import igzip, isal_zlib

from tensorfmt.errors import DataError, TransientError
from tensorfmt.parallel import map_ahead
from tensorfmt.storage.connect import store_of
from tensorfmt.storage.failures import explained
from tensorfmt.storage.operations import read_bytes, stat
from tensorfmt.storage.store import CONCURRENT_REQUESTS, File
from tensorfmt.storage.urls import Location, compression_suffix, is_local, normalize

SMALL_BYTES = 1 << 20


class Input:
    """One file. It holds nothing open, so it can be shared by threads, pickled and forked."""

    def __init__(self, file: File, content: bytes | None = None) -> None:
        self.file, self.url, self.size = file, file.url, file.size
        self.compressed = bool(compression_suffix(file.url))
        self._content = content

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        """The stored bytes in a range, in one request; fewer only past the file's end."""
        end = self.size if end is None else min(end, self.size)
        if start >= end:
            return b""
        if self._content is not None:
            return self._content[start:end]
        with explained(self.url, "read"):
            data = store_of(self.url).read(self.url, start, end)
        if len(data) != end - start:
            cause = "the file changed, or the transfer was cut short"
            raise TransientError(cause, path=self.url, place=f"byte {start}", remedy="Run again")
        return data

    def open(self, start: int = 0) -> BinaryIO:
        """A seekable stream of the stored bytes. ``readinto`` fills its buffer but at the end."""
        stream: BinaryIO
        if self._content is not None:
            stream = io.BytesIO(self._content)
        else:
            with explained(self.url, "read"):
                stream = io.BufferedReader(_Stream(store_of(self.url).open(self.file), self.url))
        stream.seek(start)
        return stream

    def open_unpacked(self, start: int = 0) -> BinaryIO:
        """Like ``open``, but a ``.gz`` file is decompressed and ``start`` counts plain bytes."""
        if not self.compressed:
            return self.open(start)
        stream = io.BufferedReader(_GzipStream(self.open(), self.url))
        stream.seek(start)
        return stream

    def uncache(self) -> None:
        """Give back the memory in which the system caches a file that is not needed again."""
        store_of(self.url).uncache(self.url)

    def estimate_unpacked_size(self) -> int:
        """The size; for a ``.gz`` file, a guess from how its start unpacks."""
        if not self.compressed:
            return self.size
        sample = self.read(0, SMALL_BYTES // 4)
        unpacker = isal_zlib.decompressobj(isal_zlib.MAX_WBITS + 16)
        try:
            unpacked = len(unpacker.decompress(sample, 4 * SMALL_BYTES))
        except isal_zlib.error:  # type: ignore[misc]  # reading reports it
            return self.size
        used = len(sample) - len(unpacker.unconsumed_tail) - len(unpacker.unused_data)
        return self.size * unpacked // max(used, 1)


class _Stream(io.RawIOBase):
    """Gives a stream's failures as tensorfmt's."""

    def __init__(self, inner: Any, url: str) -> None:
        self._inner, self._url = inner, url

    def readinto(self, buffer: Any) -> int:
        with explained(self._url, "read"):
            return int(self._inner.readinto(buffer))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with explained(self._url, "read"):
            return int(self._inner.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._inner.close()
        super().close()


class _GzipStream(_Stream):
    def __init__(self, packed: BinaryIO, url: str) -> None:
        super().__init__(igzip.IGzipFile(fileobj=packed), url)  # type: ignore[no-untyped-call]
        self._packed = packed

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._inner.readinto(buffer))
        except (EOFError, OSError, isal_zlib.error) as failure:  # type: ignore[misc]
            raise DataError(
                f"not whole gzip data ({failure})",
                path=self._url,
                place=f"byte {self._packed.tell()} or before",
                remedy="Copy the file again, or drop .gz from its name if it is not compressed",
            ) from None

    def close(self) -> None:
        super().close()
        self._packed.close()


def content_digest(file: File) -> str:
    """Equal for equal content: the store's checksum if it keeps one, else a hash of the bytes."""
    if file.checksum:
        return file.checksum
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(min(file.size + 1, SMALL_BYTES)))
    with explained(file.url, "read"), store_of(file.url).open(file) as stream:
        while count := stream.readinto(buffer):  # type: ignore[attr-defined]
            digest.update(buffer[:count])
    return f"xxh3_128:{digest.hexdigest()}"


def open_input(location: Location) -> Input:
    return Input(stat(normalize(location)))


def open_inputs(files: Sequence[File]) -> Iterator[Input]:
    """The files in order, with small ones read whole and, from a bucket, several at a time."""

    def load(file: File) -> Input:
        return Input(file, read_bytes(file.url) if 0 < file.size <= SMALL_BYTES else None)

    remote = len(files) > 1 and not all(is_local(file.url) for file in files)
    return map_ahead(load, files, CONCURRENT_REQUESTS if remote else 1)
