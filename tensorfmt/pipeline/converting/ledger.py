"""Which source each target came from, noted in ``<target>/.work/converted``.

A task writes a claim before its targets and a record after them, each a file of JSON lines, and
then deletes the claim. No file is written twice, and their order does not matter: an entry holds
for as long as its target is as the entry describes it.
"""

import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.parallel import map_ahead
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger

MOST_RECORDS = 16  # more are merged into one
_TEMPORARY = re.compile(r"/\.tensorfmt-[0-9a-f]{32}\.tmp$")


class Entry(NamedTuple):
    """A verified conversion; or, with only a name, a claim on a target about to be written."""

    files: Sequence[str]  # the target, then its schema or index
    fingerprints: Sequence[str] = ()
    digests: Sequence[str] = ()
    key: str = ""  # of the source's fingerprint and the options
    content_key: str = ""  # of the source's content and the options

    @property
    def is_claim(self) -> bool:
        return not self.key


def save(layout: Layout, entries: Iterable[Entry]) -> str:
    """Returns the new record's URL."""
    name = f"converted/{uuid.uuid4().hex}"
    Ledger(layout).save(name, "\n".join(json.dumps(e._asdict()) for e in entries).encode())
    return layout.work(name)


class Notes:
    """The ledger and the files of a target folder, as one listing found them."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.files = {layout.name_of(file.url): file for file in storage.list_files(layout.root)}
        names = [name for name in self.files if name.startswith(".work/converted/")]
        self._records = [layout.url(name) for name in names]
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        names = [name.removeprefix(".work/") for name in names]
        for record in map_ahead(Ledger(layout).load, names, storage.requests_at_once(layout.root)):
            for fields in filter(None, map(json.loads, (record or b"").splitlines())):
                entry = Entry(**fields | {"files": list(map(layout.name_of, fields["files"]))})
                self.entries[entry.files[0]].append(entry)

    def intact(self, name: str, files: int | None = None) -> list[Entry]:
        """The entries whose first ``files`` files are as they were written, touched or not."""

        def holds(entry: Entry, number: int) -> bool:
            file = self.files.get(entry.files[number])
            if file is None or file.fingerprint == entry.fingerprints[number]:
                return file is not None
            return storage.content_digest(file._replace(checksum="")) in entry.digests[number:][:1]

        return [
            entry
            for entry in self.entries.get(name, ())
            if not entry.is_claim and all(holds(entry, n) for n in range(files or len(entry.files)))
        ]

    def tidy(self, settled: Mapping[str, Entry], records: Sequence[str]) -> None:
        """Merge the records if there are many, and clear away what a killed run has left.

        ``settled`` has the entries that are now known to hold, and ``records`` those of this run.
        """
        old = [*self._records, *records]
        stale = any(e.is_claim for name in settled for e in self.entries.get(name, ()))
        if stale or len(old) > MOST_RECORDS:
            others = self.entries.keys() & self.files.keys() - settled.keys()
            save(self.layout, [*settled.values(), *(e for n in others for e in self.entries[n])])
            storage.remove_files(old, self.layout.work("converted"))
        if stale:
            temporary = [file for file in self.files.values() if _TEMPORARY.search(file.url)]
            now, in_use = storage.await_writers(temporary)
            dead = [file.url for file in now if file in temporary and file.url not in in_use]
            storage.remove_files(dead, self.layout.root)
