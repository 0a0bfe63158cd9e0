"""What changed between two versions, from their manifests, fitted state and summaries."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns, storage
from tensorfmt.formats.schema import describe, to_json
from tensorfmt.parallel import map_ahead
from tensorfmt.versions.drift import Distribution, FieldDrift, compare_in_detail
from tensorfmt.versions.history import History
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.manifest import Entry, InputEntry, Version, read_entry, stored_version

_SHOWN_TOKENS = 5
_NOT_STATISTICS = ("vocab:", "waiting:", "lookup:")  # other kinds of fitted state


@dataclass(frozen=True)
class Change:
    name: str
    before: Any  # None if it is new
    after: Any  # None if it is gone

    def describe(self) -> str:
        before, after = (
            f"{value:,}" if type(value) is int else value for value in (self.before, self.after)
        )
        if before is None or after is None:
            what = f"added, {after}" if before is None else f"removed, was {before}"
            return f"{self.name}: {what}"
        return f"{self.name}: {before} -> {after}"


@dataclass(frozen=True)
class InputChanges:
    added: list[str]
    removed: list[str]
    changed: list[str]
    unchanged: int

    def describe(self) -> str:
        counts = {"added": self.added, "removed": self.removed, "changed": self.changed}
        parts = [f"{len(paths):,} {what}" for what, paths in counts.items() if paths]
        return ", ".join([*parts, f"{self.unchanged:,} unchanged"])


@dataclass(frozen=True)
class VocabularyChange:
    name: str
    before: int
    after: int
    added: int
    removed: int
    moved: int  # tokens that both have, under different ids
    first_added: list[str]

    def describe(self) -> str:
        removed = f", {self.removed:,} removed" if self.removed else ""
        moved = f"{self.moved:,} have another id" if self.moved else "no id moved"
        return f"{self.name}: {self.before:,} -> {self.after:,} tokens{removed}; {moved}"


@dataclass(frozen=True)
class Changes:
    """Each list holds only what differs, except ``drift``, which has every comparable field."""

    before: str
    after: str
    inputs: InputChanges
    spec: list[Change]
    schema: list[Change]
    rows: list[Change]
    vocabularies: list[VocabularyChange]
    statistics: list[str]  # the names of those that were fitted to other values
    drift: list[FieldDrift]  # of the rows that are new, against all earlier ones
    distributions: dict[str, Distribution]  # by field


def version_before(version: Version) -> Version | None:
    """The version that was current before this one last became so, if it is still kept."""
    layout = Layout(storage.parent(version.url))
    history, own = History(layout), version.manifest.version
    urls = [url for url, named in zip(history.urls, history.versions, strict=True) if named == own]
    previous = next((switch.previous for switch in history.read(urls[-1:])), None)
    return stored_version(layout, previous) if previous else None


def changes_between(old: Version, new: Version) -> Changes:
    before, after = old.manifest, new.manifest
    refitted = [
        name
        for name, entry in after.fitted.items()
        if name in before.fitted and before.fitted[name].digest != entry.digest
    ]
    vocabularies = [name for name in refitted if name.startswith("vocab:")]
    grown = [_vocabulary_change(name, old, new) for name in vocabularies]
    grown.sort(key=lambda each: (-each.moved, -each.removed, -each.added))
    drift = _drift(old, new)
    return Changes(
        before=before.version,
        after=after.version,
        inputs=_input_changes(before.inputs, after.inputs),
        spec=list(_spec_changes(before.spec, after.spec)),
        schema=_changes(_types(old), _types(new)),
        rows=_changes(_row_counts(old), _row_counts(new)),
        vocabularies=[each for each in grown if each.added or each.removed or each.moved],
        statistics=[name for name in refitted if not name.startswith(_NOT_STATISTICS)],
        drift=[field for field, _ in drift],
        distributions={field.field: distribution for field, distribution in drift},
    )


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    found = (Change(name, before.get(name), after.get(name)) for name in {**before, **after})
    return [change for change in found if change.before != change.after]


def _spec_changes(before: Any, after: Any, key: str = "") -> Iterator[Change]:
    """Values as text, under keys such as ``source[1].header``."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = f"{key}.{name}" if key else name
            yield from _spec_changes(before.get(name), after.get(name), inner)
    elif "." not in key and isinstance(before, list) and isinstance(after, list):
        for number, (old, new) in enumerate(zip_longest(before, after), 1):
            yield from _spec_changes(old, new, f"{key}[{number}]")
    else:
        texts = [None if v is None else json.dumps(v, ensure_ascii=False) for v in (before, after)]
        if texts[0] != texts[1]:
            yield Change(key, *texts)


def _types(version: Version) -> dict[str, str]:
    types = {}
    for field, plain in zip(version.schema, to_json(version.schema), strict=True):
        facts = [describe(field.type), *["nullable"] * field.nullable]
        facts += [f"{key} {plain[key]}" for key in ("slot", "dim") if key in plain]
        types[field.name] = ", ".join(facts)
    return types


def _row_counts(version: Version) -> dict[str, int]:
    manifest = version.manifest
    return {
        "read": manifest.rows_read,
        "rejected": manifest.rows_rejected,
        "filtered": manifest.rows_read - manifest.rows_rejected - manifest.rows_written,
        **{f"in {name}": files.rows for name, files in manifest.splits.items()},
    }


def _input_changes(before: Sequence[InputEntry], after: Sequence[InputEntry]) -> InputChanges:
    old, new = ({entry.path: entry for entry in entries} for entries in (before, after))

    def is_same(ours: InputEntry, theirs: InputEntry) -> bool:
        if ours.digest and theirs.digest:
            return ours.digest == theirs.digest
        return (ours.bytes, ours.fingerprint) == (theirs.bytes, theirs.fingerprint)

    kept = [path for path in new if path in old]
    changed = [path for path in kept if not is_same(old[path], new[path])]
    return InputChanges(
        added=[path for path in new if path not in old],
        removed=[path for path in old if path not in new],
        changed=changed,
        unchanged=len(kept) - len(changed),
    )


def read_tokens(version: Version, state: str) -> pa.Array:
    """A vocabulary's tokens, in the order of their ids."""
    content = read_entry(version.url, version.manifest.fitted[state])
    return pa.ipc.open_file(content).read_all()["token"].combine_chunks()


def _vocabulary_change(name: str, old: Version, new: Version) -> VocabularyChange:
    before, after = read_tokens(old, name), read_tokens(new, name)
    if after[: len(before)].equals(before):  # it only grew, which needs no lookup
        added, moved = after[len(before) :], 0
    else:
        places = pc.index_in(after, before)
        added, kept = after.filter(places.is_null()), columns.to_numpy(places.is_valid())
        moved = int((columns.to_numpy(places)[kept] != kept.nonzero()[0]).sum())
    return VocabularyChange(
        name=name.removeprefix("vocab:").removesuffix(":0"),
        before=len(before),
        after=len(after),
        added=len(added),
        removed=len(before) + len(added) - len(after),
        moved=moved,
        first_added=[token.decode(errors="replace") for token in added[:_SHOWN_TOKENS].to_pylist()],
    )


def _drift(old: Version, new: Version) -> list[tuple[FieldDrift, Distribution]]:
    """One bad day is a small part of a window, so only the units with new rows are compared."""
    known = {(file.path, file.digest) for file in old.manifest.inputs}
    is_new = [(file.path, file.digest) not in known for file in new.manifest.inputs]
    fresh = {unit.summary for unit in new.manifest.units if any(is_new[n] for n in unit.inputs)}
    entries = [entry for entry in new.manifest.summaries if entry.path in fresh]

    def read(version: Version, entries: Sequence[Entry]) -> Iterator[bytes]:
        at_once = storage.requests_at_once(version.url)
        return map_ahead(partial(read_entry, version.url), entries, at_once)

    return compare_in_detail(
        read(old, old.manifest.summaries), read(new, entries or new.manifest.summaries)
    )
