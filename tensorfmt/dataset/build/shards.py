"""The stage that writes RecordIO shards, each with its chunk index."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from tensorfmt import storage
from tensorfmt.dataset.audit import encode_index
from tensorfmt.dataset.build.inputs import require_unchanged
from tensorfmt.dataset.build.job import Done, Job, Stored
from tensorfmt.dataset.build.reuse import reuse_or
from tensorfmt.dataset.build.samples import Samples
from tensorfmt.dataset.build.units import Unit
from tensorfmt.recordio import ChunkWriter, Records


def store_part(
    job: Job,
    part: int,
    records_by_split: Iterable[tuple[str, Records]],
    before_commit: Callable[[], None] = lambda: None,
) -> list[Stored]:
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
        stored.append(Stored("records", split, part, rows, sink.size, sink.digest))
        stored.append(job.store("index", split, part, rows, encode_index(writer.chunks)))
    return stored


def store_rejected(job: Job, unit: Unit, samples: Samples) -> list[Stored]:
    if not (lines := samples.rejected):
        return []
    return [job.store("rejected", unit.split or "", unit.part, len(lines), b"".join(lines))]


def shards_key(job: Job, unit: Unit) -> str:
    return job.unit_key(unit, "shards", job.packing)


def write_shards(job: Job, unit: Unit) -> Done:
    def before_commit() -> None:
        if unit.cuts:  # the check at the unit's end would come too late for its earlier shards
            require_unchanged(unit.files)

    def make() -> Done:
        samples, files = Samples(job, unit), []
        for part, windows in itertools.groupby(samples, lambda window: window.part):
            records = (
                (split, job.codec.encode(window.batch(split, job.schema)))
                for window in windows
                for split in window.chosen
            )
            files += store_part(job, part, records, before_commit)
        return Done(
            (*files, *store_rejected(job, unit, samples)), samples.rows_read, samples.missing
        )

    return reuse_or(job, shards_key(job, unit), unit.part, make)
