"""What the public tasks do, without Prefect: conversions that can be chained and repeated."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError, Error, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.convert import convert
from tensorfmt.formats.sourcing.sources import Cast
from tensorfmt.versions.layout import Layout

SHARD_SIZE = "128MiB"
_COMPANIONS = (".schema.json", ".idx")

log = logging.getLogger("tensorfmt")


@dataclass(frozen=True)
class Files:
    """What a task wrote or checked. Another task takes it as its source."""

    location: str  # the folder, or the one file
    files: list[str]  # the data files' URLs in order, without the schemas and indexes beside them
    rows: int
    format: str | None


Source: TypeAlias = storage.Location | Files | Sequence[storage.Location | Files]


class Target(NamedTuple):
    url: str
    overwrite: bool  # whether to replace files that no task wrote
    run: str | None  # within one run, a target takes only one source


def parts_of(source: Source) -> list[str | Files]:
    parts = [source] if isinstance(source, str | os.PathLike | Files) else source
    return [part if isinstance(part, Files) else os.fspath(part) for part in parts]


def location_of(part: str | Files) -> str:
    return part.location if isinstance(part, Files) else storage.normalize(part)


def label_of(source: Source) -> str:
    """A few words for a run's name. A source that is wrong has none: its task will say why."""
    with suppress(Error, TypeError, IndexError):
        parts = parts_of(source)
        more = f" and {len(parts) - 1:,} more" if parts[1:] else ""
        return "/".join(location_of(parts[0]).split("/")[-2:]) + more
    return ""


def shard_limits(rows: int | None, size: int | str | None) -> dict[str, Any]:
    return {"shard_rows": rows, "shard_size": SHARD_SIZE if rows is size is None else size}


def with_integer_ids(cast: Cast, slots: str) -> Cast:
    """Labels that an earlier task has made floats can still be ids. A cast never truncates."""
    ids = dict.fromkeys(re.findall(r"\s*([^,]+):index:\d+", slots), "int64")
    return cast if isinstance(cast, str) or not ids else {**ids, **(cast or {})}


def require_all_rows(parts: Sequence[str | Files], rows: int) -> None:
    """Earlier tasks counted their rows, so a file that has been cut or replaced since shows."""
    results = [part for part in parts if isinstance(part, Files)]
    expected = sum(result.rows for result in results)
    if len(results) == len(parts) and rows != expected:
        cause = f"{expected:,} rows were written here, but {rows:,} were read"
        remedy = "Run the task that wrote them again, and let nothing else write there"
        raise DataError(cause, path=results[0].location, remedy=remedy)


def write(
    source: Source, target: Target, stores: Mapping[str, Any] | None, **options: Any
) -> Files:
    """``convert`` with these options, replacing whatever an earlier task wrote to the target."""
    parts = parts_of(source)
    urls = [url for part in parts for url in (part.files if isinstance(part, Files) else [part])]
    formats = {part.format if isinstance(part, Files) else None for part in parts}
    if len(formats) == 1:
        options["source_format"] = options["source_format"] or formats.pop()
    name = options["target_format"] or registry.name_for(target.url, "target_format")
    sharded = options.get("shard_rows") or options.get("shard_size")
    folder = target.url if sharded else storage.parent(target.url)
    sources = [location_of(part) for part in parts]
    with storage.using(stores), _claimed(target, folder, name, sources) as replace:
        done = convert(urls, target.url, overwrite=replace, **options)
    require_all_rows(parts, done.rows)
    for note in done.notes:
        log.warning("%s", note)
    files = [url for url in done.files if not url.endswith(_COMPANIONS)]
    log.info("Wrote %s rows to %s (%s files)", f"{done.rows:,}", target.url, f"{len(files):,}")
    return Files(target.url, files, done.rows, name)


@contextmanager
def _claimed(target: Target, folder: str, format_: str, sources: list[str]) -> Iterator[bool]:
    """Notes in ``folder/.work`` that the target is a task's, and says if it may be replaced.

    The note comes first, so that a task that was killed after writing can be repeated.
    """
    name = key_of(target.url.removeprefix(folder), format_)
    note = Layout(folder).work("tasks", f"{name}.json")
    claim = {"run": target.run, "sources": key_of(sources)}
    earlier: bytes | None = None

    def take(found: bytes | None) -> bytes:
        nonlocal earlier
        earlier, last = found, json.loads(found or "{}")
        if target.run and last.get("run") == target.run and last != claim and not target.overwrite:
            cause = "another task of this run writes other sources here"
            remedy = "Give each its own target, or one task all the sources as a list"
            raise UsageError(cause, path=target.url, remedy=remedy)
        return json.dumps(claim).encode()

    storage.update(note, take, f"{note}.lock")
    try:
        yield target.overwrite or earlier is not None
    except (UsageError, DataError):
        if earlier is None:  # nothing was written, so what is there is still someone else's
            storage.remove(note)
        raise
