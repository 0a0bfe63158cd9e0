"""Lists and sparse values that are written inside a cell."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.dataset.transforms.step import Context
from tensorfmt.errors import UsageError
from tensorfmt.formats.casts import cast_column
from tensorfmt.formats.nesting import Nesting, keep_nulls


def split_cells(cells: pa.Array, separators: Sequence[str]) -> pa.Array:
    """Nested lists, outermost separator first. An empty cell is an empty list."""
    if not separators:
        return cells
    if not pa.types.is_string(cells.type):
        raise UsageError("`separator` needs one column of text", remedy="Choose one, or remove it")
    texts = cells.fill_null("") if cells.null_count else cells
    offsets, items = columns.unnest(pc.split_pattern(texts, separators[0]))
    empty = np.diff(columns.text_buffers(items)[0]) == 0
    if not separators[0].isspace():  # blanks may repeat; elsewhere an empty item is a value
        empty &= np.repeat(np.diff(offsets) == 1, np.diff(offsets))
    if empty.any():
        offsets = offsets - np.concatenate([[0], np.cumsum(empty)])[offsets]
        items = items.filter(columns.from_numpy(~empty))
    return keep_nulls(columns.nest(offsets, split_cells(items, separators[1:])), cells)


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
        numbers, faults = cast_column(texts, wanted, context.labels)
        context.faults += faults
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
