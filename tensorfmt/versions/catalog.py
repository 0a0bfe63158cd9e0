"""Listing a dataset's versions, going back to one, and deleting old ones."""

import datetime
from dataclasses import dataclass
from functools import partial

from tensorfmt import storage
from tensorfmt.errors import UsageError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.reuse import load_record
from tensorfmt.versions import audit, history
from tensorfmt.versions.layout import MANIFEST, VERSION_FILE, Layout
from tensorfmt.versions.leases import Lease, running
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import (
    current_version,
    latest_id,
    open_version,
    read_version,
    stored_version,
)
from tensorfmt.versions.seals import is_sealed, seal, sealed_at

KEEP_DAYS = 7


@dataclass(frozen=True)
class Listed:
    version: str
    status: str  # current, replaced, rolled back, never current, unfinished or unreadable
    published: datetime.datetime | None
    replaced: datetime.datetime | None
    rows: int | None
    bytes: int


def layout_of(location: storage.Location) -> Layout:
    """The output folder of a dataset, or of one of its versions."""
    url = storage.normalize(location)
    if storage.exists(Layout(url).latest):
        return Layout(url)
    return Layout(storage.parent(open_version(url).url))


def _files(layout: Layout) -> dict[str, list[storage.File]]:
    """What tensorfmt wrote, by version."""
    found: dict[str, list[storage.File]] = {}
    for file in storage.list_files(layout.root, skip=lambda url: url == layout.work()):
        if ours := VERSION_FILE.fullmatch(layout.name_of(file.url)):
            found.setdefault(ours[1], []).append(file)
    return found


def list_versions(location: storage.Location) -> list[Listed]:
    """Oldest first."""
    layout = layout_of(location)
    switches, current, listed = history.History(layout), latest_id(layout), []
    for name, files in _files(layout).items():
        version, replacement = stored_version(layout, name), switches.replacement(name)
        published = (
            switches.times[switches.versions.index(name)] if name in switches.versions else None
        )
        replaced = None if replacement is None or name == current else switches.times[replacement]
        if name == current:
            status = "current"
        elif replaced:
            status = "rolled back" if switches.was_rolled_back(name) else "replaced"
        else:
            has_manifest = any(file.url.endswith(MANIFEST) for file in files)
            status = "never current" if version else "unreadable" if has_manifest else "unfinished"
        rows = version.manifest.rows_written if version else None
        listed.append(Listed(name, status, published, replaced, rows, sum(f.size for f in files)))
    return sorted(listed, key=lambda each: each.published or history.now())


def rollback(location: storage.Location, version: str | None = None) -> str:
    """Make ``version`` current; by default the one named by ``location``, or the one before."""
    started, layout = history.now(), layout_of(location)
    if version is None and storage.normalize(location) not in (layout.root, layout.latest):
        version = open_version(location).manifest.version
    listed = list_versions(layout.root)
    if version is None:
        replaced = [each for each in listed if each.status == "replaced"]
        fitting = sorted(replaced, key=lambda each: each.replaced or started)[-1:]
        cause = "there is no earlier version"
    else:
        fitting = [e for e in listed if e.version.startswith(version) and e.status != "unfinished"]
        cause = f"{version!r} names {len(fitting)} versions"
    if len(fitting) != 1:
        raise UsageError(
            cause, path=layout.root, remedy="Choose one that `tensorfmt versions` lists"
        )
    chosen = fitting[0].version
    with Lease(layout, chosen).beating():  # keeps `prune` away meanwhile
        stored = read_version(layout.url(chosen))
        if not is_sealed(layout, stored):
            for damage in filter(None, map_ahead(audit.damage_in, audit.items_of(stored), cores())):
                raise damage
            seal(layout, stored)
        history.switch(layout, "rollback", chosen, started)
    return chosen


def prune(
    location: storage.Location, keep_days: float = KEEP_DAYS, dry_run: bool = False
) -> list[Listed]:
    """Delete old versions and leftovers of dead builds, and say which versions went."""
    layout = layout_of(location)
    oldest_kept = history.now() - datetime.timedelta(days=keep_days)
    listed, files = list_versions(layout.root), _files(layout)

    def is_old(each: Listed) -> bool:
        if each.status == "never current":  # of unknown age, it goes only when none is kept
            built = sealed_at(layout, each.version)
            return built <= oldest_kept if built else keep_days == 0
        return each.status == "unfinished" or bool(each.replaced and each.replaced <= oldest_kept)

    def withdraw(each: Listed, latest: bytes | None) -> None:
        """Runs where a switch would, so that on a local disk none can come between."""
        if each.version not in (*running(layout).values(), latest_id(layout)):
            pruned.append(each)
            if not dry_run:
                storage.remove(layout.url(each.version, MANIFEST))

    current = current_version(layout)
    was_sealed = current and is_sealed(layout, current)
    pruned: list[Listed] = []
    for each in filter(is_old, listed):
        storage.update(layout.latest, partial(withdraw, each), layout.work("lock"))
        if pruned[-1:] == [each] and not dry_run:
            storage.remove_files([file.url for file in files[each.version]], layout.root)
            storage.remove(layout.work("seals", each.version))
    if not dry_run:
        if current and was_sealed:  # dropping a hard link changes the other's fingerprint
            seal(layout, current)
        _sweep(layout, set(files) - {each.version for each in pruned})
    return pruned


def _sweep(layout: Layout, kept: set[str]) -> None:
    leftovers = storage.list_files(layout.work())
    if running(layout):
        return

    def is_useless(url: str) -> bool:
        folder, _, name = url.removeprefix(layout.work("")).partition("/")
        if folder == "done":
            record = load_record(Ledger(layout), name)
            return not (record and any(version in kept for version, _ in record[1]))
        return folder in ("running", "staging", "tmp", "unfinished") or url.endswith(".tmp")

    urls = [file.url for file in leftovers]
    useless = map_ahead(is_useless, urls, storage.requests_at_once(layout.root))
    storage.remove_files(
        [url for url, gone in zip(urls, useless, strict=True) if gone], layout.work()
    )
