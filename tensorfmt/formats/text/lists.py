"""Lists that are written inside a cell: ``1 2 3``, ``a|b``, ``[0.5, 2]`` or ``['a', 'b']``."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import gaps_as_empty, keep_nulls
from tensorfmt.errors import UsageError
from tensorfmt.formats.text.cell import is_blank
from tensorfmt.formats.text.escapes import unescape
from tensorfmt.formats.text.looking import byte_bits
from tensorfmt.kernels.intrinsics import LANES, Int, trailing_zeros
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.stretches import SLACK, copy_bytes

_NOT_UTF8 = b"\xff"
_ONE = np.uint64(1)
_SQUARE, _SQUARE_END, _ROUND, _ROUND_END, _CURLY, _CURLY_END = b"[](){}"
_COMMA, _QUOTE, _APOSTROPHE, _BACKSLASH = b",\"'\\"
# What a list's items are, which decides how its brackets are read.
_PLAIN_TEXT, _TEXT, _NUMBERS, _LISTS = range(4)


def split_cells(cells: pa.Array, separators: Sequence[str], numbers: bool) -> pa.Array:
    """Nested lists of text, outermost separator first. An empty cell is an empty list.

    Brackets around a list are dropped if its items are to be ``numbers``. Around text, only
    square ones with commas are, since ``[CLS] a [SEP]`` is three words.
    """
    if not separators:
        return cells
    if not pa.types.is_string(cells.type):
        raise UsageError("`separator` needs one column of text", remedy="Choose one, or remove it")
    separator, *inner = separators
    kind = _LISTS if inner else _NUMBERS if numbers else _TEXT
    kind = kind if numbers or separator.strip() == "," else _PLAIN_TEXT
    offsets, items = _split(gaps_as_empty(cells), separator, kind)
    return keep_nulls(columns.nest(offsets, split_cells(items, inner, numbers)), cells)


def _split(texts: pa.Array, separator: str, kind: int) -> tuple[Array, pa.Array]:
    """The lists' offsets and items. Blanks may repeat; elsewhere an empty item is a value."""
    if len(mark := separator.encode()) > 1:
        texts = pc.replace_substring(texts.view(pa.binary()), mark, _NOT_UTF8)
    edges, text = columns.text_buffers(texts)
    size, lists = int(edges[-1] - edges[0]), columns.empty(len(edges), np.int32)
    offsets, data = columns.empty(size + len(edges) + 1, np.int32), columns.empty(size + SLACK)
    byte = (mark if len(mark) == 1 else _NOT_UTF8)[0]
    _cut(edges, text, byte, not separator.isspace(), kind, lists, offsets, data)
    items = columns.from_text_buffers(offsets[: lists[-1] + 1], data, pa.binary())
    if len(mark) > 1 and kind != _PLAIN_TEXT:  # brackets and quotes may have held the separator
        items = pc.replace_substring(items, _NOT_UTF8, mark)
    return lists, items.view(pa.string())


@bare_kernel
def _cut(
    edges: Array,
    text: Array,
    mark: int,
    keep_all: bool,
    kind: int,
    lists: Array,
    offsets: Array,
    data: Array,
) -> None:
    """Arrow's ``split_pattern`` searches anew for each item, which takes five times as long."""
    items = size = Int(0)
    lists[0] = offsets[0] = 0
    for cell in range(len(edges) - 1):
        start, end = Int(edges[cell]), Int(edges[cell + 1])
        if kind != _PLAIN_TEXT and start < end:
            found = _cut_bracketed(text, start, end, mark, kind, offsets, items, data)
            if found >= 0:
                items, size, start = found, Int(offsets[found]), end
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
    stops = byte_bits(text, at, mark)
    if end - at >= LANES:
        return stops
    last = _ONE << np.uint64(end - at)
    return stops & last - _ONE | last


@bare_inline
def _skip_blanks(text: Array, at: int, end: int) -> int:
    while at < end and is_blank(text[at]):
        at += 1
    return at


@bare_inline
def _trim_blanks(text: Array, start: int, end: int) -> int:
    while start < end and is_blank(text[end - 1]):
        end -= 1
    return end


@bare_inline
def _closing(opening: int, kind: int) -> int:
    """The bracket that closes this one, or -1 if it does not open a list."""
    if opening == _SQUARE:
        return _SQUARE_END
    if kind == _TEXT:
        return -1
    return _ROUND_END if opening == _ROUND else _CURLY_END if opening == _CURLY else -1


@bare_inline
def _after_quoted(text: Array, at: int, end: int) -> int:
    """Where the quoted text that starts here ends, or -1."""
    quote = text[at]
    at += 1
    while at < end and text[at] != quote:
        at += 1 + (text[at] == _BACKSLASH)
    return at + 1 if at < end else -1


@bare_inline
def _after_inner_list(text: Array, at: int, end: int, closing: int) -> int:
    while 0 <= at < end and text[at] != closing:
        is_quote = text[at] == _QUOTE or text[at] == _APOSTROPHE
        at = _after_quoted(text, at, end) if is_quote else at + 1
    return at + 1 if 0 <= at < end else -1


@bare_inline
def _after_bare_item(text: Array, at: int, end: int, mark: int, kind: int) -> int:
    while at < end and text[at] != mark:
        if kind == _NUMBERS and (is_blank(text[at]) or text[at] == _COMMA):
            break
        if kind != _NUMBERS and (text[at] == _SQUARE or text[at] == _SQUARE_END):
            return -1
        at += 1
    return at


@bare_inline
def _cut_bracketed(
    text: Array, at: int, end: int, mark: int, kind: int, offsets: Array, items: int, data: Array
) -> int:
    """Append the items of a list in brackets. Gives the new count, or -1 if it is not one."""
    at = _skip_blanks(text, at, end)
    end = _trim_blanks(text, at, end) - 1
    if at >= end or text[end] != _closing(text[at], kind):
        return -1
    at = _skip_blanks(text, at + 1, end)
    size = Int(offsets[items])
    while at < end:
        quoted = kind != _LISTS and (text[at] == _QUOTE or text[at] == _APOSTROPHE)
        if quoted:
            stop = _after_quoted(text, at, end)
        elif kind == _LISTS and _closing(text[at], kind) >= 0:
            stop = _after_inner_list(text, at, end, _closing(text[at], kind))
        else:
            stop = _after_bare_item(text, at, end, mark, kind)
        if stop < 0:
            return -1
        if quoted:
            size = unescape(text, at + 1, stop - 1, data, size, True)
        else:
            size = copy_bytes(text, at, _trim_blanks(text, at, stop), data, size)
        at = _skip_blanks(text, stop, end)
        if at < end and (text[at] == mark or text[at] == _COMMA):
            at = _skip_blanks(text, at + 1, end)
        elif at < end and at == stop:
            return -1
        if size < 0:
            return -1
        items += 1
        offsets[items] = size
    return items
