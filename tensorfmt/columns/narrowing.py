"""Rounds floats that were read from text, so that ``0.1`` in a file equals a float32 0.1."""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import DType
from tensorfmt.columns.casts import cast, is_integer
from tensorfmt.columns.nesting import keep_nulls


def narrowed(column: pa.Array, other: pa.DataType) -> pa.Array:
    """The same types, with each float64 rounded to the float that ``other`` has in its place."""
    other = _innermost_type(other)
    if pa.types.is_list(column.type):
        offsets, items = columns.unnest(column)
        rounded = narrowed(items, other)
        return column if rounded is items else keep_nulls(columns.nest(offsets, rounded), column)
    if pa.types.is_struct(column.type) and column.type.num_fields:
        if pa.types.is_struct(other):
            others = {field.name: field.type for field in other}
        else:
            others = {"value": other} if columns.is_sparse(pa.list_(column.type)) else {}
        names = column.type.names
        members = [narrowed(column.field(name), others.get(name, pa.null())) for name in names]
        return keep_nulls(pa.StructArray.from_arrays(members, fields=list(column.type)), column)
    own, layout = columns.fixed_layout(column.type), columns.fixed_layout(other)
    if not (own and layout and own[0] == np.float64 and _is_narrow_float(layout[0])):
        return column
    values = columns.to_numpy(column)
    result, unfit = cast(values, layout[0], rounding=True)
    result = result.astype(values.dtype)
    result = result if unfit is None else np.where(unfit, values, result)
    return keep_nulls(columns.from_numpy(result), column)


def _innermost_type(type_: pa.DataType) -> pa.DataType:
    """The type inside all lists and dictionaries. A tensor of numbers stays whole."""
    while not columns.fixed_layout(type_) and hasattr(type_, "value_type"):
        type_ = type_.value_type
    return type_


def _is_narrow_float(dtype: DType) -> bool:
    return dtype.itemsize < 8 and not is_integer(dtype)
