"""The build: plan, write shards, write batches from the shards, validate, publish."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorfmt import tasks
from tensorfmt.dataset import history
from tensorfmt.dataset.build import fit, shuffle
from tensorfmt.dataset.build.current import republish
from tensorfmt.dataset.build.job import Done, Job
from tensorfmt.dataset.build.plan import Draft, Plan
from tensorfmt.dataset.build.publish import tidy
from tensorfmt.dataset.build.summary import Summary
from tensorfmt.dataset.spec_file import load_spec
from tensorfmt.errors import DataError
from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.stages import Stages, call

SETTLE_SECONDS = 60


@data_flow
def build_dataset(
    spec: str | Path | dict[str, Any],
    output: str | Path | None = None,
    variables: dict[str, str] | None = None,
    force: bool = False,
    verify: bool = False,
) -> Summary:
    """Build a dataset from a spec and publish it.

    Args:
        spec: The spec's path or URL, or the spec itself.
        output: Replaces the spec's `output`.
        variables: Values for `{name}` in paths. `{date}` is the run's scheduled day.
        force: Publish even a version that was rolled back.
        verify: Read a finished version's files even if nothing seems to have touched them.
    """
    started, stages = history.now(), Stages()
    stages.begin("Planning", 0)
    draft = call(tasks.plan, load_spec(spec, output, with_date(variables)), verify)
    if isinstance(draft, Draft):
        stages.begin("Counting rows", len(draft.countings))
        plan = draft.finish(list(stages.map(tasks.count_rows, zip(draft.countings))))
        with _running(plan, stages) as job:
            job = _fitted(job, plan, stages)
            shards = _shards(job, plan, stages)
            if job.recipe.spec.batches:
                shards = stages.map(tasks.write_batches, ((job, done) for done in shards))
            validated = list(stages.map(tasks.validate, ((job, done) for done in shards)))
            summary = call(tasks.publish, job, plan.inventory, validated, started, force)
    else:
        summary = republish(draft, started, force)
    stages.finish()
    show_summary("tensorfmt-build", "Build", summary.facts())
    return summary


@contextmanager
def _running(plan: Plan, stages: Stages) -> Iterator[Job]:
    job = plan.job()
    try:
        with job.run.beating():
            plan.remember(job.ledger)
            yield job
    finally:
        if stages.settle(SETTLE_SECONDS):
            tidy(job.run)


def _fitted(job: Job, plan: Plan, stages: Stages) -> Job:
    if plan.inventory.frozen:
        return fit.copy_frozen(job, plan.inventory.frozen)
    units, used = fit.train_units(plan.units), []
    for names in job.recipe.fit_rounds():
        stages.begin("Fitting", len(units))
        observed = list(stages.map(tasks.observe, ((job, unit, names) for unit in units)))
        job = call(tasks.merge_fit, job, names, observed)
        used += observed
    fit.forget_others(job, used)
    return job


def _shards(job: Job, plan: Plan, stages: Stages) -> Iterator[Done]:
    later_stages = 2 if job.recipe.spec.batches else 1
    if not job.recipe.spec.shuffle:
        stages.begin("Building", (1 + later_stages) * len(plan.units))
        return stages.map(tasks.write_shards, ((job, unit) for unit in plan.units))
    dones = _shuffled(job, plan, stages)
    stages.begin("Building", later_stages * len(dones))
    return iter(dones)


def _shuffled(job: Job, plan: Plan, stages: Stages) -> Sequence[Done]:
    """Inputs that were staged before are read again only if a shard turns out to need them."""
    slices = shuffle.slice_count(job, plan.units)
    for insist in (False, True):
        stages.begin("Staging", len(plan.units))
        staged = list(stages.map(tasks.stage, ((job, unit, slices, insist) for unit in plan.units)))
        mixes = shuffle.plan_mixes(job, staged, slices)
        stages.begin("Shuffling", len(mixes))
        mixed = list(stages.map(tasks.mix, ((job, wanted) for wanted in mixes)))
        if None not in mixed:
            return [*staged, *filter(None, mixed)]
    path = job.run.layout.work("staging")
    raise DataError("staged files were lost during the build", path=path, remedy="Build again")
