"""Columns of text to lines, with quotes where a reader needs them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.csv.punctuation import CR, DELIMITERS, LF, SPACE
from tensorfmt.kernels.intrinsics import LANES, equal_bits, trailing_zeros
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.stretches import SLACK, copy_bytes

_QUOTE = ord('"')
_BOM_START = 0xEF
# Every usual delimiter is quoted, so that no reader that is set to one of them splits the cell.
_COMMA, _SEMICOLON, _TAB, _BAR = DELIMITERS.encode()
# Lets the kernel look past the last cell.
_PADDING = columns.from_text_buffers(np.array([0, LANES]), np.zeros(LANES, np.uint8), pa.string())


class Part(NamedTuple):
    """One column's share of each line."""

    texts: pa.Array
    cells: int  # texts in a row; 0 for one text of finished cells, each with its delimiter


def join_lines(parts: Sequence[Part], rows: int, width: int, delimiter: str) -> Array:
    texts = pa.concat_arrays([*(part.texts for part in parts), _PADDING])
    offsets, data = columns.text_buffers(texts)
    cells = np.array([part.cells for part in parts], np.int64)
    out = columns.empty(2 * len(data) + 3 * len(offsets) + 2 * rows + SLACK)
    return out[: _join(offsets, data, cells, rows, width, ord(delimiter), out)]


@bare_inline
def _span(offsets: Array, index: int) -> tuple[int, int]:
    return offsets[np.uint64(index)], offsets[np.uint64(index + 1)]


@bare_inline
def _needs_quotes(data: Array, start: int, end: int, delimiter: int) -> bool:
    first, last = data[np.uint64(start)], data[np.uint64(max(start, end - 1))]
    needed: bool = (end > start) & ((first == SPACE) | (first == _BOM_START) | (last == SPACE))
    while start < end and not needed:
        specials = equal_bits(data, start, delimiter)
        for byte in (_QUOTE, LF, CR, _COMMA, _SEMICOLON, _TAB, _BAR):
            specials |= equal_bits(data, start, byte)
        needed = trailing_zeros(specials) < min(end - start, LANES)
        start += LANES
    return needed


@bare_inline
def _write_quoted(data: Array, start: int, end: int, out: Array, size: int) -> int:
    out[size] = _QUOTE
    size += 1
    while start < end:
        plain = trailing_zeros(equal_bits(data, start, _QUOTE))
        stop = min(start + min(plain + 1, LANES), end)
        size = copy_bytes(data, start, stop, out, size)
        out[np.uint64(size)] = _QUOTE
        size += start + plain + 1 == stop
        start = stop
    out[size] = _QUOTE
    return size + 1


@bare_kernel
def _join(
    offsets: Array,
    data: Array,
    cells: Array,
    rows: int,
    width: int,
    delimiter: int,
    out: Array,
) -> int:
    size = 0
    for row in range(rows):
        line, first = size, 0
        for part in range(len(cells)):
            count = cells[part]
            for index in range(first + row * count, first + (row + 1) * count):
                start, end = _span(offsets, index)
                if _needs_quotes(data, start, end, delimiter):
                    size = _write_quoted(data, start, end, out, size)
                else:
                    size = copy_bytes(data, start, end, out, size)
                out[np.uint64(size)] = delimiter
                size += 1
            if count == 0:
                start, end = _span(offsets, first + row)
                size = copy_bytes(data, start, end, out, size)
            first += rows * max(count, 1)
        if size - line == width:  # nothing but delimiters, which readers may take for no row
            out[size] = out[size + 1] = delimiter
            out[line] = out[line + 1] = _QUOTE
            size += 2
        out[size - 1] = LF
    return size
