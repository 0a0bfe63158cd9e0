"""Deletes old versions, and what dead builds left behind. It needs no free space to do so."""

import datetime
import json
from contextlib import suppress
from functools import partial

from tensorfmt import storage
from tensorfmt.errors import StorageError
from tensorfmt.parallel import map_ahead
from tensorfmt.versions import history
from tensorfmt.versions.catalog import Listed, files_by_version, layout_of, list_versions
from tensorfmt.versions.layout import MANIFEST, Layout
from tensorfmt.versions.leases import running, sweep_dead
from tensorfmt.versions.ledger import Ledger
from tensorfmt.versions.manifest import current_version, latest_id
from tensorfmt.versions.seals import Seal, fingerprints_in, seal

KEEP_DAYS = 7


def prune(
    location: storage.Location, keep_days: float = KEEP_DAYS, dry_run: bool = False
) -> list[Listed]:
    """Returns the versions that were deleted, or with ``dry_run`` would be."""
    layout = layout_of(location)
    oldest_kept = history.now() - datetime.timedelta(days=keep_days)
    listed, files = list_versions(layout.root), files_by_version(layout)

    def is_old(each: Listed) -> bool:
        if each.status == "never current":  # of unknown age, it goes only when none is kept
            built = Seal(layout, each.version).time
            return built <= oldest_kept if built else keep_days == 0
        # A clock that was ahead may have dated the switch in the future.
        is_due = each.replaced and (each.replaced <= oldest_kept or keep_days == 0)
        return each.status == "unfinished" or bool(is_due)

    def withdraw(each: Listed, latest: bytes | None) -> None:
        """Runs where a switch would, so that on a local disk none can come between."""
        if each.version not in (*running(layout).values(), latest_id(layout)):
            pruned.append(each)
            if not dry_run:
                storage.remove(layout.url(each.version, MANIFEST))

    current = current_version(layout)
    was_sealed = current and Seal(layout, current.manifest.version).covers(current)
    pruned: list[Listed] = []
    for each in filter(is_old, listed):
        storage.update(layout.latest, partial(withdraw, each), layout.work("lock"))
        if pruned[-1:] == [each] and not dry_run:
            storage.remove_files([file.url for file in files[each.version]], layout.root)
            storage.remove(layout.work("seals", each.version))
    if not dry_run:
        _sweep(layout, set(files) - {each.version for each in pruned})
        if current and was_sealed and storage.is_local(layout.root):
            with suppress(StorageError):  # dropping a hard link changes the other's fingerprint
                seal(Ledger(layout, layout.work()), current, fingerprints_in(current.url))
    return pruned


def _sweep(layout: Layout, kept: set[str]) -> None:
    sweep_dead(layout)
    urls = [file.url for file in storage.list_files(layout.work())]
    if running(layout):
        return

    def is_useless(url: str) -> bool:
        folder, _, name = url.removeprefix(layout.work("")).partition("/")
        if folder == "done":
            record = json.loads(Ledger(layout).load(f"done/{name}") or "{}")
            return not any(version in kept for version, *_ in record.get("homes", ()))
        return folder in ("staging", "unfinished")

    useless = map_ahead(is_useless, urls, storage.requests_at_once(layout.root))
    storage.remove_files(
        [url for url, gone in zip(urls, useless, strict=True) if gone], layout.work()
    )
