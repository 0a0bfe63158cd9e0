"""Sparse values, from a cell's ``id:value`` items or from a tensor."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting, keep_nulls
from tensorfmt.formats.casts import cast_column
from tensorfmt.spec.transforms.step import Context


def parse_sparse(column: pa.Array, separator: str, dtype: str, context: Context) -> pa.Array:
    """Innermost lists of ``id:value`` texts, as sparse values."""
    nesting = Nesting(column)
    whole = columns.to_numpy(pc.count_substring(nesting.items, separator)) == 1
    remedy = "Correct the item, or the field's `value_separator`"
    context.reject(column, ~whole, f"'{{}}' is not id{separator}value", remedy)
    pairs = pc.if_else(columns.from_numpy(whole), nesting.items, f"0{separator}0")
    halves = pc.split_pattern(pairs, separator)
    parts = []
    for half, wanted in enumerate(("int64", dtype)):
        texts = nesting.rebuild(pc.list_element(halves, half))
        numbers, bad_rows = cast_column(texts, wanted, context.labels)
        context.bad_rows += bad_rows
        parts.append(Nesting(numbers).items)
    return nesting.rebuild(pa.StructArray.from_arrays(parts, ["id", "value"]))


def nonzeros(column: pa.Array) -> pa.Array:
    """A tensor as sparse values, whose ids are the positions of what is not zero."""
    values = columns.to_numpy(column).reshape(len(column), Nesting(column).width)
    rows, ids = np.nonzero(values)
    parts = [columns.from_numpy(ids.astype(np.int64)), columns.from_numpy(values[rows, ids])]
    offsets = np.searchsorted(rows, np.arange(len(column) + 1))
    pairs = pa.StructArray.from_arrays(parts, ["id", "value"])
    return keep_nulls(columns.nest(offsets, pairs), column)
