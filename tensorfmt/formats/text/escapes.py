"""Backslash escapes in quoted text, as JSON and Python's ``repr`` write them."""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.formats.text.looking import byte_bits
from tensorfmt.kernels.intrinsics import LANES, Int, trailing_zeros
from tensorfmt.kernels.jit import bare_inline
from tensorfmt.kernels.stretches import copy_bytes

_BACKSLASH, _APOSTROPHE, _U, _LONG_U, _X = b"\\'uUx"
_MEANINGS, _HEX_VALUES = np.zeros(256, np.uint8), np.full(256, -1, np.int8)
_MEANINGS[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@bare_inline
def _hex(text: Array, at: int, end: int, count: int) -> int:
    """The value of ``count`` hex digits, or a negative number."""
    value = Int(0 if at + count <= end else -1)
    for digit in range(at, min(at + count, end)):
        value = value << 4 | _HEX_VALUES[text[digit]]
    return value


@bare_inline
def _write_utf8(code: int, out: Array, size: int) -> int:
    more = Int(code >= 0x80) + Int(code >= 0x800) + Int(code >= 0x10000)
    out[size] = code >> 6 * more | (0xFF80 >> more if more else 0) & 0xFF
    for byte in range(1, more + 1):
        out[size + byte] = 0x80 | code >> 6 * (more - byte) & 0x3F
    return size + more + 1


@bare_inline
def read_escape(text: Array, at: int, end: int, python: bool) -> tuple[int, int]:
    r"""The character of the escape whose backslash is at ``at``, or -1, and where it ends.

    With ``python``, ``\'``, ``\xe9`` and ``\U0001f600`` are escapes too. Half a surrogate pair
    is bad, since UTF-8 cannot hold it.
    """
    letter = text[at + 1] if at + 1 < end else 0
    count = 4 * (letter == _U) + python * (2 * (letter == _X) + 8 * (letter == _LONG_U))
    at += 2
    if not count:
        return _APOSTROPHE if python and letter == _APOSTROPHE else _MEANINGS[letter] or -1, at
    code = _hex(text, at, end, count)
    at += count
    if code >> 10 == 0x36 and at + 1 < end and text[at] == _BACKSLASH and text[at + 1] == _U:
        low = _hex(text, at + 2, end, 4)
        code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if low >> 10 == 0x37 else -1
        at += 6
    return -1 if code < 0 or code > 0x10FFFF or code >> 11 == 0x1B else code, at


@bare_inline
def unescape(text: Array, at: int, end: int, out: Array, size: int, python: bool) -> int:
    """Append the text's meaning to ``out``, which needs ``SLACK``. Gives the new size, or -1."""
    while at < end:
        plain = trailing_zeros(byte_bits(text, at, _BACKSLASH))
        stop = min(at + plain, end)
        size = copy_bytes(text, at, stop, out, size)
        at = stop
        if at < end and plain < LANES:
            code, at = read_escape(text, at, end, python)
            if code < 0:
                return -1
            size = _write_utf8(code, out, size)
    return size
