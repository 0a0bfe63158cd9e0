"""The last stage: the manifest, then ``latest.json``. Also what a build leaves behind."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.dataset import history
from tensorfmt.dataset.build.checks import check_rows
from tensorfmt.dataset.build.inputs import Inventory
from tensorfmt.dataset.build.job import Done, Job, Stored
from tensorfmt.dataset.build.ledger import Ledger
from tensorfmt.dataset.build.run import Run, running
from tensorfmt.dataset.layout import MANIFEST, VERSION_FILE, Layout
from tensorfmt.dataset.manifest import (
    Manifest,
    SplitFiles,
    Version,
    find_version,
    latest_id,
    read_entry,
    read_version,
)
from tensorfmt.errors import DataError, NotFoundError, StorageError
from tensorfmt.formats.schema import to_json

Status = Literal["published", "unchanged", "repaired", "superseded", "rolled back"]
_EXPLANATIONS = {
    "unchanged": ": this version is already the current one",
    "repaired": ": files of the current version were written again",
    "superseded": ": built, but a later build or a rollback is current",
    "rolled back": ": this version is not made current again without --force",
}


@dataclass(frozen=True)
class Summary:
    status: Status
    output: str
    version: str
    rows: int
    rejected: int
    splits: dict[str, int]
    files: int
    bytes: int
    input_bytes: int
    content_digest: str
    units: int = 0
    reused_units: int = 0
    seconds: float = 0

    def facts(self) -> dict[str, str]:
        """For people."""
        splits = ", ".join(f"{name} {rows:,}" for name, rows in self.splits.items())
        rejected = f"; {self.rejected:,} rejected" if self.rejected else ""
        facts = {
            "Status": self.status + _EXPLANATIONS.get(self.status, ""),
            "Rows": f"{self.rows:,} ({splits}){rejected}",
            "Files": f"{self.files:,} ({decimal(self.bytes)})",
        }
        if self.units:
            speed = decimal(int(self.input_bytes / max(self.seconds, 1e-6)))
            facts["Units"] = f"{self.units:,}, of which {self.reused_units:,} reused"
            facts["Speed"] = (
                f"{decimal(self.input_bytes)} of input in {self.seconds:.1f} s, {speed}/s"
            )
        return facts | {"Output": storage.join(self.output, self.version)}


def stored_version(layout: Layout, version: str) -> Version | None:
    """None also where the manifest is damaged, so that a build writes it again."""
    with suppress(NotFoundError, DataError):
        return read_version(layout.url(version))
    return None


def _fingerprints(version: Version) -> bytes:
    listed = {version.url_of(entry) for entry in version.manifest.entries()}
    files = storage.list_files(version.url)
    return json.dumps([file.fingerprint for file in files if file.url in listed]).encode()


def seal(layout: Layout, version: Version) -> None:
    """Note the fingerprints of files that are known to be good."""
    Ledger(layout, layout.work()).save(f"seals/{version.manifest.version}", _fingerprints(version))


def is_sealed(layout: Layout, version: Version) -> bool:
    """Whether no file has been touched since it was validated. Takes listings only."""
    return Ledger(layout).load(f"seals/{version.manifest.version}") == _fingerprints(version)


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


def summarize(
    layout: Layout, manifest: Manifest, status: Status, started: datetime.datetime
) -> Summary:
    data = [e for split in manifest.splits.values() for e in (*split.records, *split.batches)]
    return Summary(
        status=status,
        output=layout.root,
        version=manifest.version,
        rows=manifest.rows_written,
        rejected=manifest.rows_rejected,
        splits={name: split.rows for name, split in manifest.splits.items()},
        files=len(data),
        bytes=sum(entry.bytes for entry in data),
        input_bytes=sum(entry.bytes for entry in manifest.inputs),
        content_digest=manifest.digest(),
        seconds=(history.now() - started).total_seconds(),
    )


def idle_status(inventory: Inventory, force: bool) -> Status | None:
    """Why a finished version needs no switch to it."""
    if latest_id(inventory.layout) == inventory.version:
        return "unchanged"
    rolled_back = history.History(inventory.layout).was_rolled_back(inventory.version)
    return "rolled back" if rolled_back and not force else None


def make_current(inventory: Inventory, started: datetime.datetime, force: bool) -> Status:
    def none_later(switches: history.History) -> bool:
        return all(later.started <= started for later in switches.since(started))

    if status := idle_status(inventory, force):
        return status
    switched = history.switch(inventory.layout, "publish", inventory.version, started, none_later)
    return "published" if switched else "superseded"


def republish(finished: Finished, started: datetime.datetime, force: bool) -> Summary:
    status = make_current(finished.inventory, started, force)
    return summarize(finished.inventory.layout, finished.manifest, status, started)


def require_few_rejected(job: Job, dones: Sequence[Done]) -> None:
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


def _manifest(job: Job, inventory: Inventory, dones: Sequence[Done]) -> Manifest:
    files: list[Stored] = [file for done in dones for file in done.files]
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
        spec=job.recipe.spec.resolved(),
        recipe=job.recipe.described,
        inputs=inventory.entries(),
    )
    if lost := manifest.rows_read - manifest.rows_written - manifest.rows_rejected:
        cause = f"{lost:,} of the rows read are neither written nor rejected"
        raise DataError(
            cause, path=job.folder, remedy=f"Delete {inventory.layout.work()} and build again"
        )
    return manifest


def publish(
    job: Job, inventory: Inventory, dones: Sequence[Done], started: datetime.datetime, force: bool
) -> Summary:
    layout = inventory.layout
    require_few_rejected(job, dones)
    version = Version(job.folder, _manifest(job, inventory, dones))
    if job.recorded is None:
        checks = job.recipe.spec.checks
        last = find_version(layout.root) if checks.max_drop is not None else None
        check_rows(checks, version.manifest.rows_written, last, inventory.loaded.url)
        listed = {version.url_of(entry) for entry in version.manifest.entries()}
        for file in storage.list_files(job.folder):
            ours = VERSION_FILE.fullmatch(layout.name_of(file.url))
            if ours and file.url not in listed and file.url != job.url(MANIFEST):
                storage.remove(file.url)
        storage.write_bytes(job.url(MANIFEST), version.manifest.to_bytes(), job.run.scratch)
    if set(running(layout)) <= {job.run.id}:
        for folder in ("unfinished", "staging"):
            storage.remove_folder(layout.work(folder))
    seal(layout, version)
    status = make_current(inventory, started, force)
    units = [done for done in dones if done.rows_read]
    if status == "unchanged" and any(done.new_batches or not done.reused for done in dones):
        status = "repaired"
    summary = summarize(layout, version.manifest, status, started)
    return replace(summary, units=len(units), reused_units=sum(done.reused for done in units))


def tidy(run: Run) -> None:
    """Once a run's tasks have ended. Unpublished files go out of sight, for the next run to use."""
    layout = run.layout
    with suppress(StorageError):
        others = running(layout)
        published = storage.exists(layout.url(run.version, MANIFEST))
        if not published and run.version not in others.values():
            storage.move_folder(layout.url(run.version), layout.work("unfinished", run.version))
        if storage.is_local(layout.root):
            storage.remove_folder(run.scratch)
