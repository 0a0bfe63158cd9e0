"""Small records of finished work in ``.work/``. A record that is damaged counts as absent."""

from dataclasses import dataclass

from tensorfmt import storage
from tensorfmt.digests import digest_of
from tensorfmt.errors import NotFoundError
from tensorfmt.versions.layout import Layout


@dataclass(frozen=True)
class Ledger:
    layout: Layout
    scratch: str | None = None

    def load(self, name: str) -> bytes | None:
        try:
            digest, _, record = storage.read_bytes(self.layout.work(name)).partition(b"\n")
        except NotFoundError:
            return None
        return record if digest == digest_of(record).encode() else None

    def save(self, name: str, record: bytes | memoryview, durable: bool = True) -> None:
        """A record whose loss costs only time need not be ``durable`` across a power cut."""
        with storage.create(self.layout.work(name), scratch=self.scratch, durable=durable) as sink:
            sink.write(digest_of(record).encode() + b"\n")
            sink.write(record)
