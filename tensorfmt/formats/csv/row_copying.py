"""The kernel that splits any text, row by row. It copies the cells without their quotes."""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.formats.csv.punctuation import (
    CR,
    LF,
    Rules,
    at_comment,
    at_delimiter,
    end_of_line,
    is_no_row,
    is_whitespace,
    skip_blanks,
    skip_return,
)
from tensorfmt.formats.text.looking import byte_at
from tensorfmt.kernels.intrinsics import LANES, Int, equal_bits, trailing_zeros
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.stretches import copy_bytes

# What is wrong with a row. A positive problem is its count of cells.
STRAY_QUOTE, OPEN_QUOTE, WITHIN_QUOTE, LONE_CR, _UNFINISHED = range(-1, -6, -1)

_IN_NUMBERS = np.isin(np.arange(256), list(b"0123456789+-.eEdD"))
_PLUS, _MINUS, _DIGIT_0, _DIGIT_9, _POINT, _LOWER_CASE = b"+-09. "
_NAN, _INF, _INFINITY = (int.from_bytes(name) for name in (b"nan", b"inf", b"infinity"))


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
    while not (
        byte_at(text, at) == one
        or byte_at(text, at) == other
        or byte_at(text, at) == LF
        or byte_at(text, at) == CR
    ):
        at += 1
    return at


@bare_inline
def _looks_like_number(text: Array, start: int, end: int) -> bool:
    start += text[start] == _PLUS or text[start] == _MINUS
    name, plain = Int(0), _DIGIT_0 <= text[start] <= _DIGIT_9 or text[start] == _POINT
    for at in range(start, end):
        name = name << 8 | Int(byte_at(text, at) | _LOWER_CASE)
        plain &= _IN_NUMBERS[byte_at(text, at)]
    return plain or (end - start <= 8 and (name == _NAN) | (name == _INF) | (name == _INFINITY))


@bare_inline
def _end_of_word(text: Array, start: int, rules: Rules) -> int:
    """Where an unquoted cell ends between whitespace. `2#note` has a comment, but `C#` has not."""
    at, may_be_number = start, True
    while not is_whitespace(byte_at(text, at)) and byte_at(text, at) != rules.quote:
        if may_be_number and at_comment(text, at, rules):
            if _looks_like_number(text, start, at):
                break
            may_be_number = False
        at += 1
    return at


@bare_inline
def _end_of_cell(text: Array, at: int, rules: Rules) -> int:
    """Where an unquoted cell ends between delimiters."""
    while True:
        at = _find_stop(text, at, LF if rules.quote < 0 else rules.quote, rules.first)
        if (
            len(rules.delimiter) == 1
            or byte_at(text, at) != rules.first
            or at_delimiter(text, at, rules)
        ):
            return at
        at += 1


@bare_inline
def _copy_quoted(
    text: Array, raw: Array, at: int, last: int, quote: int, out: Array, size: int
) -> tuple[int, int, int]:
    """Gives the place of the closing quote (or of an LF from ``last`` on), the size, the LFs."""
    breaks = 0
    while True:
        stop = _find_stop(text, at, quote, quote)
        size = copy_bytes(text, at, stop, out, size)
        at = stop
        if byte_at(text, at) == quote:
            if byte_at(text, at + 1) != quote:
                return at, size, breaks
            at += 1
        elif byte_at(text, at) == LF:
            if at >= last:
                return at, size, breaks
            breaks += 1
        out[size] = raw[at]
        at += 1
        size += 1


@bare_inline
def _copy_row(
    text: Array, raw: Array, at: int, rules: Rules, out: Array, bounds: Array, slot: int
) -> tuple[int, int, int, int]:
    """Copy a row to the cells after ``slot``.

    Gives where it stopped, the LFs within it, its problem, and where its last cell of several
    lines was properly closed (0 if it has none).
    """
    size, cells, breaks, closed = bounds[slot] + 1, 0, 0, 0
    start, last, spaced = at, min(at + rules.reach, len(text) - 1), rules.first < 0
    while True:
        opening, inner_breaks = skip_blanks(text, at, rules), 0
        if byte_at(text, opening) == rules.quote:
            at, size, inner_breaks = _copy_quoted(
                text, raw, opening + 1, last, rules.quote, out, size
            )
            breaks += inner_breaks
            if byte_at(text, at) == LF:
                return at, breaks, _UNFINISHED if at < start + rules.reach else OPEN_QUOTE, closed
            end = at + 1
            at = skip_blanks(text, end, rules)
        elif spaced:
            end = _end_of_word(text, opening, rules)
            size = copy_bytes(text, opening, end, out, size)
            at = skip_blanks(text, end, rules)
        else:
            end = _end_of_cell(text, at, rules)
            size = copy_bytes(text, at, end, out, size)
            at = end
        cells += 1
        if cells <= rules.width:
            bounds[np.uint64(slot + cells)] = size
            size += 1
        if spaced:
            at = end_of_line(text, at) if at_comment(text, at, rules) else at
            if at == end or byte_at(text, at) == LF:
                break
        elif at_delimiter(text, at, rules):
            at += len(rules.delimiter)
        else:
            break
        closed = end if inner_breaks else closed
    at = skip_return(text, at)
    if byte_at(text, at) != LF:
        return at, breaks, LONE_CR if byte_at(text, at) == CR else STRAY_QUOTE, closed
    return at, breaks, 0 if cells == rules.width else cells, end if inner_breaks else closed


@bare_kernel
def copy_rows(
    text: Array,
    raw: Array,
    rules: Rules,
    quoted_until: int,
    final: bool,
    out: Array,
    bounds: Array,
    notes: Array,
) -> tuple[int, int, int, int]:
    """Gives the rows, bytes and lines used, and how many further bytes are ``WITHIN_QUOTE``.

    ``text`` is ``raw`` with an LF at each line's end. ``notes`` gets each row's line, problem,
    start and end; without room in it, rows are only counted. Unless the text is ``final``, it
    stops before a row whose quote may yet be closed.
    """
    room, width = notes.shape[1], rules.width
    rows = at = lines = Int(0)
    bounds[0] = -1
    while at < len(text) and (rows < room or room == 0):
        start, slot, breaks = at, rows * width if room else 0, 0
        if is_no_row(text, at, rules):
            at = end_of_line(text, at)
        else:
            problem = WITHIN_QUOTE
            if start >= quoted_until:
                at, breaks, problem, closed = _copy_row(text, raw, at, rules, out, bounds, slot)
                if problem == _UNFINISHED and not final:
                    return rows, start, lines, 0
                if problem == _UNFINISHED or (breaks and (problem < 0 or not rules.multiline)):
                    problem = OPEN_QUOTE
                # The other lines of a bad row's closed cells must not pass for rows. A quote that
                # is never properly closed costs one line, so it cannot swallow the rows after it.
                quoted_until = closed
            if problem:
                at, breaks = end_of_line(text, start), 0
                for cell in range(slot, slot + width):
                    bounds[cell + 1] = bounds[cell] + 1
            if room:
                notes[0, rows], notes[1, rows] = lines, problem
                notes[2, rows], notes[3, rows] = start, at
            rows += 1
        at += 1
        lines += 1 + breaks
    return rows, at, lines, max(quoted_until - at, 0)
