"""``[fit] carry``: what a version takes over from its parent, and which units are counted anew."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError, UsageError
from tensorfmt.pipeline.fit import train_units
from tensorfmt.pipeline.job import BuildJob, PartFile
from tensorfmt.pipeline.reuse import take_over
from tensorfmt.pipeline.units import Unit, UnitState
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.versions.manifest import RESTORE, Entry, UnitEntry, Version, read_entry


def require_max_sizes(recipe: Recipe) -> None:
    for plan in recipe.fields if recipe.spec.carries else ():
        for name, _ in plan.fitted_steps():
            if isinstance(step := recipe.fitted_steps[name], Vocab) and step.max_size is None:
                raise UsageError(
                    "a vocabulary that grows needs `max_size`, which fixes its `dim`",
                    place=f"fields.{plan.name}",
                    remedy="Write it like { vocab = { max_size = 1000000 } }",
                )


def kept_statistics(recipe: Recipe, parent: Version | None) -> list[str]:
    """The parent's statistics that were fitted on the same columns after the same steps."""

    def basis(plan: FieldPlan, name: str) -> object:
        step = dict(plan.fitted_steps()).get(name)
        return step and (plan.columns, plan.steps[: plan.steps.index(step)])

    described = parent.manifest.recipe["fields"] if parent else ()
    earlier = {plan["name"]: FieldPlan.parse(plan) for plan in described}
    return [
        name
        for plan in recipe.fields
        for name, step in plan.fitted_steps()
        if not isinstance(step, Vocab)
        and plan.name in earlier
        and basis(earlier[plan.name], name) == basis(plan, name)
    ]


class Tallying(NamedTuple):
    """Each train unit is in the vocabularies' counts once."""

    new: list[Unit]
    withdrawn: list[Entry]  # the counts of units whose files have been corrected or renamed
    counted: list[str]  # the keys of all units that are in the counts after this build


def plan_tallying(recipe: Recipe, units: Sequence[Unit], parent: Version | None) -> Tallying:
    train = train_units(units)
    if parent is None:
        return Tallying(train, [], [unit.key for unit in train])
    manifest = parent.manifest
    # Other fields or splits make other tokens of the same rows.
    counted = set(manifest.counted if manifest.recipe_key == recipe.fingerprint else ())
    new = [unit for unit in train if unit.key not in counted]
    staying = {unit.key for unit in train} & counted
    # A day that is written again often gets other file names, so a day is matched as a whole.
    traces = {
        trace
        for unit in new
        for span in unit.spans
        for trace in ([unit.period] if unit.period else [span.input.path, span.input.digest])
    }

    def is_replaced(entry: UnitEntry) -> bool:
        files = [manifest.inputs[position] for position in entry.inputs]
        own = {entry.period, *(file.path for file in files), *(file.digest for file in files)}
        return bool(entry.counts and entry.key not in staying and own & traces)

    replaced = list(filter(is_replaced, manifest.units))
    keys = {*manifest.counted} - {entry.key for entry in replaced} | {unit.key for unit in new}
    return Tallying(new, [file for entry in replaced for file in entry.counts], sorted(keys))


def with_states(job: BuildJob, units: Sequence[Unit], source: Version | None) -> list[Unit]:
    """Units that ``source`` had keep the state they were built with. Others get the newest."""
    steps = job.recipe.fitted_steps
    ids = {name: e.rows for name, e in job.fitted.items() if isinstance(steps.get(name), Vocab)}
    newest = UnitState(job.fitted_key, ids)
    kept = {
        (entry.key, entry.split): UnitState(entry.state, entry.ids)
        for entry in (source.manifest.units if source else ())
        if entry.state and source and source.manifest.recipe_key == job.recipe.fingerprint
    }
    return [replace(unit, state=kept.get((unit.key, unit.split), newest)) for unit in units]


class CountsToKeep(NamedTuple):
    """A unit's counts stay with the version, so that a correction can take them back."""

    label: str
    source: str  # the folder of the version that holds them
    entries: Sequence[Entry]
    first_part: int


def keep_counts(job: BuildJob, wanted: CountsToKeep) -> list[PartFile]:
    files = []
    for part, entry in enumerate(wanted.entries, wanted.first_part):
        file = PartFile("counts", "", part, entry.rows, entry.bytes, entry.digest)
        folder, _, version = wanted.source.rpartition("/")
        if folder != job.lease.layout.root:
            files.append(
                job.store("counts", "", part, entry.rows, read_entry(wanted.source, entry))
            )
        elif taken := take_over(job, file, [(version, entry.path)], ()):
            files.append(taken)
        else:
            path = storage.join(wanted.source, entry.path)
            raise DataError("it is damaged or gone", path=path, remedy=RESTORE)
    return files
