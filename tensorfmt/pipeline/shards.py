"""The stage that writes RecordIO shards, each with its chunk index."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from tensorfmt import storage
from tensorfmt.pipeline.inputs import require_unchanged
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.reuse import reuse_or
from tensorfmt.pipeline.samples import UnitSamples
from tensorfmt.pipeline.units import Unit
from tensorfmt.recordio import ChunkWriter, Records
from tensorfmt.versions.audit import encode_index


def store_part(
    job: BuildJob,
    part: int,
    records_by_split: Iterable[tuple[str, Records]],
    before_commit: Callable[[], None] = lambda: None,
) -> list[PartFile]:
    """One shard for each split that has records."""
    settings = job.recipe.spec.shards
    writers: dict[str, tuple[storage.Sink, ChunkWriter]] = {}
    with ExitStack() as files:
        for split, records in records_by_split:
            if split not in writers:
                sink = files.enter_context(job.create("records", split, part))
                writers[split] = (
                    sink,
                    ChunkWriter(sink, "paddle", settings.compression, settings.chunk),
                )
            writers[split][1].write(records)
        for _, writer in writers.values():
            writer.flush()
        before_commit()
    stored = []
    for split, (sink, writer) in sorted(writers.items()):
        rows = sum(count for _, count in writer.chunks)
        stored.append(PartFile("records", split, part, rows, sink.size, sink.digest))
        stored.append(job.store("index", split, part, rows, encode_index(writer.chunks)))
    return stored


def store_rejected(job: BuildJob, unit: Unit, samples: UnitSamples) -> list[PartFile]:
    if not (lines := samples.rejected):
        return []
    return [job.store("rejected", unit.split or "", unit.part, len(lines), b"".join(lines))]


def shards_key(job: BuildJob, unit: Unit) -> str:
    return job.unit_key(unit, "shards", job.packing)


def write_shards(job: BuildJob, unit: Unit) -> UnitResult:
    def before_commit() -> None:
        if unit.cuts:  # the check at the unit's end would come too late for its earlier shards
            require_unchanged(unit.files)

    def make() -> UnitResult:
        samples, files = UnitSamples(job, unit), []
        for part, windows in itertools.groupby(samples, lambda window: window.part):
            records = (
                (split, job.codec.encode(window.batch(split, job.schema)))
                for window in windows
                for split in window.chosen
            )
            files += store_part(job, part, records, before_commit)
        return UnitResult(
            (*files, *store_rejected(job, unit, samples)), samples.rows_read, samples.missing
        )

    return reuse_or(job, shards_key(job, unit), unit.part, make)
