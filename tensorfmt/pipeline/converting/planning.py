"""Decides what a job converts, from one listing of its sources and one of its target."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.errors import Error, NotFoundError, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.convert import writer_named
from tensorfmt.formats.sourcing.choosing import Cast
from tensorfmt.formats.sourcing.sources import is_data, read_settings
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.converting.ledger import Entry, Notes
from tensorfmt.pipeline.converting.summary import Failure, JobSummary
from tensorfmt.versions.layout import Layout

_SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")  # as in train.tfrecord-00000-of-00008


class ConvertOptions(NamedTuple):
    target_format: str
    source_format: str | None = None
    read: Mapping[str, Any] | None = None
    write: Mapping[str, Any] | None = None
    columns: Sequence[str | int] | None = None
    cast: Cast = None

    def check(self) -> None:
        """A wrong option is one error, and not a failure of each file."""
        writer_named(self.target_format, self.write or {}, "")
        if self.source_format:
            read_settings(registry.load(self.source_format), self.read or {})


class Item(NamedTuple):
    source: storage.File
    name: str  # of its target, below the target folder
    reason: str
    source_name: str = ""  # below the source's root


@dataclass
class Plan:
    notes: Notes
    items: list[Item] = field(default_factory=list)
    done: dict[str, Entry] = field(default_factory=dict)  # by their targets' names
    touched: list[Entry] = field(default_factory=list)  # those of them with new fingerprints


def target_name(name: str, suffix: str) -> str:
    name = re.sub("/+", "/", storage.without_compression(name)).lstrip("/")
    shard = found[0] if (found := _SHARD_NUMBER.search(name)) else ""
    return os.path.splitext(name.removesuffix(shard))[0] + shard + suffix


def _matches(source: str, suffix: str, notes: Notes, summary: JobSummary) -> list[storage.Match]:
    """The sources, without the job's own files. A folder or a pattern may have none yet."""
    layout, whole = notes.layout, storage.normalize(source)
    inside = f"{whole}/".startswith(layout.url(""))
    try:
        excluded = [] if inside else [layout.root]
        matches = storage.find(source, exclude=excluded, on_left_out=summary.left_out.__setitem__)
    except NotFoundError:
        if not storage.is_pattern(source) and registry.candidates(whole):  # it names one file
            raise
        storage.require_bucket(whole)
        return []
    own = {layout.url(name) for name in notes.entries if name.endswith(suffix)}
    return [match for match in matches if is_data(match) and match.file.url not in own]


def _judge(
    source: storage.File, name: str, notes: Notes, options: ConvertOptions, overwrite: bool
) -> Entry | Item:
    """The entry that says that a source is done, or else the work."""
    key, intact = key_of(source.fingerprint, options), notes.intact(name)
    same = [entry for entry in intact if entry.key == key]
    if intact and not same:
        content_key = key_of(storage.content_digest(source), options)
        same = [entry for entry in intact if entry.content_key == content_key]
    if same:
        fingerprints = [notes.files[each].fingerprint for each in same[0].files]
        return same[0]._replace(key=key, fingerprints=fingerprints)
    entries = notes.entries.get(name, ())
    if intact:
        return Item(source, name, "the source or the options changed")
    if any(entry.is_claim for entry in entries):
        return Item(source, name, "its last conversion was interrupted")
    if name not in notes.files or notes.intact(name, files=1):
        return Item(source, name, "its target is missing" if entries else "new")
    cause = "it was changed after its conversion" if entries else "no conversion wrote it"
    if overwrite:
        return Item(source, name, f"overwrites a file, although {cause}")
    remedy = "Move it, or pass `overwrite=True`"
    raise UsageError(f"this file exists, and {cause}", path=notes.layout.url(name), remedy=remedy)


def plan(
    sources: Sequence[str], target: str, options: ConvertOptions, overwrite: bool, into: JobSummary
) -> Plan:
    """What cannot be converted, or is left out, goes ``into`` the summary."""
    layout = Layout(storage.normalize(target))
    planned = Plan(notes := Notes(layout))
    suffix = (registry.load(options.target_format).suffixes or ("",))[0]
    source_names = {
        match.file: match.name
        for source in sources
        for match in _matches(source, suffix, notes, into)
    }
    named = {file: target_name(name, suffix) for file, name in source_names.items()}
    sharing = defaultdict(list)
    for file, name in named.items():
        sharing[name].append(file.url)
    files, unfinished = storage.await_writers(list(named))
    all_sources = {storage.real(file.url) for file in files}

    def judge(pair: tuple[storage.File, str]) -> Entry | Item | Failure:
        file, name = pair
        try:
            if others := [url for url in sharing[name] if url != file.url]:
                cause = f"it and {others[0]} would both become {name}"
                raise UsageError(cause, path=file.url, remedy="Narrow the pattern, or rename one")
            if name in notes.files and storage.real(layout.url(name)) in all_sources:
                remedy = "Write to another folder"
                raise UsageError("this is also a source", path=layout.url(name), remedy=remedy)
            if file.url in unfinished:
                raise storage.still_open([file.url])
            return _judge(file, name, notes, options, overwrite)
        except Error as error:
            return Failure(file.url, layout.url(name), error)

    # Threads pay only where files must be read, to tell whether their content changed.
    threads = cores() if notes.entries else 1
    verdicts = map_ahead(judge, zip(files, named.values(), strict=True), threads)
    for verdict, source_name in zip(verdicts, source_names.values(), strict=True):
        if isinstance(verdict, Failure):
            into.failures.append(verdict)
        elif isinstance(verdict, Item):
            planned.items.append(verdict._replace(source_name=source_name))
        else:
            planned.done[verdict.files[0]] = verdict
            if verdict not in notes.entries[verdict.files[0]]:
                planned.touched.append(verdict)
    return planned
