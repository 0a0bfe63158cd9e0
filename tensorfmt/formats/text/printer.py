"""The kernel behind ``write``: bit patterns to text.

Digits are stored a word at a time, so a value may scribble on the ``SLACK`` bytes after its text.
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.formats.text.encodings import FLOAT, LEAST_POWER, LOG2_TEN, POWERS, TENS, Encoding
from tensorfmt.kernels.intrinsics import Int, leading_zeros, multiply_high, store
from tensorfmt.kernels.jit import bare_inline, bare_kernel

LONGEST = 24  # bytes of one value, without its fixed decimals
SLACK = 48
MOST_DECIMALS = 18
SHORTEST = -1  # in place of a count of decimals

Word = np.uint64
_ZERO, _ONE, _TWO, _FOUR, _TEN = map(Word, (0, 1, 2, 4, 10))
_EIGHT_DIGITS, _SIXTEEN_DIGITS = Word(10**8), Word(10**16)
_PLUS, _MINUS, _POINT, _DIGIT_0, _E = b"+-.0e"
_ZEROS, _NAN, _INF = (Word(int.from_bytes(text, "little")) for text in (b"0" * 8, b"nan", b"inf"))


@bare_inline
def _put(out: Array, at: int, byte: int) -> int:
    store(out, at, np.uint8(byte))
    return at + 1


@bare_inline
def _digit_count(value: Word) -> int:
    estimate = (64 - leading_zeros(value | _ONE)) * 1233 >> 12
    return Int(estimate + (value | _ONE >= TENS[Word(estimate)]))


@bare_inline
def _spread(value: Word) -> Word:
    """The eight digits of a value below 10**8, one a byte."""
    upper = value // Word(10000)
    fours = upper | (value - upper * Word(10000)) << 32
    upper = fours * Word(5243) >> 19 & Word(0x0000007F0000007F)
    pairs = upper | (fours - upper * Word(100)) << 16
    upper = pairs * Word(103) >> 10 & Word(0x000F000F000F000F)
    return upper | (pairs - upper * _TEN) << 8


@bare_inline
def _put_digits(out: Array, at: int, value: Word, count: int) -> int:
    """Exactly ``count`` digits, from 1 to 20."""
    end = at + count
    if count > 16:
        store(out, at, (_spread(value // _SIXTEEN_DIGITS) | _ZEROS) >> 8 * (24 - count))
        at, value, count = end - 16, value % _SIXTEEN_DIGITS, 16
    if count > 8:
        store(out, at, (_spread(value // _EIGHT_DIGITS) | _ZEROS) >> 8 * (16 - count))
        at, value, count = end - 8, value % _EIGHT_DIGITS, 8
    store(out, at, (_spread(value) | _ZEROS) >> 8 * (8 - count))
    return end


@bare_inline
def _scaled(high: Word, low: Word, value: Word) -> Word:
    """The top word of a 192-bit product, made odd if the exact product has more."""
    carried = multiply_high(low, value)
    middle = high * value + carried
    return Word(multiply_high(high, value) + Word(middle < carried)) | Word(middle > _ONE)


@bare_inline
def _shortest(significand: Word, twos: int, narrow_below: bool) -> tuple[Word, int]:
    """The fewest digits that read back as the value, and their exponent: Giulietti's Schubfach."""
    tens = (twos * 1262611 - (524031 if narrow_below else 0)) >> 22  # log10 of the interval
    shift = twos + (-tens * LOG2_TEN >> 16) + 1
    row = Word(-tens - LEAST_POWER)
    high, low = POWERS[row, 0], POWERS[row, 1] + _ONE
    quarters, odd = significand * _FOUR, significand & _ONE
    least = _scaled(high, low, (quarters - _TWO + Word(narrow_below)) << shift) + odd
    value = _scaled(high, low, quarters << shift)
    most = _scaled(high, low, (quarters + _TWO) << shift) - odd
    digits = value >> 2
    below, above = least <= digits * _FOUR, (digits + _ONE) * _FOUR <= most
    nearer_above = (value & Word(3)) + (digits & _ONE) > _TWO
    full = digits + Word((above & ~below) | (nearer_above & (above == below)))
    rounded = digits // _TEN * _TEN
    below, above = least <= rounded * _FOUR, (rounded + _TEN) * _FOUR <= most
    shorter = Word(-Int((digits >= _TEN) & (below != above)))
    return (rounded + _TEN * Word(above)) & shorter | full & ~shorter, tens


@bare_inline
def _put_shortest(out: Array, at: int, digits: Word, tens: int) -> int:
    """Laid out as Python's ``repr`` lays out a float."""
    count = _digit_count(digits)
    whole = count + tens  # digits before the point
    digits *= TENS[Word(17 - count)]
    rest = digits % _SIXTEEN_DIGITS
    middle, last = _spread(rest // _EIGHT_DIGITS), _spread(rest % _EIGHT_DIGITS)
    unused = leading_zeros(last) >> 3
    count = 17 - unused - (unused >> 3) * (leading_zeros(middle) >> 3)
    positional = -3 <= whole <= 16
    zeros, point = (max(1 - whole, 0), max(whole, 1)) if positional else (0, 1)
    # All digits are put one place to the right; then those before the point move back.
    store(out, at + 1, _ZEROS)
    _put(out, at + 1 + zeros, _DIGIT_0 + Int(digits // _SIXTEEN_DIGITS))
    store(out, at + 2 + zeros, middle | _ZEROS)
    store(out, at + 10 + zeros, last | _ZEROS)
    for place in range(at, at + point):
        _put(out, place, out[Word(place + 1)])
    _put(out, at + point, _POINT)
    if positional:
        return at + 1 + max(zeros + count, point + 1)
    at = _put(out, at + count + (count > 1), _E)
    at = _put(out, at, _PLUS if whole > 0 else _MINUS)
    return _put_digits(out, at, Word(abs(whole - 1)), 2 + (abs(whole - 1) >= 100))


@bare_inline
def _put_fixed(out: Array, at: int, significand: Word, twos: int, decimals: int) -> int:
    """Rounded from the exact value, ties to even. The value is below 2**64."""
    whole, fraction = significand << max(twos, 0), _ZERO
    if twos < 0:
        whole = significand >> min(-twos, 63)
        part, power = significand - (whole << min(-twos, 63)), TENS[Word(decimals)]
        high, low, cut = multiply_high(part, power), part * power, min(-twos - 1, 127)
        if cut < 64:
            halves, beyond = high << 1 << (63 - cut) | low >> cut, low << 1 << (63 - cut)
        else:
            halves, beyond = high >> (cut - 64), low | high << 1 << (127 - cut)
        fraction = halves >> 1
        fraction += halves & _ONE & (Word(beyond != _ZERO) | (fraction if decimals else whole))
        if fraction == power:
            whole, fraction = whole + _ONE, _ZERO
    at = _put_digits(out, at, whole, _digit_count(whole))
    return _put_digits(out, _put(out, at, _POINT), fraction, decimals) if decimals else at


@bare_kernel
def spell(
    values: Array, of: Encoding, decimals: int, separators: Array, out: Array, ends: Array
) -> bool:
    """Write each value and the next of ``separators``, in a cycle, and note where they end.

    Integers come sign-extended. False means a value too large for fixed decimals.
    """
    at = turn = 0
    sign_bit = _ONE << (8 * of.size - 1) if of.kind == FLOAT else Word(of.lowest != _ZERO) << 63
    for i in range(len(values)):
        bits = values[i]
        minus, magnitude = bits & sign_bit != _ZERO, bits & ~sign_bit
        _put(out, at, _MINUS)
        at += minus
        if of.kind != FLOAT:
            whole = _ZERO - bits if minus else bits
            at = _put_digits(out, at, whole, _digit_count(whole))
        elif magnitude > of.largest:
            store(out, at, _INF if magnitude == Word(of.infinity) else _NAN)
            at += 3
        else:
            biased = max(Int(magnitude >> of.fraction_bits), 1)
            significand = magnitude - (Word(biased - 1) << of.fraction_bits)
            twos = biased - of.bias - of.fraction_bits
            if decimals != SHORTEST or magnitude == _ZERO:
                if biased - of.bias >= 64:
                    return False
                at = _put_fixed(out, at, significand, twos, abs(decimals))
            else:
                narrow_below = (significand == _ONE << of.fraction_bits) & (biased > 1)
                digits, tens = _shortest(significand, twos, narrow_below)
                at = _put_shortest(out, at, digits, tens)
        if len(separators):
            at = _put(out, at, separators[Word(turn)])
            turn = turn + 1 if turn + 1 < len(separators) else 0
        ends[i] = at
    return True
