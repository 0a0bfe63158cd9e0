"""Which slot each field fills."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.columns.rebatching import numbered
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.base import Rows
from tensorfmt.formats.schema import slot_of
from tensorfmt.slots.checks import bad_rows_of
from tensorfmt.slots.header import KINDS, MAX_DIM, Header, Slot, SlotType
from tensorfmt.slots.samples import SlotForm, checked_form, form_of, slot_values


class SlotSpec(NamedTuple):
    name: str
    kind: str  # dense, sparse, sparse-value, index or string
    dim: int | None = None  # None where it follows from the type

    @property
    def type(self) -> SlotType:
        if self.kind not in KINDS:
            cause = f"there is no kind of slot {self.kind!r}"
            raise UsageError(cause, place=self.name, remedy=suggest(self.kind, KINDS))
        return KINDS[self.kind]


def field_for(schema: pa.Schema, spec: SlotSpec) -> pa.Field:
    positions = schema.get_all_field_indices(spec.name)
    if not positions:
        cause = "there is no such field"
        raise UsageError(cause, place=spec.name, remedy=suggest(spec.name, schema.names))
    if len(positions) > 1:
        raise UsageError("several fields have this name", place=spec.name, remedy="Rename one")
    return schema.field(spec.name)


def refuse_nullable(field: pa.Field) -> None:
    if field.nullable:
        remedy = "Fill the gaps with `missing`, or give the field no slot"
        raise UsageError("a slot cannot hold nulls", place=field.name, remedy=remedy)


def without_nulls(rows: Rows, names: Sequence[str], url: str) -> Rows:
    """The named columns, which raise at their first null. A nullable type alone is no fault."""
    types = {name: rows.schema.field(name).type for name in names}
    for name, type_ in types.items():
        if pa.types.is_null(type_):
            cause, remedy = "this format has no nulls", "Leave the column out"
            raise DataError(cause, path=url, place=f"column {name!r}", remedy=remedy)
    schema = columns.schema_of(types)

    def batches() -> Iterator[pa.RecordBatch]:
        for first, batch in numbered(rows.batches):
            batch = batch.select(names)
            for name, column in zip(names, batch.columns, strict=True):
                if column.null_count:
                    row = int(nulls_of(column).argmax())
                    bad_row = BadRow(row, name, "", "this format has no nulls", "Fill the gaps")
                    raise bad_row_error(bad_row, url, first + row, None)
            yield batch

    return Rows(schema, batches(), rows.count)


def _stated_specs(text: str) -> dict[str, SlotSpec]:
    specs = {}
    for part in filter(None, map(str.strip, text.split(","))):
        found = re.fullmatch(r"(.+?):([a-z-]+)(?::(\d{1,20}))?", part)
        if not found or found[1] in specs:
            cause = f"{part!r} is not name:kind or name:kind:dim, with a name of its own"
            raise UsageError(cause, place="slots", remedy='Write it like "x:dense,y:index:10"')
        specs[found[1]] = SlotSpec(found[1], found[2], int(found[3]) if found[3] else None)
    return specs


def _usual_spec(field: pa.Field, tensors_are_dense: bool) -> SlotSpec:
    if "slot" in (stated := slot_of(field)):
        return SlotSpec(field.name, stated["slot"], stated.get("dim"))
    item = field.type
    while pa.types.is_list(item):
        item = item.value_type
    if item == pa.bool_() or (tensors_are_dense and isinstance(item, pa.FixedShapeTensorType)):
        return SlotSpec(field.name, "dense")
    kinds = (
        k for k in ("string", "sparse-value", "index", "sparse") if form_of(field.type, KINDS[k])
    )
    return SlotSpec(field.name, next(kinds, "dense"))


def specs_for(schema: pa.Schema, stated: str, tensors_are_dense: bool) -> list[SlotSpec]:
    """A slot for each column: as stated like ``x:dense,y:index:10``, or by its metadata or type.

    The kind ``none`` leaves a column out. Stating every column also states their order.
    """
    specs = _stated_specs(stated)
    for spec in specs.values():
        field_for(schema, spec)
    if len(specs) < len(schema):
        specs = {f.name: specs.get(f.name) or _usual_spec(f, tensors_are_dense) for f in schema}
    return [spec for spec in specs.values() if spec.kind != "none"]


def _dim(spec: SlotSpec, form: SlotForm) -> int:
    if spec.type == SlotType.DENSE:
        return form.width
    if spec.dim is None and spec.type == SlotType.STRING:
        return 1
    if spec.dim is None:
        cause = f"this {spec.kind} slot needs a dim"
        stated = {"slots": f"{spec.name}:{spec.kind}:N"}
        remedy = f"State dim, above any id (in convert: `write={stated!r}`)"
    elif not 0 <= spec.dim <= MAX_DIM:
        cause = f"dim is {spec.dim}, and a slot holds ids from 0 to {MAX_DIM - 1:,}"
        remedy = "Narrow the ids with hash or vocab, or use the multislot format"
    else:
        return spec.dim
    raise UsageError(cause, place=spec.name, remedy=remedy)


def header_for(schema: pa.Schema, specs: Sequence[SlotSpec]) -> Header:
    """The header for these fields, in this order. What slots cannot hold is a ``UsageError``."""
    if not specs:
        raise UsageError("no field has a slot", remedy="Give at least one field a slot")
    slots, depths = [], [2]
    for spec in specs:
        field = field_for(schema, spec)
        refuse_nullable(field)
        form = checked_form(field, spec.type, spec.dim, depths[-1])
        depths.append(form.depth)
        slots.append(Slot(spec.type, _dim(spec, form)))
    return Header(tuple(slots), int(any(depths[1:])))


def slot_bad_rows(column: pa.Array, spec: SlotSpec) -> list[BadRow]:
    """At most one finding a row. The column's type must be one that ``header_for`` accepts."""
    return bad_rows_of(slot_values(Nesting(column), spec.type), spec.name, spec.dim)
