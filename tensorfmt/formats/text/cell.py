"""Parses one cell, however it is spelled, to the bits of its value.

Where 128 bits cannot decide the rounding, the status is ``UNSURE`` and ``numbers`` uses fractions.
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.formats.text.encodings import (
    BOOL,
    FLOAT,
    LEAST_POWER,
    LOG2_TEN,
    MOST_POWER,
    POWERS,
    TENS,
    Encoding,
)
from tensorfmt.formats.text.looking import byte_at
from tensorfmt.kernels.intrinsics import (
    Int,
    leading_zeros,
    load_word,
    multiply_high,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_inline
from tensorfmt.limits import MAX_NUMBER_BYTES

GOOD, UNSURE, EMPTY, MALFORMED, UNFIT = range(5)  # a cell's status

Word = np.uint64
_ZERO, _ONE, _TEN, _ALL = Word(0), Word(1), Word(10), Word(2**64 - 1)
_EACH_BYTE = 0x0101010101010101
_ZEROS, _PAST_NINE, _TOP_BITS = (Word(byte * _EACH_BYTE) for byte in (0x30, 0x76, 0x80))
_PLUS, _MINUS, _POINT, _DIGIT_0, _LOWER_CASE, _E, _X = b"+-.0 ex"
_NAN, _INF, _INFINITY, _TRUE, _FALSE = (
    Word(int.from_bytes(name)) for name in (b"nan", b"inf", b"infinity", b"true", b"false")
)


@bare_inline
def non_digits(digits: Word) -> Word:
    """The top bit of each byte above 9. Bytes after the first of those may be marked wrongly."""
    return ((digits + _PAST_NINE) | digits) & _TOP_BITS


@bare_inline
def eight_digits(digits: Word) -> Word:
    """The number that a word of eight digit values spells, the first in its lowest byte."""
    pairs = (digits * Word(10 << 8 | 1)) >> 8 & Word(0x00FF00FF00FF00FF)
    fours = (pairs * Word(100 << 16 | 1)) >> 16 & Word(0x0000FFFF0000FFFF)
    return (fours * Word(10000 << 32 | 1)) >> 32


@bare_inline
def is_exponent_letter(byte: int) -> bool:
    """``e``, or Fortran's ``d``, in either case. The two differ in their lowest bit only."""
    return byte | _LOWER_CASE | 1 == _E


@bare_inline
def _read_digits(text: Array, at: int, end: int, digits: Word) -> tuple[int, Word]:
    """Append the digits from ``at`` on to ``digits``, which may overflow. Also gives their end."""
    while at + 8 <= len(text):
        word = load_word(text, at) ^ _ZEROS
        count = min(trailing_zeros(non_digits(word)) >> 3, end - at)
        half = 32 - 4 * count
        digits = digits * TENS[Word(count)] + eight_digits(word << half << half)
        if count < 8:
            return at + count, digits
        at += 8
    while at < end and 0 <= byte_at(text, at) - _DIGIT_0 <= 9:
        digits = digits * _TEN + Word(byte_at(text, at) - _DIGIT_0)
        at += 1
    return at, digits


@bare_inline
def _leading_digits(text: Array, start: int, end: int) -> tuple[Word, int, bool]:
    """The first digits that fit 64 bits, how many are dropped, and whether any of them is not 0."""
    digits, dropped, inexact = _ZERO, 0, False
    for at in range(start, end):
        digit = byte_at(text, at) - _DIGIT_0
        if digit < 0:  # the point
            continue
        if dropped == 0 and digits <= (_ALL - Word(digit)) // _TEN:
            digits = digits * _TEN + Word(digit)
        else:
            dropped += 1
            inexact |= digit != 0
    return digits, dropped, inexact


@bare_inline
def _to_integer(digits: Word, exponent: int, limit: Word) -> tuple[Word, int]:
    if digits == _ZERO or exponent == 0:
        return digits, GOOD if digits <= limit else UNFIT
    if abs(exponent) >= len(TENS):
        return _ZERO, UNFIT
    power = TENS[abs(exponent)]
    if exponent > 0:
        return digits * power, GOOD if digits <= limit // power else UNFIT
    whole = digits // power
    return whole, GOOD if whole * power == digits and whole <= limit else UNFIT


@bare_inline
def _to_float(digits: Word, exponent: int, inexact: bool, to: Encoding) -> tuple[Word, int]:
    """Round by a 128-bit product with the power of ten, the method of Eisel and Lemire."""
    if digits == _ZERO or exponent < LEAST_POWER:
        return _ZERO, GOOD
    if exponent > MOST_POWER:
        return _ZERO, UNFIT
    zeros = leading_zeros(digits)
    digits <<= zeros
    row = Word(exponent - LEAST_POWER)
    carried = multiply_high(digits, POWERS[row, 1])
    low = digits * POWERS[row, 0] + carried
    high = multiply_high(digits, POWERS[row, 0]) + Word(low < carried)
    top = 62 + Int(high >> 63)
    biased = (exponent * LOG2_TEN >> 16) + top + 1 - zeros + to.bias
    cut = top - to.fraction_bits + max(1 - biased, 0)
    if cut > 64:
        return _ZERO, UNSURE if cut == 65 and high > _ALL - Word(16) else GOOD
    half = _ONE << (cut - 1)
    kept, rest = high >> (cut - 1) >> 1, high & (half - _ONE | half)
    up = rest >= half
    # The product is short by under 2 in `low`, and by under 9 in `high` if digits were dropped.
    if half - rest <= Word(9):
        if inexact:
            return _ZERO, UNSURE
        just_under = rest == half - _ONE and low >= _ALL - _ONE and not 0 <= exponent <= 27
        if just_under or (rest == half and low == _ZERO):
            if abs(exponent) > 27:  # up to 5**27, which fits a word, only a tie comes this close
                return _ZERO, UNSURE
            up = kept & _ONE == _ONE
    bits = (Word(max(biased - 1, 0)) << to.fraction_bits) + kept + Word(up)
    return bits, GOOD if bits <= to.largest else UNFIT


@bare_inline
def to_magnitude(
    digits: Word, exponent: int, inexact: bool, sign: int, to: Encoding
) -> tuple[Word, int]:
    """The bits and status of ``digits * 10**exponent``, or of a little more if ``inexact``."""
    if to.kind == FLOAT:
        return _to_float(digits, exponent, inexact, to)
    if inexact:
        return _ZERO, UNFIT
    return _to_integer(digits, exponent, to.lowest if sign < 0 else to.largest)


@bare_inline
def with_sign(bits: Word, sign: int, to: Encoding) -> Word:
    minus = Word(sign >> 1)
    return bits | minus << (8 * to.size - 1) if to.kind == FLOAT else (bits ^ minus) - minus


@bare_inline
def _parse_name(text: Array, at: int, end: int, signed: bool, to: Encoding) -> tuple[Word, int]:
    """Read ``nan``, ``inf``, ``infinity``, ``true`` or ``false``."""
    name = _ZERO
    for letter in range(at, end if end - at <= 8 else at):
        name = name << 8 | Word(byte_at(text, letter) | _LOWER_CASE)
    if name == _NAN:
        return Word(to.nan), GOOD if to.nan else UNFIT
    if (name == _INF) | (name == _INFINITY):
        return Word(to.infinity), GOOD if to.infinity else UNFIT
    truth = to.kind == BOOL and not signed and (name == _TRUE) | (name == _FALSE)
    return Word(name == _TRUE), GOOD if truth else MALFORMED


@bare_inline
def _read_exponent(text: Array, at: int, end: int) -> tuple[int, bool]:
    """Read the rest of a cell as an exponent, such as ``e-5``. Also gives whether it is one."""
    if end - at < 2 or not is_exponent_letter(byte_at(text, at)):
        return 0, False
    sign = byte_at(text, at + 1)
    at += 1 + ((sign == _MINUS) | (sign == _PLUS))
    exponent, valid = 0, at < end
    while at < end:
        digit = byte_at(text, at) - _DIGIT_0
        valid &= (digit >= 0) & (digit <= 9)
        exponent = min(10 * exponent + (digit & 15), 10 * MAX_NUMBER_BYTES)
        at += 1
    return -exponent if sign == _MINUS else exponent, valid


@bare_inline
def _parse_magnitude(
    text: Array, start: int, end: int, sign: int, to: Encoding
) -> tuple[Word, int]:
    at, digits = start, _ZERO
    if (
        start + 1 < end and byte_at(text, start + 1) == _POINT
    ):  # a shortcut for d.ddd, as most floats are
        digits = Word(byte_at(text, start) - _DIGIT_0)
        at += Int(digits < _TEN)
    else:
        at, digits = _read_digits(text, at, end, digits)
    count, exponent, inexact = at - start, 0, False
    if at < end and byte_at(text, at) == _POINT:
        point = at + 1
        at, digits = _read_digits(text, point, end, digits)
        exponent = point - at
        count -= exponent
    if count == 0:
        return _parse_name(text, start, end, sign != 0, to)
    if count > 19:
        digits, dropped, inexact = _leading_digits(text, start, at)
        exponent += dropped
    if at < end:
        stated, valid = _read_exponent(text, at, end)
        if not valid:
            hexadecimal = to.kind == FLOAT and byte_at(text, at) | _LOWER_CASE == _X
            return _ZERO, UNSURE if hexadecimal else MALFORMED
        exponent += stated
    return to_magnitude(digits, exponent, inexact, sign, to)


@bare_inline
def is_blank(byte: int) -> bool:
    return (byte <= 32) & (1 << (byte & 63) & (1 << 32 | 1 << 13 | 1 << 10 | 1 << 9) != 0)


@bare_inline
def parse_any(text: Array, start: int, end: int, to: Encoding) -> tuple[Word, int]:
    """The bits and the status of the cell ``text[start:end]``."""
    if not 0 <= start <= end <= len(text):
        return _ZERO, MALFORMED
    while start < end and is_blank(byte_at(text, start)):
        start += 1
    while start < end and is_blank(byte_at(text, end - 1)):
        end -= 1
    if start == end or end - start > MAX_NUMBER_BYTES:
        return _ZERO, EMPTY if start == end else MALFORMED
    sign = Int(byte_at(text, start) == _PLUS) - Int(byte_at(text, start) == _MINUS)
    bits, status = _parse_magnitude(text, start + (sign & 1), end, sign, to)
    return with_sign(bits, sign, to) if status == GOOD else _ZERO, status
