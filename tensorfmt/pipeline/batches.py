"""The stage that writes a batch file from each stored shard."""

from dataclasses import replace
from functools import partial

from tensorfmt.columns import step_bytes
from tensorfmt.digests import key_of
from tensorfmt.formats.schema import to_json
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.readback import shard_records
from tensorfmt.pipeline.reuse import reuse_or
from tensorfmt.recordio.records import in_runs
from tensorfmt.spec.recipe import ENCODER_REVISION


def batches_key(job: BuildJob, shard: PartFile) -> str:
    assert job.recipe.spec.batches
    settings = job.recipe.spec.batches.model_dump(), job.slotting.text_options, job.packing
    return key_of(ENCODER_REVISION, shard.split, shard.digest, to_json(job.schema), settings)


def write_batches(job: BuildJob, done: UnitResult) -> UnitResult:
    def make(shard: PartFile) -> UnitResult:
        url, kind = job.url(shard.path), job.slotting.format
        # All fields are decoded, so that this reading also validates the shard.
        runs = in_runs(shard_records(job, shard, done.files), lambda: step_bytes(len(job.schema)))
        batches = (job.codec.decode(run, url).select(job.slotting.schema.names) for run in runs)
        with job.create(kind, shard.split, shard.part) as sink:
            rows = job.slotting.write(sink, batches)
        return UnitResult((PartFile(kind, shard.split, shard.part, rows, sink.size, sink.digest),))

    files, new_batches = list[PartFile](), False
    for file in done.files:
        if file.kind == "records" and job.recipe.spec.batches:
            made = reuse_or(job, batches_key(job, file), file.part, partial(make, file))
            new_batches |= not made.reused
            files += [file._replace(checked=file.checked or not made.reused), *made.files]
        else:
            files.append(file)
    return replace(done, files=tuple(files), new_batches=new_batches)
