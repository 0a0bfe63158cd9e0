"""Casts of whole columns, which may hold numbers, times, decimals or text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow, bad_rows_in
from tensorfmt.columns.casts import cast, is_integer
from tensorfmt.columns.nesting import Nesting, item_type
from tensorfmt.errors import UsageError
from tensorfmt.formats.schema import parts_of


def default_dtype(items: pa.DataType, reads: str | None = None) -> str | None:
    """The dtype for values that no sample can hold as they are; None for all others.

    ``reads`` is what the first step takes, "numbers" or "text", if there is one.
    """
    if parts_of(items):
        return None
    if pa.types.is_nested(items):
        remedy = "Leave it out"
        if pa.types.is_struct(items) and items.num_fields:
            remedy = f'Choose one of its members, as in columns = "COLUMN.{items.names[0]}"'
        raise UsageError(f"a sample cannot hold values of type {items}", remedy=remedy)
    if reads:
        return "string" if reads == "text" else "float64"
    if counts_time(items):
        return f"int{items.bit_width}"
    cause = "the column is null in every row" if pa.types.is_null(items) else f"no dtype is {items}"
    raise UsageError(cause, remedy='Give the field a dtype, such as "float64" or "string"')


def is_castable(type_: pa.DataType) -> bool:
    """Whether a cast that is asked for all columns includes one of this type."""
    items = item_type(type_)
    form = parts_of(items)
    return form.dtype != "binary" if form else pa.types.is_decimal(items) or items == pa.null()


def has_text_form(type_: pa.DataType) -> bool:
    """Whether values that no sample holds as they are can be written as text, losing nothing."""
    return bool(counts_time(type_) or pa.types.is_decimal(type_) or pa.types.is_null(type_))


def counts_time(type_: pa.DataType) -> bool:
    """True for dates, times and durations, which are stored as a count of some unit."""
    return bool(pa.types.is_temporal(type_) and not pa.types.is_interval(type_))


def _plain_items(items: pa.Array, dtype: str, name: str | Sequence[str]) -> pa.Array:
    """Times as counts of their unit or as ISO 8601 text, and decimals as their exact text."""
    type_ = items.type
    if pa.types.is_null(type_):
        if dtype == "string":
            return pa.nulls(len(items), pa.string())
        return columns.from_numpy(np.zeros(len(items), columns.dtype_named(dtype)))
    if pa.types.is_decimal(type_) or (counts_time(type_) and dtype == "string"):
        try:
            return items.cast(pa.string())
        except pa.ArrowInvalid:
            if not getattr(type_, "tz", None):
                raise
            cause = f"the time zone {type_.tz!r} is unknown here, so its times have no text"
            remedy = "Take the column as int64, which counts from 1970 UTC"
            place = f"column {name}" if isinstance(name, str) else ""
            raise UsageError(cause, place=place, remedy=remedy) from None
    return items.view(pa.type_for_alias(f"int{type_.bit_width}")) if counts_time(type_) else items


def cast_column(
    column: pa.Array,
    dtype: str,
    name: str | Sequence[str],
    gaps: Array | None = None,
) -> tuple[pa.Array, list[BadRow]]:
    """A column of any structure with its items as ``dtype``, which may be "string". Floats round.

    ``gaps`` masks flat items that the caller will replace, and that so make no row bad.
    """
    nesting = Nesting(column)
    if (items := _plain_items(nesting.items, dtype, name)) is not nesting.items:
        nesting = Nesting(column := nesting.rebuild(items))
    if dtype == "string" and (pa.types.is_string(items.type) or pa.types.is_integer(items.type)):
        return nesting.rebuild(items.cast(pa.string())), []
    if dtype != "string" and columns.is_text(items.type):
        return _parse_column(nesting, columns.dtype_named(dtype), name, gaps)
    if dtype == "string" or not columns.fixed_layout(items.type):
        place, remedy = name if isinstance(name, str) else "", "Leave its dtype out"
        raise UsageError(f"{items.type} values cannot become {dtype}", place=place, remedy=remedy)
    values, target = columns.to_numpy(items), columns.dtype_named(dtype)
    if values.dtype == target:
        return column, []
    result, bad = cast(values, target, rounding=True)
    if bad is not None and gaps is not None:
        bad &= ~gaps

    def explain(text: str) -> tuple[str, str]:
        wanted = "a float or wider" if is_integer(target) > is_integer(values.dtype) else "a wider"
        return f"{dtype} cannot hold {text}", f"Choose {wanted} dtype, or correct the value"

    return nesting.rebuild(columns.from_numpy(result)), bad_rows_in(column, bad, name, explain)


def _parse_column(
    nesting: Nesting, dtype: DType, name: str | Sequence[str], gaps: Array | None
) -> tuple[pa.Array, list[BadRow]]:
    from tensorfmt.formats.text import numbers

    parsed = numbers.parse_strings(nesting.items, dtype)
    bad = None
    if len(parsed.bad) or len(parsed.empty):
        bad = np.zeros(len(nesting.items), bool)
        bad[parsed.bad] = bad[parsed.empty] = True
        if gaps is not None:
            bad &= ~gaps
    bad_rows = bad_rows_in(nesting.column, bad, name, lambda text: numbers.explain(text, dtype))
    return nesting.rebuild(columns.from_numpy(parsed.values)), bad_rows
