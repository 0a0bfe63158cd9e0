"""The order of a build's stages, which is the same with Prefect and without."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tensorfmt import storage
from tensorfmt.pipeline.fitting.stages import fitted
from tensorfmt.pipeline.job import BuildJob, UnitResult
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.planning.plan import Draft, Plan, begin, count_rows
from tensorfmt.pipeline.publishing.changes import new_parts
from tensorfmt.pipeline.publishing.current import republish
from tensorfmt.pipeline.publishing.publish import publish, tidy
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.shuffling.stages import shuffled
from tensorfmt.pipeline.summary import Summary
from tensorfmt.pipeline.writing.batches import write_batches
from tensorfmt.pipeline.writing.readback import validate
from tensorfmt.pipeline.writing.shards import summarize_unit, write_shards
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.transforms.user import Function

SETTLE_SECONDS = 60
WORKERS_IN_PROCESS = 4  # more would wait for the GIL
WORKER_BYTES = 16 << 20  # of input; less does not pay for starting a process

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
        _spread(prepared.inventory, runner),
    ):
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


def _spread(inventory: Inventory, runner: Runner) -> AbstractContextManager[None]:
    steps = (
        step for each in inventory.loaded.spec.fields.values() for step in each.transform or ()
    )
    if any(isinstance(step, Function) and step.given for step in steps):  # only this process has it
        return nullcontext()
    files = [entry.file for inputs in (*inventory.sources, *inventory.lookups) for entry in inputs]
    tasks = sum(file.size for file in files) // WORKER_BYTES
    urls = [inventory.layout.root, *(file.url for file in files)]
    urls += [version.url for version in (inventory.frozen, inventory.original) if version]
    return runner.spread(tasks, WORKERS_IN_PROCESS, urls)


def _written(job: BuildJob, plan: Plan, runner: Runner) -> list[UnitResult]:
    job = job.spread_over(runner.workers, len(plan.units))
    then = [write_batches, validate] if job.recipe.spec.batches else [validate]
    if not job.recipe.spec.shuffle:
        return runner.map("Building", write_shards, job, plan.units, then)
    return shuffled(job, plan.units, runner, then)
