"""Kernels that look at 64 bytes of whole lines at a time, and copy nothing."""

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.csv.punctuation import CR, LF, SPACE, TAB, Rules, is_no_row, is_whitespace
from tensorfmt.formats.text.looking import byte_bits
from tensorfmt.formats.text.scan import SPARE_POSITIONS, store_positions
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

_ZERO, _ONE = np.uint64(0), np.uint64(1)


@bare_kernel
def count_lines(text: Array, rules: Rules) -> tuple[int, int, bool]:
    """The lines that are rows if no row has several, all lines, and whether any has a quote."""
    at = Int(0)  # a literal would compile each step that gets it once more
    lines, skipped = 0, Int(len(text) > 0 and is_no_row(text, at, rules))
    comment, quotes = rules.comment[0] if len(rules.comment) else 0, _ZERO
    while at + LANES < len(text):
        breaks = equal_bits(text, at, LF)
        lines += count_ones(breaks)
        quotes |= equal_bits(text, at, rules.quote)
        suspects = breaks & (at_most_bits(text, at + 1, SPACE) | equal_bits(text, at + 1, comment))
        while suspects:
            skipped += is_no_row(text, at + trailing_zeros(suspects) + 1, rules)
            suspects &= suspects - _ONE
        at += LANES
    for last in range(at, len(text)):
        quotes |= np.uint64(text[last] == rules.quote)
        if text[last] == LF:
            lines += 1
            skipped += last + 1 < len(text) and is_no_row(text, last + 1, rules)
    return lines - skipped, lines, bool(quotes)


@bare_kernel
def last_odd_line(text: Array, quote: int) -> tuple[int, int]:
    """The start and end of the last line with an odd number of quotes; 0, 0 if there is none."""
    end, odd = 0, _ZERO  # `odd` is all ones after an odd number of quotes in the line so far
    for at in range(0, len(text), LANES):
        quotes = byte_bits(text, at, quote)
        if not quotes | odd:
            continue
        for shift in (1, 2, 4, 8, 16, 32):  # each bit becomes the parity of the quotes up to it
            quotes ^= quotes << np.uint64(shift)
        odd, breaks = odd ^ quotes, byte_bits(text, at, LF)
        while odd & breaks:
            lane = trailing_zeros(odd & breaks)
            end, odd = at + lane + 1, odd ^ ~_ZERO << np.uint64(lane)
        odd = _ZERO - (odd >> np.uint64(LANES - 1))
    start = max(end - 1, 0)
    while start and text[start - 1] != LF:
        start -= 1
    return start, end


def find_words(text: Array, width: int) -> tuple[Array, Array, Array, int] | None:
    """The cells between whitespace as a ``Grid`` has them, each row's line, and the line count.

    None if a line that is not blank has another number of cells than ``width``.
    """
    most = len(text) // 2 + 2 + SPARE_POSITIONS
    befores, bounds = columns.empty(most, np.int32), columns.empty(most, np.int32)
    row_lines = columns.empty(most // width + 1, np.int64)
    rows, lines = _find_words(text, width, befores, bounds, row_lines)
    if rows < 0:
        return None
    size = rows * width + 1
    return read_only(befores[:size]), read_only(bounds[:size]), row_lines[:rows], lines


@bare_inline
def _whitespace_bits(text: Array, at: int) -> np.uint64:
    bits = np.uint64(2**64 - 1)
    if at + LANES <= len(text):
        bits = at_most_bits(text, at, SPACE) ^ at_most_bits(text, at, 0x1B)
        bits |= at_most_bits(text, at, CR) ^ at_most_bits(text, at, TAB - 1)
    else:
        for lane in range(len(text) - at):
            bits ^= np.uint64(not is_whitespace(text[at + lane])) << np.uint64(lane)
    return bits


@bare_kernel
def _find_words(
    text: Array, width: int, befores: Array, bounds: Array, row_lines: Array
) -> tuple[int, int]:
    started = ended = rows = lines = Int(0)
    carry = _ONE
    for at in range(0, len(text), LANES):
        blanks, breaks = _whitespace_bits(text, at), byte_bits(text, at, LF)
        after_blanks = blanks << _ONE | carry
        carry, ends = blanks >> np.uint64(LANES - 1), blanks & ~after_blanks
        while breaks:
            cells = ended + count_ones(ends & (breaks ^ (breaks - _ONE))) - rows * width
            if cells != width and cells != 0:
                return -1, lines
            row_lines[np.uint64(rows)] = lines
            rows, lines, breaks = rows + (cells != 0), lines + 1, breaks & breaks - _ONE
        started = store_positions(~blanks & after_blanks, at - 1, befores, started)
        ended = store_positions(ends, at, bounds, ended + 1) - 1
    return rows, lines
