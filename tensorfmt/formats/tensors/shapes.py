"""A tensor's stated type and shape, held against what its file has."""

import math

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.errors import DataError
from tensorfmt.limits import MAX_RECORD_BYTES


def check_dtype(stored: DType, stated: str | None, url: str) -> None:
    if stated not in (None, name := columns.dtype_name(stored)):
        remedy = (
            "Leave `dtype` out here, and cast the values once they are read, as with `cast=...`"
        )
        raise DataError(f"the file holds {name}, not {stated}", path=url, remedy=remedy)


def resolve(pattern: Shape, stored: Shape | None, count: int, url: str) -> Shape:
    """The shape that ``pattern``, in which -1 is any size, gives a file of ``count`` values."""
    if stored is not None and count != (expected := math.prod(stored)):
        raise DataError(
            f"expected {expected} values for the stored shape {list(stored)}, found {count}",
            path=url,
            remedy="Copy or write the file again, or check that its format has a header",
        )
    known = math.prod(axis for axis in pattern if axis != -1)
    if stored is not None and _matches(pattern, stored):
        shape = stored
    elif pattern.count(-1) > 1:
        cause = f"the stored shape {list(stored or ())} does not fit the shape {list(pattern)}"
        raise DataError(cause, path=url, remedy="Correct `shape`")
    else:
        shape = tuple(count // max(known, 1) if axis == -1 else axis for axis in pattern)
    if math.prod(shape) != count:
        wanted = f"a multiple of {known}" if -1 in pattern and known else known
        raise DataError(
            f"expected {wanted} values for the shape {list(pattern)}, found {count}",
            path=url,
            remedy="Correct `shape` or `dtype`, or copy the file again if it is cut short",
        )
    if count == 0 and math.prod(filter(None, shape)) > MAX_RECORD_BYTES:
        cause = f"the shape {list(shape)} has no values, yet axes of enormous size"
        raise DataError(cause, path=url, remedy="Correct the shape")
    return shape


def _matches(pattern: Shape, shape: Shape) -> bool:
    return len(pattern) == len(shape) and all(
        a in (-1, b) for a, b in zip(pattern, shape, strict=True)
    )


def one_row(values: Array, pattern: Shape) -> pa.Array:
    """A column of the type for ``pattern``, whose only value is the whole of ``values``."""
    if -1 not in pattern:
        return columns.from_numpy(values[np.newaxis])
    if -1 not in pattern[1:]:
        return columns.nest(np.array([0, len(values)]), columns.from_numpy(values))
    type_ = columns.type_of(values.dtype, pattern)
    sizes = np.array(values.shape, np.uint32)[np.array(pattern) == -1]
    parts = [columns.from_numpy(sizes[np.newaxis]).storage, one_row(values.reshape(-1), (-1,))]
    storage = pa.StructArray.from_arrays(parts, fields=list(type_.storage_type))
    return pa.ExtensionArray.from_storage(type_, storage)
