"""Columns of text to lines, with quotes where a reader needs them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.csv_head import DELIMITERS
from tensorfmt.formats.csv_split import LF
from tensorfmt.formats.text.machine import load_word, store
from tensorfmt.jit import bare_inline, bare_kernel

_QUOTE = ord('"')
_AT_AN_END, _ANYWHERE = 1, 3  # where in a cell a byte calls for quotes


class Part(NamedTuple):
    """One column's share of each line."""

    texts: pa.Array
    cells: int  # texts in a row; 0 for one text of finished cells, each with its delimiter


def join_lines(parts: Sequence[Part], rows: int, width: int, delimiter: str) -> Array:
    offsets, data = columns.text_buffers(pa.concat_arrays([part.texts for part in parts]))
    special = np.zeros(256, np.uint8)
    special[[ord(" "), 0xEF]] = _AT_AN_END  # the latter starts a byte order mark
    # Other delimiters too, so that no reader that is set to one of them splits the cell.
    special[list(f'"\r\n{DELIMITERS}{delimiter}'.encode())] = _ANYWHERE
    cells = np.array([part.cells for part in parts], np.int64)
    out = columns.empty(2 * len(data) + 3 * len(offsets) + 2 * rows + 8)
    return out[: _join(offsets, data, cells, rows, width, ord(delimiter), special, out)]


@bare_inline
def _write_cell(data: Array, start: int, end: int, special: Array, out: Array, size: int) -> int:
    found = 0
    for at in range(end - start):
        byte = out[np.uint64(size + at)] = data[np.uint64(start + at)]
        found |= special[byte]
    if found != _ANYWHERE and not (found and special[data[start]] | special[data[end - 1]]):
        return size + end - start
    out[size] = _QUOTE
    for at in range(start, end):
        out[np.uint64(size + 1)] = out[np.uint64(size + 2)] = data[np.uint64(at)]
        size += 1 + (data[np.uint64(at)] == _QUOTE)
    out[size + 1] = _QUOTE
    return size + 2


@bare_kernel
def _join(
    offsets: Array,
    data: Array,
    cells: Array,
    rows: int,
    width: int,
    delimiter: int,
    special: Array,
    out: Array,
) -> int:
    size = 0
    for row in range(rows):
        line, first = size, 0
        for part in range(len(cells)):
            count = cells[part]
            for index in range(first + row * count, first + (row + 1) * count):
                size = _write_cell(data, offsets[index], offsets[index + 1], special, out, size)
                out[size] = delimiter
                size += 1
            if count == 0:
                start, end, at = offsets[first + row], offsets[first + row + 1], 0
                while at < end - start and start + at + 8 <= len(data):
                    store(out, size + at, load_word(data, start + at))
                    at += 8
                for rest in range(at, end - start):
                    out[size + rest] = data[start + rest]
                size += end - start
            first += rows * max(count, 1)
        if size - line == width:  # nothing but delimiters, which readers may take for no row
            out[size] = out[size + 1] = delimiter
            out[line] = out[line + 1] = _QUOTE
            size += 2
        out[size - 1] = LF
    return size
