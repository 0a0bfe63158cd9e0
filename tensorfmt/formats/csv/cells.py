"""Some columns of a grid, as text: which cells are gaps, and the cells as an Arrow array."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.csv.punctuation import CR, SPACE, TAB
from tensorfmt.formats.csv.splitting import Grid
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.stretches import SLACK, copy_bytes, starts_of

NO_GAPS = np.empty(0, bool)
_ROWS_IN_CACHE = 64  # so many stay in the nearest cache while each of their columns is visited


class Cells(NamedTuple):
    """Cell ``(i, j)`` is a grid's cell number ``i * stride + j * step``."""

    text: Array
    befores: Array
    bounds: Array
    crlf: bool
    rows: int
    stride: int
    width: int
    step: int

    def token(self, index: int) -> bytes:
        row, column = divmod(index, self.width)
        cell = row * self.stride + column * self.step
        before, end = self.befores[cell], self.bounds[cell + 1]
        return self.text[before + 1 : end].tobytes().removesuffix(b"\r" * self.crlf)


def select(grid: Grid, width: int, wanted: range | Array) -> Cells:
    """Adjacent columns in place, or any columns through a copy of their bounds."""
    rows, count = len(grid.lines), len(wanted)
    if isinstance(wanted, range):
        befores, bounds = grid.befores[wanted.start :], grid.bounds[wanted.start :]
        return Cells(grid.text, befores, bounds, grid.crlf, rows, width, count, 1)
    befores, bounds = columns.empty((2, rows * count + 1), np.int32)
    for table, chosen in (grid.befores[:-1], befores[:-1]), (grid.bounds[1:], bounds[1:]):
        table.reshape(rows, width).take(wanted, 1, chosen.reshape(rows, count), mode="clip")
    return Cells(grid.text, read_only(befores), read_only(bounds), grid.crlf, rows, count, count, 1)


def find_gaps(cells: Cells, markers: Sequence[str]) -> Array:
    """A flat mask of the cells that are empty, or one of ``markers`` between any blanks."""
    words = [word for marker in markers if (word := marker.strip(" \t").encode())]
    gaps = columns.empty(cells.rows * cells.width, bool)
    lengths = np.array([len(word) for word in words], np.int64)
    _find_gaps(cells, np.frombuffer(b"".join(words), np.uint8), lengths, gaps)
    return gaps


def gather(cells: Cells, gaps: Array = NO_GAPS, filler: bytes = b"") -> tuple[pa.Array, list[int]]:
    """The cells as strings, with ``filler`` in the gaps, and those that are not UTF-8."""
    offsets = columns.empty(cells.rows * cells.width + 1, np.int32)
    size = _measure(cells, gaps, len(filler), offsets)
    if size >= 1 << 31:
        raise OverflowError
    data = columns.empty(size + SLACK)
    _copy(cells, gaps, np.frombuffer(filler, np.uint8), offsets, data)
    return _as_strings(offsets, data[:size])


def gather_columns(cells: Cells) -> list[tuple[pa.Array, list[int]]]:
    """What ``gather`` gives for each column, from two passes over the grid for all of them."""
    offsets = columns.empty((cells.width, cells.rows + 1), np.int32)
    _measure_columns(cells, offsets)
    starts = starts_of(offsets[:, -1].astype(np.int64) + SLACK)
    data = columns.empty(int(starts[-1]))
    _copy_columns(cells, offsets, starts, data)
    may_be_invalid = cells.text.max() > 127
    return [
        _as_strings(own, data[start : end - SLACK], may_be_invalid)
        for own, (start, end) in zip(offsets, itertools.pairwise(starts.tolist()), strict=True)
    ]


def _as_strings(
    offsets: Array, data: Array, may_be_invalid: bool = True
) -> tuple[pa.Array, list[int]]:
    strings = columns.from_text_buffers(offsets, data, pa.string())
    try:
        if may_be_invalid and len(data) and data.max() > 127:
            strings.validate(full=True)
    except pa.ArrowInvalid:
        return strings, _blank_out_invalid(offsets, data)
    return strings, []


def _blank_out_invalid(offsets: Array, data: Array) -> list[int]:
    invalid = []
    for index in np.unique(np.searchsorted(offsets, np.flatnonzero(data > 127), "right") - 1):
        cell = data[offsets[index] : offsets[index + 1]]
        try:
            cell.tobytes().decode()
        except UnicodeDecodeError:
            cell[:] = SPACE
            invalid.append(int(index))
    return invalid


@bare_inline
def _span(cells: Cells, row: int, column: int) -> tuple[int, int]:
    cell = row * cells.stride + column * cells.step
    start, end = cells.befores[np.uint64(cell)] + 1, cells.bounds[np.uint64(cell + 1)]
    return start, end - (cells.crlf and end > start and cells.text[end - 1] == CR)


@bare_inline
def _is_marker(text: Array, start: int, end: int, words: Array, lengths: Array) -> bool:
    while start < end and (text[start] == SPACE or text[start] == TAB):
        start += 1
    while start < end and (text[end - 1] == SPACE or text[end - 1] == TAB):
        end -= 1
    word, found = 0, False
    for index in range(len(lengths)):
        length, same = lengths[index], 0
        while same < length == end - start and text[start + same] == words[word + same]:
            same += 1
        found |= same == length
        word += length
    return found


@bare_kernel
def _find_gaps(cells: Cells, words: Array, lengths: Array, gaps: Array) -> None:
    for row in range(cells.rows):
        for column in range(cells.width):
            start, end = _span(cells, row, column)
            marked = len(lengths) > 0 and _is_marker(cells.text, start, end, words, lengths)
            gaps[np.uint64(row * cells.width + column)] = marked | (start == end)


@bare_kernel
def _measure(cells: Cells, gaps: Array, filled: int, offsets: Array) -> int:
    size = offsets[0] = 0
    for row in range(cells.rows):
        for column in range(cells.width):
            start, end = _span(cells, row, column)
            index = row * cells.width + column
            size += filled if len(gaps) and gaps[np.uint64(index)] else end - start
            offsets[np.uint64(index + 1)] = size
    return size


@bare_kernel
def _copy(cells: Cells, gaps: Array, filler: Array, offsets: Array, data: Array) -> None:
    for row in range(cells.rows):
        for column in range(cells.width):
            index = np.uint64(row * cells.width + column)
            if len(gaps) and gaps[index]:
                copy_bytes(filler, 0, len(filler), data, offsets[index])
            else:
                start, end = _span(cells, row, column)
                copy_bytes(cells.text, start, end, data, offsets[index])


@bare_kernel
def _measure_columns(cells: Cells, offsets: Array) -> None:
    for column in range(cells.width):
        offsets[column, 0] = 0
    for first in range(0, cells.rows, _ROWS_IN_CACHE):
        for column in range(cells.width):
            size = offsets[np.uint64(column), np.uint64(first)]
            for row in range(first, min(first + _ROWS_IN_CACHE, cells.rows)):
                start, end = _span(cells, row, column)
                size += end - start
                offsets[np.uint64(column), np.uint64(row + 1)] = size


@bare_kernel
def _copy_columns(cells: Cells, offsets: Array, starts: Array, data: Array) -> None:
    for first in range(0, cells.rows, _ROWS_IN_CACHE):
        for column in range(cells.width):
            to = starts[column] + offsets[column, first]
            for row in range(first, min(first + _ROWS_IN_CACHE, cells.rows)):
                start, end = _span(cells, row, column)
                to = copy_bytes(cells.text, start, end, data, to)
