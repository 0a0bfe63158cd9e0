"""Data that a program holds, read as a file would be."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, Format, Reader, Rows, SeekPoint
from tensorfmt.formats.sourcing.opening import Opener, SourceReader
from tensorfmt.formats.sourcing.row_index import is_row_index
from tensorfmt.settings import Settings

NAME = "the data"  # where messages would name a file
_ROWS_AT_ONCE = 1000
_KINDS = (
    "Give paths, or data: pandas, polars, Arrow, DuckDB, a dict of arrays, or an iterable of those"
)


def is_location(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def rows_from(data: Any) -> Rows:
    """The rows of anything with an Arrow stream, a dict of arrays, or an iterable of such parts.

    Types stay as they are given. An array of several axes is a tensor column, and a lone array is
    the column ``tensor``. Parts are read only as the batches are.
    """
    if isinstance(data, pa.RecordBatchReader):
        return Rows(data.schema, map(_copied, _in_blocks(data)))
    if is_one_part(data) or is_location(data) or not isinstance(data, Iterable):
        return _part(data)
    parts = map(without_row_numbers, map(_part, data))
    if (first := next(parts, None)) is None:
        raise UsageError("the data has no parts, and so no columns", remedy="Give at least one")
    batches = (_conformed(b, first.schema) for part in chain([first], parts) for b in part.batches)
    return Rows(first.schema, map(_copied, batches))


def _copied(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A stream may fill the same array again while a writer still holds its last part."""
    return pa.concat_batches([batch])


def without_row_numbers(rows: Rows) -> Rows:
    """pandas adds its row numbers as a column, but only once rows were shuffled or left out."""
    index = (rows.schema.pandas_metadata or {}).get("index_columns", ())
    kept = [
        at
        for at, field in enumerate(rows.schema)
        if field.name not in index
        or not (is_row_index(field.name, at) and pa.types.is_integer(field.type))
    ]
    if len(kept) == len(rows.schema):
        return rows
    schema = pa.schema(map(rows.schema.field, kept))
    batches = (batch.select(kept).replace_schema_metadata() for batch in rows.batches)
    return Rows(schema, batches, rows.count)


def is_one_part(data: Any) -> bool:
    protocols = ("__arrow_c_stream__", "__arrow_c_array__", "with_format")
    return isinstance(data, Mapping | np.ndarray) or any(hasattr(data, name) for name in protocols)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as failure:
        detail = "; ".join(map(str, failure.args)).partition("\n")[0][:300]
        remedy = "Give columns of one length, each with values of one type"
        raise DataError(f"it makes no table ({detail})", path=NAME, remedy=remedy) from failure


def _part(data: Any) -> Rows:
    if not is_one_part(data):
        raise UsageError(f"a {type(data).__name__} is no table", remedy=_KINDS)
    if hasattr(type(data), "with_format"):  # Hugging Face's give rows, which would pass for parts
        return rows_from(data.with_format("arrow").iter(_ROWS_AT_ONCE))
    with _explained():
        if isinstance(data, np.ndarray):
            data = {name: data[name] for name in data.dtype.names or ()} or {"tensor": data}
        if isinstance(data, Mapping):
            if len(set(map(str, data))) < len(data):
                raise ValueError("two columns have one name")
            arrays = {str(name): _column(values) for name, values in data.items()}
            whole = {str(name) for name, values in data.items() if _holds_no_nulls(values)}
            fields = [pa.field(name, a.type, name not in whole) for name, a in arrays.items()]
            data = pa.Table.from_arrays(list(arrays.values()), schema=pa.schema(fields))
        elif not hasattr(data, "__arrow_c_stream__"):
            data = pa.record_batch(data)
        stream = pa.RecordBatchReader.from_stream(data)
        if hasattr(data, "iloc"):  # pandas, whose index comes after the columns
            for at, type_ in enumerate(stream.schema.types[: data.shape[1]]):
                if pa.types.is_temporal(type_):
                    _column(data.iloc[:, at])
    count = len(data) if isinstance(data, pa.Table | pa.RecordBatch) else None
    return Rows(stream.schema, _in_blocks(stream), count)


def _holds_no_nulls(values: Any) -> bool:
    return type(values) in (np.ndarray, np.memmap) and values.dtype.kind not in "OmMT"


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping | Set):
        raise TypeError(f"a {type(values).__name__} stands where a column belongs")
    if hasattr(values, "__arrow_c_stream__"):
        column = pa.chunked_array(values)
        if hasattr(values, "iloc") and values.ndim == 1 and values.dtype == object:
            _require_same_times(values, column)
        return column
    if np.ma.isMaskedArray(values) and values.mask.any():
        return _of_objects(values.tolist()) if values.dtype.kind in "SU" else pa.array(values)
    if getattr(getattr(values, "dtype", None), "tz", None):  # NumPy has no zones
        return pa.array(values)
    if not hasattr(values, "__array__"):
        values = list(values)
        if not (values and getattr(values[0], "ndim", 0) > 1):
            return _of_objects(values)
        _refuse_masks(values)
        values = np.stack(values, casting="equiv")
    values = np.asarray(values)
    if not values.ndim:
        raise TypeError("a single value stands where a column belongs")
    if columns.dtype_name(values.dtype) in columns.DTYPE_NAMES:
        return columns.from_numpy(values)
    if values.dtype.kind in "SUO" and values.ndim == 1 and len(values):
        return _of_objects(values.tolist())  # Arrow would end NumPy's text at a zero byte
    return pa.array(values)


def _refuse_masks(items: list[Any]) -> None:
    if any(map(np.ma.is_masked, items)):
        raise ValueError("an array in a list has masked values")


def _of_objects(items: list[Any]) -> pa.Array | pa.ChunkedArray:
    column = pa.array(items)
    if pa.types.is_nested(column.type):
        _refuse_masks(items)
    _require_same_times(items, column)
    return column


def _require_same_times(objects: Iterable[Any], column: pa.Array | pa.ChunkedArray) -> None:
    """Arrow drops their nanoseconds, and an hour or a zone if the first one has none."""
    if pa.types.is_temporal(column.type):
        for given, kept in zip(objects, column.to_pylist(), strict=True):
            if kept is not None and kept != given:
                remedy = "Give them one type, as `pandas.to_datetime(times, utc=True)` does"
                raise DataError(f"{given} would become {kept}", path=NAME, remedy=remedy)


def _in_blocks(stream: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    size = columns.step_bytes(len(stream.schema), BLOCK_BYTES)
    for batch in stream:
        step = len(batch) * size // max(batch.get_total_buffer_size(), 1) + 1
        yield from (batch.slice(first, step) for first in range(0, len(batch), step))


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A later part under the first one's schema, by which the target has been begun."""
    if batch.schema.equals(schema):
        return batch
    remedy = "Give every part the same columns, of the same types"
    if sorted(batch.schema.names) != sorted(set(schema.names)):
        cause = f"a part has the columns {batch.schema.names}, and the first {schema.names}"
        raise DataError(cause, path=NAME, remedy=remedy)
    arrays = []
    for field in schema:
        column = batch.column(field.name)
        if column.null_count == len(column):
            column = pa.nulls(len(column), field.type)
        if column.type != field.type or (column.null_count and not field.nullable):
            found = "nulls" if column.type == field.type else column.type
            cause = f"a part has {found} in {field.name!r}, and the first has {field.type}"
            raise DataError(cause, path=NAME, remedy=remedy)
        arrays.append(column)
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


class _MemoryReader(Reader[Settings]):
    """Its rows can be read once."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(storage.Input(storage.File(NAME, 0, "")), Settings())
        self._rows, self._normalizer = rows, Normalizer(rows.schema)

    @property
    def schema(self) -> pa.Schema:
        return self._normalizer.schema

    @property
    def stored_schema(self) -> pa.Schema:
        return self._rows.schema

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        return map(self._normalizer, self._rows.batches)

    def stored_blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        return map(Block, self._rows.batches)

    def known_rows(self) -> int | None:
        return self._rows.count


def reader_of(data: Any, as_stored: bool) -> SourceReader:
    opener = Opener(Format(_MemoryReader), Settings(), as_stored)
    return SourceReader(opener, _MemoryReader(rows_from(data)), "")
