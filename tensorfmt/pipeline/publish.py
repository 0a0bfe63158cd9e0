"""The last stage: the manifest, then ``latest.json``. Also what a build leaves behind."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tensorfmt import storage
from tensorfmt.digests import strict_json
from tensorfmt.errors import DataError, Error
from tensorfmt.formats.schema import to_json
from tensorfmt.pipeline.current import Finished, check_row_count, republish
from tensorfmt.pipeline.inputs import Inventory
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.summary import Summary
from tensorfmt.versions.layout import MANIFEST, VERSION_FILE
from tensorfmt.versions.leases import Lease, running
from tensorfmt.versions.manifest import (
    Manifest,
    SplitFiles,
    Version,
    latest_id,
    read_entry,
    stored_version,
)
from tensorfmt.versions.seals import seal


def require_few_rejected(job: BuildJob, dones: Sequence[UnitResult]) -> None:
    files = [file for done in dones for file in done.files if file.kind == "rejected"]
    count, allowed = sum(file.rows for file in files), job.recipe.spec.errors.max_rows
    if count > allowed:
        first = json.loads(read_entry(job.folder, files[0].entry).splitlines()[0])
        raise DataError(
            f"{first['reason']}; {count:,} rows are bad, and {allowed:,} are allowed",
            path=first["file"],
            place=f"line {first['line']}" if first["line"] else f"row {first['row']}",
            remedy="Correct them, or raise [errors] max_rows",
        )


def _manifest(job: BuildJob, inventory: Inventory, dones: Sequence[UnitResult]) -> Manifest:
    files: list[PartFile] = [file for done in dones for file in done.files]
    assert all(file.checked for file in files)
    splits = {}
    for name in job.recipe.spec.split_names:
        own = [file for file in files if file.split == name]
        records, index, batches = (
            [file.entry for file in own if file.kind in kinds]
            for kinds in (["records"], ["index"], ["slots", "multislot"])
        )
        if not records:
            remedy = "Check the inputs" + (" and [split]" if job.recipe.spec.split else "")
            raise DataError(
                f"the split {name!r} has no rows", path=inventory.loaded.url, remedy=remedy
            )
        rows = sum(entry.rows for entry in records)
        splits[name] = SplitFiles(rows=rows, records=records, index=index, batches=batches)
    rejected = [file.entry for file in files if file.kind == "rejected"]
    manifest = Manifest(
        version=inventory.version,
        schema=to_json(job.schema),
        rows_read=sum(done.rows_read for done in dones),
        rows_written=sum(split.rows for split in splits.values()),
        rows_rejected=sum(entry.rows for entry in rejected),
        missing={n: sum(done.missing.get(n, 0) for done in dones) for n in job.schema.names},
        splits=splits,
        rejected=rejected,
        fitted=dict(sorted(job.fitted.items())),
        spec=strict_json(job.recipe.spec.resolved()),
        recipe=strict_json(job.recipe.described),
        inputs=inventory.entries(),
    )
    if lost := manifest.rows_read - manifest.rows_written - manifest.rows_rejected:
        cause = f"{lost:,} of the rows read are neither written nor rejected"
        raise DataError(
            cause, path=job.folder, remedy=f"Delete {inventory.layout.work()} and build again"
        )
    return manifest


def publish(
    job: BuildJob,
    inventory: Inventory,
    dones: Sequence[UnitResult],
    started: datetime.datetime,
    force: bool,
) -> Summary:
    layout = inventory.layout
    require_few_rejected(job, dones)
    version = Version(job.folder, _manifest(job, inventory, dones))
    if stored_version(layout, inventory.version):
        for entry in version.manifest.entries():
            job.require_recorded(entry.path, entry.digest)
    else:
        check_row_count(inventory, version.manifest)
        listed = {version.url_of(entry) for entry in version.manifest.entries()}
        for file in storage.list_files(job.folder):
            ours = VERSION_FILE.fullmatch(layout.name_of(file.url))
            if ours and file.url not in listed and file.url != job.url(MANIFEST):
                storage.remove(file.url)
        storage.write_bytes(job.url(MANIFEST), version.manifest.to_bytes(), job.lease.scratch)
    if job.lease.is_alone():
        for folder in ("unfinished", "staging"):
            storage.remove_folder(layout.work(folder))
    seal(layout, version)
    summary = republish(Finished(inventory, version.manifest), started, force)
    if summary.status == "unchanged" and any(d.new_batches or not d.reused for d in dones):
        summary = replace(summary, status="repaired")
    units = [done for done in dones if done.rows_read]
    return replace(summary, units=len(units), reused_units=sum(done.reused for done in units))


def tidy(run: Lease) -> None:
    """Once a run's tasks have ended. Unpublished files go out of sight, for the next run to use."""
    layout = run.layout
    with suppress(Error):
        others = running(layout)
        published = storage.exists(layout.url(run.version, MANIFEST))
        if not published and run.version not in (*others.values(), latest_id(layout)):
            storage.move_folder(layout.url(run.version), layout.work("unfinished", run.version))
        if storage.is_local(layout.root):
            storage.remove_folder(run.scratch)
