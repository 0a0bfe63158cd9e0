"""Which versions are known to be intact, from listings alone."""

import datetime
import json

from tensorfmt import storage
from tensorfmt.versions import history
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import Version


def _fingerprints(version: Version) -> list[str]:
    listed = {version.url_of(entry) for entry in version.manifest.entries()}
    return [file.fingerprint for file in storage.list_files(version.url) if file.url in listed]


def _load(layout: Layout, version: str) -> dict[str, str]:
    return dict(json.loads(Ledger(layout).load(f"seals/{version}") or "{}"))


def seal(layout: Layout, version: Version) -> None:
    """Note the fingerprints of files that have just been found good."""
    record = json.dumps({"time": history.now().isoformat(), "files": _fingerprints(version)})
    Ledger(layout, layout.work()).save(f"seals/{version.manifest.version}", record.encode())


def is_sealed(layout: Layout, version: Version) -> bool:
    """Whether no file has been touched since."""
    noted: object = _load(layout, version.manifest.version).get("files")
    return noted == _fingerprints(version)


def sealed_at(layout: Layout, version: str) -> datetime.datetime | None:
    time = _load(layout, version).get("time")
    return datetime.datetime.fromisoformat(time) if time else None
