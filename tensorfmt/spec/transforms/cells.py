"""Lists and sparse values that are written inside a cell."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting, keep_nulls
from tensorfmt.errors import UsageError
from tensorfmt.formats.casts import cast_column
from tensorfmt.kernels.intrinsics import LANES, Int, equal_bits, trailing_zeros
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.runs import SLACK, copy_bytes
from tensorfmt.spec.transforms.step import Context

_NOT_UTF8 = b"\xff"
_ONE = np.uint64(1)


def split_cells(cells: pa.Array, separators: Sequence[str]) -> pa.Array:
    """Nested lists, outermost separator first. An empty cell is an empty list."""
    if not separators:
        return cells
    if not pa.types.is_string(cells.type):
        raise UsageError("`separator` needs one column of text", remedy="Choose one, or remove it")
    offsets, items = _split(cells.fill_null("") if cells.null_count else cells, separators[0])
    return keep_nulls(columns.nest(offsets, split_cells(items, separators[1:])), cells)


def _split(texts: pa.Array, separator: str) -> tuple[Array, pa.Array]:
    """The lists' offsets and items. Blanks may repeat; elsewhere an empty item is a value."""
    if len(mark := separator.encode()) > 1:
        texts, mark = pc.replace_substring(texts.view(pa.binary()), mark, _NOT_UTF8), _NOT_UTF8
    edges, text = columns.text_buffers(texts)
    size, lists = int(edges[-1] - edges[0]), columns.empty(len(edges), np.int32)
    offsets, data = columns.empty(size + len(edges) + 1, np.int32), columns.empty(size + SLACK)
    _cut(edges, text, mark[0], not separator.isspace(), lists, offsets, data)
    return lists, columns.from_text_buffers(offsets[: lists[-1] + 1], data, pa.string())


@bare_kernel
def _cut(
    edges: Array,
    text: Array,
    mark: int,
    keep_all: bool,
    lists: Array,
    offsets: Array,
    data: Array,
) -> None:
    """Arrow's ``split_pattern`` searches anew for each item, which takes five times as long."""
    items = size = Int(0)
    lists[0] = offsets[0] = 0
    for cell in range(len(edges) - 1):
        start, end = Int(edges[cell]), Int(edges[cell + 1])
        for at in range(start, end + (start < end), LANES):
            stops = _stops(text, at, end, mark)
            while stops:
                stop = at + trailing_zeros(stops)
                size = copy_bytes(text, start, stop, data, size)
                offsets[np.uint64(items + 1)] = size
                items += keep_all | (start < stop)
                start, stops = stop + 1, stops & stops - _ONE
        lists[cell + 1] = items


@bare_inline
def _stops(text: Array, at: int, end: int, mark: int) -> np.uint64:
    """A bit for each mark in the next ``LANES`` bytes before ``end``, and one for ``end``."""
    stops = np.uint64(0)
    if at + LANES <= len(text):
        stops = equal_bits(text, at, mark)
    else:
        for lane in range(len(text) - at):
            stops |= np.uint64(text[at + lane] == mark) << np.uint64(lane)
    if end - at >= LANES:
        return stops
    last = _ONE << np.uint64(end - at)
    return stops & last - _ONE | last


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
