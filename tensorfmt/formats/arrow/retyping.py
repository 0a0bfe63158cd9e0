"""The same values under another Arrow type, for the pairs of types that ``stand_ins`` makes."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns.nesting import keep_nulls, nulls_of, take_or_null
from tensorfmt.formats.arrow.nested import fields_of, map_children

_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
INTERVAL_PARTS = pa.struct({"months": pa.int32(), "days": pa.int32(), "nanoseconds": pa.int64()})


def retyped_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    arrays = [retyped(array, type_) for array, type_ in zip(batch, schema.types, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def retyped(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """Raises ``ArrowInvalid`` where the type cannot hold the values."""
    own = array.type
    if own == type_:
        return array
    if pa.types.is_dictionary(type_):
        return _as_dictionary(array, type_)
    if pa.types.is_dictionary(own):
        return retyped(array.dictionary, type_).take(array.indices)
    if isinstance(own, pa.FixedShapeTensorType):
        return _as_nested_lists(array, type_)
    if isinstance(type_, pa.FixedShapeTensorType):
        return _as_tensors(array, type_)
    if isinstance(own, pa.BaseExtensionType):
        return retyped(array.storage, type_)
    if isinstance(type_, pa.BaseExtensionType):
        return type_.wrap_array(retyped(array, type_.storage_type))
    if own.id == type_.id and own.num_fields == type_.num_fields > 0:
        fields = fields_of(type_)
        return map_children(array, type_, lambda n, child: retyped(child, fields[n].type))
    return _as_another_kind(array, type_)


def _as_another_kind(array: pa.Array, type_: pa.DataType) -> pa.Array:
    own = array.type
    if pa.types.is_run_end_encoded(own):
        values = pa.run_end_encoded(own.run_end_type, type_)
        return _run_values(retyped(array, values))
    if pa.types.is_run_end_encoded(type_):
        return _as_runs(retyped(array, type_.value_type), type_)
    if pa.types.is_union(own):
        return _union_as_struct(array, type_)
    if pa.types.is_union(type_):
        return _struct_as_union(array, type_)
    if pa.types.is_interval(own) or pa.types.is_interval(type_):
        return _between_intervals(array, type_)
    if pa.types.is_struct(type_):  # with no members, or with one that stands for none
        empty = [pa.nulls(len(array))][: type_.num_fields]
        return keep_nulls(pa.Array.from_buffers(type_, len(array), [None], children=empty), array)
    if type_.num_fields:
        return _between_lists(array, type_)
    if pa.types.is_decimal(own) or pa.types.is_decimal(type_):
        return array.view(type_)
    if pa.date64() in (own, type_) and pa.timestamp("ms") in (own, type_):
        return array.view(type_)
    return array.cast(type_)


def _as_dictionary(array: pa.Array, type_: pa.DataType) -> pa.Array:
    is_coded = pa.types.is_dictionary(array.type)
    if is_coded and len(array.dictionary) > np.iinfo(str(type_.index_type)).max + 1:
        array, is_coded = array.dictionary_decode(), False
    if is_coded:
        indices, values = array.indices, array.dictionary
    elif array.type.num_fields or isinstance(array.type, pa.BaseExtensionType):
        indices, values = keep_nulls(columns.from_numpy(np.arange(len(array))), array), array
    else:
        values = array.unique().drop_null()
        values = values.sort() if type_.ordered else values
        indices = pc.index_in(array, values)
    indices, values = indices.cast(type_.index_type), retyped(values, type_.value_type)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=type_.ordered)


def _as_nested_lists(tensors: pa.Array, type_: pa.DataType) -> pa.Array:
    levels = [type_]
    for _ in tensors.type.shape:
        levels.append(levels[-1].value_type)
    array = retyped(columns.cells(tensors.storage), levels.pop())
    for axis, level in reversed(list(enumerate(levels))):
        count = len(tensors) * math.prod(tensors.type.shape[:axis])
        if pa.types.is_fixed_size_list(level):
            array = pa.Array.from_buffers(level, count, [None], children=[array])
        else:  # an axis of size 0
            array = columns.nest(np.zeros(count + 1, np.int32), array)
    return keep_nulls(array, tensors)


def _as_tensors(lists: pa.Array, type_: pa.DataType) -> pa.Array:
    items = lists
    for _ in type_.shape:
        items = columns.cells(items) if pa.types.is_fixed_size_list(items.type) else items.values
    items = retyped(items, type_.value_type)
    storage = pa.Array.from_buffers(type_.storage_type, len(lists), [None], children=[items])
    return type_.wrap_array(keep_nulls(storage, lists))


def _between_lists(lists: pa.Array, type_: pa.DataType) -> pa.Array:
    items = retyped(lists.flatten(), type_.value_type)
    if pa.types.is_fixed_size_list(type_):  # of size 0
        return keep_nulls(pa.Array.from_buffers(type_, len(lists), [None], children=[items]), lists)
    sizes = columns.to_numpy(pc.list_value_length(lists)) * ~nulls_of(lists)
    is_large = isinstance(type_, pa.LargeListType | pa.LargeListViewType)
    offsets = columns.from_numpy(np.append(0, sizes.cumsum(dtype=np.int64)))
    offsets = offsets if is_large else offsets.cast(pa.int32())
    buffers = [lists.is_valid().buffers()[1], offsets.buffers()[1]]
    if isinstance(type_, pa.ListViewType | pa.LargeListViewType):
        buffers.append(pa.py_buffer(np.diff(columns.to_numpy(offsets))))
    return pa.Array.from_buffers(type_, len(lists), buffers, children=[items])


def _run_values(column: pa.Array) -> pa.Array:
    """A run-end encoded column's values. Arrow's own function knows only some types."""
    rows = np.arange(column.offset, column.offset + len(column))
    runs = columns.to_numpy(column.run_ends).searchsorted(rows, "right")
    return column.values.take(columns.from_numpy(runs))


def _as_runs(values: pa.Array, type_: pa.DataType) -> pa.Array:
    if pa.types.is_primitive(values.type) or columns.is_text(values.type):
        return pc.run_end_encode(values, run_end_type=type_.run_end_type)
    ends = columns.from_numpy(np.arange(1, len(values) + 1)).cast(type_.run_end_type)
    return pa.RunEndEncodedArray.from_arrays(ends, values, type_)


def _union_as_struct(union: pa.Array, type_: pa.DataType) -> pa.Array:
    """The type code, and then each alternative, which is null in the rows of the others."""
    union = pa.concat_arrays([union])
    codes, members = columns.to_numpy(union.type_codes), []
    places = (
        columns.to_numpy(union.offsets) if union.type.mode == "dense" else np.arange(len(union))
    )
    for position, code in enumerate(union.type.type_codes):
        values = retyped(union.field(position), type_.field(position + 1).type)
        members.append(take_or_null(values, places, codes == code))
    return pa.StructArray.from_arrays([union.type_codes, *members], fields=list(type_))


def _struct_as_union(struct: pa.Array, type_: pa.DataType) -> pa.Array:
    # A row is null where something around the union is, and any alternative will do for it.
    codes = np.where(nulls_of(struct), type_.type_codes[0], columns.to_numpy(struct.field(0)))
    codes = codes.astype(np.int8)
    if not np.isin(codes, type_.type_codes).all():
        raise pa.ArrowInvalid("a union has an unknown type code")
    places, members = np.zeros(len(struct), np.int32), []
    for position, code in enumerate(type_.type_codes):
        values, rows = struct.field(position + 1), np.flatnonzero(codes == code)
        if type_.mode == "dense":
            values, places[rows] = values.take(columns.from_numpy(rows)), np.arange(len(rows))
        members.append(retyped(values, type_.field(position).type))
    buffers = [None, pa.py_buffer(codes), pa.py_buffer(places)][: type_.num_buffers]
    return pa.Array.from_buffers(type_, len(struct), buffers, children=members)


def _between_intervals(array: pa.Array, type_: pa.DataType) -> pa.Array:
    if pa.types.is_struct(type_):
        count = array.offset + len(array)
        parts = np.frombuffer(array.buffers()[1] or b"", _INTERVAL, count)[array.offset :]
        members = [columns.from_numpy(parts[field.name]) for field in type_]
        return keep_nulls(pa.StructArray.from_arrays(members, fields=list(type_)), array)
    parts = np.empty(len(array), _INTERVAL)
    for field in INTERVAL_PARTS:
        parts[field.name] = columns.to_numpy(array.field(field.name))
    whole = pa.Array.from_buffers(type_, len(array), [None, pa.py_buffer(parts.view(np.uint8))])
    return keep_nulls(whole, array)
