"""Makes rows that are given in Python look as a source's reader would give them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.nesting import Nesting, with_nulls
from tensorfmt.errors import UsageError
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.base import Block
from tensorfmt.formats.casts import cast_column
from tensorfmt.formats.schema import describe

NEW_ROWS = "the new rows"


def as_block(rows: Any) -> Block:
    try:
        if isinstance(rows, np.ndarray):
            rows = dict(enumerate(np.moveaxis(rows, 1, 0)))
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
            names = dict.fromkeys(name for row in rows for name in row)
            rows = {name: [row.get(name) for row in rows] for name in names}
        elif isinstance(rows, list | tuple):
            rows = dict(enumerate(map(list, zip(*map(_listed, rows), strict=True))))
        if isinstance(rows, Mapping):
            rows = {str(name): _as_column(values) for name, values in rows.items()}
        table = pa.table(rows)
        if not table.num_columns:
            raise ValueError("there are none")
    except (AttributeError, TypeError, ValueError, pa.ArrowException) as failure:
        remedy = "Give a list of dicts or of equally long lists, a dict of columns, or Arrow data"
        raise UsageError(f"they make no table: {failure}", path=NEW_ROWS, remedy=remedy) from None
    batch = pa.record_batch([c.combine_chunks() for c in table.columns], table.column_names)
    block = Normalizer(batch.schema)(batch)
    usual = block.batch
    # Nulls inside a value are for each field to fill or to refuse.
    for name in {bad_row.column for bad_row in block.bad_rows}:
        usual = usual.set_column(usual.schema.get_field_index(name), name, batch[name])
    return Block(usual)


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes):
        raise TypeError("a text stands where a list of cells belongs")
    return list(values)


def _as_column(values: Any) -> pa.Array:
    if getattr(values, "ndim", 1) > 1:
        return columns.from_numpy(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        column = values
    else:
        values = values if hasattr(values, "dtype") else _listed(values)
        try:
            column = pa.array(values)
        except (OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):
            # No one Arrow type holds these cells, but their text does.
            column = pa.array([str(v) if isinstance(v, Real) else v for v in values], pa.string())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def as_stored(column: pa.Array, type_: pa.DataType, name: str, bad_rows: list[BadRow]) -> pa.Array:
    """As a typed source would hold the values: Python's lists and floats say less than it does."""
    if column.type == type_:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), type_)
    if column.type.num_fields and Nesting(column).items.null_count:
        return as_type(column, type_, name)
    wanted = Nesting(pa.nulls(0, type_))
    try:
        if pa.types.is_null(Nesting(column).items.type):
            return pa.array(column.to_pylist(), type_)
        if wanted.shape and columns.fixed_layout(type_) and pa.types.is_list(column.type):
            values = np.array(column.to_pylist())
            if values.shape[1:] != wanted.shape or values.dtype.kind not in "biuf":
                raise ValueError
            column = columns.from_numpy(values)
    except (ValueError, TypeError, pa.ArrowException):
        cause = f"the values of {name!r} do not make {describe(type_)}"
        raise UsageError(cause, path=NEW_ROWS, remedy="Give them the source's shape") from None
    layout = columns.fixed_layout(wanted.items.type)
    if layout and not is_integer(layout[0]):
        column, more = cast_column(column, columns.dtype_name(layout[0]), name)
        bad_rows += more
    return column


def as_type(column: pa.Array, type_: pa.DataType, name: str) -> pa.Array:
    """By Arrow's own cast, which refuses to lose digits of a time or an integer."""
    try:
        return (
            pa.nulls(len(column), type_) if column.null_count == len(column) else column.cast(type_)
        )
    except pa.ArrowException as failure:
        cause = f"the values of {name!r} do not make {describe(type_)}: {failure}"
        raise UsageError(cause, path=NEW_ROWS, remedy="Give them the source's type") from None


def as_cells(
    batch: pa.RecordBatch, dtype: str | None, missing_values: Sequence[str]
) -> pa.RecordBatch:
    """As a table's reader sees them: gaps are null, and a cell with no dtype is text."""
    gaps, cells = pa.array(["", *missing_values]), []
    for column in batch.columns:
        if dtype is None and pa.types.is_integer(column.type):
            column = column.cast(pa.string())
        if pa.types.is_string(column.type):
            text = column if dtype in (None, "string") else pc.ascii_trim_whitespace(column)
            column = with_nulls(column, columns.to_numpy(pc.is_in(text, gaps)))
        cells.append(column)
    return pa.record_batch(cells, batch.schema.names)
