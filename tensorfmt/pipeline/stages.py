"""The order of a build's stages, which is the same with Prefect and without."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorfmt.errors import DataError
from tensorfmt.pipeline import fit, shuffle
from tensorfmt.pipeline.batches import write_batches
from tensorfmt.pipeline.current import republish
from tensorfmt.pipeline.job import BuildJob, UnitResult
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.plan import Draft, Plan, begin, count_rows
from tensorfmt.pipeline.publish import publish, tidy
from tensorfmt.pipeline.readback import validate
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.shards import write_shards
from tensorfmt.pipeline.summary import Summary
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.versions import history

SETTLE_SECONDS = 60


def prepare(loaded: LoadedSpec, options: BuildOptions) -> Draft | Summary:
    """The plan's first half, with every error of the spec; or a summary, if no work is needed."""
    draft = begin(loaded, options.verify)
    return draft if isinstance(draft, Draft) else republish(draft, history.now(), options.force)


def run_build(loaded: LoadedSpec, runner: Runner, options: Any, draft: Any = None) -> Summary:
    if isinstance(options, bool):
        options, draft = BuildOptions(options, bool(draft)), None
    started, force = history.now(), options.force
    draft = draft or runner.call(prepare, loaded, options)
    if isinstance(draft, Summary):
        return draft
    plan = draft.finish(runner.map("Counting rows", count_rows, None, draft.countings))
    with _running(plan, runner) as job:
        job = _fitted(job, plan, runner)
        results = _written(job, plan, runner)
        return runner.call(publish, job, plan.inventory, results, started, force)


@contextmanager
def _running(plan: Plan, runner: Runner) -> Iterator[BuildJob]:
    job = plan.job()
    try:
        with job.lease.beating():
            plan.remember(job.ledger)
            yield job
    finally:
        if runner.settle(SETTLE_SECONDS):
            tidy(job.lease)


def _fitted(job: BuildJob, plan: Plan, runner: Runner) -> BuildJob:
    if plan.inventory.frozen:
        return fit.copy_frozen(job, plan.inventory.frozen)
    units, used = fit.train_units(plan.units), []
    for names in job.recipe.fit_rounds():
        observed = runner.map("Fitting", fit.observe, (job, names), units)
        job = runner.call(fit.merge, job, names, observed)
        used += observed
    fit.forget_others(job, used)
    return job


def _written(job: BuildJob, plan: Plan, runner: Runner) -> list[UnitResult]:
    then = [write_batches, validate] if job.recipe.spec.batches else [validate]
    if not job.recipe.spec.shuffle:
        return runner.map("Building", write_shards, job, plan.units, then)
    return runner.map("Building", then[0], job, _shuffled(job, plan, runner), then[1:])


def _shuffled(job: BuildJob, plan: Plan, runner: Runner) -> list[UnitResult]:
    """Inputs that were staged before are read again only if a shard turns out to need them."""
    slices = shuffle.slice_count(job, plan.units)
    for force_restage in (False, True):
        staged = runner.map("Staging", shuffle.stage, (job, slices, force_restage), plan.units)
        mixed = runner.map("Shuffling", shuffle.mix, job, shuffle.plan_mixes(job, staged, slices))
        if None not in mixed:
            return [*staged, *filter(None, mixed)]
    path = job.lease.layout.work("staging")
    raise DataError("staged files were lost during the build", path=path, remedy="Build again")
