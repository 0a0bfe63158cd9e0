"""Lists a dataset's versions, and goes back to one."""

import datetime
from dataclasses import dataclass

from tensorfmt import storage
from tensorfmt.errors import UsageError
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.versions import audit, history
from tensorfmt.versions.layout import MANIFEST, VERSION_FILE, Layout
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import (
    latest_id,
    open_version,
    read_version,
    stored_version,
)
from tensorfmt.versions.seals import Seal, fingerprints_in, seal


@dataclass(frozen=True)
class Listed:
    version: str
    status: str  # current, replaced, rolled back, never current, unfinished or unreadable
    published: datetime.datetime | None
    replaced: datetime.datetime | None
    rows: int | None
    bytes: int
    content_digest: str | None


def layout_of(location: storage.Location) -> Layout:
    """The output folder of a dataset, or of one of its versions."""
    url = storage.normalize(location)
    if storage.exists(Layout(url).latest) or storage.list_files(Layout(url).work(), 1):
        return Layout(url)
    return Layout(storage.parent(open_version(url).url))


def files_by_version(layout: Layout) -> dict[str, list[storage.File]]:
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
    for name, files in files_by_version(layout).items():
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
        size, digest = sum(f.size for f in files), version.manifest.digest() if version else None
        listed.append(Listed(name, status, published, replaced, rows, size, digest))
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
    lease = Lease(layout, chosen)
    with lease.beating():  # keeps `prune` away meanwhile
        stored = read_version(layout.url(chosen))
        if not Seal(layout, chosen).covers(stored):
            fingerprints = fingerprints_in(stored.url)
            for damage in filter(None, map_ahead(audit.damage_in, audit.items_of(stored), cores())):
                raise damage
            seal(Ledger(layout, lease.scratch), stored, fingerprints)
        history.switch(layout, "rollback", chosen)
    return chosen
