"""Which slot each field fills, and the values that a slot cannot hold."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error, bad_rows_in
from tensorfmt.columns.casts import cast
from tensorfmt.columns.nesting import nulls_of
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.base import Rows
from tensorfmt.slots.header import KINDS, MAX_DIM, Header, Slot, SlotType
from tensorfmt.slots.packing import FLOAT
from tensorfmt.slots.samples import SlotValues, form_of, ids_outside, take_apart, unclear_rows
from tensorfmt.slots.tables import UNCLEAR, depth_in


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
    """These columns. Arrow and Parquet call most nullable, so only an actual null is refused."""
    types = {name: rows.schema.field(name).type for name in names}
    for name, type_ in types.items():
        if pa.types.is_null(type_):
            cause, remedy = "this format has no nulls", "Leave the column out"
            raise DataError(cause, path=url, place=f"column {name!r}", remedy=remedy)
    schema = columns.schema_of(types)

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in rows.batches:
            batch = batch.select(names)
            for name, column in zip(names, batch.columns, strict=True):
                if column.null_count:
                    row = int(nulls_of(column).argmax())
                    bad_row = BadRow(row, name, "", "this format has no nulls", "Fill the gaps")
                    raise bad_row_error(bad_row, url, done + row, None)
            done += len(batch)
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
    metadata = field.metadata or {}
    if b"slot" in metadata:
        dim = int(metadata[b"dim"]) if metadata.get(b"dim", b"").isdigit() else None
        return SlotSpec(field.name, metadata[b"slot"].decode(errors="replace"), dim)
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


def dense_dim(field: pa.Field, spec: SlotSpec) -> int:
    form = form_of(field.type, SlotType.DENSE)
    assert form is not None
    if spec.dim not in (None, form.width):
        cause = f"dim is {spec.dim}, but a sample has {form.width} values"
        raise UsageError(cause, place=spec.name, remedy="Leave dim out")
    return form.width


def _dim(field: pa.Field, spec: SlotSpec) -> int:
    if spec.type == SlotType.DENSE:
        return dense_dim(field, spec)
    if spec.dim is None and spec.type == SlotType.STRING:
        return 1
    if spec.dim is None:
        cause = f"this {spec.kind} slot needs a dim"
        remedy = f"State dim, above any id (in convert: --write slots={spec.name}:{spec.kind}:N)"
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
        depths.append(depth_in(field, spec.type, depths[-1]))
        slots.append(Slot(spec.type, _dim(field, spec)))
    return Header(tuple(slots), int(any(depths[1:])))


def one_a_row(bad_rows: Sequence[BadRow]) -> list[BadRow]:
    """The first fault of each row, in the rows' order."""
    return sorted({bad_row.row: bad_row for bad_row in reversed(bad_rows)}.values())


def id_bad_rows(
    column: pa.Array, bad: Array | None, name: str, explain: Callable[[str], tuple[str, str]]
) -> list[BadRow]:
    """``bad_rows_in`` for ids, which in sparse values are not the items."""
    if bad is None:
        return []

    def ids_of(part: pa.Array) -> pa.Array:
        if isinstance(part, pa.ListArray):
            offsets, items = columns.unnest(part)
            return columns.nest(offsets, ids_of(items))
        return part.field("id") if isinstance(part, pa.StructArray) else part

    return bad_rows_in(ids_of(column), bad, name, explain)


def _inexact(text: str) -> tuple[str, str]:
    remedy = 'To round it, state dtype = "float32" (in convert: --cast NAME=float32)'
    return f"a slot's float32 cannot hold {text} exactly", remedy


def value_bad_rows(column: pa.Array, samples: SlotValues, spec: SlotSpec) -> list[BadRow]:
    """The rows with a value that is no float32, or an id outside a stated dim."""
    bad_rows = []
    if samples.ids is not None and (dim := spec.dim) is not None:

        def outside(text: str) -> tuple[str, str]:
            if text.startswith("-"):
                return f"the id {text} is negative", "Correct it, or map the ids with hash or vocab"
            return f"the id {text} is outside dim {dim}", "Raise dim, or correct the value"

        bad_rows += id_bad_rows(column, ids_outside(samples.ids, dim), spec.name, outside)
    if samples.values is not None and not np.can_cast(samples.values.dtype, FLOAT):
        bad_rows += bad_rows_in(column, cast(samples.values, FLOAT)[1], spec.name, _inexact)
    return bad_rows


def is_nested(samples: SlotValues, spec: SlotSpec) -> bool:
    return len(samples.levels) - spec.kind.startswith("sparse") == 2


def nesting_bad_rows(samples: SlotValues, spec: SlotSpec, rows: int) -> list[BadRow]:
    unclear = np.flatnonzero(unclear_rows(samples.levels[0], samples.levels[1], rows))
    return [BadRow(int(row), spec.name, "", *UNCLEAR) for row in unclear]


def slot_bad_rows(column: pa.Array, spec: SlotSpec) -> list[BadRow]:
    """At most one fault a row. The column's type must be one that ``header_for`` accepts."""
    samples = take_apart(column, spec.type)
    bad_rows = value_bad_rows(column, samples, spec)
    if is_nested(samples, spec):
        bad_rows += nesting_bad_rows(samples, spec, len(column))
    return one_a_row(bad_rows)
