"""Making a finished version the current one."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from tensorfmt.errors import StorageError
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.publishing.changes import checked_drift, is_older
from tensorfmt.pipeline.runner import require_not_cancelled
from tensorfmt.pipeline.summary import Status, Summary, summarize
from tensorfmt.versions import history
from tensorfmt.versions.leases import Lease, sweep_dead
from tensorfmt.versions.manifest import Version, latest_id, stored_version
from tensorfmt.versions.seals import Seal

log = logging.getLogger("tensorfmt")


@dataclass(frozen=True)
class Finished:
    """The version that an inventory makes is already there, untouched."""

    inventory: Inventory
    version: Version


def find_finished(inventory: Inventory) -> Finished | None:
    is_current = inventory.sighting.current == inventory.version
    version = (
        inventory.current if is_current else stored_version(inventory.layout, inventory.version)
    )
    if version and Seal(inventory.layout, inventory.version).covers(version):
        return Finished(inventory, version)
    return None


def idle_status(finished: Finished) -> Status | None:
    """Why a finished version needs no switch to it."""
    inventory, manifest = finished.inventory, finished.version.manifest
    if latest_id(inventory.layout) == inventory.version:
        return "unchanged"
    if inventory.options.force:
        return None
    if history.History(inventory.layout).holds_back(manifest):
        return "rolled back"
    return "superseded" if is_older(manifest, inventory.current) else None


def make_current(finished: Finished, lease: Lease, is_fresh: bool = True) -> Status:
    """``is_fresh`` says that no input has been added since the inventory was taken."""
    inventory, layout, sighting = finished.inventory, lease.layout, finished.inventory.sighting
    ours = finished.version

    def may_switch(switches: history.History, current: str | None) -> bool:
        require_not_cancelled()
        others = sighting.since(switches, current)
        if any(other.action == "rollback" or lease.id in other.saw_running for other in others):
            return False
        if current == sighting.current and not others:
            return True
        theirs = stored_version(layout, current) if current else None
        if inventory.loaded.spec.carries or is_older(ours.manifest, theirs):
            return False  # carried ids must not fork
        if theirs is None or all(other.build in sighting.running for other in others):
            return True  # they started earlier
        # Both started while the other was still planning, so the data must tell which is newer.
        same_spec = theirs.manifest.spec == ours.manifest.spec
        return is_older(theirs.manifest, ours) or (is_fresh and same_spec)

    status = idle_status(finished)
    if status == "rolled back" and latest_id(layout) is None:  # latest.json was lost
        history.switch(layout, "rollback", history.History(layout).versions[-1])
    if status:
        return status
    switched = history.switch(layout, "publish", inventory.version, may_switch, lease, sighting)
    return "published" if switched else "superseded"


def republish(finished: Finished) -> Summary:
    inventory, drift = finished.inventory, []
    if (status := idle_status(finished)) != "unchanged":
        drift = [] if status else checked_drift(inventory, finished.version, {})
        lease = Lease(inventory.layout, inventory.version)
        with lease.beating():  # keeps `prune` away meanwhile
            status = make_current(finished, lease)
    with suppress(StorageError):
        sweep_dead(inventory.layout)
    log.info("Version %s was built before: %s", inventory.version, status)
    return summarize(inventory, finished.version.manifest, status, drift)
