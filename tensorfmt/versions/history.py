"""Switching ``latest.json``, and the history of its switches."""

import datetime
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pydantic

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.parallel import map_ahead
from tensorfmt.versions.layout import HISTORY_FILE, Layout
from tensorfmt.versions.leases import Lease, running
from tensorfmt.versions.manifest import Manifest, latest_id, parse_latest, stored_version

_STAMP = "%Y%m%dT%H%M%S.%fZ"


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


class Switch(pydantic.BaseModel, frozen=True, defer_build=True):
    action: Literal["publish", "rollback"]
    version: str
    previous: str | None
    started: pydantic.AwareDatetime  # when the build or the rollback began
    time: pydantic.AwareDatetime
    # Version 0.2.0 did not record these.
    build: str | None = None  # the lease of the build that made the switch
    saw_running: list[str] = []  # the leases that it saw when it started
    content: list[str] = []  # `content_of` the version, which may be pruned later
    previous_content: list[str] = []


def content_of(manifest: Manifest) -> list[str]:
    """Versions that share one of these have the same data, or the same spec and inputs."""
    return [manifest.digest(), *([manifest.key] if manifest.key else [])]


def _stored_content(layout: Layout, version: str | None) -> list[str]:
    stored = stored_version(layout, version) if version else None
    return content_of(stored.manifest) if stored else []


class History:
    """The switches, oldest first. Their names give time and version, so few need be read."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.urls, self.times, self.versions = list[str](), list[datetime.datetime](), list[str]()
        for file in storage.list_files(layout.url("history")):
            with suppress(ValueError):  # a name with no real time in it is not ours
                if found := HISTORY_FILE.fullmatch(layout.name_of(file.url)):
                    self.times.append(datetime.datetime.fromisoformat(found[1]))
                    self.versions.append(found[2])
                    self.urls.append(file.url)

    def read(self, urls: Iterable[str]) -> Iterator[Switch]:
        """Without entries that have gone since the listing: their switches lost a race."""

        def read_one(url: str) -> Switch | None:
            try:
                return Switch.model_validate_json(storage.read_bytes(url))
            except NotFoundError:
                return None
            except pydantic.ValidationError:
                cause = "this is not a history entry"
                raise DataError(cause, path=url, remedy="Delete it") from None

        return filter(None, map_ahead(read_one, urls, storage.requests_at_once(self.layout.root)))

    def replacement(self, version: str) -> int | None:
        """The position of the switch that last took over from a version."""
        last = max((i for i, named in enumerate(self.versions) if named == version), default=None)
        return None if last is None or last + 1 == len(self.versions) else last + 1

    def was_rolled_back(self, version: str) -> bool:
        position = self.replacement(version)
        urls = [] if position is None else [self.urls[position]]
        return any(switch.action == "rollback" for switch in self.read(urls))

    def holds_back(self, manifest: Manifest) -> bool:
        """True if a rollback left such content behind, and nobody has gone back to it since."""
        own = {manifest.version, *content_of(manifest)}

        def is_alike(version: str | None, content: list[str]) -> bool:
            return bool(own & {version, *(content or _stored_content(self.layout, version))})

        for switch in self.read(reversed(self.urls)):
            if switch.action == "rollback" and is_alike(switch.previous, switch.previous_content):
                return switch.version != manifest.version
            if own & {switch.version, *switch.content}:
                return False
        return False


@dataclass(frozen=True)
class Sighting:
    """What a build saw when it started. Builds are ordered by this, since clocks can be wrong."""

    started: datetime.datetime
    current: str | None
    switches: frozenset[str]  # the history's URLs
    running: frozenset[str]  # the leases of builds that started earlier

    @classmethod
    def take(cls, layout: Layout) -> "Sighting":
        earlier = frozenset(running(layout))
        return cls(now(), latest_id(layout), frozenset(History(layout).urls), earlier)

    def since(self, history: History, current: str | None) -> list[Switch]:
        """The switches that others have made meanwhile."""
        # An entry is written before its switch, so those after the current version's never landed.
        landed = max((i + 1 for i, v in enumerate(history.versions) if v == current), default=0)
        return list(history.read(url for url in history.urls[:landed] if url not in self.switches))


def _left_behind(history: History, target: str, current: str | None) -> list[str]:
    """The content of the current version, and of all that came between the target and it."""
    since = itertools.takewhile(lambda version: version != target, reversed(history.versions))
    versions = {current, *(since if target in history.versions else ())}
    return sorted({each for v in versions for each in _stored_content(history.layout, v)})


def switch(
    layout: Layout,
    action: Literal["publish", "rollback"],
    version: str,
    allowed: Callable[[History, str | None], bool] = lambda history, current: True,
    lease: Lease | None = None,
    sighting: Sighting | None = None,
) -> bool:
    """Point ``latest.json`` at a version if ``allowed``, and say whether it now points there."""
    entry_url, switched = None, False

    def change(latest: bytes | None) -> bytes | None:
        nonlocal entry_url, switched
        current, history = parse_latest(latest, layout.latest) if latest else None, History(layout)
        if entry_url:  # the last try was refused, or it landed and its answer was lost
            rivals = history.read(url for url in history.urls if url > entry_url)
            if current == version or any(rival.previous == version for rival in rivals):
                return None
            storage.remove(entry_url)
            history = History(layout)
        entry_url, switched = None, current == version
        if switched or not allowed(history, current):
            return None
        if not (content := _stored_content(layout, version)):
            cause = "this version has just been pruned"
            raise DataError(cause, path=layout.url(version), remedy="Build again")
        # Entries sort in the order of the switches, even where clocks differ.
        time = max([now(), *(t + datetime.timedelta(microseconds=1) for t in history.times[-1:])])
        entry = Switch(
            action=action,
            version=version,
            previous=current,
            started=sighting.started if sighting else now(),
            saw_running=sorted(sighting.running) if sighting else [],
            time=time,
            build=lease.id if lease else None,
            content=content,
            previous_content=_left_behind(history, version, current)
            if action == "rollback"
            else [],
        )
        entry_url, switched = layout.url("history", f"{time:{_STAMP}}-{version}.json"), True
        scratch = lease.scratch if lease else layout.work()
        storage.write_bytes(entry_url, entry.model_dump_json().encode() + b"\n", scratch)
        return json.dumps({"version": version}).encode() + b"\n"

    storage.update(layout.latest, change, layout.work("lock"))
    return switched
