"""The stage that writes RecordIO shards, each with its chunk index."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from tensorfmt import storage
from tensorfmt.columns import Array
from tensorfmt.pipeline.job import BuildJob, PartFile, Staged, UnitResult
from tensorfmt.pipeline.planning.inputs import require_unchanged
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.samples.unit_samples import SampleBlock, UnitSamples
from tensorfmt.pipeline.writing.reuse import Place, reuse_or
from tensorfmt.recordio import ChunkWriter, Records
from tensorfmt.versions.audit import encode_index
from tensorfmt.versions.summaries import Summarizer

log = logging.getLogger("tensorfmt")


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


class SummarizedSamples:
    """A unit's samples, which are summarized as they pass. Walk it once."""

    def __init__(self, job: BuildJob, unit: Unit) -> None:
        self._job, self._unit = job, unit
        self._samples = UnitSamples(job.as_seen_by(unit), unit, on_rows=self._summarize)
        self._summarizer = Summarizer(job.recipe)

    def __iter__(self) -> Iterator[SampleBlock]:
        return iter(self._samples)

    def _summarize(self, block: SampleBlock) -> None:
        stored = {name: column for name, (column, _) in block.columns.items()}
        self._summarizer.add(block.read, stored, _good_rows(block))

    def summary(self) -> bytes:
        return self._summarizer.finish(self._samples.missing)

    def result(self, shards: Iterable[PartFile] = (), staged: Iterable[Staged] = ()) -> UnitResult:
        """Stores the summary and the rejected rows."""
        samples, place = self._samples, (self._unit.split or "", self._unit.part)
        files = [*shards, self._job.store("summary", *place, samples.rows_read, self.summary())]
        if lines := samples.rejected:
            files.append(self._job.store("rejected", *place, len(lines), b"".join(lines)))
        return UnitResult(
            tuple(files), samples.rows_read, samples.missing, samples.counts, tuple(staged)
        )


def _good_rows(block: SampleBlock) -> Array | None:
    good = np.zeros(len(block.lead), bool)
    for rows in block.chosen.values():
        if rows is None:
            return None
        good[rows] = True
    return None if good.all() else np.flatnonzero(good)


def summarize_unit(job: BuildJob, unit: Unit) -> bytes:
    deque(samples := SummarizedSamples(job, unit), 0)
    return samples.summary()


def reported(result: UnitResult, label: str, verb: str) -> UnitResult:
    rows = result.rows_read or sum(file.rows for file in result.files if file.kind == "records")
    log.info("%s %d rows of %s", "Reused" if result.reused else verb, rows, label)
    return replace(result, label=label)


def shards_key(job: BuildJob, unit: Unit) -> str:
    return job.unit_key(unit, "shards", job.packing)


def write_shards(job: BuildJob, unit: Unit) -> UnitResult:
    def before_commit() -> None:
        if unit.cuts:  # the check at the unit's end would come too late for its earlier shards
            require_unchanged(unit.files)

    def make() -> UnitResult:
        samples, files = SummarizedSamples(job, unit), []
        for part, blocks in itertools.groupby(samples, lambda block: block.part):
            records = (
                (split, job.codec.encode(block.batch(split, job.schema)))
                for block in blocks
                for split in block.chosen
            )
            files += store_part(job, part, records, before_commit)
        return samples.result(files)

    result = reuse_or(job, shards_key(job, unit), Place(unit.split, unit.part), make)
    return reported(result, unit.label, "Wrote")
