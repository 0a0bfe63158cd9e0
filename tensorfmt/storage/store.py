"""What tensorfmt needs from a file system, for any that fsspec knows."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from tensorfmt.parallel import map_ahead
from tensorfmt.storage.failures import retry
from tensorfmt.storage.ranges import RangeStream

Bytes: TypeAlias = bytes | bytearray | memoryview | npt.NDArray[np.uint8]

PART_BYTES = 8 << 20
CONCURRENT_REQUESTS = 16


class File(NamedTuple):
    url: str
    size: int
    fingerprint: str  # changes whenever the content does
    checksum: str = ""  # the store's own digest of the content, if it keeps one


class Upload(Protocol):
    """A file that nobody sees until ``commit``."""

    def write(self, data: memoryview) -> None: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...


class Store:
    def __init__(self, scheme: str, fs: Any) -> None:
        self.scheme, self.fs = scheme, fs

    def _file(self, info: dict[str, Any]) -> File:
        marks = ("ETag", "generation", "etag", "mtime", "last_modified", "created")
        mark = next((info[key] for key in marks if info.get(key)), "")
        url = f"{self.scheme}://{info['name'].lstrip('/')}"
        fingerprint = f"{info['size']}:{mark}".replace('"', "")
        return File(url, info["size"], fingerprint, self._checksum(info))

    def _checksum(self, info: dict[str, Any]) -> str:
        kind = next((key for key in ("md5Hash", "crc32c") if info.get(key)), None)
        return f"{kind}:{info['size']}:{info[kind]}" if kind else ""

    def stat(self, url: str) -> File:
        info = retry(self.fs.info, url)
        if info["type"] == "directory":
            raise IsADirectoryError(url)
        return self._file(info)._replace(url=url)

    def walk(self, folder: str, depth: int | None, skip: Callable[[str], bool]) -> Iterator[File]:
        """The files below a folder. ``skip`` names folders that need not be entered."""
        with suppress(FileNotFoundError):
            if depth == 1:
                infos = retry(self.fs.ls, folder, detail=True)
            else:
                infos = retry(self.fs.find, folder, detail=True).values()
            for info in infos:
                if info["type"] == "file" and not info["name"].endswith("/"):
                    file = self._file(info)
                    if file.url != folder:
                        yield file

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(retry(self.fs.cat_file, url, start=start, end=end))

    def open(self, file: File) -> BinaryIO:
        def fetch(start: int, end: int) -> bytes:
            return self.read(file.url, start, end)

        return io.BufferedReader(RangeStream(fetch, file.size))

    def uncache(self, url: str) -> None:
        """Nothing of a bucket is cached."""

    def upload(self, url: str, scratch: str | None) -> Upload:
        return PartUpload(self, url)

    def link(self, source: str, target: str, scratch: str | None) -> None:
        retry(self.fs.cp_file, source, target)

    def remove(self, url: str) -> None:
        with suppress(FileNotFoundError):
            retry(self.fs.rm_file, url)

    def remove_files(self, urls: Sequence[str], root: str) -> None:
        list(map_ahead(self.remove, urls, CONCURRENT_REQUESTS))

    def remove_folder(self, folder: str) -> None:
        self.remove_files([file.url for file in self.walk(folder, None, lambda url: False)], folder)

    def move_folder(self, source: str, target: str) -> None:
        def copy(file: File) -> None:
            self.link(file.url, target + file.url.removeprefix(source), None)

        list(map_ahead(copy, self.walk(source, None, lambda url: False), CONCURRENT_REQUESTS))
        self.remove_folder(source)

    def update(self, url: str, change: Callable[[bytes | None], bytes | None], lock: str) -> None:
        """Best effort: this store has no conditional write."""
        try:
            current = self.read(url)
        except FileNotFoundError:
            current = None
        if (new := change(current)) is not None:
            retry(self.fs.pipe_file, url, new)


class PartUpload:
    """Sends each full part in the background, and a small file in one request."""

    threads = 1  # a stream takes its parts in order

    def __init__(self, store: Store, url: str) -> None:
        self.fs, self.url = store.fs, url
        self._pieces: list[bytes] = []
        self._held = 0
        self._sent: list[Future[Any]] = []
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="tensorfmt-upload")

    def write(self, data: memoryview) -> None:
        # Stores cap the number of parts, so parts grow with the file.
        part_bytes = PART_BYTES << (len(self._sent) // 1000)
        for start in range(0, len(data), PART_BYTES):
            self._pieces.append(bytes(data[start : start + PART_BYTES]))
            self._held += len(self._pieces[-1])
            if self._held >= part_bytes:
                self._flush()

    def _flush(self) -> None:
        if not self._sent:
            self._begin()
        if len(self._sent) > self.threads:
            self._sent[-self.threads - 1].result()
        self._sent.append(self._pool.submit(self._send, len(self._sent), b"".join(self._pieces)))
        self._pieces, self._held = [], 0

    def commit(self) -> None:
        if not self._sent:
            retry(self.fs.pipe_file, self.url, b"".join(self._pieces))
        else:
            if self._pieces:
                self._flush()
            self._finish([part.result() for part in self._sent])
        self._pool.shutdown()

    def abort(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._sent:
            self._cancel()

    def _begin(self) -> None:
        self._stream = self.fs.open(self.url, "wb", block_size=PART_BYTES)

    def _send(self, number: int, part: bytes) -> Any:
        return self._stream.write(part)

    def _finish(self, receipts: list[Any]) -> None:
        self._stream.close()

    def _cancel(self) -> None:
        # Closing would commit what was sent so far. An abandoned upload expires unseen.
        self._stream.closed = True
