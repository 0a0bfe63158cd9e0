"""One NumPy array from a file, and to one."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import Error, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.base import BLOCK_BYTES, Reader, Rows, Target
from tensorfmt.formats.convert import writer_named
from tensorfmt.formats.tensors import shapes
from tensorfmt.formats.tensors.packed_columns import PackedColumnsReader
from tensorfmt.formats.tensors.reading import RANK_0, TensorOptions, TensorReader
from tensorfmt.formats.tensors.writing import arrays_of, layout_of, whole_shape
from tensorfmt.parallel import cores


def read_tensor(
    url: storage.Location,
    format: str | None = None,
    dtype: npt.DTypeLike | None = None,
    shape: Sequence[int] | int | None = None,
    **options: Any,
) -> Array:
    """A file's one tensor, or its one column of numbers, as a writable array.

    ``dtype`` is required where the format stores none, and must agree where it does. ``shape``
    may have one -1, and may reshape a stored tensor. ``options`` are the format's.
    """
    url = storage.normalize(url)
    format_ = registry.load(format or registry.name_for(url, "format"))
    given = {"dtype": _name_of(dtype), "shape": _axes_of(shape)}
    stated = {key: value for key, value in given.items() if value is not None}
    if issubclass(format_.reader, TensorReader | PackedColumnsReader):
        settings: Any = format_.read_options.parse(options | stated, path=url)
        return format_.reader(storage.open_input(url), settings, cores()).array()
    wanted = TensorOptions.parse(stated, path=url)
    if wanted.dtype and "dtype" in format_.read_options.model_fields:
        options["dtype"] = wanted.dtype
    settings = format_.read_options.parse(options, path=url)
    values = _stack_rows(format_.reader(storage.open_input(url), settings, cores()), wanted.dtype)
    if wanted.shape is None:
        return values
    return values.reshape(shapes.resolve(wanted.shape, values.shape, values.size, url))


def _name_of(dtype: npt.DTypeLike | None) -> str | None:
    if dtype is None or (isinstance(dtype, str) and dtype in columns.DTYPE_NAMES):
        return dtype
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError):
        return str(dtype)  # refused along with the other options
    return columns.dtype_name(known) if known.isnative else known.str


def _axes_of(shape: Sequence[int] | int | None) -> list[Any] | None:
    return None if shape is None else list(np.atleast_1d(shape).tolist())


def _stack_rows(reader: Reader[Any], stated: str | None) -> Array:
    try:
        dtype, row_shape = layout_of(reader.schema)
        shapes.check_dtype(dtype, stated, reader.source.url)
        parts = arrays_of(Rows(reader.schema, reader.batches()))
        values = np.concatenate([np.empty((0, *row_shape), dtype), *parts])
    except Error as failure:
        failure.path = failure.path or reader.source.url
        raise
    columns.clear_padding(values)
    return values.reshape(whole_shape(reader.schema, len(values)))


def write_tensor(
    url: storage.Location,
    x: npt.ArrayLike,
    format: str | None = None,
    overwrite: bool = True,
    **options: Any,
) -> None:
    """Write an array, whose first axis counts rows. The file appears whole or not at all."""
    url = storage.normalize(url)
    write = writer_named(format or registry.name_for(url, "format"), options, url)
    rows = _rows_of(np.asanyarray(x), url)
    with ExitStack() as files:
        write(Target(url, files, overwrite), rows)


def _rows_of(values: Array, url: str) -> Rows:
    if np.ma.is_masked(values):
        raise UsageError("a tensor cannot hold masked values", path=url, remedy="Fill them first")
    dtype = columns.dtype_named(columns.dtype_name(values.dtype))
    rows, width = np.atleast_1d(np.asarray(values)), math.prod(values.shape[1:])
    if width >= 2**31:
        cause = f"a row of {width} values is more than Arrow can hold"
        raise UsageError(cause, path=url, remedy="Reshape the array to a longer first axis")
    type_ = columns.type_of(dtype, rows.shape[1:])
    schema = pa.schema([pa.field("tensor", type_, False, None if values.ndim else RANK_0)])
    step = max(BLOCK_BYTES // max(width * dtype.itemsize, 1), 1)
    slices = (columns.from_numpy(rows[at : at + step]) for at in range(0, len(rows), step))
    return Rows(schema, (pa.RecordBatch.from_arrays([s], schema=schema) for s in slices), len(rows))
