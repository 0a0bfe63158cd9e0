"""What all tensor formats share when writing: rows of one column become a flat run of values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.nesting import nulls_of
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Rows
from tensorfmt.formats.schema import describe, parts_of
from tensorfmt.formats.tensors.reading import RANK_0
from tensorfmt.formats.tensors.spool import Spool

CHUNK_VALUES = 1 << 17


class Tensor(NamedTuple):
    dtype: DType
    shape: Shape
    chunks: Iterator[Array]  # flat, contiguous, never empty; long doubles' padding is zero


def layout_of(schema: pa.Schema) -> tuple[DType, Shape]:
    """The dtype and a row's shape, or a ``DataError`` if such rows are not one tensor."""
    if len(schema) != 1:
        cause = f"a tensor is one column, and there are {len(schema)}"
        remedy = "Choose one with `columns=[...]`, or make them a matrix with `cast='float32'`"
        raise DataError(cause, remedy=remedy)
    field = schema.field(0)
    if (layout := columns.fixed_layout(field.type)) is None:
        raise DataError(
            f"a tensor holds numbers in rows of one shape, not {describe(field.type)}",
            place=f"column {field.name!r}",
            remedy=f"{_way_to_tensor(field)}, or choose a format such as arrow or recordio",
        )
    return layout


def _way_to_tensor(field: pa.Field) -> str:
    form = parts_of(field.type)
    if not form or not (form.lists or form.sparse_ids):
        return f"Give it a type with `cast={ {field.name: 'float32'} }`"
    shaped = f"{form.dtype if form.dtype in columns.DTYPE_NAMES else 'float32'}[N]"
    return f"State the number N of values in each row with `cast={ {field.name: shaped} }`"


def whole_shape(schema: pa.Schema, rows: int) -> Shape:
    row_shape, metadata = layout_of(schema)[1], schema.field(0).metadata or {}
    axisless = rows == 1 and not row_shape and RANK_0.items() <= metadata.items()
    return () if axisless else (rows, *row_shape)


def arrays_of(rows: Rows) -> Iterator[Array]:
    """Each batch's values, with rows along the first axis. A missing value is an error."""
    done = 0
    for batch in rows.batches:
        column = batch.column(0)
        if column.null_count:
            remedy = "Fill the gaps, or choose a format such as arrow or recordio"
            gap = BadRow(0, "", "", "a tensor cannot hold a missing value", remedy)
            raise bad_row_error(gap, "", done + int(nulls_of(column).argmax()), None)
        done += len(column)
        yield columns.to_numpy(column)
    if rows.count not in (None, done):
        raise DataError(f"expected {rows.count} rows, found {done}", remedy="Copy the source again")


def _chunks(values: Array) -> Iterator[Array]:
    flat = values.reshape(-1)
    for start in range(0, len(flat), CHUNK_VALUES):
        chunk = flat[start : start + CHUNK_VALUES]
        if chunk.dtype.char == "g":
            columns.clear_padding(chunk := chunk.copy())
        yield chunk


def flat_chunks(rows: Rows) -> Iterator[Array]:
    """The values as ``Tensor.chunks``, for formats that store no shape."""
    layout_of(rows.schema)
    return (chunk for values in arrays_of(rows) for chunk in _chunks(values))


@contextmanager
def shaped_tensor(rows: Rows) -> Iterator[Tensor]:
    """For formats whose shape comes first. Uncounted rows wait in a temporary file."""
    dtype, _ = layout_of(rows.schema)
    if rows.count is not None:
        yield Tensor(dtype, whole_shape(rows.schema, rows.count), flat_chunks(rows))
        return
    with Spool() as spool:
        count, extents = 0, list[tuple[int, int]]()
        for values in arrays_of(rows):
            count += len(values)
            extents += map(spool.add, _chunks(values))
        chunks = (data.view(dtype) for data in spool.replay(extents))
        yield Tensor(dtype, whole_shape(rows.schema, count), chunks)
