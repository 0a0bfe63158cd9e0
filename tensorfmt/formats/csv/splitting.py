"""Whole lines of text to a grid of cells.

Text without quotes or comments whose lines all have the right cell count is only scanned. Any
other text is copied without its quotes and skipped lines, and a bad row becomes empty cells.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.csv.punctuation import CR, LF, Punctuation
from tensorfmt.formats.csv.row_copying import LONE_CR, OPEN_QUOTE, copy_rows
from tensorfmt.formats.csv.scanning import count_lines, find_words, last_odd_line
from tensorfmt.formats.text import scan
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.stretches import SLACK


class MalformedRow(NamedTuple):
    row: int
    problem: int  # one of those in `row_copying`, or a wrong count of cells
    line: bytes


class Grid(NamedTuple):
    """The first rows of a text. Cell ``k`` is ``text[befores[k] + 1 : bounds[k + 1]]``."""

    text: Array
    befores: Array  # the same as `bounds` where one byte lies between cells
    bounds: Array
    crlf: bool  # a CR that ends a cell belongs to the line's ending
    lines: Array  # how many lines lie before each row
    malformed: list[MalformedRow]
    used_bytes: int
    used_lines: int
    quoted_bytes: int = 0  # how much of the unused text lies within a bad row's quoted cell


def split(raw: Array, punctuation: Punctuation, quoted_bytes: int = 0) -> Grid:
    """``raw`` is whole lines. Lines far too short for the width may leave some of it unused."""
    text = punctuation.with_lf(raw)
    fast_path = _scanned_cells if punctuation.delimiter else _scanned_words
    scanned = None if quoted_bytes else fast_path(text, punctuation)
    return scanned or _copied(text, raw, punctuation, quoted_bytes)


def _scanned_words(text: Array, punctuation: Punctuation) -> Grid | None:
    specials = punctuation.quote + punctuation.comment[:1]
    if specials and any(scan.count(text, specials[0], specials[-1])):
        return None
    if words := find_words(text, punctuation.width):
        befores, bounds, row_lines, lines = words
        return Grid(text, befores, bounds, False, row_lines, [], len(text), lines)
    return None


def _scanned_cells(text: Array, punctuation: Punctuation) -> Grid | None:
    delimiter, quote, comment, *_, width = punctuation
    if len(delimiter) > 1:
        return None
    quotes, returns = scan.count(text, ord(quote or b"\r"), CR)
    if quote and quotes:
        return None
    if comment:
        rows, lines, _ = count_lines(text, punctuation.for_kernels())
        if rows < lines:
            return None
    bounds, lines = scan.find_bounds(text, delimiter[0])
    ends = bounds[width::width]
    if (
        len(bounds) - 1 == lines * width
        and np.count_nonzero(text.take(ends) == LF) == lines
        and (not returns or np.count_nonzero(text.take(ends - 1) == CR) == returns)
    ):
        bounds = read_only(bounds)
        return Grid(text, bounds, bounds, returns > 0, np.arange(lines), [], len(text), lines)
    return None


def _copied(text: Array, raw: Array, punctuation: Punctuation, quoted_bytes: int = 0) -> Grid:
    width, rules = punctuation.width, punctuation.for_kernels()
    # A good row has a byte for each cell, so only bad ones can exhaust this room.
    room = min(scan.count(text, LF, LF)[0], len(text) // width + 1)
    out, bounds = _space(text, room * width)
    notes = columns.empty((4, room), np.int64)
    rows, *used = copy_rows(text, raw, rules, quoted_bytes, True, out, bounds, notes)
    lines, problems, starts, ends = notes[:, :rows]
    malformed = [
        MalformedRow(
            row, int(problems[row]), text[starts[row] : ends[row]].tobytes().rstrip(b"\r\n")
        )
        for row in np.flatnonzero(problems).tolist()
    ]
    bounds = read_only(bounds[: rows * width + 1])
    return Grid(read_only(out[: bounds[-1] + 1]), bounds, bounds, False, lines, malformed, *used)


def _space(text: Array, cells: int) -> tuple[Array, Array]:
    return columns.empty(len(text) + cells + SLACK), columns.empty(cells + 1, np.int32)


def _walk(text: Array, punctuation: Punctuation, final: bool) -> tuple[int, int, int]:
    """The rows, bytes and lines that ``copy_rows`` passes."""
    rules, notes = punctuation.for_kernels(), np.empty((4, 0), np.int64)
    return copy_rows(text, text, rules, 0, final, *_space(text, rules.width), notes)[:3]


def cells_of(row: bytes, punctuation: Punctuation) -> list[bytes] | int:
    """The cells of one row, however many they are, or its problem. A comment has none."""
    row = row.removesuffix(b"\n").removesuffix(b"\r")
    delimiter, quote, comment, *_ = punctuation
    if delimiter and not (quote and quote in row) and not (comment and comment in row):
        return LONE_CR if CR in row else row.split(delimiter)
    raw = np.frombuffer(row + b"\n", np.uint8)
    text = punctuation.with_lf(raw)
    grid = _copied(text, raw, punctuation._replace(width=1))
    if grid.malformed and (width := grid.malformed[0].problem) > 0:
        grid = _copied(text, raw, punctuation._replace(width=width))
    if grid.malformed:
        return grid.malformed[0].problem
    copy = grid.text.tobytes()
    return [copy[before + 1 : end] for before, end in pairwise(grid.bounds.tolist())]


def _last_odd_line(raw: Array, punctuation: Punctuation) -> bytes:
    """A line that leaves a quote open has an odd number of them, and those within it do not."""
    if not punctuation.quote:
        return b""
    start, end = last_odd_line(punctuation.with_lf(raw), ord(punctuation.quote))
    return raw[start:end].tobytes()


def _ends_in_open_quote(raw: Array, punctuation: Punctuation) -> bool | None:
    """Whether the next line may lie within a quoted cell; None if only earlier text can tell."""
    line = _last_odd_line(raw, punctuation)
    return cells_of(line, punctuation) == OPEN_QUOTE if line else None


def whole_rows(raw: Array, punctuation: Punctuation) -> int:
    """How many bytes lie before a row whose quote may yet be closed by further text."""
    if not _ends_in_open_quote(raw, punctuation):
        return len(raw)
    return _walk(punctuation.with_lf(raw), punctuation, False)[1]


class Counts(NamedTuple):
    rows: int
    lines: int
    ends_in_quote: bool | None  # as `_ends_in_open_quote` gives it


def count_rows(raw: Array, punctuation: Punctuation) -> Counts:
    """What ``split`` finds in all of a text."""
    text = punctuation.with_lf(raw)
    if punctuation.multiline:
        rows, _, lines = _walk(text, punctuation, True)
        return Counts(rows, lines, None)
    rows, lines, has_quotes = count_lines(text, punctuation.for_kernels())
    return Counts(rows, lines, _ends_in_open_quote(raw, punctuation) if has_quotes else None)
