"""Changes of dtype. A float may round where the user asked for it; nothing else may change."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import Fault
from tensorfmt.formats.nesting import Nesting, nulls_of


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


def _range_of(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _not_integers(values: Array, dtype: DType) -> Array | None:
    low, high = _range_of(dtype)
    if is_integer(values.dtype):
        if low <= int(values.min()) and int(values.max()) <= high:
            return None
        outside: Array = (values < low) | (values > high)
        return outside
    wide = values if values.itemsize >= 8 else values.astype(np.float64)
    # Both bounds are powers of two, which a float holds exactly.
    fits: Array = (wide >= float(low)) & (wide < float(high + 1)) & (wide == np.floor(wide))
    return ~fits


def _changed(values: Array, result: Array) -> Array | None:
    if not is_integer(values.dtype):
        changed: Array = (result.astype(values.dtype) != values) & (values == values)
        return changed
    if result.dtype.kind == "f" and result.itemsize > 1:
        exact_up_to = 2 ** (np.finfo(result.dtype).nmant + 1)
        if max(-int(values.min()), int(values.max())) <= exact_up_to:
            return None
    differs: Array = result.real.astype(values.dtype) != values
    outside = _not_integers(result.real, values.dtype)
    return differs if outside is None else differs | outside


def cast(values: Array, dtype: DType, rounding: bool = False) -> tuple[Array, Array | None]:
    """The values as ``dtype``, and a mask of those it cannot hold, or None if it holds all."""
    if values.dtype == dtype or values.size == 0:
        return values.astype(dtype, copy=False), None
    if values.dtype.kind == "c" and dtype.kind != "c":
        result, bad = cast(values.real, dtype, rounding)
        bad = values.imag != 0 if bad is None else bad | (values.imag != 0)
        return result, bad if bad.any() else None
    with np.errstate(all="ignore"):
        result = columns.empty(values.shape, dtype)
        np.copyto(result, values, casting="unsafe")
        if is_integer(dtype):
            bad = _not_integers(values, dtype)
        elif not rounding:
            bad = _changed(values, result)
        elif (finite := np.isfinite(result)).all():
            bad = None
        else:  # overflow, or an infinity in a type that has none
            bad = ~finite & (np.isfinite(values) | (np.isnan(result) & ~np.isnan(values)))
    return result, bad if bad is not None and bad.any() else None


def row_faults(
    column: pa.Array,
    bad: Array | None,
    name: str | Sequence[str],
    explain: Callable[[str], tuple[str, str]],
) -> list[Fault]:
    """One fault for each row that holds a bad item.

    ``bad`` masks the column's flat items; ``explain`` turns an item's text into cause and remedy.
    ``name`` is the column's, or one for each place in a tensor.
    """
    if bad is None:
        return []
    nesting = Nesting(column)
    positions = np.flatnonzero(bad)
    rows, firsts = np.unique(nesting.rows(positions), return_index=True)
    present = ~nulls_of(column)[rows]
    rows, positions = rows[present], positions[firsts][present]
    if columns.fixed_layout(nesting.items.type):
        texts = [str(value) for value in columns.to_numpy(nesting.items)[positions]]
    else:
        texts = [str(value) for value in nesting.items.take(positions).to_pylist()]
    names = [name] if isinstance(name, str) else name
    return [
        Fault(row, names[position % len(names)], text, *explain(text))
        for row, position, text in zip(rows.tolist(), positions.tolist(), texts, strict=True)
    ]


def cast_column(
    column: pa.Array, dtype: str, name: str | Sequence[str], rounding: bool = True
) -> tuple[pa.Array, list[Fault]]:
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

    return nesting.rebuild(columns.from_numpy(result)), row_faults(column, bad, name, explain)


def _parse_column(
    nesting: Nesting, dtype: DType, name: str | Sequence[str]
) -> tuple[pa.Array, list[Fault]]:
    from tensorfmt.formats.text import numbers

    parsed = numbers.parse_strings(nesting.items, dtype)
    bad = None
    if len(parsed.bad) or len(parsed.empty):
        bad = np.zeros(len(nesting.items), bool)
        bad[parsed.bad] = bad[parsed.empty] = True
    faults = row_faults(nesting.column, bad, name, lambda text: numbers.explain(text, dtype))
    return nesting.rebuild(columns.from_numpy(parsed.values)), faults
