"""The order of the stages that give a build its fitted state."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from tensorfmt.errors import DataError, NotFoundError, UsageError
from tensorfmt.pipeline.fitting import carry, fit
from tensorfmt.pipeline.fitting.tallies import TallyToKeep, keep_tally, plan_recount, tally_of
from tensorfmt.pipeline.job import BuildJob, PartFile
from tensorfmt.pipeline.planning.plan import Plan
from tensorfmt.pipeline.runner import Runner
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.versions.fitted import WAITING
from tensorfmt.versions.manifest import Tally, Version, read_entry


def fitted(job: BuildJob, plan: Plan, runner: Runner) -> tuple[BuildJob, Plan]:
    """With `carry`, the plan's units also get their states and their counts."""
    inventory = plan.inventory
    if inventory.original and (inventory.options.like or _is_intact(inventory.original, plan)):
        return _as_recorded(job, plan, inventory.original, runner)
    if inventory.frozen:
        return fit.copy_states(job, inventory.frozen, job.recipe.fitted_steps), plan
    parent, carries, rounds = inventory.parent, job.recipe.spec.carries, job.recipe.fit_rounds()
    earlier = carry.units_to_keep(job.recipe, parent)
    recount = plan_recount(plan.units, inventory.loaded.periods, parent, same_recipe=bool(earlier))
    old_names = carry.names_in_parent(job.recipe, parent)
    start = fit.Start(inventory.token_files, parent, old_names, recount.withdrawn)
    kept, used = carry.kept_statistics(job.recipe, parent), []
    parts = itertools.count(sum(len(tally.counts) for tally in recount.kept))
    counts: list[list[PartFile]] = [[] for _ in recount.new]
    for all_names in rounds:
        if parent:
            job = fit.copy_states(job, parent, [name for name in all_names if name in kept])
        if not (names := [name for name in all_names if name not in kept]):
            continue
        reading = job.spread_over(runner.workers, len(recount.new))
        observed = runner.map("Fitting", fit.observe, (reading, names), recount.new)
        job = runner.call(fit.merge, job, names, observed, start)
        used += observed
        if carries and any(isinstance(job.recipe.fitted_steps[name], Vocab) for name in names):
            for files, name in zip(counts, observed, strict=True):
                content = fit.load_observation(job, name)
                files.append(job.store("counts", "", next(parts), len(names), content))
    fit.forget_others(job, used)
    if not carries:
        return job, plan
    plan = _with_kept(job, plan, parent, recount.kept, runner) if parent else plan
    return job, replace(
        plan,
        units=carry.with_states(job, plan.units, earlier),
        tallies=[*plan.tallies, *map(tally_of, recount.new, counts)],
        counts=[*plan.counts, *itertools.chain(*counts)],
        departed=recount.departed,
    )


def _with_kept(
    job: BuildJob, plan: Plan, source: Version, tallies: Sequence[Tally], runner: Runner
) -> Plan:
    firsts = itertools.accumulate((len(tally.counts) for tally in tallies), initial=0)
    wanted = [TallyToKeep(source.url, *each) for each in zip(tallies, firsts, strict=False)]
    counts = runner.map("Keeping counts", keep_tally, job, wanted)
    moved = [
        tally.model_copy(update={"counts": [file.entry for file in files]})
        for tally, files in zip(tallies, counts, strict=True)
    ]
    return replace(plan, tallies=moved, counts=[*itertools.chain(*counts)])


def _as_recorded(
    job: BuildJob, plan: Plan, original: Version, runner: Runner
) -> tuple[BuildJob, Plan]:
    steps, recorded = job.recipe.fitted_steps, original.manifest.fitted
    for name in steps.keys() - recorded.keys():
        cause = f"{original.url} did not fit {name}"
        raise UsageError(cause, place="fields", remedy="Use the spec that it was built from")
    names = [name for name in recorded if name.removeprefix(WAITING) in steps]
    job = fit.copy_states(job, original, names)
    if job.recipe.spec.carries:
        manifest = original.manifest
        units = carry.with_states(job, plan.units, manifest.units)
        plan = replace(plan, units=units, departed=manifest.departed)
        plan = _with_kept(job, plan, original, manifest.tallies, runner)
    return job, plan


def _is_intact(original: Version, plan: Plan) -> bool:
    """Of the state of a version that is being repaired. Else it is fitted again from its parent."""
    manifest = original.manifest
    try:
        for entry in (*manifest.fitted.values(), *(e for t in manifest.tallies for e in t.counts)):
            read_entry(original.url, entry)
    except (DataError, NotFoundError) as damage:
        if manifest.parent and not plan.inventory.parent:
            damage.cause += ", and the version that it grew from has been pruned"
            damage.remedy = "Restore the file from a copy, or give new ids with `refit=True`"
            raise
        return False
    return True
