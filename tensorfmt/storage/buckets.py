"""What S3 and GCS share: flat keys that are listed by prefix, and conditional writes."""

import time
import uuid
from abc import ABC, abstractmethod
from typing import NamedTuple

from tensorfmt.errors import StorageError
from tensorfmt.storage.failures import RETRY_DELAYS, http_answer, retry
from tensorfmt.storage.store import Change, Info, Store
from tensorfmt.storage.uploads import PartUpload, Upload

WRITE_ID = "tensorfmt-write"  # metadata by which a writer knows its own conditional write


class Revision(NamedTuple):
    tag: str  # an ETag or a generation; empty if there is no object
    write_id: str


class ObjectStore(Store):
    """A store where an object appears only once it is whole, and is copied by the server."""

    def upload(self, url: str, scratch: str | None, durable: bool = True) -> Upload:
        return PartUpload(self.fs, url)

    def link(self, source: str, target: str, scratch: str | None) -> None:
        retry(self.fs.cp_file, source, target)


class Bucket(ObjectStore, ABC):
    def _list(self, path: str, depth: int | None, prefix: str) -> list[Info]:
        def starting_with(prefix: str) -> list[Info]:
            return list(retry(self.fs.find, path, prefix=prefix, detail=True).values())

        def after_a_second_slash() -> list[Info]:
            """The key d//b.csv lies in the folder d, but no other listing shows it."""
            try:
                return starting_with("/")
            except OSError as failure:
                if http_answer(failure).code != "XMinioInvalidObjectName":
                    raise
                return []  # MinIO allows no such key

        if prefix:
            return starting_with(prefix) + after_a_second_slash()
        infos = super()._list(path, depth, prefix)
        if depth == 1 and any(info["name"].rstrip("/") == path for info in infos):
            return infos + after_a_second_slash()
        return infos

    @abstractmethod
    def _revision(self, url: str) -> Revision: ...

    @abstractmethod
    def _write_if(self, url: str, content: bytes, tag: str, write_id: str, attempt: int) -> bool:
        """Write if the object still has this tag. False if the server says that it has not."""

    def update(self, url: str, change: Change, lock: str) -> None:
        while True:
            seen = self._revision(url)
            try:
                current = self.read(url) if seen.tag else None
            except FileNotFoundError:
                continue
            if (new := change(current)) is None or self._replace(url, new, seen):
                return

    def _replace(self, url: str, content: bytes, seen: Revision) -> bool:
        """False if someone else wrote first."""
        write_id = uuid.uuid4().hex
        for attempt, delay in enumerate((0, *RETRY_DELAYS)):
            time.sleep(delay)
            if self._write_if(url, content, seen.tag, write_id, attempt):
                return True
            # If an answer was lost, the request was repeated, and refused because of itself.
            if (now := self._revision(url)) != seen:
                return now.write_id == write_id
        raise StorageError(
            "the server refuses a conditional write, though nobody else has written",
            path=url,
            remedy="Check that the server supports conditional writes, and run again",
        )
