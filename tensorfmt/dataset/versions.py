"""Listing a dataset's versions, going back to one, and deleting old ones."""

import datetime
from dataclasses import dataclass

from tensorfmt import storage
from tensorfmt.dataset import audit, history
from tensorfmt.dataset.build.ledger import Ledger
from tensorfmt.dataset.build.publish import is_sealed, seal, stored_version
from tensorfmt.dataset.build.reuse import load_record
from tensorfmt.dataset.build.run import Run, running
from tensorfmt.dataset.layout import MANIFEST, VERSION_FILE, Layout
from tensorfmt.dataset.manifest import latest_id, open_version, read_version
from tensorfmt.errors import UsageError
from tensorfmt.parallel import cores, map_ahead

KEEP_DAYS = 7


@dataclass(frozen=True)
class Listed:
    version: str
    status: str  # current, replaced, rolled back, never current or unfinished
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
            status = "never current" if version else "unfinished"
        rows = version.manifest.rows_written if version else None
        listed.append(Listed(name, status, published, replaced, rows, sum(f.size for f in files)))
    return sorted(listed, key=lambda each: each.published or history.now())


def rollback(location: storage.Location, version: str | None = None) -> str:
    """Make ``version`` current; by default the one named by ``location``, or the one before."""
    started, layout = history.now(), layout_of(location)
    if version is None and storage.normalize(location) != layout.root:
        version = open_version(location).manifest.version
    listed = list_versions(layout.root)
    if version is None:
        place = next((i for i, each in enumerate(listed) if each.status == "current"), len(listed))
        fitting = [each for each in listed[:place] if each.status == "replaced"][-1:]
        cause = "there is no earlier version"
    else:
        fitting = [e for e in listed if e.version.startswith(version) and e.status != "unfinished"]
        cause = f"{version!r} names {len(fitting)} versions"
    if len(fitting) != 1:
        raise UsageError(
            cause, path=layout.root, remedy="Choose one that `tensorfmt versions` lists"
        )
    chosen = fitting[0].version
    with Run(layout, chosen).beating():  # keeps `prune` away meanwhile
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
    # A version that lost the race for latest.json is as young as the switch that won.
    last_switch = max(history.History(layout).times, default=oldest_kept)

    def is_old(each: Listed) -> bool:
        since = each.replaced or (last_switch if each.status == "never current" else oldest_kept)
        return each.status != "current" and since <= oldest_kept

    current = stored_version(layout, latest_id(layout) or "")
    was_sealed = current and is_sealed(layout, current)
    pruned = []
    for each in filter(is_old, listed):
        if each.version in (*running(layout).values(), latest_id(layout)):
            continue
        pruned.append(each)
        if not dry_run:
            storage.remove(layout.url(each.version, MANIFEST))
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
    useless = map_ahead(is_useless, urls, storage.CONCURRENT_REQUESTS)
    storage.remove_files(
        [url for url, gone in zip(urls, useless, strict=True) if gone], layout.work()
    )
