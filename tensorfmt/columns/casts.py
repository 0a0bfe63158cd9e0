"""Changes of dtype. A float may round where the user asked for it; nothing else may change."""

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array, DType


def is_integer(dtype: DType) -> bool:
    """True for bool as well."""
    return dtype.kind in "biu"


def _range_of(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _unfit_for_integer(values: Array, dtype: DType) -> Array | None:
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
    outside = _unfit_for_integer(result.real, values.dtype)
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
            bad = _unfit_for_integer(values, dtype)
        elif not rounding:
            bad = _changed(values, result)
        elif (finite := np.isfinite(result)).all():
            bad = None
        else:  # overflow, or an infinity in a type that has none
            bad = ~finite & (np.isfinite(values) | (np.isnan(result) & ~np.isnan(values)))
    return result, bad if bad is not None and bad.any() else None
