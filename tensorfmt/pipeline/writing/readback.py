"""The validate stage: every new file of the version is read back from the storage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorfmt import storage
from tensorfmt.pipeline.checks import with_values_checked
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.recordio import Records
from tensorfmt.versions import audit


def shard_records(job: BuildJob, shard: PartFile, files: Sequence[PartFile]) -> Iterator[Records]:
    """A stored shard's records. Reading to the end checks its digest, its index and [checks]."""
    (index,) = (file for file in files if file[:3] == ("index", shard.split, shard.part))
    stored = audit.read_shard(job.folder, shard.entry, index.entry)
    checks, url = job.recipe.spec.checks, job.url(shard.path)
    for records in with_values_checked(stored, checks, job.codec, url):
        job.lease.require_alive()
        yield records


def as_checked(job: BuildJob, file: PartFile) -> PartFile:
    """Call it before reading, so that a change during the reading shows later."""
    return file._replace(checked=storage.stat(job.url(file.path)).fingerprint)


def read_back(job: BuildJob, file: PartFile, files: Sequence[PartFile]) -> PartFile:
    checked = as_checked(job, file)
    if file.kind == "records":
        for records in shard_records(job, file, files):
            job.codec.check(records, job.url(file.path))
    else:
        audit.check_file(job.folder, file.entry, job.schema)
    return checked


def validate(job: BuildJob, result: UnitResult) -> UnitResult:
    """A file that an earlier stage of this build has checked is not read twice."""
    job.lease.require_alive(ask_storage=True)
    files = (file if file.checked else read_back(job, file, result.files) for file in result.files)
    return replace(result, files=tuple(files))
