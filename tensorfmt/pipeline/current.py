"""Making a finished version the current one."""

import datetime
from dataclasses import dataclass

from tensorfmt.pipeline.checks import check_rows
from tensorfmt.pipeline.inputs import Inventory
from tensorfmt.pipeline.summary import Status, Summary, summarize
from tensorfmt.versions import history
from tensorfmt.versions.leases import Lease
from tensorfmt.versions.manifest import Manifest, current_version, latest_id, stored_version
from tensorfmt.versions.seals import is_sealed


@dataclass(frozen=True)
class Finished:
    """The version that an inventory makes is already there, untouched."""

    inventory: Inventory
    manifest: Manifest


def find_finished(inventory: Inventory) -> Finished | None:
    version = stored_version(inventory.layout, inventory.version)
    if version and is_sealed(inventory.layout, version):
        return Finished(inventory, version.manifest)
    return None


def idle_status(inventory: Inventory, force: bool) -> Status | None:
    """Why a finished version needs no switch to it."""
    if latest_id(inventory.layout) == inventory.version:
        return "unchanged"
    rolled_back = history.History(inventory.layout).was_rolled_back(inventory.version)
    return "rolled back" if rolled_back and not force else None


def check_row_count(inventory: Inventory, manifest: Manifest) -> None:
    checks = inventory.loaded.spec.checks
    last = None if checks.max_drop is None else current_version(inventory.layout)
    check_rows(checks, manifest.rows_written, last, inventory.loaded.url)


def make_current(finished: Finished, started: datetime.datetime, force: bool) -> Status:
    inventory, layout = finished.inventory, finished.inventory.layout

    def none_later(switches: history.History) -> bool:
        return all(later.started <= started for later in switches.since(started))

    status = idle_status(inventory, force)
    if status == "rolled back" and latest_id(layout) is None:  # latest.json was lost
        history.switch(layout, "rollback", history.History(layout).versions[-1], started)
    if status:
        return status
    check_row_count(inventory, finished.manifest)
    with Lease(layout, inventory.version).beating():  # keeps `prune` away meanwhile
        switched = history.switch(layout, "publish", inventory.version, started, none_later)
    return "published" if switched else "superseded"


def republish(finished: Finished, started: datetime.datetime, force: bool) -> Summary:
    status = make_current(finished, started, force)
    return summarize(finished.inventory.layout, finished.manifest, status, started)
