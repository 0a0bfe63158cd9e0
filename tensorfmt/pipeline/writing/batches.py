"""The stage that writes a batch file from each stored shard."""

import logging
from dataclasses import replace
from functools import partial

from tensorfmt.columns import wide_step_bytes
from tensorfmt.digests import key_of
from tensorfmt.formats.schema import to_json
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.writing.readback import as_checked, shard_records
from tensorfmt.pipeline.writing.reuse import Place, reuse_or
from tensorfmt.recordio.records import join_small
from tensorfmt.spec.recipe import ENCODER_REVISION

log = logging.getLogger("tensorfmt")


def batches_key(job: BuildJob, shard: PartFile) -> str:
    assert job.recipe.spec.batches
    settings = job.recipe.spec.batches.model_dump(), job.slotting.text_options, job.packing
    return key_of(ENCODER_REVISION, shard.digest, to_json(job.schema), settings)


def write_batches(job: BuildJob, result: UnitResult) -> UnitResult:
    shards = {file.path: file for file in result.files if file.kind == "records"}

    def make(shard: PartFile) -> UnitResult:
        url, kind = job.url(shard.path), job.slotting.format
        # All fields are decoded, so that this reading also validates the shard.
        shards[shard.path] = as_checked(job, shard)
        stored = shard_records(job, shard, result.files)
        joined = join_small(stored, lambda: wide_step_bytes(len(job.schema)))
        batches = (job.codec.decode(each, url).select(job.slotting.schema.names) for each in joined)
        with job.create(kind, shard.split, shard.part) as sink:
            rows = job.slotting.write(sink, batches)
        return UnitResult((PartFile(kind, shard.split, shard.part, rows, sink.size, sink.digest),))

    made = [
        reuse_or(job, batches_key(job, shard), Place(shard.split, shard.part), partial(make, shard))
        for shard in list(shards.values())
    ]
    for each in made:
        log.info("%s %s", "Reused" if each.reused else "Wrote", each.files[0].path)
    files = [*(shards.get(f.path, f) for f in result.files), *(each.files[0] for each in made)]
    return replace(result, files=tuple(files), new_batches=not all(each.reused for each in made))
