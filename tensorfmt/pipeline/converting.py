"""A folder of converted files that follows a folder or glob of sources."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import Error, NotFoundError, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.convert import convert
from tensorfmt.formats.sources import Cast, find_sources
from tensorfmt.pipeline.inputs import require_unchanged
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger

SHARE_BYTES = 64 << 20
LEAST_FILE_BYTES = 128 << 10  # what a smaller file counts as, for the cost of opening it
_CLAIM = b"{ }"  # a record during the write, so that a run killed just after it can be repeated


class ConvertOptions(NamedTuple):
    target_format: str
    source_format: str | None
    read: Mapping[str, Any] | None
    write: Mapping[str, Any] | None
    columns: Sequence[str | int] | None
    cast: Cast


class Share(NamedTuple):
    """The files that one task converts, each with its target's name."""

    files: Sequence[tuple[storage.File, str]]
    layout: Layout
    how: ConvertOptions
    overwrite: bool


def plan(source: str, target: str, how: ConvertOptions, overwrite: bool) -> list[Share]:
    registry.load(how.target_format)
    layout = Layout(storage.normalize(target))
    suffix = registry.FORMATS[how.target_format].suffixes[0]
    inside = f"{storage.normalize(source)}/".startswith(layout.url(""))

    def is_source(url: str) -> bool:
        if not url.startswith(layout.url("")):
            return True
        return inside and not (
            url.endswith(suffix) and Ledger(layout).load(_record_name(layout.name_of(url)))
        )

    files: dict[str, storage.File] = {}
    for file, name, _ in find_sources(source):
        if is_source(file.url):
            name = os.path.splitext(storage.without_compression(name))[0] + suffix
            if files.setdefault(name, file) != file:
                cause = f"it and {files[name].url} would both become {name}"
                raise UsageError(cause, path=file.url, remedy="Narrow the pattern, or rename one")
    if not files:
        raise NotFoundError(
            "only the target's own files match", path=source, remedy="Check the path"
        )
    passed = itertools.accumulate(max(file.size, LEAST_FILE_BYTES) for file in files.values())
    shares = itertools.groupby(
        zip(files.items(), passed, strict=True), lambda f: f[1] // SHARE_BYTES
    )
    return [
        Share([(file, name) for (name, file), _ in share], layout, how, overwrite)
        for _, share in shares
    ]


def _fingerprints(urls: Sequence[str]) -> list[str] | None:
    with suppress(NotFoundError):
        return [storage.stat(url).fingerprint for url in urls]
    return None


def _record_name(name: str) -> str:
    return f"converted/{key_of(name)}"


def convert_some(_: None, share: Share) -> Counter[str]:
    ledger, counts = Ledger(share.layout), Counter[str]()
    for file, name in share.files:
        target, record_name = share.layout.url(name), _record_name(name)
        key, before = key_of(file.fingerprint, share.how), ledger.load(record_name)
        record = json.loads(before or "{}")
        if record.get("key") == key and _fingerprints(record["files"]) == record["fingerprints"]:
            counts["skipped"] += 1
            continue
        found = _fingerprints([target])
        if found and not (
            share.overwrite or before == _CLAIM or found == record.get("fingerprints", [])[:1]
        ):
            cause = "it was changed after its conversion" if record else "no conversion wrote it"
            raise UsageError(
                f"this file exists, and {cause}", path=target, remedy="Move it, or set overwrite"
            )
        ledger.save(record_name, _CLAIM)
        try:
            done = convert(file.url, target, overwrite=True, **share.how._asdict())
        except BaseException:
            ledger.save(record_name, before or b"")
            raise
        try:
            require_unchanged([file])
        except Error:
            list(map(storage.remove, done.files))
            ledger.save(record_name, b"")
            raise
        record = {"key": key, "files": done.files, "fingerprints": _fingerprints(done.files)}
        ledger.save(record_name, json.dumps(record).encode())
        counts.update(converted=1, rows=done.rows, bytes=done.bytes)
    return counts
