"""Seals note the fingerprints of files that were found good, which then need no second reading."""

import datetime
import json
from collections.abc import Mapping
from typing import Any

from tensorfmt import storage
from tensorfmt.versions import history
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import Version


def fingerprints_in(folder: str) -> dict[str, str]:
    """By each file's path below the folder."""
    start = len(storage.join(folder, ""))
    return {file.url[start:]: file.fingerprint for file in storage.list_files(folder)}


def _files(version: Version, fingerprints: Mapping[str, str]) -> dict[str, list[str | None]]:
    return {e.path: [fingerprints.get(e.path), e.digest] for e in version.manifest.entries()}


def value_checks(checks: Mapping[str, Any]) -> list[Any]:
    """Those of a resolved spec's ``[checks]`` that look at each value."""
    return [checks.get("no_nan") or None, checks.get("ranges") or None]


def seal(ledger: Ledger, version: Version, fingerprints: Mapping[str, str]) -> None:
    """``fingerprints`` are those that the files had before they were checked."""
    record = {
        "time": history.now().isoformat(),
        "checks": value_checks(version.manifest.spec["checks"]),
        "files": _files(version, fingerprints),
    }
    ledger.save(f"seals/{version.manifest.version}", json.dumps(record).encode(), durable=False)


class Seal:
    """One version's. A version with none has an empty one."""

    def __init__(self, layout: Layout, version: str) -> None:
        self._record = json.loads(Ledger(layout).load(f"seals/{version}") or "{}")

    @property
    def time(self) -> datetime.datetime | None:
        return datetime.datetime.fromisoformat(self._record["time"]) if self._record else None

    def covers(self, version: Version) -> bool:
        """True if every file is there and none has been touched."""
        return bool(self._record.get("files") == _files(version, fingerprints_in(version.url)))

    def vouches_for(self, path: str, fingerprint: str, digest: str, checks: list[Any]) -> bool:
        """True if the file still has this digest, and has passed these ``value_checks``."""
        if "checks" not in self._record or (any(checks) and checks != self._record["checks"]):
            return False
        return bool(self._record["files"].get(path) == [fingerprint, digest])
