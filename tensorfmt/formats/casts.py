"""Casts of whole columns, which may hold numbers or their text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import DType
from tensorfmt.columns.bad_rows import BadRow, bad_rows_in
from tensorfmt.columns.casts import cast, is_integer
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError


def cast_column(
    column: pa.Array, dtype: str, name: str | Sequence[str], rounding: bool = True
) -> tuple[pa.Array, list[BadRow]]:
    """A column of any structure with its items as ``dtype``, which may be "string"."""
    nesting = Nesting(column)
    items = nesting.items
    if dtype == "string" and (pa.types.is_string(items.type) or pa.types.is_integer(items.type)):
        return nesting.rebuild(items.cast(pa.string())), []
    if dtype != "string" and columns.is_text(items.type):
        return _parse_column(nesting, columns.dtype_named(dtype), name)
    if dtype == "string" or not columns.fixed_layout(items.type):
        place, remedy = name if isinstance(name, str) else "", "Leave its dtype out"
        raise UsageError(f"{items.type} values cannot become {dtype}", place=place, remedy=remedy)
    values, target = columns.to_numpy(items), columns.dtype_named(dtype)
    if values.dtype == target:
        return column, []
    result, bad = cast(values, target, rounding)

    def explain(text: str) -> tuple[str, str]:
        wanted = "a float or wider" if is_integer(target) > is_integer(values.dtype) else "a wider"
        return f"{dtype} cannot hold {text}", f"Choose {wanted} dtype, or correct the value"

    return nesting.rebuild(columns.from_numpy(result)), bad_rows_in(column, bad, name, explain)


def _parse_column(
    nesting: Nesting, dtype: DType, name: str | Sequence[str]
) -> tuple[pa.Array, list[BadRow]]:
    from tensorfmt.formats.text import numbers

    parsed = numbers.parse_strings(nesting.items, dtype)
    bad = None
    if len(parsed.bad) or len(parsed.empty):
        bad = np.zeros(len(nesting.items), bool)
        bad[parsed.bad] = bad[parsed.empty] = True
    bad_rows = bad_rows_in(nesting.column, bad, name, lambda text: numbers.explain(text, dtype))
    return nesting.rebuild(columns.from_numpy(parsed.values)), bad_rows
