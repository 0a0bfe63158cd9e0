"""Arrow types and arrays of any kind, taken apart into their children and put together again."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from tensorfmt import columns

_LIST_MAKERS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}


def fields_of(type_: pa.DataType) -> list[pa.Field]:
    return [pa.DataType.field(type_, position) for position in range(type_.num_fields)]


def types_in(type_: pa.DataType) -> Iterator[pa.DataType]:
    """The type, and all that it is made of."""
    yield type_
    if isinstance(type_, pa.BaseExtensionType):
        yield from types_in(type_.storage_type)
    elif pa.types.is_dictionary(type_):
        yield from types_in(type_.value_type)
    else:
        for field in fields_of(type_):
            yield from types_in(field.type)


def map_child_types(type_: pa.DataType, change: Callable[[pa.DataType], Any]) -> pa.DataType:
    """The same kind of type, around its children's changed types."""
    if pa.types.is_dictionary(type_):
        return pa.dictionary(type_.index_type, change(type_.value_type), type_.ordered)
    if isinstance(type_, pa.BaseExtensionType):
        storage = change(type_.storage_type)
        return type_ if storage == type_.storage_type else storage
    fields = [field.with_type(change(field.type)) for field in fields_of(type_)]
    if fields == fields_of(type_):
        return type_
    if pa.types.is_struct(type_):
        return pa.struct(fields)
    if pa.types.is_union(type_):
        return pa.union(fields, type_.mode, type_.type_codes)
    if pa.types.is_map(type_):
        return pa.map_(*fields[0].type, keys_sorted=type_.keys_sorted)
    if pa.types.is_run_end_encoded(type_):
        return pa.run_end_encoded(type_.run_end_type, fields[1].type)
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(fields[0], type_.list_size)
    return _LIST_MAKERS[type(type_)](fields[0])


def map_children(
    array: pa.Array, type_: pa.DataType, change: Callable[[int, pa.Array], pa.Array]
) -> pa.Array:
    """An array of ``type_``, which is of the same kind, around the changed children."""
    if pa.types.is_run_end_encoded(type_):
        children = [array.run_ends, change(1, array.values)]
        return pa.Array.from_buffers(type_, len(array), [None], 0, array.offset, children)
    if pa.types.is_struct(type_) or pa.types.is_union(type_):
        array = pa.concat_arrays([array]) if array.offset or pa.types.is_union(type_) else array
        children = [change(n, array.field(n)) for n in range(type_.num_fields)]
    else:
        array = _without_unused_items(array)
        children = [change(0, array.values)]
    buffers = array.buffers()[: type_.num_buffers]
    return pa.Array.from_buffers(type_, len(array), buffers, array.null_count, 0, children)


def _without_unused_items(lists: pa.Array) -> pa.Array:
    """A slice still has all the items of the array that it was cut from."""
    if pa.types.is_fixed_size_list(lists.type):
        used = len(lists) * lists.type.list_size
    elif isinstance(lists.type, pa.ListViewType | pa.LargeListViewType):
        used = -1
    else:
        used = int(columns.to_numpy(lists.offsets[-1:])[0]) if len(lists) else 0
    return pa.concat_arrays([lists]) if lists.offset or used != len(lists.values) else lists


class _Relabelled:
    def __init__(self, data: Any, label: Any) -> None:
        self._data, self._label = data, label

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[Any, Any]:
        return self._label.__arrow_c_schema__(), self._data.__arrow_c_array__()[1]


def viewed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The same memory under types of the same layout. Unlike ``view``, it takes every type."""
    return pa.record_batch(_Relabelled(batch, schema))
