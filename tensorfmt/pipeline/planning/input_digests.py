"""Inputs are the same if their content is. A file is hashed only when its fingerprint is new."""

import json
from collections.abc import Sequence
from contextlib import suppress

from tensorfmt import storage
from tensorfmt.errors import StorageError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.planning.inputs import InputFile
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger

_RECORD = "digests"
_WORTH_A_THREAD_BYTES = 256 << 10


class InputDigests:
    def __init__(self, layout: Layout) -> None:
        self._ledger = Ledger(layout, layout.work())
        # Each is a fingerprint and a digest, by URL.
        self._known: dict[str, list[str]] = json.loads(self._ledger.load(_RECORD) or "{}")
        self._used: dict[str, list[str]] = {}

    def add_to(self, inputs: Sequence[InputFile]) -> list[InputFile]:
        """The inputs with their digests, once nobody is writing them."""
        files = storage.require_closed([entry.file for entry in inputs])
        hashed = [file for file in files if not file.checksum]
        new = [f for f in hashed if self._known.get(f.url, [None])[0] != f.fingerprint]
        threads = storage.requests_at_once(new[0].url) if new else 1
        if sum(file.size for file in new) > len(new) * _WORTH_A_THREAD_BYTES:
            threads = max(threads, cores())
        self._used |= {file.url: self._known.get(file.url, []) for file in hashed}
        for file, digest in zip(new, map_ahead(storage.content_digest, new, threads), strict=True):
            self._used[file.url] = [file.fingerprint, digest]
        return [
            entry._replace(file=file, digest=file.checksum or self._used[file.url][1])
            for entry, file in zip(inputs, files, strict=True)
        ]

    def remember(self) -> None:
        if self._used != self._known:
            with suppress(StorageError):  # it only saves time
                self._ledger.save(_RECORD, json.dumps(self._used).encode(), durable=False)
