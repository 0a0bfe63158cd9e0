"""The last stage: the manifest, then ``latest.json``. Also what a build leaves behind."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tensorfmt import storage
from tensorfmt.errors import DataError, Error
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.pipeline.checks import check_min_rows
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.planning.plan import Plan
from tensorfmt.pipeline.publishing.changes import checked_drift
from tensorfmt.pipeline.publishing.current import Finished, make_current
from tensorfmt.pipeline.publishing.manifest_writing import manifest_of, require_few_rejected
from tensorfmt.pipeline.runner import require_not_cancelled
from tensorfmt.pipeline.summary import Summary, summarize
from tensorfmt.versions import audit
from tensorfmt.versions.layout import MANIFEST, VERSION_FILE
from tensorfmt.versions.leases import Lease, running, sweep_dead
from tensorfmt.versions.manifest import Version, latest_id, stored_version
from tensorfmt.versions.seals import fingerprints_in, seal

log = logging.getLogger("tensorfmt")


def publish(
    job: BuildJob, plan: Plan, results: Sequence[UnitResult], partial: Mapping[str, bytes]
) -> Summary:
    """``partial`` summarizes the new files of units that also hold known ones."""
    inventory, layout = plan.inventory, plan.inventory.layout
    files = [file for result in results for file in result.files]
    require_few_rejected(job, files)
    version = Version(job.folder, manifest_of(job, plan, results))
    _require_like(version, plan)
    check_min_rows(job.recipe.spec.checks, version.manifest.rows_written, inventory.loaded.url)
    is_repair = inventory.version == inventory.sighting.current
    drift = [] if is_repair else checked_drift(inventory, version, partial)
    is_fresh = inventory.check_again()
    if job.lease.is_alone():
        for folder in ("unfinished", "staging"):
            storage.remove_folder(layout.work(folder))
    fingerprints = _checked_fingerprints(version, [*files, *plan.counts])
    require_not_cancelled()
    job.lease.require_alive()
    if stored := stored_version(layout, inventory.version):
        for entry in version.manifest.entries():
            job.require_recorded(entry.path, entry.digest)
    else:
        for path in fingerprints.keys() - {MANIFEST, *(e.path for e in version.manifest.entries())}:
            if VERSION_FILE.fullmatch(f"{inventory.version}/{path}"):
                storage.remove(job.url(path))
        storage.write_bytes(job.url(MANIFEST), version.manifest.to_bytes(), job.lease.scratch)
    seal(job.ledger, stored or version, fingerprints)
    status = make_current(Finished(inventory, version), job.lease, is_fresh)
    if status == "unchanged" and any(each.new_batches or not each.reused for each in results):
        status = "repaired"
    log.info("Version %s, of %d rows: %s", inventory.version, version.manifest.rows_written, status)
    units = [result for result in results if result.rows_read]
    summary = summarize(inventory, version.manifest, status, drift)
    return replace(summary, units=len(units), reused_units=sum(unit.reused for unit in units))


def _require_like(version: Version, plan: Plan) -> None:
    original = plan.inventory.original
    if not (original and plan.inventory.options.like):
        return
    theirs, ours = original.manifest, version.manifest
    if ours.digest() != theirs.digest():
        others = [
            f"{name} {v}" for name, v in theirs.libraries.items() if ours.libraries.get(name) != v
        ]
        raise DataError(
            f"built again, its content_digest is {ours.digest()}, not {theirs.digest()}",
            path=original.url,
            remedy="Use the spec and the functions that it was built from"
            + (f", and {', '.join(others)}" if others else ""),
        )


def _checked_fingerprints(version: Version, files: Sequence[PartFile]) -> dict[str, str]:
    """All that the version's folder holds now. What has changed since its check is read again."""
    found, checked = fingerprints_in(version.url), {file.path: file.checked for file in files}
    doubtful = [
        item
        for item in audit.items_of(version)
        if any(found.get(e.path) != checked.get(e.path, "") for e in (item.entry, item.index) if e)
    ]
    for damage in filter(None, map_ahead(audit.damage_in, doubtful, cores())):
        remedy = "Build again, and let nothing else change the output meanwhile"
        raise DataError(
            f"{damage.cause}, though it was just written", path=damage.path, remedy=remedy
        )
    return found


def tidy(lease: Lease) -> None:
    """Once a build's tasks have ended. Unpublished files go out of sight, for the next to use."""
    layout = lease.layout
    with suppress(Error):
        others = running(layout)
        published = storage.exists(layout.url(lease.version, MANIFEST))
        if not published and lease.version not in (*others.values(), latest_id(layout)):
            storage.move_folder(layout.url(lease.version), layout.work("unfinished", lease.version))
        sweep_dead(layout)
