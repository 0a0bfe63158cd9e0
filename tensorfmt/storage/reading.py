"""Files opened for reading."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO

import xxhash

from tensorfmt.digests import digest_of
from tensorfmt.errors import DataError, TransientError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.storage.compression import Unpacked, compression_suffix
from tensorfmt.storage.connect import store_holding
from tensorfmt.storage.failures import explained
from tensorfmt.storage.operations import stat
from tensorfmt.storage.ranges import RangeStream
from tensorfmt.storage.store import CONCURRENT_REQUESTS, SMALL_BYTES, File
from tensorfmt.storage.urls import Location, is_local, normalize


def _open_stored(file: File) -> BinaryIO:
    with explained(file.url, "read"):
        return io.BufferedReader(_Stream(store_holding(file).open(file), file.url))


def _require_all(size: int, expected: int, url: str, place: str = "") -> None:
    if size != expected:
        cause = "the file changed, or the transfer was cut short"
        raise TransientError(cause, path=url, place=place, remedy="Run again")


class _Decoded:
    """A local copy of a gzip-encoded object's content, since formats need its size and ranges."""

    def __init__(self, file: File) -> None:
        with Unpacked(_open_stored(file), ".gz", file.url) as plain, explained(file.url, "read"):
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
            weakref.finalize(self, self._copy.close)
            shutil.copyfileobj(plain, self._copy)
            self._copy.flush()
        self.size = self._copy.tell()

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._copy.fileno(), end - start, start)


_decoded = lru_cache(maxsize=CONCURRENT_REQUESTS + cores())(_Decoded)


class Input:
    """One file. It holds nothing open, so it can be shared by threads, pickled and forked."""

    def __init__(self, file: File, content: bytes | None = None) -> None:
        self.file, self.url = file, file.url
        self.compressed = bool(suffix := compression_suffix(file.url))
        self._content = content
        self._encoded = file.gzip_encoded and suffix != ".gz"  # there both name the one layer

    @property
    def size(self) -> int:
        return _decoded(self.file).size if self._encoded else self.file.size

    @property
    def is_loaded(self) -> bool:
        return self._content is not None

    def content_digest(self) -> str:
        if self._content is None or self.file.checksum:
            return content_digest(self.file)
        return digest_of(self._content)

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        """The stored bytes in a range, in one request; fewer only past the file's end."""
        end = self.size if end is None else min(end, self.size)
        if start >= end:
            return b""
        if self._content is not None:
            return self._content[start:end]
        with explained(self.url, "read"):
            if self._encoded:
                data = _decoded(self.file).read(start, end)
            else:
                data = store_holding(self.file).read(self.url, start, end)
        _require_all(len(data), end - start, self.url, f"byte {start}")
        return data

    def read_into(self, buffer: memoryview, start: int) -> None:
        """Fill it with stored bytes, in one request. From a local disk that takes no new memory."""
        if is_local(self.url):
            with self.open(start) as stream:
                filled = stream.readinto(buffer)  # type: ignore[attr-defined]
        else:
            filled = len(data := self.read(start, start + len(buffer)))
            buffer[:filled] = data
        _require_all(filled, len(buffer), self.url, f"byte {start}")

    def open(self, start: int = 0) -> BinaryIO:
        """A seekable stream of the stored bytes. ``readinto`` fills its buffer but at the end."""
        stream: BinaryIO
        if self._content is not None:
            stream = io.BytesIO(self._content)
        elif self._encoded:
            stream = io.BufferedReader(RangeStream(_decoded(self.file).read, self.size))
        else:
            stream = _open_stored(self.file)
        stream.seek(start)
        return stream

    def open_unpacked(self, start: int = 0) -> BinaryIO:
        """Like ``open``, but a compressed file is unpacked and ``start`` counts plain bytes."""
        if not self.compressed:
            return self.open(start)
        stream = io.BufferedReader(Unpacked(self.open(), compression_suffix(self.url), self.url))
        stream.seek(start)
        return stream

    def uncache(self) -> None:
        """Give back the memory in which the system caches a file that is not needed again."""
        store_holding(self.file).uncache(self.url)

    def estimate_unpacked_size(self) -> int:
        """The size; for a compressed file, a guess from how its start unpacks."""
        if not self.compressed:
            return self.size
        packed = self.open()
        with io.BufferedReader(Unpacked(packed, compression_suffix(self.url), self.url)) as plain:
            try:
                unpacked = len(plain.read(4 * SMALL_BYTES))
            except DataError:  # reading reports it, at its place
                return self.size
            return self.size * unpacked // max(packed.tell(), 1)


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


def content_digest(file: File) -> str:
    """Equal for equal content: the store's checksum if it keeps one, else a hash of the bytes."""
    if file.checksum:
        return file.checksum
    digest = xxhash.xxh3_128()
    with explained(file.url, "read"):
        for piece in store_holding(file).pieces(file):
            digest.update(piece)
    return f"xxh3_128:{digest.hexdigest()}"


def open_input(location: Location) -> Input:
    return Input(stat(normalize(location)))


def load_input(file: File) -> Input:
    """A small file is read whole at once, which spares a request for each look at it."""
    if not 0 < file.size <= SMALL_BYTES or file.gzip_encoded:
        return Input(file)
    with explained(file.url, "read"):
        content = store_holding(file).read_small(file.url)
    _require_all(len(content), file.size, file.url)
    return Input(file, content)


def open_inputs(files: Sequence[File]) -> Iterator[Input]:
    """The files in order, with small ones read whole and, from a bucket, several at a time."""
    remote = len(files) > 1 and not all(is_local(file.url) for file in files)
    return map_ahead(load_input, files, CONCURRENT_REQUESTS if remote else 1)
