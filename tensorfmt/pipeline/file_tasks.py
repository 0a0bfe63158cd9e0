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
from tensorfmt.formats.conversion.sharding import existing_parts
from tensorfmt.formats.convert import convert
from tensorfmt.formats.sourcing.choosing import Cast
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
    run: str | None  # within one run, a target takes only one task's work


def parts_of(source: Source) -> list[str | Files]:
    parts: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    for part in parts:
        if not isinstance(part, str | os.PathLike | Files):
            cause = f"a task's source is a path or another task's result, not {type(part).__name__}"
            remedy = "Give several as a list, and write data to a file with `tensorfmt.convert`"
            raise UsageError(cause, remedy=remedy)
    return [part if isinstance(part, Files) else os.fspath(part) for part in parts]


def location_of(part: str | Files) -> str:
    return part.location if isinstance(part, Files) else storage.normalize(part)


def label_of(source: Source) -> str:
    """A few words for a run's name. A source that is wrong has none: its task will say why."""
    with suppress(Error, IndexError):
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
    """``convert`` with these options, replacing the files that an earlier task left there."""
    parts = parts_of(source)
    urls = [url for part in parts for url in (part.files if isinstance(part, Files) else [part])]
    formats = {part.format if isinstance(part, Files) else None for part in parts}
    if len(formats) == 1:
        options["source_format"] = options["source_format"] or formats.pop()
    name = options["target_format"] or registry.name_for(target.url, "target_format")
    sharded = options.get("shard_rows") or options.get("shard_size")
    folder = target.url if sharded else storage.parent(target.url)
    work = key_of([location_of(part) for part in parts], repr(options))
    with storage.using(stores), _claimed(target, folder, name, work) as replace:
        done = convert(urls, target.url, overwrite=replace, **options)
    require_all_rows(parts, done.rows)
    for note in done.notes:
        log.warning("%s", note)
    files = [url for url in done.files if not url.endswith(_COMPANIONS)]
    log.info("Wrote %s rows to %s (%s files)", f"{done.rows:,}", target.url, f"{len(files):,}")
    return Files(target.url, files, done.rows, name)


def _fingerprints(url: str, folder: str, format_: str) -> set[str]:
    """Of what a write to ``url`` could replace: that file, or this format's parts in the folder."""
    if url != folder:
        return {storage.stat(url).fingerprint} if storage.exists(url) else set()
    suffixes, packing = registry.load(format_).suffixes or ("",), storage.compression_suffix(url)
    parts = (part for suffix in suffixes for part in existing_parts(url, suffix + packing))
    return {part.fingerprint for part in parts}


@contextmanager
def _claimed(target: Target, folder: str, format_: str, work: str) -> Iterator[bool]:
    """Says if what is at the target may be replaced, and notes in ``folder/.work`` what is left.

    While a task writes, its note lists no files, so a task that was killed can be repeated.
    """
    name = key_of(target.url.removeprefix(folder), format_)
    note, claim = Layout(folder).work("tasks", f"{name}.json"), {"run": target.run, "work": work}
    present, foreign = _fingerprints(target.url, folder, format_), set[str]()

    def take(found: bytes | None) -> bytes | None:
        nonlocal foreign
        last = json.loads(found) if found else {"files": []}
        is_rival = target.run and last.get("run") == target.run and last["work"] != work
        if is_rival and not target.overwrite:
            cause = "another task of this run writes here, from other sources or with other options"
            remedy = "Give each its own target, or one task all the sources as a list"
            raise UsageError(cause, path=target.url, remedy=remedy)
        foreign = present - set(last.get("files", present))
        return None if foreign and not target.overwrite else json.dumps(claim).encode()

    def release(holder: Mapping[str, Any]) -> None:
        files = sorted(_fingerprints(target.url, folder, format_) - foreign)
        storage.update(note, lambda _: json.dumps({**holder, "files": files}).encode(), lock)

    storage.update(note, take, lock := f"{note}.lock")
    if foreign and not target.overwrite:
        yield False
        return
    try:
        yield True
    except Exception:
        with suppress(Error):  # the first failure says more
            release({})
        raise
    foreign = set()  # replaced, perhaps by the same bytes
    release(claim)
