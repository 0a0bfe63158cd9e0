"""The order of a build's stages, which is the same with Prefect and without."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.pipeline import shuffle
from tensorfmt.pipeline.batches import write_batches
from tensorfmt.pipeline.changes import new_parts
from tensorfmt.pipeline.current import republish
from tensorfmt.pipeline.fitting_stages import fitted
from tensorfmt.pipeline.job import BuildJob, UnitResult
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.plan import Draft, Plan, begin, count_rows
from tensorfmt.pipeline.publish import publish, tidy
from tensorfmt.pipeline.readback import validate
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.shards import summarize_unit, write_shards
from tensorfmt.pipeline.summary import Summary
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
    with storage.using(loaded.spec.stores), _leased(prepared.job(), runner) as job:
        plan = prepared.finish(runner.map("Counting rows", count_rows, None, prepared.countings))
        plan.remember(job.ledger)
        inputs = sum(map(len, plan.inventory.sources))
        log.info(
            "Planned version %s: %d inputs in %d units", job.lease.version, inputs, len(plan.units)
        )
        job, plan = fitted(job, plan, runner)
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
    then = [write_batches, validate] if job.recipe.spec.batches else [validate]
    if not job.recipe.spec.shuffle:
        return runner.map("Building", write_shards, job, plan.units, then)
    # Publishing deletes staged files. A unit that was staged before is read again only if one of
    # the shards turns out to need it.
    stagings, staged = shuffle.plan_stagings(job, plan.units), dict[int, UnitResult]()
    wanted = dict(enumerate(stagings))
    for _ in range(2):
        results = runner.map("Staging", shuffle.stage, job, list(wanted.values()), [validate])
        staged |= dict(zip(wanted, results, strict=True))
        mixes = shuffle.plan_mixes(job, stagings, list(staged.values()))
        mixed = runner.map("Shuffling", shuffle.mix, job, mixes, then)
        lost = {mix.group for mix, result in zip(mixes, mixed, strict=True) if result.lacks_staging}
        if not lost:
            return [*staged.values(), *mixed]
        wanted = {
            n: s._replace(force_restage=True) for n, s in enumerate(stagings) if s.group in lost
        }
    path = job.lease.layout.work("staging")
    raise DataError("staged files were lost during the build", path=path, remedy="Build again")
