"""One type for a column that several files store differently, where no value has to change."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.formats.arrow.normalizing import usual_type

_UNITS = ["s", "ms", "us", "ns"]


def common_fields(schemas: Iterable[pa.Schema]) -> dict[str, pa.Field]:
    """For each column on which the schemas differ, the field that holds all, if there is one."""
    variants: dict[str, list[pa.Field]] = {}
    before = None
    for schema in schemas:
        if before is None or not schema.equals(before):
            for field in schema:
                known = variants.setdefault(field.name, [])
                if field not in known and schema.get_field_index(field.name) >= 0:
                    known.append(field)
        before = schema
    common = {name: _common_field(*fields) for name, fields in variants.items() if fields[1:]}
    return {name: field for name, field in common.items() if field is not None}


def _common_field(field: pa.Field, *others: pa.Field) -> pa.Field | None:
    for other in others:
        if (type_ := _common_type(field.type, other.type)) is None:
            return None
        field = field.with_type(type_).with_nullable(field.nullable or other.nullable)
    return field


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    if one == other:
        return one
    one, other = usual_type(one), usual_type(other)
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if (ours := columns.fixed_layout(one)) and (theirs := columns.fixed_layout(other)):
        kinds = {ours[0].kind, theirs[0].kind}
        if ours[1] != theirs[1] or not (kinds <= {"i", "u"} or kinds in ({"f"}, {"c"})):
            return None
        wider = np.promote_types(ours[0], theirs[0])  # a float, for uint64 and a signed type
        return columns.type_of(wider, ours[1]) if wider.kind in kinds else None
    if one.id != other.id:
        return None
    if pa.types.is_list(one):
        item = _common_type(one.value_type, other.value_type)
        return None if item is None else pa.list_(item)
    if pa.types.is_struct(one) and one.names == other.names:
        fields = [_common_field(*pair) for pair in zip(one, other, strict=True)]
        return pa.struct(fields) if all(fields) else None
    if pa.types.is_duration(one) or (pa.types.is_timestamp(one) and one.tz == other.tz):
        return max(one, other, key=lambda type_: _UNITS.index(type_.unit))
    if pa.types.is_decimal128(one):
        scale = max(one.scale, other.scale)
        digits = scale + max(one.precision - one.scale, other.precision - other.scale)
        return pa.decimal128(digits, scale) if digits <= 38 else None
    return None
