"""The memory that kernels read and write. It loads no Numba, so any layer may import it."""

import math
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


def empty(shape: int | Shape, dtype: npt.DTypeLike = np.uint8) -> Array:
    """``np.empty`` from Arrow's pool, which reuses pages: fresh ones cost more than parsing."""
    count = shape if isinstance(shape, int) else math.prod(shape)
    memory = pa.allocate_buffer(count * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype, count).reshape(shape)


def offsets_of(column: pa.Array) -> Array:
    if len(column) == 0:
        return np.zeros(1, np.int32)
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, column.offset * 4)


def text_buffers(column: pa.Array) -> tuple[Array, Array]:
    """A string or binary column's int32 offsets, and the bytes they index, both read-only."""
    offsets, data = offsets_of(column), np.frombuffer(column.buffers()[2] or b"", np.uint8)
    offsets.flags.writeable = data.flags.writeable = False
    return offsets, data


def from_text_buffers(offsets: Array, data: Array, type_: pa.DataType) -> pa.Array:
    """The inverse of ``text_buffers``. The caller vouches that a string column is UTF-8."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type_, len(offsets) - 1, buffers)
