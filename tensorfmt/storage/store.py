"""What tensorfmt needs from a file system, for any that fsspec knows."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tensorfmt.parallel import map_ahead
from tensorfmt.storage.failures import retry
from tensorfmt.storage.ranges import RangeStream
from tensorfmt.storage.uploads import RenamedUpload, Upload

Bytes: TypeAlias = bytes | bytearray | memoryview | npt.NDArray[np.uint8]
Change: TypeAlias = Callable[[bytes | None], bytes | None]
Info: TypeAlias = dict[str, Any]  # what fsspec tells of a file

CONCURRENT_REQUESTS = 16
SMALL_BYTES = 1 << 20

# What the various stores call the thing that changes with a file's content, the surest first.
_VERSION_KEYS = (
    *("ETag", "generation", "etag", "Content-MD5", "Digest"),
    *("mtime", "modificationTime", "last_modified", "Last-Modified", "created"),
)


class File(NamedTuple):
    url: str
    size: int
    fingerprint: str  # changes whenever the content does
    checksum: str = ""  # the store's own digest of the content, if it keeps one
    gzip_encoded: bool = False  # stored with ``Content-Encoding: gzip``; ``size`` is as stored


class Store:
    def __init__(self, fs: Any) -> None:
        self.fs = fs

    def path(self, url: str) -> str:
        """The file system's own name for a URL, which may lack the host."""
        return str(self.fs._strip_protocol(url))

    def describe(self, url: str, info: Info) -> File:
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
        return File(url, info["size"], f"{info['size']}:{version}".replace('"', ""))

    def stat(self, url: str) -> File:
        info = retry(self.fs.info, self.path(url))
        if info["type"] == "directory":
            raise IsADirectoryError(url)
        return self.describe(url, info)

    def _list(self, path: str, depth: int | None, prefix: str) -> list[Info]:
        if depth == 1:
            return list(retry(self.fs.ls, path, detail=True))
        return list(retry(self.fs.find, path, detail=True).values())

    def _entries(self, folder: str, depth: int | None, prefix: str) -> Iterator[tuple[str, Info]]:
        path = self.path(folder)
        above = f"{path.strip('/')}/".lstrip("/")
        with suppress(FileNotFoundError):
            for info in self._list(path, depth, prefix):
                if (name := info["name"].lstrip("/")).startswith(above):
                    yield f"{folder}/{name.removeprefix(above)}", info

    def walk(
        self, folder: str, depth: int | None, skip: Callable[[str], bool], prefix: str = ""
    ) -> Iterator[File]:
        """The files below a folder. The other arguments say what need not be listed."""
        for url, info in self._entries(folder, depth, prefix):
            if info["type"] == "file" and not url.endswith("/"):
                yield self.describe(url, info)

    def folders(self, folder: str) -> list[str]:
        entries = self._entries(folder, 1, "")
        return [url for url, info in entries if info["type"] == "directory"]

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        data = bytes(retry(self.fs.cat_file, self.path(url), start=start, end=end))
        ignored_range = end is not None and len(data) > end - (start or 0)
        return data[start:end] if ignored_range else data

    def read_small(self, url: str) -> bytes:
        return self.read(url)

    def open(self, file: File) -> BinaryIO:
        def fetch(start: int, end: int) -> bytes:
            return self.read(file.url, start, end)

        return io.BufferedReader(RangeStream(fetch, file.size))

    def uncache(self, url: str) -> None:
        """Nothing of a remote store is cached."""

    def upload(self, url: str, scratch: str | None, durable: bool = True) -> Upload:
        return RenamedUpload(self.fs, self.path(url))

    def link(self, source: str, target: str, scratch: str | None) -> None:
        self.put(target, self.pieces(self.stat(source)), scratch)

    def pieces(self, file: File) -> Iterator[bytes]:
        with self.open(file) as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")

    def put(self, url: str, pieces: Iterator[bytes], scratch: str | None = None) -> None:
        upload = self.upload(url, scratch)
        try:
            for piece in pieces:
                upload.write(memoryview(piece))
            upload.commit()
        except BaseException:
            upload.abort()
            raise

    def remove(self, url: str) -> None:
        with suppress(FileNotFoundError, KeyError):  # memory:// raises the latter
            retry(self.fs.rm_file, self.path(url))

    def remove_files(self, urls: Sequence[str], root: str) -> None:
        list(map_ahead(self.remove, urls, CONCURRENT_REQUESTS))

    def remove_folder(self, folder: str) -> None:
        self.remove_files([file.url for file in self.walk(folder, None, lambda url: False)], folder)

    def move_folder(self, source: str, target: str) -> None:
        def copy(file: File) -> None:
            self.link(file.url, target + file.url.removeprefix(source), None)

        list(map_ahead(copy, self.walk(source, None, lambda url: False), CONCURRENT_REQUESTS))
        self.remove_folder(source)

    def update(self, url: str, change: Change, lock: str) -> None:
        """Best effort: this store has no conditional write."""
        try:
            current = self.read(url)
        except FileNotFoundError:
            current = None
        if (new := change(current)) is not None:
            self.put(url, iter([new]))
