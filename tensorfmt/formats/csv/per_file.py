"""A whole table as one row, in which each column is a list of the table's values."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import with_nulls
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Block


def listed(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(pa.list_(field.type)) for field in schema)


def as_one_row(blocks: Iterable[Block], schema: pa.Schema, url: str) -> Block:
    """The row is bad if any of the table's is, and a value is null if any of its items is."""
    batches, size, line = [columns.no_rows(schema)], 0, 1
    bad_rows: list[BadRow] = []
    filled: dict[str, int] = {}
    for block in blocks:
        if block.bad_rows and not bad_rows and block.lines is not None:
            first = min(block.bad_rows)
            bad_rows, line = [first._replace(row=0)], int(block.lines[first.row])
        for name, rows in block.filled.items():
            filled[name] = filled.get(name, 0) + len(rows)
        batches.append(block.batch)
        if (size := size + block.batch.nbytes) > limits.MAX_RECORD_BYTES:
            cause = f"one row would take more than {limits.MAX_RECORD_BYTES:,} bytes"
            raise DataError(cause, path=url, remedy="Remove `per_file`, or divide the file")
    lists = []
    for items in pa.concat_batches(batches).columns:
        is_null = np.array([items.null_count > 0])
        items = items[:0] if items.null_count else items
        lists.append(with_nulls(columns.nest(np.array([0, len(items)]), items), is_null))
    gaps = {name: np.zeros(count, np.intp) for name, count in filled.items()}
    batch = pa.RecordBatch.from_arrays(lists, schema=listed(schema))
    return Block(batch, bad_rows, np.array([line]), gaps)
