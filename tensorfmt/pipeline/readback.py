"""The validate stage: every file of the version is read back from the storage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorfmt.pipeline.checks import check_values
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.recordio import Records
from tensorfmt.versions import audit


def shard_records(job: BuildJob, shard: PartFile, files: Sequence[PartFile]) -> Iterator[Records]:
    """A stored shard's records. Reading to the end checks it against its digest and its index."""
    (index,) = (file for file in files if file[:3] == ("index", shard.split, shard.part))
    for records in audit.read_shard(job.folder, shard.entry, index.entry):
        job.lease.require_alive()
        yield records


def read_back(job: BuildJob, file: PartFile, files: Sequence[PartFile]) -> None:
    if file.kind == "records":
        for records in shard_records(job, file, files):
            job.codec.check(records, job.url(file.path))
    else:
        audit.check_file(job.folder, file.entry, job.schema)


def validate(job: BuildJob, done: UnitResult) -> UnitResult:
    """A file that an earlier stage of this run has read back in full is not read twice."""
    job.lease.require_alive(ask_storage=True)
    for file in done.files:
        if not file.checked:
            read_back(job, file, done.files)
        if file.kind == "records":
            records = shard_records(job, file, done.files)
            check_values(job.recipe.spec.checks, job.codec, records, job.url(file.path))
    return replace(done, files=tuple(file._replace(checked=True) for file in done.files))
