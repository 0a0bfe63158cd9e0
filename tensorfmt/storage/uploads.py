"""Files on their way to a remote store. Nobody sees one until it is committed."""

import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeAlias

from tensorfmt.storage.failures import retry

PART_BYTES = 8 << 20
EQUAL_PARTS = 9000  # of the 10,000 that S3 allows

Receipt: TypeAlias = dict[str, Any] | None  # what a bucket answers about the new object


class Upload(Protocol):
    def write(self, data: memoryview) -> None: ...
    def commit(self) -> Receipt: ...
    def abort(self) -> None: ...


class PartUpload:
    """To an object store: each full part in the background, or a small file in one request."""

    threads = 1  # a stream takes its parts in order

    def __init__(self, fs: Any, url: str) -> None:
        self.fs, self.url = fs, url
        self._pieces: list[bytes] = []
        self._held = 0
        self._sent: list[Future[Any]] = []
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="tensorfmt-upload")

    def _part_bytes(self) -> int:
        """Cloudflare R2 takes only equal parts, so they grow only when their numbers run short."""
        return PART_BYTES << max(0, (len(self._sent) - EQUAL_PARTS) // 100 + 1)

    def write(self, data: memoryview) -> None:
        while data:
            room = self._part_bytes() - self._held
            self._pieces.append(bytes(data[:room]))
            self._held += len(self._pieces[-1])
            data = data[room:]
            if self._held == self._part_bytes():
                self._flush()

    def _flush(self) -> None:
        if not self._sent:
            self._begin()
        if len(self._sent) > self.threads:
            self._sent[-self.threads - 1].result()
        self._sent.append(self._pool.submit(self._send, len(self._sent), b"".join(self._pieces)))
        self._pieces, self._held = [], 0

    def commit(self) -> Receipt:
        answer = None
        if not self._sent:
            answer = self._put(b"".join(self._pieces))
        else:
            if self._pieces:
                self._flush()
            self._finish([part.result() for part in self._sent])
        self._pool.shutdown()
        return (
            answer if isinstance(answer, dict) and answer.keys() & {"ETag", "generation"} else None
        )

    def abort(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._sent:
            self._cancel()

    def _put(self, content: bytes) -> Any:
        return retry(self.fs.pipe_file, self.url, content)

    def _begin(self) -> None:
        self._stream = self.fs.open(self.url, "wb", block_size=PART_BYTES)

    def _send(self, number: int, part: bytes) -> Any:
        return self._stream.write(part)

    def _finish(self, receipts: list[Any]) -> None:
        self._stream.close()

    def _cancel(self) -> None:
        # Closing would commit what was sent so far. An abandoned upload expires unseen.
        self._stream.closed = True


class RenamedUpload(PartUpload):
    """To a file system that shows a file as it grows: under a hidden name, renamed at the end."""

    def __init__(self, fs: Any, path: str) -> None:
        folder = path.rpartition("/")[0]
        fs.makedirs(folder or "/", exist_ok=True)
        super().__init__(fs, f"{folder}/.tensorfmt-{uuid.uuid4().hex}.tmp")
        self.target = path

    def commit(self) -> None:
        super().commit()
        self._rename()

    def _rename(self) -> None:
        self.fs.mv(self.url, self.target)

    def abort(self) -> None:
        super().abort()
        with suppress(Exception):  # the failure that led here is the one to report
            self.fs.rm_file(self.url)

    def _cancel(self) -> None:
        with suppress(Exception):
            self._stream.close()
