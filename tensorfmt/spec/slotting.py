"""The stored schema, and how its fields fill the slots of either batch format."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats import schema as schemas
from tensorfmt.formats import slots
from tensorfmt.spec.field_plan import States, blamed_on
from tensorfmt.spec.recipe import Recipe


def stored_schema(recipe: Recipe, states: States) -> pa.Schema:
    results, fields = recipe.run_empty(states), []
    framer = recipe.framer(states)
    for plan in recipe.fields:
        column, settings = (
            framer.no_rows[plan.name] if framer else results[plan.name][0],
            plan.settings,
        )
        layout = columns.fixed_layout(Nesting(column).items.type)
        wide = layout and layout[0].kind == "f" and layout[0].itemsize > 4
        if layout and wide and settings.slot in ("dense", "sparse-value"):
            raise UsageError(
                f"a {settings.slot} slot holds float32, which would round this {layout[0]} field",
                place=f"fields.{plan.name}",
                remedy='Consent with dtype = "float32", or remove `slot` to keep it in the shards',
            )
        metadata = {"slot": settings.slot, "dim": plan.dim(states)}
        stated = {key: str(value) for key, value in metadata.items() if value}
        fields.append(pa.field(plan.name, column.type, settings.nullable, stated or None))
    try:
        return schemas.from_json(schemas.to_json(pa.schema(fields)))
    except DataError as unfit:
        raise UsageError(unfit.cause, place=unfit.place, remedy=unfit.remedy) from None


class Slotting:
    """The fields that have a slot. Making one checks that the batch format can hold them."""

    def __init__(self, recipe: Recipe, schema: pa.Schema) -> None:
        self._shards, self._batches = recipe.spec.shards, recipe.spec.batches
        self.format = self._batches.format if self._batches else "slots"
        self.specs = {
            entry["name"]: slots.SlotSpec(entry["name"], entry["slot"], entry.get("dim"))
            for entry in schemas.to_json(schema)
            if "slot" in entry
        }
        self.schema = pa.schema([schema.field(name) for name in self.specs])
        padding = {plan.name: plan.settings.padding for plan in recipe.fields}
        self.text_options: dict[str, Any] = {
            "padding": {name: value for name, value in padding.items() if value is not None},
            "keep_zeros": bool(self._batches and self._batches.keep_zeros),
        }
        try:
            if self.format == "multislot":
                from tensorfmt.formats.token_text import multislot

                multislot.check_schema(self.schema, list(self.specs.values()), **self.text_options)
            elif self.specs:
                slots.header_for(self.schema, list(self.specs.values()))
        except UsageError as unfit:
            with blamed_on(unfit.place):
                raise

    def bad_rows(self, name: str, column: pa.Array) -> list[BadRow]:
        if name not in self.specs:
            return []
        if self.format == "multislot":
            from tensorfmt.formats.token_text import multislot

            return multislot.multislot_bad_rows(column, self.specs[name], **self.text_options)
        return slots.slot_bad_rows(column, self.specs[name])

    def write(self, sink: storage.Sink, batches: Iterable[pa.RecordBatch]) -> int:
        specs = list(self.specs.values())
        if self._batches and self._batches.size and self.format == "slots":
            packing = self._batches.size, self._shards.compression, self._shards.chunk
            return slots.write_slots(sink, self.schema, batches, specs, *packing)
        from tensorfmt.formats.token_text import multislot

        return multislot.write_multislot(sink, self.schema, batches, specs, **self.text_options)
