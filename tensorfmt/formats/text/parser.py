"""The kernel behind ``numbers``: cells to the bits of their values.

Cells are parsed in groups of 256, by loops without branches that the compiler vectorises. A group
tries up to three fast paths: bare digits, short decimals, and long decimals with an exponent. The
cells that none of them can read go to ``cell.parse_any``, one at a time.

The fast paths load the 8-byte words that end where a cell ends, so its last byte is always the top
byte of the last word. A decimal is "plain" if it is only a sign, digits and at most one point.
"""

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text.cell import (
    EMPTY,
    GOOD,
    Word,
    eight_digits,
    is_exponent_letter,
    non_digits,
    parse_any,
    to_magnitude,
    with_sign,
)
from tensorfmt.formats.text.encodings import FLOAT, Encoding
from tensorfmt.kernels.intrinsics import Int, bits_of, load_word, store
from tensorfmt.kernels.jit import bare_inline, bare_kernel

_GROUP = 256
_REACH = 32  # how far before a cell's end the loops may read
# The rows of the workspace, with an entry for each cell of a group. A scale of 0 means that the
# cell is not parsed yet.
_ENDS, _LENGTHS, _BITS, _SCALES, _EXPONENTS, _SUFFIXES, _UPPERS = _ROWS = range(7)
_ZERO, _ONE, _ALL = Word(0), Word(1), Word(2**64 - 1)
_ZEROS = Word(int.from_bytes(b"0" * 8))
_PLUS, _MINUS, _POINT, _DIGIT_0 = b"+-.0"


@bare_inline
def _byte_from_end(word: Word, place: int) -> int:
    """Place 1 is the word's last byte."""
    return Int(word >> (-8 * place & 63) & Word(0xFF))


@bare_inline
def _last_digits(word: Word, length: int) -> Word:
    """The word's last ``length`` bytes as digit values, with zeros before them."""
    half = 4 * min(max(length, 0), 8)
    return (word ^ _ZEROS) & ~(_ALL >> half >> half)


@bare_inline
def _plain_word(word: Word, length: int) -> tuple[Word, Word, bool]:
    """Read a word's last ``length`` bytes, such as ``12.5``.

    Gives their digits as one number (125), a word with a 1 in the point's byte (0 without a
    point), and whether they are only digits and at most one point.
    """
    digits = _last_digits(word, length)
    point = non_digits(digits) >> 7
    before = point - Word(point != _ZERO)
    digits ^= point * Word(_POINT ^ _DIGIT_0)
    plain = (point & before | digits & point * Word(0xFF)) == _ZERO
    return eight_digits(digits & ~before | (digits & before) << 8), point, plain


@bare_inline
def _short_decimal(high: Word, low: Word, length: int, room: int) -> tuple[int, int]:
    """A plain decimal of up to ``room`` bytes after its sign, as a fraction.

    ``-12.5`` gives 125 and -10. The second number is 0 if the cell is not plain or too long.
    """
    first = _byte_from_end(high if length > 8 else low, length)
    unsigned = length - ((first == _MINUS) | (first == _PLUS))
    digits, point, plain = _plain_word(low, unsigned)
    shift = _ONE
    if room > 8:
        upper, upper_point, upper_plain = _plain_word(high, unsigned - 8)
        digits += upper * (Word(10**7) if point else Word(10**8))
        plain &= upper_plain & ((point == _ZERO) | (upper_point == _ZERO))
        point |= upper_point
        shift = Word(10**8) if upper_point else _ONE
    scale = Int(eight_digits(point) * shift) if point else 1
    plain &= (length <= 16) & (unsigned <= room) & (unsigned > (point != _ZERO))
    return Int(digits), (-scale if first == _MINUS else scale) if plain else 0


@bare_inline
def _parse_digits(text: Array, count: int, work: Array, to: Encoding) -> int:
    """Fast path for integers of up to 8 digits with no sign. Gives the count of unparsed cells."""
    ends, lengths, bits, scales = work[_ENDS], work[_LENGTHS], work[_BITS], work[_SCALES]
    for i in range(count):
        bits[i] = load_word(text, ends[i] - 8)
    left = 0
    for i in range(count):
        digits = _last_digits(Word(bits[i]), lengths[i])
        value = eight_digits(digits)
        fits = (non_digits(digits) == _ZERO) & (lengths[i] > 0) & (value <= to.largest)
        bits[i], scales[i] = value, fits
        left += not fits
    return left


@bare_inline
def _parse_short(text: Array, count: int, work: Array, to: Encoding) -> int:
    """Fast path for decimals of up to 16 bytes with no exponent. Gives the unparsed count."""
    ends, lengths, bits, scales = work[_ENDS], work[_LENGTHS], work[_BITS], work[_SCALES]
    for i in range(count):
        scales[i], bits[i] = load_word(text, ends[i] - 16), load_word(text, ends[i] - 8)
    wide = 0  # cells that are more than a sign and one word
    for i in range(count):
        wide += lengths[i] > 8 + (_byte_from_end(Word(scales[i]), 1) == _MINUS)
    if wide:
        for i in range(count):
            bits[i], scales[i] = _short_decimal(Word(scales[i]), Word(bits[i]), lengths[i], 16)
    else:
        for i in range(count):
            bits[i], scales[i] = _short_decimal(Word(scales[i]), Word(bits[i]), lengths[i], 8)
    left = 0
    if to.kind == FLOAT:
        # Both sides of the division are exact, so it rounds correctly. Rounding that again to
        # float32 can only go wrong from a point halfway between two of them.
        for i in range(count):
            value = bits[i] / scales[i]
            halfway = bits_of(value) & Word(2**29 - 1) == Word(2**28)
            bits[i] = bits_of(value) if to.size == 8 else bits_of(np.float32(value))
            scales[i] = 0 if halfway & (to.size == 4) else scales[i]
            left += scales[i] == 0
    else:
        for i in range(count):
            digits, scale = bits[i], scales[i]
            fits = (abs(scale) == 1) & (Word(digits) <= (to.lowest if scale < 0 else to.largest))
            bits[i], scales[i] = -digits if scale < 0 else digits, fits
            left += not fits
    return left


@bare_inline
def _exponent(word: Word, length: int) -> tuple[int, int]:
    """The exponent that ends a cell, and its length: ``e-05`` gives -5 and 4.

    The length is 0 if the cell's last five bytes hold no well-formed exponent.
    """
    size = 0
    for place in range(2, 6):
        found = is_exponent_letter(_byte_from_end(word, place)) & (place < length)
        size = place if found else size
    sign = _byte_from_end(word, size - 1)
    count = size - 1 - ((sign == _MINUS) | (sign == _PLUS))
    digits, point, plain = _plain_word(word, count)
    value = -Int(digits) if sign == _MINUS else Int(digits)
    return value, size if plain & (point == _ZERO) & (count > 0) else 0


@bare_inline
def _long_decimal(upper: Word, high: Word, low: Word, length: int) -> tuple[Word, int, int]:
    """A plain decimal of up to 24 bytes: its digits, how many follow the point, and its sign.

    ``-12.5`` gives 125, 1 and -1. The sign is 0 if the cell is not plain or overflows 64 bits.
    """
    first = _byte_from_end(upper if length > 16 else high if length > 8 else low, length)
    unsigned = length - ((first == _MINUS) | (first == _PLUS))
    last, last_point, last_plain = _plain_word(low, unsigned)
    middle, middle_point, middle_plain = _plain_word(high, unsigned - 8)
    top, top_point, top_plain = _plain_word(upper, unsigned - 16)
    points = (last_point != _ZERO) + (middle_point != _ZERO) + (top_point != _ZERO)
    late = (last_point | middle_point) != _ZERO
    digits = last + middle * (Word(10**7) if last_point else Word(10**8))
    digits += top * (Word(10**15) if late else Word(10**16))
    fits = top < (Word(2**64 // 10**15) if late else Word(2**64 // 10**16))
    decimals = Int((last_point | middle_point | top_point) * Word(0x0706050403020100) >> 56)
    decimals += 8 * (middle_point != _ZERO) + 16 * (top_point != _ZERO)
    plain = last_plain & middle_plain & top_plain & fits & (points <= 1)
    plain &= (length <= 24) & (unsigned > points)
    return digits, decimals, (-1 if first == _MINUS else 1) if plain else 0


@bare_inline
def _parse_long(text: Array, count: int, work: Array, to: Encoding) -> int:
    """Fast path for decimals of up to 24 bytes and an exponent. Gives the unparsed count."""
    ends, lengths, bits, scales = work[_ENDS], work[_LENGTHS], work[_BITS], work[_SCALES]
    exponents, suffixes, uppers = work[_EXPONENTS], work[_SUFFIXES], work[_UPPERS]
    for i in range(count):
        exponents[i] = load_word(text, ends[i] - 8)
    for i in range(count):
        exponents[i], suffixes[i] = _exponent(Word(exponents[i]), lengths[i])
    for i in range(count):
        end = ends[i] - suffixes[i]
        uppers[i], scales[i] = load_word(text, end - 24), load_word(text, end - 16)
        bits[i] = load_word(text, end - 8)
    for i in range(count):
        length = lengths[i] - suffixes[i]
        digits, decimals, sign = _long_decimal(
            Word(uppers[i]), Word(scales[i]), Word(bits[i]), length
        )
        bits[i], exponents[i], scales[i] = digits, exponents[i] - decimals, sign
    left, inexact = 0, np.bool_(False)  # a literal would compile `to_magnitude` once more
    for i in range(count):
        magnitude, status = to_magnitude(Word(bits[i]), exponents[i], bool(inexact), scales[i], to)
        bits[i] = with_sign(magnitude, scales[i], to)
        scales[i] *= status == GOOD
        left += scales[i] == 0
    return left


@bare_inline
def _seems_short(text: Array, end: int, length: int) -> bool:
    """Whether a cell has at most 16 bytes, and does not end as ``1.5e+00`` does."""
    return length <= 16 and not (length > 4 and is_exponent_letter(text[end - 4]))


@bare_inline
def _parse_group(text: Array, count: int, gaps: int, work: Array, to: Encoding) -> int:
    """Try the fast paths that suit a group. Gives the unparsed count, its ``gaps`` included."""
    ends, lengths, scales = work[_ENDS], work[_LENGTHS], work[_SCALES]
    longest, first, last = 0, len(text), 0
    for i in range(count):
        longest, first, last = max(longest, lengths[i]), min(first, ends[i]), max(last, ends[i])
    for i in range(count):  # a group of gaps may reach none of the loops that set these
        scales[i] = 0
    if first < _REACH or last > len(text):
        return count
    left = _parse_digits(text, count, work, to) if to.kind != FLOAT and longest <= 8 else count
    if 16 * (left - gaps) <= count:
        return left
    # The first and the last cell tell whether trying short decimals is likely to pay.
    short = _seems_short(text, ends[0], lengths[0])
    short |= _seems_short(text, ends[count - 1], lengths[count - 1])
    if short and (to.kind != FLOAT or to.size >= 4):
        left = _parse_short(text, count, work, to)
    return _parse_long(text, count, work, to) if 3 * (left - gaps) > count else left


@bare_kernel
def parse(
    text: Array,
    befores: Array,
    bounds: Array,
    gap: int,
    stride: int,
    width: int,
    to: Encoding,
    out: Array,
    statuses: Array,
    work: Array,
) -> int:
    """Parse the first ``width`` of every ``stride`` cells.

    Cell ``k`` is ``text[befores[k] + gap : bounds[k + 1]]``. ``statuses`` has an entry for each
    parsed cell and starts as ``GOOD``. Gives the number of cells that get another status.
    """
    ends, lengths, bits, scales = work[_ENDS], work[_LENGTHS], work[_BITS], work[_SCALES]
    row = column = problems = 0
    if width == stride:
        width = len(statuses)
    for done in range(0, len(statuses), _GROUP):
        count, located = min(_GROUP, len(statuses) - done), 0
        while located < count:
            step = min(count - located, width - column)
            for i in range(step):
                cell, place = Word(row + column + i), Word(located + i)
                ends[place] = bounds[cell + _ONE]
                lengths[place] = Int(bounds[cell + _ONE]) - befores[cell] - gap
            located += step
            row, column = (row + stride, 0) if column + step == width else (row, column + step)
        gaps = Int(0)
        for i in range(count):
            gaps += lengths[i] == 0
        left = _parse_group(text, count, gaps, work, to)
        if gaps:
            group_statuses = statuses[done:]
            for i in range(count):
                is_gap = lengths[i] == 0
                bits[i], scales[i] = 0 if is_gap else bits[i], scales[i] | is_gap
                group_statuses[i] = EMPTY if is_gap else GOOD
            problems += gaps
        if left > gaps:
            for i in range(count):
                if scales[i] == 0:
                    bits[i], status = parse_any(text, ends[i] - lengths[i], ends[i], to)
                    if status != GOOD:
                        statuses[done + i] = status
                        problems += 1
        if to.size == 1:
            for i in range(count):
                store(out, done + i, np.uint8(bits[i]))
        elif to.size == 2:
            for i in range(count):
                store(out, 2 * (done + i), np.uint16(bits[i]))
        elif to.size == 4:
            for i in range(count):
                store(out, 4 * (done + i), np.uint32(bits[i]))
        else:
            for i in range(count):
                store(out, 8 * (done + i), bits[i])
    return problems


def workspace() -> Array:
    """Scratch rows for ``parse``. The padding keeps them from sharing the same cache sets."""
    return columns.empty((len(_ROWS), _GROUP + 8), np.int64)
