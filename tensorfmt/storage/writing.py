"""All-or-nothing writes: a file appears whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager

import xxhash

from tensorfmt.errors import UsageError
from tensorfmt.storage.connect import store_of
from tensorfmt.storage.failures import explained
from tensorfmt.storage.operations import exists
from tensorfmt.storage.store import Bytes, Upload


class Sink:
    """A file being written, with its size and digest so far. Arrow's writers accept it too."""

    closed = False

    def __init__(self, url: str, upload: Upload) -> None:
        self.url, self.size = url, 0
        self._upload = upload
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

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        """Nothing is visible before the commit, so there is nothing to flush."""


@contextmanager
def create(url: str, *, overwrite: bool = True, scratch: str | None = None) -> Iterator[Sink]:
    """Write a file that appears only if the block ends without an exception.

    A local file grows in the folder ``scratch`` (by default its own) and is synced first.
    """
    if not overwrite and exists(url):
        raise UsageError("this file exists", path=url, remedy="Pass --overwrite to replace it")
    with explained(url, "write"):
        upload = store_of(url).upload(url, scratch)
    try:
        yield Sink(url, upload)
        with explained(url, "write"):
            upload.commit()
    except BaseException:
        upload.abort()
        raise


def write_bytes(url: str, data: Bytes, scratch: str | None = None) -> None:
    with create(url, scratch=scratch) as sink:
        sink.write(data)
