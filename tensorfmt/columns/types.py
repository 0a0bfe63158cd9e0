"""The Arrow types that pass between stages, and zero-copy ways between them and NumPy.

==================  ==========================================================================
number, bool        Arrow's own type; ``ForeignNumber`` where Arrow has none
text, bytes         ``string``, ``binary``
tensor              ``fixed_shape_tensor`` of a number; several text cells are a fixed-size list
list                ``list`` of any of these; a tensor whose first axis varies is a list
other varying axes  ``VaryingTensor``
sparse values       ``list<struct<id, value>>``
==================  ==========================================================================

Only a whole top-level value can be null, and only where its field says ``nullable``.
"""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt.errors import UsageError, suggest
from tensorfmt.kernels.buffers import Array, Shape, from_text_buffers, offsets_of

DType: TypeAlias = np.dtype[Any]

_INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
_NATIVE = ("bool", *_INTEGERS, "float16", "float32", "float64")
_SMALL_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
DTYPE_NAMES = (*_NATIVE, "longdouble", "complex64", "complex128", *_SMALL_FLOATS)
_TO_ARROW = {np.dtype(name): pa.from_numpy_dtype(name) for name in _NATIVE}
_TO_NUMPY = {arrow: dtype for dtype, arrow in _TO_ARROW.items()}


def dtype_named(name: str) -> DType:
    if name not in DTYPE_NAMES:
        raise UsageError(f"there is no dtype {name!r}", remedy=suggest(name, DTYPE_NAMES))
    if name in _SMALL_FLOATS:
        return np.dtype(getattr(import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    if name == "longdouble" and (np.finfo(name).nmant, np.dtype(name).itemsize) != (63, 16):
        raise UsageError(
            "this platform's long double is not the 80-bit x87 type that the data holds",
            remedy="Convert the data to float64 on an x86-64 Linux machine",
        )
    return np.dtype(name)


def float_info(dtype: DType) -> Any:
    """``finfo``. Importing ml_dtypes takes 0.4 s, so it is left until one of its types is used."""
    return (import_module("ml_dtypes") if dtype.name in _SMALL_FLOATS else np).finfo(dtype)


@cache  # NumPy works a name out anew each time
def dtype_name(dtype: DType) -> str:
    return "longdouble" if dtype.char == "g" else dtype.name


class _Extension(pa.ExtensionType):  # type: ignore[misc]
    """Compared by its parameters: Arrow would take any two with one storage type for equal."""

    def __eq__(self, other: Any) -> bool:
        return (
            type(other) is type(self)
            and other.__arrow_ext_serialize__() == self.__arrow_ext_serialize__()
        )

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.__arrow_ext_serialize__())


class ForeignNumber(_Extension):
    """A NumPy number type that Arrow lacks, held as its little-endian bytes."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        super().__init__(pa.binary(dtype.itemsize), "tensorfmt.number")

    def __arrow_ext_serialize__(self) -> bytes:
        return dtype_name(self.dtype).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, name: bytes) -> "ForeignNumber":
        return cls(dtype_named(name.decode()))


class VaryingTensor(_Extension):
    """A tensor with -1 in ``shape``: each value holds those axes' ``sizes`` and its ``data``."""

    def __init__(self, dtype: DType, shape: Shape) -> None:
        self.dtype, self.shape = dtype, shape
        parts = {"sizes": pa.list_(pa.uint32(), shape.count(-1)), "data": pa.list_(type_of(dtype))}
        super().__init__(pa.struct(parts), "tensorfmt.varying_tensor")

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps([dtype_name(self.dtype), self.shape]).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, text: bytes) -> "VaryingTensor":
        name, shape = json.loads(text)
        return cls(dtype_named(name), tuple(shape))


def type_of(dtype: DType, shape: Sequence[int] = ()) -> pa.DataType:
    """The column type whose values are arrays of ``dtype`` and ``shape``; -1 is a varying axis."""
    if -1 in shape[1:]:
        return VaryingTensor(dtype, tuple(shape))
    if -1 in shape:
        return pa.list_(type_of(dtype, shape[1:]))
    number = _TO_ARROW.get(dtype) or ForeignNumber(dtype_named(dtype_name(dtype)))
    return pa.fixed_shape_tensor(number, shape) if shape else number


def fixed_layout(type_: pa.DataType) -> tuple[DType, Shape] | None:
    """The dtype and shape of one value, if the column is a number or a fixed-shape tensor."""
    if isinstance(type_, pa.FixedShapeTensorType):
        inner = fixed_layout(type_.value_type)
        return inner and (inner[0], tuple(type_.shape))
    if isinstance(type_, ForeignNumber):
        return type_.dtype, ()
    if isinstance(type_, pa.BaseExtensionType) or type_ not in _TO_NUMPY:
        return None
    return _TO_NUMPY[type_], ()


def sparse_type(ids: pa.DataType, values: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct({"id": ids, "value": values}))


def is_sparse(type_: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(type_)
        and pa.types.is_struct(type_.value_type)
        and type_.value_type.names == ["id", "value"]
    )


def is_text(type_: pa.DataType) -> bool:
    """Whether values are strings or bytes."""
    return bool(pa.types.is_string(type_) or pa.types.is_binary(type_))


def schema_of(types: Mapping[str, pa.DataType]) -> pa.Schema:
    """A schema in which nothing is nullable."""
    return pa.schema([pa.field(name, type_, nullable=False) for name, type_ in types.items()])


def batch_of(columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    schema = schema_of({name: column.type for name, column in columns.items()})
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=schema)


def step_bytes(column_count: int, least: int = 0) -> int:
    """Bytes to process at a time. Each batch has a fixed cost per column, so wide ones grow."""
    return max(min(column_count << 16, 16 << 20), least)


def wide_step_bytes(column_count: int) -> int:
    """``step_bytes`` for stages with a higher cost per column; 0 for a narrow table."""
    return step_bytes(3 * column_count) if column_count > 8 else 0


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    arrays = [pa.nulls(0, field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def clear_padding(values: Array) -> None:
    """Zero the six unused bytes of each contiguous long double, so equal values are equal bytes."""
    if values.dtype.char == "g":
        values.reshape(-1).view(np.uint8).reshape(-1, 16)[:, 10:] = 0


def from_numpy(values: Array) -> pa.Array:
    """A column whose rows are the array's first axis. A contiguous array is not copied."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat.view(np.uint8)
    numbers = pa.Array.from_buffers(type_of(flat.dtype), flat.size, [None, pa.py_buffer(data)])
    if values.ndim == 1:
        return numbers
    type_ = type_of(flat.dtype, values.shape[1:])
    storage = pa.Array.from_buffers(type_.storage_type, len(values), [None], children=[numbers])
    return pa.ExtensionArray.from_storage(type_, storage)


def text_array(texts: Sequence[str | bytes], type_: pa.DataType | None = None) -> pa.Array:
    """A string or binary column. Unlike ``pa.array``, this does not import pandas."""
    encoded = [t if isinstance(t, bytes) else t.encode(errors="replace") for t in texts]
    offsets = np.cumsum([0, *map(len, encoded)])
    data = np.frombuffer(b"".join(encoded), np.uint8)
    return from_text_buffers(offsets, data, type_ or pa.string())


def to_numpy(column: pa.Array) -> Array:
    """A read-only view of a number or fixed-shape tensor column. Nulls hold arbitrary values."""
    layout = fixed_layout(column.type)
    if layout is None:
        raise TypeError(f"{column.type} has no fixed layout")
    dtype, shape = layout
    count = len(column) * math.prod(shape)
    numbers = cells(column.storage) if shape else column
    if count == 0:
        flat = np.empty(0, dtype)
    elif dtype == np.bool_:
        bits = np.unpackbits(np.frombuffer(numbers.buffers()[1], np.uint8), bitorder="little")
        flat = bits[numbers.offset : numbers.offset + count].view(bool)
    else:
        flat = np.frombuffer(numbers.buffers()[1], dtype, count, numbers.offset * dtype.itemsize)
    flat.flags.writeable = False
    return flat.reshape(len(column), *shape)


def cells(column: pa.Array) -> pa.Array:
    """The items of a fixed-size list column, row after row, also under null rows."""
    width = column.type.list_size
    return column.values.slice(column.offset * width, len(column) * width)


def unnest(column: pa.Array) -> tuple[Array, pa.Array]:
    """A list column's int32 offsets, from 0 and with the closing one, and its items."""
    offsets = offsets_of(column)
    first, last = int(offsets[0]), int(offsets[-1])
    return offsets - np.int32(first), column.values.slice(first, last - first)


def nest(offsets: Array, items: pa.Array) -> pa.Array:
    """The inverse of ``unnest``."""
    return pa.ListArray.from_arrays(from_numpy(offsets.astype(np.int32, copy=False)), items)


pa.register_extension_type(ForeignNumber(np.dtype("complex64")))
pa.register_extension_type(VaryingTensor(np.dtype("uint8"), (1, -1)))
