"""``[fit] carry``: which fitted state a version takes over from its parent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tensorfmt.errors import UsageError
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.units import Unit, UnitState
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.versions.fitted import field_plans
from tensorfmt.versions.manifest import UnitEntry, Version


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

    earlier = field_plans(parent) if parent else {}
    return [
        name
        for plan in recipe.fields
        for name, step in plan.fitted_steps()
        if not isinstance(step, Vocab)
        and plan.name in earlier
        and basis(earlier[plan.name], name) == basis(plan, name)
    ]


def names_in_parent(recipe: Recipe, parent: Version | None) -> dict[str, str]:
    """Each vocabulary's name in the parent, which a moved step or a renamed field changes."""

    def vocabularies(plan: FieldPlan) -> list[str]:
        return [name for name, step in plan.fitted_steps() if isinstance(step, Vocab)]

    earlier = field_plans(parent) if parent else {}
    current = {plan.name for plan in recipe.fields}
    removed = {(p.source, p.columns): p for p in earlier.values() if p.name not in current}
    names = {name: name for plan in earlier.values() for name in vocabularies(plan)}
    for plan in recipe.fields:
        if old := earlier.get(plan.name) or removed.get((plan.source, plan.columns)):
            for name, old_name in zip(vocabularies(plan), vocabularies(old), strict=False):
                names.setdefault(name, old_name)
    return names


def with_states(job: BuildJob, units: Sequence[Unit], earlier: Iterable[UnitEntry]) -> list[Unit]:
    """``earlier`` units keep the state that they were built with. Others get the newest."""
    steps = job.recipe.fitted_steps
    ids = {name: e.rows for name, e in job.fitted.items() if isinstance(steps.get(name), Vocab)}
    newest = UnitState(job.fitted_key, ids)
    kept = {(e.key, e.split): UnitState(e.state, e.ids) for e in earlier if e.state}
    return [replace(unit, state=kept.get((unit.key, unit.split), newest)) for unit in units]


def units_to_keep(recipe: Recipe, parent: Version | None) -> list[UnitEntry]:
    """Under another recipe, no unit has bytes to keep."""
    is_same = parent and parent.manifest.recipe_key == recipe.fingerprint
    return parent.manifest.units if parent and is_same else []
