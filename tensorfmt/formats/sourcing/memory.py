"""Data that a program holds, read as a file would be."""

import os
from collections.abc import Iterable, Iterator, Mapping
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
from tensorfmt.settings import Settings

NAME = "the data"  # where messages would name a file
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
    if is_one_part(data) or is_location(data) or not isinstance(data, Iterable):
        return _part(data)
    parts = map(_part, data)
    if (first := next(parts, None)) is None:
        raise UsageError("the data has no parts, and so no columns", remedy="Give at least one")
    batches = (_conformed(b, first.schema) for part in chain([first], parts) for b in part.batches)
    return Rows(first.schema, batches)


def is_one_part(data: Any) -> bool:
    protocols = ("__arrow_c_stream__", "__arrow_c_array__")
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
    with _explained():
        if isinstance(data, np.ndarray):
            data = {name: data[name] for name in data.dtype.names or ()} or {"tensor": data}
        if isinstance(data, Mapping):
            arrays = {str(name): _column(values) for name, values in data.items()}
            whole = {str(name) for name, values in data.items() if _holds_no_nulls(values)}
            fields = [pa.field(name, a.type, name not in whole) for name, a in arrays.items()]
            data = pa.Table.from_arrays(list(arrays.values()), schema=pa.schema(fields))
        elif not hasattr(data, "__arrow_c_stream__"):
            data = pa.record_batch(data)
        stream = pa.RecordBatchReader.from_stream(data)
    count = len(data) if isinstance(data, pa.Table | pa.RecordBatch) else None
    return Rows(stream.schema, _in_blocks(stream), count)


def _holds_no_nulls(values: Any) -> bool:
    return type(values) in (np.ndarray, np.memmap) and values.dtype.kind not in "OmMT"


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes):
        raise TypeError("a text stands where a column belongs")
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if np.ma.isMaskedArray(values) and values.mask.any():
        return pa.array(values)
    if isinstance(values, list) and values and getattr(values[0], "ndim", 0) > 1:
        values = np.stack(values)
    if hasattr(values, "__array__"):
        values = np.asarray(values)
        if not values.ndim:
            raise TypeError("a single value stands where a column belongs")
        if columns.dtype_name(values.dtype) in columns.DTYPE_NAMES:
            return columns.from_numpy(values)
    return pa.array(values)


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
