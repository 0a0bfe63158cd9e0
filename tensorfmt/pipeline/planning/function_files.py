"""Keeps a build from reusing results once a file that its functions read has changed.

A file that a function opens only when it is called is not known until the build runs, which is too
late for the version's id. So the id holds the code's ``revision`` instead, and these rules make a
revision stand for one content of each file:

- Before a unit's results are kept, the files that it read are noted under the code's digest.
- Publishing fails unless every noted file still has its noted content. The manifest lists them.
- A later build moves on to another revision if a noted or listed file differs.
"""

import functools
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.user_code import FileDigests, UserCode, read_code
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import latest_id, stored_version

_MANIFEST_KEY = "function_files"
_WRITTEN = "written-by-functions"


def note_files(code: UserCode, ledger: Ledger) -> None:
    code.report_files(lambda read: _note(code, ledger, read))
    if written := code.files_written():
        known = _files_written(ledger)
        if new := {
            path for path in written - known if os.path.isfile(storage.normalize(path, code.folder))
        }:
            ledger.save(_WRITTEN, json.dumps(sorted(known | new)).encode(), durable=False)


def _files_written(ledger: Ledger) -> set[str]:
    """Such as a function's log. Its name stands in the code, but it is no reason to rebuild."""
    return set(json.loads(ledger.load(_WRITTEN) or "[]"))


def _note(code: UserCode, ledger: Ledger, read: FileDigests) -> None:
    ledger.save(f"read/{code.digest}/{key_of(read)}", json.dumps(read).encode())


def _files_read(code: UserCode, layout: Layout, version: str) -> set[tuple[str, str]]:
    """What the ledger knows of this revision, and the versions do in case the ledger was lost."""
    read: list[list[str]] = []
    for file in storage.list_files(layout.work("read", code.digest)):
        note = Ledger(layout).load(f"read/{code.digest}/{file.url.rpartition('/')[2]}")
        read += json.loads(note) if note else [[file.url, "damaged"]]
    for name in filter(None, {version, latest_id(layout)}):
        recipe = stored.manifest.recipe if (stored := stored_version(layout, name)) else {}
        if code.digest in recipe.get("functions", {}).values():
            read += recipe.get(_MANIFEST_KEY, {}).items()
    return {(path, digest) for path, digest in read}


def _changed(code: UserCode, read: Iterable[tuple[str, str]]) -> FileDigests:
    return [(p, now) for p, digest in sorted(read) if (now := code.digest_now(p)) != digest]


def current_code(
    loaded: LoadedSpec, layout: Layout, version_id: Callable[[UserCode], str]
) -> UserCode:
    """The spec's functions, at the first revision whose files are all as they are now."""
    written = functools.cache(lambda: _files_written(Ledger(layout)))

    def is_output(path: str) -> bool:
        url = storage.normalize(path, loaded.folder)
        return url.startswith(storage.join(loaded.output, "")) or path in written()

    code = read_code(loaded.spec, loaded.folder, is_output)
    while code.sources and (changed := _changed(code, _files_read(code, layout, version_id(code)))):
        code = replace(code, revision=key_of(code.revision, changed))
    return code


def for_manifest(code: UserCode, ledger: Ledger, version: str) -> dict[str, Any]:
    """What the manifest's ``recipe`` gains. It raises if the build may have mixed two contents."""
    if not code.sources:
        return {}
    read = _files_read(code, ledger.layout, version) | set(code.files)
    if changed := _changed(code, read):
        _note(code, ledger, changed)  # so that undoing the edit does not bring these results back
        raise DataError(
            "a function reads this file, and it changed during the build",
            path=storage.normalize(changed[0][0], code.folder),
            remedy="Build again",
        )
    return {_MANIFEST_KEY: dict(sorted(read))} if read else {}
