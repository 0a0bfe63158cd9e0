"""Takes over what another dataset fitted."""

from dataclasses import replace
from typing import Any

from tensorfmt.errors import UsageError
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.recipe import Recipe
from tensorfmt.versions.manifest import Version


def _written(plan: FieldPlan) -> list[Any]:
    """Its steps as a manifest holds them, where a callable is only its name."""
    return [(step.key(), step.model_dump()) for step in plan.steps]


def adopt(recipe: Recipe, frozen: Version) -> Recipe:
    """The recipe with the frozen dataset's hash salts, if its states fit."""
    earlier = {plan["name"]: FieldPlan.parse(plan) for plan in frozen.manifest.recipe["fields"]}
    fields = []
    for plan in recipe.fields:
        old = earlier.get(plan.name)
        for name, step in plan.fitted_steps():
            before = slice(plan.steps.index(step))
            if name not in frozen.manifest.fitted or (
                old and _written(old)[before] != _written(plan)[before]
            ):
                raise UsageError(
                    f"{frozen.url} did not fit {step.key()} for this field after these steps",
                    place=f"fields.{plan.name}",
                    remedy="Give it the frozen dataset's name and steps, or remove `frozen`",
                )
        if old and old.columns == plan.columns:
            plan = plan.model_copy(update={"salts": old.salts})
        fields.append(plan)
    return replace(recipe, fields=fields)
