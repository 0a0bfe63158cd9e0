"""Counts a dump's values, and sees whether its lines form a matrix.

A cell ends with a comma or a newline. It is a value, unless it is blank and ends with a newline.
"""

import math
from typing import NamedTuple

import numpy as np

from tensorfmt.columns import Array, Shape
from tensorfmt.formats.text.cell import is_blank
from tensorfmt.formats.text.scan import NEWLINE
from tensorfmt.kernels.intrinsics import LANES, count_ones, equal_bits, trailing_zeros
from tensorfmt.kernels.jit import bare_inline, bare_kernel

COMMA = ord(",")


class Counts(NamedTuple):
    """One piece of text. Inner lines are those that start after one of its own newlines."""

    values: int
    newlines: int
    head: int  # values up to the first newline
    head_closed: bool  # whether a value stands right before that newline
    tail: int  # values after the last newline
    matrix_lines: int  # inner lines of several values with no comma at the end
    first_line: int  # the first inner line with values, as the count of newlines before it
    first_width: int
    odd_line: int  # the first inner line with values but of another width
    odd_width: int


@bare_inline
def _ends_a_value(text: Array, at: int) -> bool:
    while at > 0 and is_blank(text[np.uint64(at - 1)]) and text[np.uint64(at - 1)] != NEWLINE:
        at -= 1
    return at > 0 and text[np.uint64(at - 1)] != NEWLINE and text[np.uint64(at - 1)] != COMMA


@bare_inline
def _separator_bits(text: Array, at: int) -> tuple[np.uint64, np.uint64]:
    if at + LANES <= len(text):
        return equal_bits(text, at, COMMA), equal_bits(text, at, NEWLINE)
    commas = breaks = np.uint64(0)
    for lane in range(len(text) - at):
        commas |= np.uint64(text[at + lane] == COMMA) << lane
        breaks |= np.uint64(text[at + lane] == NEWLINE) << lane
    return commas, breaks


@bare_kernel
def _count(text: Array) -> tuple[int, int, int, bool, int, int, int, int, int, int]:
    values = newlines = head = width = matrix_lines = 0
    first_line = first_width = odd_line = odd_width = 0
    head_closed = False
    for at in range(0, len(text), LANES):
        commas, breaks = _separator_bits(text, at)
        while breaks:
            through = breaks ^ (breaks - np.uint64(1))
            closed = _ends_a_value(text, at + trailing_zeros(breaks))
            width += count_ones(commas & through) + closed
            if newlines == 0:
                head, head_closed = width, closed
            elif first_width == 0:
                first_line, first_width = newlines, width
            elif width != first_width and odd_width == 0:
                odd_line, odd_width = newlines, width
            matrix_lines += closed & (width > 1) & (newlines > 0)
            values, width, newlines = values + width, 0, newlines + 1
            commas, breaks = commas & ~through, breaks & ~through
        width += count_ones(commas)
    return (
        values + width, newlines, head, head_closed, width,
        matrix_lines, first_line, first_width, odd_line, odd_width,
    )  # fmt: skip


def count_piece(text: Array) -> Counts:
    """``text`` is read-only and starts with a cell."""
    return Counts(*_count(text))


class Line(NamedTuple):
    number: int  # from 1
    width: int


class Lines:
    """The counts of consecutive pieces, added up."""

    def __init__(self, number: int) -> None:
        self.values = 0
        self.first: Line | None = None
        self.odd: Line | None = None
        self._open = Line(number, 0)
        self._matrix_lines = 0

    def add(self, piece: Counts) -> None:
        self.values += piece.values
        number, held = self._open
        if piece.newlines:
            self._note(Line(number, held + piece.head))
            self._note(Line(number + piece.first_line, piece.first_width))
            self._note(Line(number + piece.odd_line, piece.odd_width))
            self._matrix_lines += piece.matrix_lines + (piece.head_closed and held + piece.head > 1)
        self._open = Line(number + piece.newlines, piece.tail + (0 if piece.newlines else held))

    def finish(self) -> None:
        """Count a last line that ends with a comma and no newline."""
        self._note(self._open)

    def _note(self, line: Line) -> None:
        if line.width:
            self.first = self.first or line
            if self.odd is None and line.width != self.first.width:
                self.odd = line

    @property
    def matrix_width(self) -> int | None:
        """The first line's values, if several lines have several values and no comma at the end."""
        return self.first.width if self.first and self._matrix_lines > 1 else None


def fits(width: int, shape: Shape) -> bool:
    """Whether lines of ``width`` values are the last axes of ``shape``. Any fit a flat shape."""
    return len(shape) == 1 or any(math.prod(shape[axis:]) == width for axis in range(len(shape)))
