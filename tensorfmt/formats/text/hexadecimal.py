"""Values as the hex digits of all their bytes, the most significant first."""

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text.cell import is_blank
from tensorfmt.formats.text.numbers import BLANKS
from tensorfmt.formats.text.scan import NEWLINE
from tensorfmt.kernels.intrinsics import LANES, count_ones, equal_bits, load_pair, read_only, store
from tensorfmt.kernels.jit import bare_kernel

DIGITS = b"0123456789abcdefABCDEF"

_SPACE, _TAB, _RETURN, _ = BLANKS
_GROUP = 1024  # values whose text stays in the fastest cache while each of their bytes has its turn
_NOT_HEX = 0x100


def _pair_table() -> Array:
    """Two characters, as a little-endian number, to the byte they spell."""
    codes, nibbles = list(DIGITS), np.array([int(chr(code), 16) for code in DIGITS])
    table = np.full((256, 256), _NOT_HEX, np.uint16)
    table[np.ix_(codes, codes)] = np.add.outer(nibbles, 16 * nibbles)
    return table.reshape(-1)


_BYTE_OF = _pair_table()
_PAIR_OF = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


@bare_kernel
def count_digits(text: Array) -> int:
    """How many bytes of a read-only text are not blanks."""
    whole, blanks = len(text) - len(text) % LANES, 0
    for at in range(0, whole, LANES):
        spaces = equal_bits(text, at, _SPACE) | equal_bits(text, at, _TAB)
        blanks += count_ones(spaces | equal_bits(text, at, _RETURN) | equal_bits(text, at, NEWLINE))
    for at in range(whole, len(text)):
        blanks += is_blank(text[at])
    return len(text) - blanks


def whole_values_end(text: Array, width: int) -> int:
    """Where the unfinished value starts, if there is one, when values have ``width`` digits."""
    return _step_back(text, count_digits(text) % width)


@bare_kernel
def _step_back(text: Array, digits: int) -> int:
    end = len(text)
    while digits and end:
        end -= 1
        digits -= not is_blank(text[end])
    return end


def decode(text: Array, out: Array) -> bool:
    """Fill ``out`` from a text with just its count of digits. False if any of them is not hex."""
    size, flat = out.itemsize, out.view(np.uint8)
    head = text[:128].tobytes()
    first = len(head) - len(head.lstrip(BLANKS))
    stride = len(head) - len(head[first + 2 * size :].lstrip(BLANKS)) - first
    # If every place that this spacing predicts holds a digit, those are all the digits.
    if stride >= 2 * size and _decode(read_only(text[first:]), stride, size, flat):
        return True
    squeezed = np.frombuffer(text.tobytes().translate(None, BLANKS), np.uint8)
    return _decode(squeezed, 2 * size, size, flat)


@bare_kernel
def _decode(text: Array, stride: int, size: int, out: Array) -> bool:
    count, seen = len(out) // size, 0
    if count and (count - 1) * stride + 2 * size > len(text):
        return False
    for first in range(0, count, _GROUP):
        for byte in range(size):
            for i in range(first, min(first + _GROUP, count)):
                value = _BYTE_OF[load_pair(text, i * stride + 2 * byte)]
                seen |= value
                store(out, (i + 1) * size - 1 - byte, np.uint8(value))
    return seen < _NOT_HEX


def encode(values: Array) -> Array:
    """One line for each of the flat, contiguous values."""
    out = columns.empty(len(values) * (2 * values.itemsize + 1))
    _encode(read_only(values.view(np.uint8)), values.itemsize, out)
    return out


@bare_kernel
def _encode(values: Array, size: int, out: Array) -> None:
    count, stride = len(values) // size, 2 * size + 1
    for first in range(0, count, _GROUP):
        run = range(first, min(first + _GROUP, count))
        for byte in range(size):
            for i in run:
                value = values[np.uint64((i + 1) * size - 1 - byte)]
                store(out, i * stride + 2 * byte, _PAIR_OF[value])
        for i in run:
            store(out, (i + 1) * stride - 1, np.uint8(NEWLINE))
