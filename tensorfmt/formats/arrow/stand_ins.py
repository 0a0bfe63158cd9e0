"""Types that stand in for those which Parquet, its other readers or pyarrow cannot handle.

A column that is stored under a stand-in has its own field in its metadata, as an Arrow schema in
base64, and gets it back when it is read.
"""

import base64
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.formats.arrow.nested import fields_of, map_child_types
from tensorfmt.formats.arrow.remembering import by_schema
from tensorfmt.formats.arrow.retyping import INTERVAL_PARTS

ORIGINAL = b"tensorfmt.field"
StandIn = Callable[[pa.DataType], pa.DataType]

_TEXT = {
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], pa.binary()),
}


@by_schema
def noted(schema: pa.Schema, stand_in: StandIn) -> pa.Schema:
    """The schema under its stand-ins."""

    def replaced(field: pa.Field) -> pa.Field:
        if (type_ := stand_in(field.type)) == field.type:
            return field
        note = base64.b64encode(pa.schema([field]).serialize())
        return field.with_type(type_).with_metadata((field.metadata or {}) | {ORIGINAL: note})

    return pa.schema(map(replaced, schema), schema.metadata)


@by_schema
def restored(schema: pa.Schema, *stand_ins: StandIn) -> pa.Schema:
    """The inverse of ``noted``. A column that another program has changed stays as it is."""

    def original(field: pa.Field) -> pa.Field:
        if note := (field.metadata or {}).get(ORIGINAL):
            with suppress(pa.ArrowException, ValueError, OSError):
                (own,) = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(note)))
                if any(stand_in(own.type) == field.type for stand_in in stand_ins):
                    return own.with_name(field.name).with_nullable(field.nullable)
        return field

    return pa.schema(map(original, schema), schema.metadata)


def for_python(type_: pa.DataType) -> pa.DataType:
    """pyarrow reads intervals of months, or of days and time, but has no arrays for them."""
    if pa.types.is_interval(type_) and type_.bit_width < 128:
        return pa.type_for_alias(f"int{type_.bit_width}")
    return map_child_types(type_, for_python)


def for_validation(type_: pa.DataType) -> pa.DataType:
    """Without the rules on values that writers often break, such as a decimal's precision."""
    if pa.types.is_decimal(type_) or pa.types.is_date(type_) or pa.types.is_time(type_):
        return pa.binary(type_.byte_width)
    return map_child_types(type_, for_validation)


def for_copying(type_: pa.DataType) -> pa.DataType:
    """A slice of a view, and any copy of that, keeps the text of the whole array."""
    if pa.types.is_string_view(type_) or pa.types.is_binary_view(type_):
        return pa.large_string() if pa.types.is_string_view(type_) else pa.large_binary()
    return map_child_types(type_, for_copying)


def for_parquet(type_: pa.DataType, keep_invalid: bool = False, inner: bool = False) -> pa.DataType:
    """``keep_invalid`` makes room for dates with a time of day, and decimals of excess digits."""

    def child(type_: pa.DataType) -> pa.DataType:
        return for_parquet(type_, keep_invalid, inner=True)

    if isinstance(type_, pa.FixedShapeTensorType):  # Hugging Face's `datasets` refuses it
        cell = type_.value_type
        for size in reversed(type_.shape):
            cell = pa.list_(cell, size)
        return child(cell)
    if isinstance(type_, columns.ForeignNumber | columns.VaryingTensor):
        return child(type_.storage_type)
    if pa.types.is_dictionary(type_) and not inner and _is_text(type_.value_type):
        return pa.dictionary(pa.int32(), _TEXT[type_.value_type], type_.ordered)
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return child(for_copying(type_.value_type))
    if pa.types.is_union(type_):
        members = [(f"{n}_{f.name}", child(for_copying(f.type))) for n, f in enumerate(type_)]
        return pa.struct([("type_code", pa.int8()), *members])
    if pa.types.is_struct(type_) and not type_.num_fields:
        return pa.struct({"": pa.null()})
    if isinstance(type_, pa.ListViewType | pa.LargeListViewType):
        return pa.large_list(child(type_.value_type))
    if pa.types.is_fixed_size_list(type_) and not type_.list_size:
        return pa.list_(child(type_.value_type))
    return map_child_types(type_, child) if _has_children(type_) else _leaf(type_, keep_invalid)


def for_parquet_keeping_invalid(type_: pa.DataType) -> pa.DataType:
    return for_parquet(type_, keep_invalid=True)


def _is_text(type_: pa.DataType) -> bool:
    return not isinstance(type_, pa.BaseExtensionType) and type_ in _TEXT


def _has_children(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.BaseExtensionType) or bool(fields_of(type_))


def _leaf(type_: pa.DataType, keep_invalid: bool) -> pa.DataType:
    if type_ == pa.month_day_nano_interval():
        return INTERVAL_PARTS
    if pa.types.is_date64(type_):
        return pa.timestamp("ms") if keep_invalid else pa.date32()
    if pa.types.is_timestamp(type_) and type_.unit == "s":
        return pa.timestamp("ms", type_.tz)
    if pa.types.is_time32(type_):
        return pa.time32("ms")
    if pa.types.is_decimal(type_) and (keep_invalid or not 0 <= type_.scale <= type_.precision):
        return pa.binary(type_.byte_width)
    return type_
