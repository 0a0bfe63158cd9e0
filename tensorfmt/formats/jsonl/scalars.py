"""Kernel steps that check one JSON string, number or word, and tell its kind.

Every text ends with an LF, which is part of no value. That keeps these steps within it.
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.formats.text.cell import non_digits
from tensorfmt.formats.text.escapes import read_escape
from tensorfmt.formats.text.looking import byte_at
from tensorfmt.kernels.intrinsics import (
    LANES,
    Int,
    at_most_bits,
    equal_bits,
    load_word,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_inline

# The kinds of values. Integers are told apart by the types that hold them exactly.
(
    NATURAL,  # 0 to 2**53: int64, uint64 and float64
    NEGATIVE,  # down to -2**53: int64 and float64
    LONG,  # up to 2**63 - 1: int64 and uint64
    LONG_NEGATIVE,  # down to -2**63: int64
    UNSIGNED,  # up to 2**64 - 1: uint64
    HUGE,  # none
    FLOAT,
    BOOL,
    TEXT,
    ESCAPED_TEXT,
    LIST,
    OBJECT,
    NULL,
    BAD,
) = KINDS = range(14)

QUOTE, _BACKSLASH, _MINUS, _PLUS, _POINT, _DIGIT_0, _E, _LOWER_CASE = b'"\\-+.0e '
_ZEROS = np.uint64(int.from_bytes(b"0" * 8))
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(word) for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)


@bare_inline
def _next_special(text: Array, at: int) -> int:
    """Where the next quote, backslash or control character is."""
    while at + LANES <= len(text):
        found = equal_bits(text, at, QUOTE) | equal_bits(text, at, _BACKSLASH)
        found |= at_most_bits(text, at, 0x1F)
        if found:
            return at + Int(trailing_zeros(found))
        at += LANES
    while text[at] != QUOTE and text[at] != _BACKSLASH and text[at] > 0x1F:
        at += 1
    return at


@bare_inline
def read_string(text: Array, at: int) -> tuple[int, int]:
    """From just after an opening quote: the place of the closing one, and the kind."""
    kind = TEXT
    while True:
        at = _next_special(text, at)
        if byte_at(text, at) != _BACKSLASH:
            return at, kind if byte_at(text, at) == QUOTE else BAD
        code, after = read_escape(text, at, len(text), False)
        if code < 0:
            return at, BAD
        at, kind = after, ESCAPED_TEXT


@bare_inline
def _skip_digits(text: Array, at: int) -> int:
    while at + 8 <= len(text):
        others = non_digits(load_word(text, at) ^ _ZEROS)
        if others:
            return at + Int(trailing_zeros(others) >> 3)
        at += 8
    while 0 <= byte_at(text, at) - _DIGIT_0 <= 9:
        at += 1
    return at


@bare_inline
def _kind_of_long_integer(text: Array, start: int, end: int, negative: bool) -> int:
    value = np.uint64(0)
    for at in range(start, min(end, start + 19)):
        value = value * np.uint64(10) + np.uint64(byte_at(text, at) - _DIGIT_0)
    if end - start > 19:
        room = (np.uint64(2**64 - 1) - np.uint64(byte_at(text, end - 1) - _DIGIT_0)) // np.uint64(
            10
        )
        return UNSIGNED if end - start == 20 and value <= room and not negative else HUGE
    if value <= np.uint64(2**53):
        return NEGATIVE if negative else NATURAL
    if negative:
        return LONG_NEGATIVE if value <= np.uint64(2**63) else HUGE
    return LONG if value < np.uint64(2**63) else UNSIGNED


@bare_inline
def _read_word(text: Array, start: int, negative: bool) -> tuple[int, int]:
    """JSON's own words, and those that Python writes for floats."""
    at, word = start, Int(0)
    while at < start + 8 and ord("a") <= byte_at(text, at) | _LOWER_CASE <= ord("z"):
        word = word << 8 | byte_at(text, at)
        at += 1
    if word == _INFINITY or (word == _NAN and not negative):
        return at, FLOAT
    if negative:
        return at, BAD
    return at, NULL if word == _NULL else BOOL if (word == _TRUE) | (word == _FALSE) else BAD


@bare_inline
def read_number_or_word(text: Array, at: int) -> tuple[int, int]:
    """Where the value ends, and its kind."""
    negative = byte_at(text, at) == _MINUS
    start = at + negative
    at = _skip_digits(text, start)
    if at == start:
        return _read_word(text, start, negative)
    whole_end, valid = at, (at == start + 1) | (byte_at(text, start) != _DIGIT_0)
    if byte_at(text, at) == _POINT:
        at = _skip_digits(text, at + 1)
        valid &= at > whole_end + 1
    if byte_at(text, at) | _LOWER_CASE == _E:
        sign = byte_at(text, at + 1)
        digits = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        at = _skip_digits(text, digits)
        valid &= at > digits
    if not valid:
        return at, BAD
    if at > whole_end:
        return at, FLOAT
    if at - start > 15:
        return at, _kind_of_long_integer(text, start, at, negative)
    return at, NATURAL + negative
