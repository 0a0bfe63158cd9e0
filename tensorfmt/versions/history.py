"""Switching ``latest.json``, and the history of its switches."""

import datetime
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

import pydantic

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.versions.layout import HISTORY_FILE, MANIFEST, Layout
from tensorfmt.versions.manifest import parse_latest

_STAMP = "%Y%m%dT%H%M%S.%fZ"


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


class Switch(pydantic.BaseModel, frozen=True, defer_build=True):
    action: Literal["publish", "rollback"]
    version: str
    previous: str | None
    started: pydantic.AwareDatetime  # when the build or the rollback began
    time: pydantic.AwareDatetime


class History:
    """The switches, oldest first. Their names give time and version, so few need be read."""

    def __init__(self, layout: Layout) -> None:
        self._urls, self.times, self.versions = list[str](), list[datetime.datetime](), list[str]()
        for file in storage.list_files(layout.url("history")):
            with suppress(ValueError):  # a name with no real time in it is not ours
                if found := HISTORY_FILE.fullmatch(layout.name_of(file.url)):
                    self.times.append(datetime.datetime.fromisoformat(found[1]))
                    self.versions.append(found[2])
                    self._urls.append(file.url)

    def __getitem__(self, position: int) -> Switch:
        url = self._urls[position]
        try:
            return Switch.model_validate_json(storage.read_bytes(url))
        except pydantic.ValidationError:
            raise DataError("this is not a history entry", path=url, remedy="Delete it") from None

    def since(self, time: datetime.datetime) -> Iterator[Switch]:
        return (self[position] for position, made in enumerate(self.times) if made >= time)

    def replacement(self, version: str) -> int | None:
        """The position of the switch that last took over from a version."""
        last = max((i for i, named in enumerate(self.versions) if named == version), default=None)
        return None if last is None or last + 1 == len(self.versions) else last + 1

    def was_rolled_back(self, version: str) -> bool:
        position = self.replacement(version)
        return position is not None and self[position].action == "rollback"


def switch(
    layout: Layout,
    action: Literal["publish", "rollback"],
    version: str,
    started: datetime.datetime,
    allowed: Callable[[History], bool] = lambda history: True,
) -> bool:
    """Point ``latest.json`` at a version if ``allowed``, and say whether it now does."""
    entry_url, current = None, None

    def change(content: bytes | None) -> bytes | None:
        nonlocal entry_url, current
        if entry_url:  # someone else switched first, so the entry of the last try is untrue
            storage.remove(entry_url)
        entry_url, current = None, parse_latest(content, layout.latest) if content else None
        if current == version or not allowed(history := History(layout)):
            return None
        if not storage.exists(layout.url(version, MANIFEST)):
            cause = "this version has just been pruned"
            raise DataError(cause, path=layout.url(version), remedy="Build again")
        # Entries sort in the order of the switches, even where clocks differ.
        time = max([now(), *(t + datetime.timedelta(microseconds=1) for t in history.times[-1:])])
        entry = Switch(action=action, version=version, previous=current, started=started, time=time)
        entry_url, current = layout.url("history", f"{time:{_STAMP}}-{version}.json"), version
        storage.write_bytes(entry_url, entry.model_dump_json().encode() + b"\n", layout.work())
        return json.dumps({"version": version}).encode() + b"\n"

    storage.update(layout.latest, change, layout.work("lock"))
    return current == version
