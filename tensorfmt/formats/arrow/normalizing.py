"""Converts Arrow's many types to the usual ones: those that ``tensorfmt.columns`` lists.

For example, ``large_string`` and a dictionary of strings both become ``string``.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import gaps_as_empty, nulls_of, with_nulls
from tensorfmt.columns.rebatching import sums_between
from tensorfmt.formats.arrow.retyping import retyped
from tensorfmt.formats.arrow.stand_ins import for_copying
from tensorfmt.formats.blocks import Block
from tensorfmt.formats.schema import parts_of

STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.ListViewType,
    pa.LargeListViewType,
    pa.FixedSizeListType,
)


INCOMPLETE = "the value is incomplete: a part of it is null or missing"
KEEP_INCOMPLETE = "Correct the value, or write arrow or parquet, which hold it"


def usual_type(type_: pa.DataType) -> pa.DataType:
    """The type as ``tensorfmt.columns`` spells it. Times, structs and such stay as they are."""
    if pa.types.is_primitive(type_):
        return type_
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return usual_type(type_.value_type)
    if type_ in STRING_TYPES or isinstance(type_, pa.JsonType):
        return pa.string()
    if (
        type_ in BINARY_TYPES
        or isinstance(type_, pa.UuidType)
        or pa.types.is_fixed_size_binary(type_)
    ):
        return pa.binary()
    if isinstance(type_, pa.Bool8Type):
        return pa.bool_()
    if isinstance(type_, pa.FixedShapeTensorType):
        if not (cell := columns.fixed_layout(type_.value_type)):
            return type_
        axes = type_.permutation or range(len(type_.shape))
        return columns.type_of(cell[0], [*(type_.shape[axis] for axis in axes), *cell[1]])
    if pa.types.is_fixed_size_list(type_):
        if layout := columns.fixed_layout(item := usual_type(type_.value_type)):
            return columns.type_of(layout[0], (type_.list_size, *layout[1]))
        if columns.is_text(item):
            return pa.list_(item, type_.list_size)
    if isinstance(type_, LIST_TYPES):
        lists = pa.list_(usual_type(type_.value_type))
        form = parts_of(lists)
        return form.type() if form else lists if _has_plain_items(lists) else type_
    return type_


def _has_plain_items(type_: pa.DataType) -> bool:
    """True if the items inside all lists are numbers, text, times, decimals or nulls."""
    while pa.types.is_list(type_) and not columns.is_sparse(type_):
        type_ = type_.value_type
    plain = (pa.types.is_null, pa.types.is_decimal, pa.types.is_temporal)
    return bool(parts_of(type_)) or any(is_kind(type_) for is_kind in plain)


def needs_work(field: pa.Field) -> bool:
    """Whether a column can differ from its usual form, in its type or by a null."""
    type_ = usual_type(field.type)
    if type_ != field.type:
        return True
    is_flat = pa.types.is_primitive(type_) or columns.is_text(type_)
    return not (is_flat and field.nullable) and _has_plain_items(type_)


def _decoded(column: pa.Array) -> pa.Array:
    """With each row's value spelled out."""
    if isinstance(column.type, pa.DictionaryType | pa.RunEndEncodedType):
        return _decoded(retyped(column, for_copying(column.type.value_type)))
    if isinstance(column.type, pa.Bool8Type):
        return column.storage.cast(pa.bool_())
    return column.storage if isinstance(column.type, pa.JsonType | pa.UuidType) else column


def null_items(column: pa.Array) -> Array | None:
    """Which of the usual form's flat items are null. None if the items are structs or the like."""
    column = _decoded(column)
    if isinstance(column.type, pa.FixedShapeTensorType) and not column.type.permutation:
        column = column.storage
    if not isinstance(column.type, LIST_TYPES):
        is_leaf = not getattr(column.type, "storage_type", column.type).num_fields
        return nulls_of(column) if is_leaf else None
    if pa.types.is_list(usual_type(column.type)):
        return null_items(column.flatten())
    cells = null_items(columns.cells(column))
    return (
        None if cells is None else cells | nulls_of(column).repeat(len(cells) // (len(column) or 1))
    )


def _either(*masks: Array | None) -> Array | None:
    given = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(given) if given else None


def _convert(column: pa.Array, type_: pa.DataType) -> tuple[pa.Array, Array | None]:
    """The column as ``type_`` with no null at any depth, and a mask of the rows that had one."""
    column = _decoded(column)
    nulls = nulls_of(column) if column.null_count else None
    if columns.is_text(type_):
        if column.type != type_:  # a slice of a large array must be rebased to fit 32 bits
            column = pa.concat_arrays([column]).cast(type_)
        return gaps_as_empty(column), nulls
    if isinstance(type_, columns.VaryingTensor):
        storage, inner = _convert(column.storage, type_.storage_type)
        return type_.wrap_array(storage), _either(inner, _has_wrong_size(storage, type_))
    if pa.types.is_struct(type_):
        parts, masks = zip(*map(_convert, column.flatten(), [f.type for f in type_]), strict=True)
        return pa.StructArray.from_arrays(parts, type_.names), _either(*masks)
    if pa.types.is_list(type_):
        converted, inner = _convert_lists(column, type_)
    elif pa.types.is_fixed_size_list(getattr(column.type, "storage_type", column.type)):
        converted, inner = _convert_cells(column, type_)
    elif nulls is not None and columns.fixed_layout(type_):
        return columns.from_numpy(columns.to_numpy(column)), nulls
    else:
        return column, nulls
    return converted, _either(nulls, inner)


def _convert_lists(column: pa.Array, type_: pa.DataType) -> tuple[pa.Array, Array | None]:
    if pa.types.is_list(column.type) and not column.null_count:
        offsets, items = columns.unnest(column)
    else:
        counts = columns.to_numpy(pc.list_value_length(column).fill_null(0))
        offsets, items = np.append(0, counts.cumsum(dtype=np.int64)), column.flatten()
        if offsets[-1] >= 1 << 31:
            raise pa.ArrowCapacityError("a few lists hold more than 2^31 items")
    items, bad = _convert(items, type_.value_type)
    if bad is not None:
        bad = sums_between(bad, offsets) > 0
    return columns.nest(offsets, items), bad


def _convert_cells(column: pa.Array, type_: pa.DataType) -> tuple[pa.Array, Array | None]:
    storage, rows = getattr(column, "storage", column), len(column)
    cells, bad = _convert(columns.cells(storage), usual_type(storage.type.value_type))
    if bad is not None:
        bad = np.asarray(bad.reshape(rows, storage.type.list_size).any(1))
    layout = columns.fixed_layout(type_)
    if layout is None:
        return pa.Array.from_buffers(type_, rows, [None], children=[cells]), bad
    values = columns.to_numpy(cells)
    if permutation := getattr(column.type, "permutation", None):
        values = values.reshape(rows, *column.type.shape, *values.shape[1:])
        values = np.moveaxis(values, np.add(permutation, 1), range(1, len(permutation) + 1))
    return columns.from_numpy(values.reshape(rows, *layout[1])), bad


def _has_wrong_size(storage: pa.Array, type_: columns.VaryingTensor) -> Array:
    sizes = columns.to_numpy(columns.cells(storage.field("sizes")))
    counts = sizes.reshape(-1, type_.shape.count(-1)).prod(1, np.float64)
    offsets, _ = columns.unnest(storage.field("data"))
    wrong: Array = counts * abs(np.prod(type_.shape)) != np.diff(offsets)
    return wrong


class Normalizer:
    """Turns checked batches of ``stored`` into blocks. Types with no usual form pass through."""

    def __init__(self, stored: pa.Schema) -> None:
        fields = list(stored)
        self._work = [position for position, field in enumerate(fields) if needs_work(field)]
        for position in self._work:
            fields[position] = fields[position].with_type(usual_type(fields[position].type))
        self.schema, self._fields = pa.schema(fields), fields
        self._is_usual = self.schema.equals(stored.remove_metadata(), check_metadata=True)
        self._coded = [i for i in self._work if pa.types.is_dictionary(stored.field(i).type)]

    def unpacked_bytes(self, batch: pa.RecordBatch) -> int:
        """The batch's size once the text in its dictionaries is spelled out for every row."""
        size = int(batch.get_total_buffer_size())
        for position in self._coded:
            column = batch.column(position)
            if columns.is_text(self._fields[position].type):
                lengths = pc.binary_length(column.dictionary.cast(pa.large_binary()))
                size += pc.sum(lengths.take(column.indices), min_count=0).as_py()
        return size

    def __call__(self, batch: pa.RecordBatch) -> Block:
        if not self._work:
            return Block(batch.replace_schema_metadata())
        arrays, bad_rows = batch.columns, []
        if self._is_usual and all(_has_no_nulls(arrays[position]) for position in self._work):
            return Block(batch.replace_schema_metadata())
        for position in self._work:
            field = self._fields[position]
            arrays[position], bad = usual_column(arrays[position], field)
            bad_rows += [BadRow(int(r), field.name, "", INCOMPLETE, KEEP_INCOMPLETE) for r in bad]
        return Block(pa.RecordBatch.from_arrays(arrays, schema=self.schema), bad_rows)


def _has_no_nulls(column: pa.Array) -> bool:
    """A quick test that most lists and tensors pass: no null anywhere in their memory."""
    column = getattr(column, "storage", column)
    if column.null_count:
        return False
    if pa.types.is_struct(column.type):  # a varying tensor's sizes have to be checked too
        return column.type.names == ["id", "value"] and all(map(_has_no_nulls, column.flatten()))
    return not column.type.num_fields or _has_no_nulls(column.values)


def usual_column(column: pa.Array, field: pa.Field) -> tuple[pa.Array, Array | tuple[()]]:
    """The column in ``field``'s type, and the rows with a null that ``field`` does not allow."""
    if column.type == field.type and _has_no_nulls(column):
        return column, ()
    column = _decoded(column)
    if not _has_plain_items(field.type):
        return column, ()
    converted, bad = _convert(column, field.type)
    if bad is not None and field.nullable and column.null_count:
        nulls = nulls_of(column)
        converted, bad = with_nulls(converted, nulls), bad & ~nulls
    return converted, () if bad is None else np.flatnonzero(bad)
