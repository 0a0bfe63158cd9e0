"""Arrow columns as the NumPy values that a trainer takes."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting

Ragged = Literal["offsets", "padded"]


def _writable(values: Array) -> Array:
    """Decoded columns own their memory, so it is handed over; frameworks want to write to it."""
    with suppress(ValueError):
        values.flags.writeable = True
    return values if values.flags.writeable else values.copy()


def stack(column: pa.Array, ragged: Ragged = "offsets") -> Any:
    """An array with a row for each value; a list or a pair becomes a dict of such."""
    type_ = column.type
    if columns.fixed_layout(type_):
        return _writable(columns.to_numpy(column))
    if isinstance(type_, columns.VaryingTensor):
        sizes = columns.to_numpy(columns.cells(column.storage.field("sizes")))
        data = stack(column.storage.field("data"), ragged)
        return {"sizes": sizes.reshape(len(column), type_.shape.count(-1)).astype(np.int64), **data}
    if pa.types.is_struct(type_):
        return {name: stack(column.field(name), ragged) for name in type_.names}
    if pa.types.is_list(type_):
        offsets, items = columns.unnest(column)
        values, ends = stack(items, ragged), offsets.astype(np.int64)
        if ragged == "offsets":
            return {"values": values, "offsets": ends}
        lengths = np.diff(ends)
        present = np.arange(lengths.max(initial=0)) < lengths[:, None]
        return {"values": _pad(values, present), "lengths": lengths}
    nesting = Nesting(column)
    return nesting.items.to_numpy(zero_copy_only=False).reshape(len(column), *nesting.shape)


def _pad(values: Any, present: Array) -> Any:
    if isinstance(values, dict):
        return {name: _pad(part, present) for name, part in values.items()}
    shape = (*present.shape, *values.shape[1:])
    padded = np.full(shape, "", object) if values.dtype == object else np.zeros(shape, values.dtype)
    padded[present] = values
    return padded


def stack_batch(batch: pa.RecordBatch, ragged: Ragged = "offsets") -> dict[str, Any]:
    stacked = {}
    for field, column in zip(batch.schema, batch.columns, strict=True):
        stacked[field.name] = values = stack(column, ragged)
        if field.nullable:
            stacked[field.name] = {"values": values, "valid": stack(column.is_valid())}
    return stacked


def value_at(column: pa.Array, row: int) -> Any:
    """One value: a NumPy number or array, text, None, or a list or dict of these."""
    one, type_ = column.slice(row, 1), column.type
    if one.null_count:
        return None
    if columns.fixed_layout(type_):
        return stack(one)[0]
    if isinstance(type_, columns.VaryingTensor):
        parts = stack(one)
        sizes = iter(parts["sizes"][0])
        return parts["values"].reshape([next(sizes) if size < 0 else size for size in type_.shape])
    if pa.types.is_fixed_size_list(type_) and columns.is_text(type_.value_type):
        return stack(one)[0]
    if not pa.types.is_list(type_):
        # Only `head` meets other types, such as times, for which Python may have no exact value.
        return (
            one[0].as_py() if columns.is_text(type_) else one.to_string(skip_new_lines=True)[1:-1]
        )
    items = columns.unnest(one)[1]
    if columns.fixed_layout(items.type) or columns.is_sparse(type_):
        return stack(items)
    return [value_at(items, i) for i in range(len(items))]


def sample_at(batch: pa.RecordBatch, row: int) -> dict[str, Any]:
    return {n: value_at(c, row) for n, c in zip(batch.schema.names, batch.columns, strict=True)}
