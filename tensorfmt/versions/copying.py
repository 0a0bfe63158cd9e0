"""Copies a version to another folder or store, and makes it the current one there."""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import xxhash

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError, TransientError, UsageError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.versions import history
from tensorfmt.versions.layout import MANIFEST, VERSION, Layout
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import (
    RESTORE,
    Entry,
    Version,
    current_version,
    open_version,
    stored_version,
)
from tensorfmt.versions.seals import fingerprints_in, seal

_PIECE_BYTES = 8 << 20


@dataclass(frozen=True)
class Copied:
    version: str
    url: str
    content_digest: str
    files: int
    bytes: int
    files_sent: int  # the others were there already, from an earlier try or an earlier version
    bytes_sent: int


def copy(
    dataset: storage.Location,
    dst: storage.Location,
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Copied:
    """Copy a dataset's current version, or the version named, into the output folder ``dst``.

    Each file is checked against the manifest as it is read, and again where it was written. After
    a failure, calling again sends only what is missing. ``progress`` is told of the bytes done.
    """
    source, layout = open_version(dataset), Layout(storage.normalize(dst))
    name, entries = source.manifest.version, list(dict.fromkeys(source.manifest.entries()))
    _check_destination(source, layout)
    manifest = storage.read_bytes(storage.join(source.url, MANIFEST))
    current, lease = current_version(layout), Lease(layout, name)
    nearby = {e.digest: current.url_of(e) for e in current.manifest.entries()} if current else {}

    def place(entry: Entry) -> bool:
        """True if the file had to be sent."""
        target = layout.url(name, entry.path)
        if _is_intact(target, entry):
            return False
        if (twin := nearby.get(entry.digest, target)) != target:
            with suppress(NotFoundError):
                storage.link(twin, target, lease.scratch)
            if _is_intact(target, entry):
                return False
        _send(source.url_of(entry), target, entry, lease)
        return True

    total, done, sent = sum(entry.bytes for entry in entries), 0, []
    threads = max(cores(), *map(storage.requests_at_once, (source.url, layout.root)))
    with lease.beating():  # keeps `prune` away from the unfinished copy
        for entry, was_sent in zip(
            entries, map_ahead(place, entries, min(threads, 8)), strict=True
        ):
            sent += [entry.bytes] * was_sent
            progress(done := done + entry.bytes, total)
        # The manifest comes last: a version without one is not yet a version.
        if not stored_version(layout, name):
            storage.write_bytes(layout.url(name, MANIFEST), manifest, lease.scratch)
        seal(Ledger(layout, lease.scratch), source, fingerprints_in(layout.url(name)))
        history.switch(layout, "publish", name, lease=lease)
    digest = source.manifest.content_digest
    return Copied(name, layout.url(name), digest, len(entries), total, len(sent), sum(sent))


def _check_destination(source: Version, layout: Layout) -> None:
    name, remedy = source.manifest.version, "Name another output folder"
    if not VERSION.fullmatch(name):
        raise DataError(f"{name!r} is not a version's id", path=source.url, remedy=RESTORE)
    if storage.real(layout.url(name)) == storage.real(source.url):
        remedy += "; `tensorfmt rollback` makes a version current where it is"
        raise UsageError("the version is already here", path=layout.root, remedy=remedy)
    if storage.exists(layout.root):
        raise UsageError("this is a file", path=layout.root, remedy=remedy)
    if storage.exists(layout.url(MANIFEST)) and VERSION.fullmatch(layout.root.rpartition("/")[2]):
        raise UsageError("this is one version", path=layout.root, remedy="Name its output folder")
    there = stored_version(layout, name)
    if there and set(there.manifest.entries()) != set(source.manifest.entries()):
        raise UsageError("a version of this id has other files", path=there.url, remedy=remedy)


def _is_intact(url: str, entry: Entry) -> bool:
    try:
        file = storage.open_input(url)
    except NotFoundError:
        return False
    if file.size != entry.bytes:
        return False
    with file.open() as stream:
        digest = hashlib.file_digest(stream, xxhash.xxh3_128)  # type: ignore[call-overload]
    return f"xxh3_128:{digest.hexdigest()}" == entry.digest


def _send(url: str, target: str, entry: Entry, lease: Lease) -> None:
    with (
        storage.open_input(url).open() as stream,
        storage.create(target, scratch=lease.scratch) as sink,
    ):
        shutil.copyfileobj(stream, sink, _PIECE_BYTES)
        if sink.digest != entry.digest:
            cause = f"its digest is {sink.digest}, not the recorded {entry.digest}"
            raise DataError(cause, path=url, remedy=RESTORE)
    if not _is_intact(target, entry):
        cause = "it does not read back as it was written"
        raise TransientError(cause, path=target, remedy="Copy again")
