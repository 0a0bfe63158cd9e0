"""The order of the stages that give a build its fitted state."""

from collections import defaultdict
from dataclasses import replace

from tensorfmt.errors import DataError, NotFoundError, UsageError
from tensorfmt.pipeline import carry, fit
from tensorfmt.pipeline.job import BuildJob, PartFile
from tensorfmt.pipeline.plan import Plan
from tensorfmt.pipeline.runner import Runner
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.versions.fitted import WAITING
from tensorfmt.versions.manifest import Version, read_entry


def fitted(job: BuildJob, plan: Plan, runner: Runner) -> tuple[BuildJob, Plan]:
    """With `carry`, the plan's units also get their states and their counts."""
    inventory = plan.inventory
    if inventory.original and (inventory.options.like or _is_intact(inventory.original, plan)):
        return _as_recorded(job, plan, inventory.original, runner)
    if inventory.frozen:
        return fit.copy_states(job, inventory.frozen, job.recipe.fitted_steps), plan
    parent, carries, rounds = inventory.parent, job.recipe.spec.carries, job.recipe.fit_rounds()
    tallying = carry.plan_tallying(job.recipe, plan.units, parent)
    start = fit.Start(inventory.token_files, parent, tallying.withdrawn)
    kept, used = carry.kept_statistics(job.recipe, parent), []
    first_parts = {unit.key: position * len(rounds) for position, unit in enumerate(plan.units)}
    counts = defaultdict[str, list[PartFile]](list)
    for all_names in rounds:
        if parent:
            job = fit.copy_states(job, parent, [name for name in all_names if name in kept])
        if not (names := [name for name in all_names if name not in kept]):
            continue
        observed = runner.map("Fitting", fit.observe, (job, names), tallying.new)
        job = runner.call(fit.merge, job, names, observed, start)
        used += observed
        if carries and any(isinstance(job.recipe.fitted_steps[name], Vocab) for name in names):
            for unit, name in zip(tallying.new, observed, strict=True):
                part, content = (
                    first_parts[unit.key] + len(counts[unit.key]),
                    fit.load_observation(job, name),
                )
                counts[unit.key].append(job.store("counts", "", part, len(names), content))
    fit.forget_others(job, used)
    if not carries:
        return job, plan
    plan = replace(plan, counts=dict(counts), counted=tallying.counted)
    return job, _carried_on(job, plan, parent, runner)


def _carried_on(job: BuildJob, plan: Plan, source: Version | None, runner: Runner) -> Plan:
    """The plan with what ``source`` recorded of its units."""
    recorded = {entry.key: entry.counts for entry in source.manifest.units} if source else {}
    train, rounds = {unit.key for unit in fit.train_units(plan.units)}, len(job.recipe.fit_rounds())
    if source and source.manifest.recipe_key != job.recipe.fingerprint:
        recorded = {}
    wanted = {
        unit.key: carry.CountsToKeep(unit.label, source.url, recorded[unit.key], position * rounds)
        for position, unit in enumerate(plan.units)
        if source and unit.key in train and recorded.get(unit.key) and unit.key not in plan.counts
    }
    kept = runner.map("Keeping counts", carry.keep_counts, job, list(wanted.values()))
    counts = {**plan.counts, **dict(zip(wanted, kept, strict=True))}
    return replace(plan, units=carry.with_states(job, plan.units, source), counts=counts)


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
        plan = _carried_on(job, replace(plan, counted=original.manifest.counted), original, runner)
    return job, plan


def _is_intact(original: Version, plan: Plan) -> bool:
    """Of the state of a version that is being repaired. Else it is fitted again from its parent."""
    manifest = original.manifest
    try:
        for entry in (*manifest.fitted.values(), *(e for u in manifest.units for e in u.counts)):
            read_entry(original.url, entry)
    except (DataError, NotFoundError) as damage:
        if manifest.parent and not plan.inventory.parent:
            damage.cause += ", and the version that it grew from has been pruned"
            damage.remedy = "Restore the file from a copy, or give new ids with `refit=True`"
            raise
        return False
    return True
