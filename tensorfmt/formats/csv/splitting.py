"""Whole lines of text to a grid of cells.

Text without quotes whose lines all have the right cell count is only scanned. Any other text is
copied without its quotes and blank lines, and each bad row becomes a row of empty cells.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text import scan
from tensorfmt.kernels.intrinsics import (
    LANES,
    Int,
    at_most_bits,
    count_ones,
    equal_bits,
    read_only,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.runs import SLACK, copy_bytes

LF, CR, SPACE, TAB = b"\n\r \t"
# What is wrong with a row. A positive problem is its count of cells.
STRAY_QUOTE, OPEN_QUOTE, LONE_CR, _UNFINISHED = range(-1, -5, -1)


class Punctuation(NamedTuple):
    delimiter: int
    quote: int  # -1 for none
    reach: int  # the most bytes in a row of several lines; 0 if there are no such rows
    width: int


class MalformedRow(NamedTuple):
    row: int
    problem: int
    line: bytes


class Grid(NamedTuple):
    """The first rows of a text. Cell ``k`` is ``text[bounds[k] + 1 : bounds[k + 1]]``."""

    text: Array
    bounds: Array
    crlf: bool  # a CR that ends a cell belongs to the line's ending
    lines: Array  # how many lines lie before each row
    malformed: list[MalformedRow]
    used_bytes: int
    used_lines: int


def split(text: Array, dialect: Punctuation) -> Grid:
    """``text`` ends with a newline. Lines far too short for the width may leave some unused."""
    quotes, returns = scan.count(text, CR if dialect.quote < 0 else dialect.quote, CR)
    if not quotes or dialect.quote < 0:
        bounds, lines = scan.find_bounds(text, dialect.delimiter)
        ends = bounds[dialect.width :: dialect.width]
        if (
            len(bounds) - 1 == lines * dialect.width
            and np.count_nonzero(text.take(ends) == LF) == lines
            and (not returns or np.count_nonzero(text.take(ends - 1) == CR) == returns)
        ):
            bounds = read_only(bounds)
            return Grid(text, bounds, returns > 0, np.arange(lines), [], len(text), lines)
    return _copied(text, dialect)


def _copied(text: Array, dialect: Punctuation) -> Grid:
    # A good row has a byte for each cell, so only bad ones can exhaust this room.
    room = min(scan.count(text, LF, LF)[0], len(text) // dialect.width + 1)
    out, bounds = _space(text, room * dialect.width)
    notes = columns.empty((4, room), np.int64)
    rows, used_bytes, used_lines = _copy_rows(text, *dialect, True, out, bounds, notes)
    lines, problems, starts, ends = notes[:, :rows]
    malformed = [
        MalformedRow(
            row, int(problems[row]), text[starts[row] : ends[row]].tobytes().rstrip(b"\r\n")
        )
        for row in np.flatnonzero(problems).tolist()
    ]
    bounds = read_only(bounds[: rows * dialect.width + 1])
    out = read_only(out[: bounds[-1] + 1])
    return Grid(out, bounds, False, lines, malformed, used_bytes, used_lines)


def _space(text: Array, cells: int) -> tuple[Array, Array]:
    return columns.empty(len(text) + cells + SLACK), columns.empty(cells + 1, np.int32)


def _walk(text: Array, dialect: Punctuation, final: bool) -> tuple[int, int, int]:
    notes = np.empty((4, 0), np.int64)
    return _copy_rows(text, *dialect, final, *_space(text, dialect.width), notes)


def cells_of(row: bytes, dialect: Punctuation) -> list[bytes] | int:
    """The cells of one row, however many they are, or its problem."""
    row = row.removesuffix(b"\n").removesuffix(b"\r")
    if dialect.quote < 0 or dialect.quote not in row:
        return LONE_CR if CR in row else row.split(bytes([dialect.delimiter]))
    text = np.frombuffer(row + b"\n", np.uint8)
    # In a well-formed row, every other piece between quotes lies outside them.
    outside = b"".join(row.split(bytes([dialect.quote]))[::2])
    grid = _copied(text, dialect._replace(width=outside.count(dialect.delimiter) + 1))
    if grid.malformed:
        return min(grid.malformed[0].problem, STRAY_QUOTE)
    copy = grid.text.tobytes()
    return [copy[before + 1 : end] for before, end in pairwise(grid.bounds.tolist())]


def whole_rows(text: Array, dialect: Punctuation) -> int:
    """How many bytes lie before a row whose quote may yet be closed by further text."""
    if not dialect.reach or not scan.count(text, dialect.quote, dialect.quote)[0]:
        return len(text)
    return _walk(text, dialect, False)[1]


def count_rows(text: Array, dialect: Punctuation) -> tuple[int, int]:
    """The rows and the lines that ``split`` finds in all of a text."""
    if dialect.reach:
        rows, _, lines = _walk(text, dialect, True)
        return rows, lines
    lines, blank = _count_lines(text, dialect.delimiter)
    return lines - blank * (dialect.width > 1), lines


# The newline that ends every text is what keeps these loops within it.


@bare_inline
def _skip_blanks(text: Array, at: int, delimiter: int) -> int:
    while (text[at] == SPACE or text[at] == TAB) and text[at] != delimiter:
        at += 1
    return at


@bare_inline
def _skip_return(text: Array, at: int) -> int:
    return at + 1 if text[at] == CR and text[at + 1] == LF else at


@bare_inline
def _is_blank_line(text: Array, at: int, delimiter: int) -> bool:
    return at < len(text) and text[_skip_return(text, _skip_blanks(text, at, delimiter))] == LF


@bare_kernel
def _count_lines(text: Array, delimiter: int) -> tuple[int, int]:
    at = Int(0)  # a literal would compile each step that gets it once more
    lines, blank = 0, np.int64(_is_blank_line(text, at, delimiter))
    while at + LANES < len(text):
        breaks = equal_bits(text, at, LF)
        lines += count_ones(breaks)
        suspects = breaks & at_most_bits(text, at + 1, SPACE)
        while suspects:
            blank += _is_blank_line(text, at + trailing_zeros(suspects) + 1, delimiter)
            suspects &= suspects - np.uint64(1)
        at += LANES
    for last in range(at, len(text)):
        if text[last] == LF:
            lines += 1
            blank += _is_blank_line(text, last + 1, delimiter)
    return lines, int(blank)


@bare_inline
def _find_stop(text: Array, at: int, one: int, other: int) -> int:
    """Where the next CR, LF or one of two other bytes is."""
    while at + LANES <= len(text):
        stops = equal_bits(text, at, one) | equal_bits(text, at, other)
        stops |= equal_bits(text, at, LF) | equal_bits(text, at, CR)
        if stops:
            found: int = at + trailing_zeros(stops)
            return found
        at += LANES
    while not (text[at] == one or text[at] == other or text[at] == LF or text[at] == CR):
        at += 1
    return at


@bare_inline
def _copy_row(
    text: Array, at: int, to: Punctuation, out: Array, bounds: Array, slot: int
) -> tuple[int, int, int]:
    """Copy a row to the cells after ``slot``. Gives where it stopped, inner newlines, problem."""
    size, cells, breaks, last = bounds[slot] + 1, 0, 0, min(at + to.reach, len(text) - 1)
    start, quote = at, LF if to.quote < 0 else to.quote
    while True:
        opening = _skip_blanks(text, at, to.delimiter)
        quoted = text[opening] == to.quote
        at = opening + 1 if quoted else at
        while True:
            stop = _find_stop(text, at, quote, quote if quoted else to.delimiter)
            size = copy_bytes(text, at, stop, out, size)
            at = stop
            if not quoted:
                break
            if text[at] == quote:
                at += 1
                if text[at] != quote:
                    at = _skip_blanks(text, at, to.delimiter)
                    break
            elif text[at] == LF:
                if at >= last:
                    return at, breaks, _UNFINISHED if at < start + to.reach else OPEN_QUOTE
                breaks += 1
            out[size] = text[at]
            at += 1
            size += 1
        cells += 1
        if cells <= to.width:
            bounds[slot + cells] = size
            size += 1
        elif breaks:
            return at, breaks, OPEN_QUOTE
        if text[at] != to.delimiter:
            break
        at += 1
    at = _skip_return(text, at)
    if text[at] != LF:
        return at, breaks, LONE_CR if text[at] == CR else STRAY_QUOTE
    return at, breaks, 0 if cells == to.width else cells


@bare_kernel
def _copy_rows(
    text: Array,
    delimiter: int,
    quote: int,
    reach: int,
    width: int,
    final: bool,
    out: Array,
    bounds: Array,
    notes: Array,
) -> tuple[int, int, int]:
    """Gives the rows, bytes and lines used. Without room for ``notes``, rows are only counted."""
    dialect, room = Punctuation(delimiter, quote, reach, width), notes.shape[1]
    rows = at = lines = 0
    bounds[0] = -1
    while at < len(text) and (rows < room or room == 0):
        start, slot, breaks = at, rows * width if room else 0, 0
        if width > 1 and _is_blank_line(text, at, delimiter):
            while text[at] != LF:
                at += 1
        else:
            at, breaks, problem = _copy_row(text, at, dialect, out, bounds, slot)
            if problem == _UNFINISHED and not final:
                return rows, start, lines
            if problem:
                # Only the first line is given up, so a stray quote cannot swallow later rows.
                problem = OPEN_QUOTE if breaks or problem == _UNFINISHED else problem
                at, breaks = start, 0
                while text[at] != LF:
                    at += 1
                for cell in range(slot, slot + width):
                    bounds[cell + 1] = bounds[cell] + 1
            if room:
                notes[0, rows], notes[1, rows] = lines, problem
                notes[2, rows], notes[3, rows] = start, at
            rows += 1
        at += 1
        lines += 1 + breaks
    return rows, at, lines
