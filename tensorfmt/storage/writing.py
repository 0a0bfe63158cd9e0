"""All-or-nothing writes: a file appears whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import xxhash

from tensorfmt.errors import UsageError
from tensorfmt.storage.compression import CODECS, compression_suffix
from tensorfmt.storage.connect import store_of
from tensorfmt.storage.failures import explained
from tensorfmt.storage.operations import exists, stat
from tensorfmt.storage.store import Bytes, File
from tensorfmt.storage.uploads import Receipt


class Writable(Protocol):
    def write(self, data: memoryview, /) -> object: ...


class Sink:
    """A file being written, with its size and digest so far. Arrow's writers accept it too."""

    closed = False

    def __init__(self, url: str, upload: Writable) -> None:
        self.url, self.size = url, 0
        self._upload = upload
        self.receipt: Receipt = None
        self._hash = xxhash.xxh3_128()

    @property
    def digest(self) -> str:
        return f"xxh3_128:{self._hash.hexdigest()}"

    def write(self, data: Bytes) -> int:
        """Append contiguous bytes. The caller may reuse its buffer at once."""
        view = memoryview(data)  # type: ignore[arg-type]
        if view.nbytes:
            view = view.cast("B")
            self._hash.update(view)
            with explained(self.url, "write"):
                self._upload.write(view)
            self.size += view.nbytes
        return view.nbytes

    def stored_file(self) -> File:
        """The committed file, with no request if the store has described it already."""
        if self.receipt is None:
            return stat(self.url)
        return store_of(self.url).describe(self.url, self.receipt | {"size": self.size})

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        """Nothing is visible before the commit, so there is nothing to flush."""


def refuse_existing(url: str, overwrite: bool) -> None:
    if not overwrite and exists(url):
        remedy = "Pass `overwrite=True` to replace it"
        raise UsageError("this file exists", path=url, remedy=remedy)


@contextmanager
def create(
    url: str, *, overwrite: bool = True, scratch: str | None = None, durable: bool = True
) -> Iterator[Sink]:
    """Write a file that appears only if the block ends without an exception.

    A local file grows in the folder ``scratch`` (by default its own) and is synced first.
    Without ``durable`` it is not, and a power cut may damage it: that is for files which carry
    their own checksum and can be made again.
    """
    refuse_existing(url, overwrite)
    with explained(url, "write"):
        upload = store_of(url).upload(url, scratch, durable)
    try:
        yield (sink := Sink(url, upload))
        with explained(url, "write"):
            sink.receipt = upload.commit()
    except BaseException:
        upload.abort()
        raise


class _Compressor:
    def __init__(self, stored: Sink, suffix: str) -> None:
        self._stored, self._packer = stored, CODECS[suffix].packer()

    def write(self, data: memoryview) -> None:
        self._stored.write(self._packer.compress(data))

    def finish(self) -> None:
        self._stored.write(self._packer.flush())


@contextmanager
def compressing(stored: Sink) -> Iterator[Sink]:
    """A sink whose bytes reach ``stored`` compressed as its name says, or else as gzip."""
    compressor = _Compressor(stored, compression_suffix(stored.url) or ".gz")
    yield Sink(stored.url, compressor)
    compressor.finish()


def write_bytes(url: str, data: Bytes, scratch: str | None = None, *, durable: bool = True) -> None:
    with create(url, scratch=scratch, durable=durable) as sink:
        sink.write(data)
