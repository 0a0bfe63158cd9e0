"""The order of a build's stages, which is the same with Prefect and without."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from tensorfmt import storage
from tensorfmt.pipeline.fitting.stages import fitted
from tensorfmt.pipeline.job import BuildJob, UnitResult
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.planning.plan import Draft, Plan, begin, count_rows
from tensorfmt.pipeline.publishing.changes import new_parts
from tensorfmt.pipeline.publishing.current import republish
from tensorfmt.pipeline.publishing.publish import publish, tidy
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.shuffling.stages import shuffled
from tensorfmt.pipeline.spreading import Spreading
from tensorfmt.pipeline.summary import Summary
from tensorfmt.pipeline.writing.batches import write_batches
from tensorfmt.pipeline.writing.readback import validate
from tensorfmt.pipeline.writing.shards import summarize_unit, write_shards
from tensorfmt.spec.loading import LoadedSpec

SETTLE_SECONDS = 60

log = logging.getLogger("tensorfmt")


def prepare(loaded: LoadedSpec, options: BuildOptions) -> Draft | Summary:
    """The plan's first half, with every error of the spec; or a summary, if no work is needed."""
    with storage.using(loaded.spec.stores):
        draft = begin(loaded, options)
        draft.inventory.digests.remember()
        return draft if isinstance(draft, Draft) else republish(draft)


def run_build(
    loaded: LoadedSpec, runner: Runner, options: BuildOptions, draft: Draft | None = None
) -> Summary:
    """``draft`` is what ``prepare`` gave, if the caller has asked it already."""
    prepared = draft or runner.call(prepare, loaded, options)
    if isinstance(prepared, Summary):
        return prepared
    with (
        storage.using(loaded.spec.stores),
        _leased(prepared.job(), runner) as job,
        Spreading(prepared.inventory, runner) as spreading,
    ):
        plan = prepared.finish(runner.map("Counting rows", count_rows, None, prepared.countings))
        plan.remember(job.ledger)
        inputs = sum(map(len, plan.inventory.sources))
        log.info(
            "Planned version %s: %d inputs in %d units", job.lease.version, inputs, len(plan.units)
        )
        job, plan = fitted(job, plan, runner)
        spreading.allow_for(job)
        results = _written(job, plan, runner)
        parts = new_parts(plan.inventory, plan.units)
        summaries = runner.map("Summarizing new rows", summarize_unit, job, list(parts.values()))
        return runner.call(publish, job, plan, results, dict(zip(parts, summaries, strict=True)))


@contextmanager
def _leased(job: BuildJob, runner: Runner) -> Iterator[BuildJob]:
    try:
        with job.lease.beating():
            yield job
    finally:
        if runner.settle(SETTLE_SECONDS):
            tidy(job.lease)


def _written(job: BuildJob, plan: Plan, runner: Runner) -> list[UnitResult]:
    job = job.spread_over(runner.workers, len(plan.units))
    then = [write_batches, validate] if job.recipe.spec.batches else [validate]
    if not job.recipe.spec.shuffle:
        return runner.map("Building", write_shards, job, plan.units, then)
    return shuffled(job, plan.units, runner, then)
