"""The first pass over text: blocks that end at a separator, and where their cells lie.

Cells are described by ``bounds``, int32 positions of separators after a leading -1: cell ``k`` is
``text[bounds[k] + 1 : bounds[k + 1]]``. No function here or in ``numbers`` needs padded text.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES
from tensorfmt.kernels.intrinsics import (
    LANES,
    Int,
    count_ones,
    equal_bits,
    read_only,
    store,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel

NEWLINE = ord("\n")
SPARE_POSITIONS = 8  # how far past the last position `store_positions` may write
_NOTHING = np.empty(0, np.uint8)


class TextBlock(NamedTuple):
    text: Array  # read-only uint8
    offset: int  # of its first byte in the stream


def read_pieces(
    stream: BinaryIO, separators: bytes, longest: int, url: str, size: int = BLOCK_BYTES
) -> Iterator[TextBlock]:
    """The rest of a stream, in pieces of about ``size`` bytes that end with one of ``separators``.

    A UTF-8 byte order mark at byte 0 is dropped. A newline is added if the stream does not end
    with a separator. More than ``longest`` bytes without a separator may raise a ``DataError``.
    """
    unit = "line" if separators == b"\n" else "value"
    return cut_pieces(stream, partial(after_last, separators), unit, longest, url, size)


def cut_pieces(
    stream: BinaryIO, cut: Callable[[Array], int], unit: str, longest: int, url: str, size: int
) -> Iterator[TextBlock]:
    """Like ``read_pieces``, where ``cut`` tells how many bytes of a text are whole units."""
    offset, rest = stream.tell(), _NOTHING
    while True:
        held = len(rest)
        buffer = columns.empty(held + max(size, min(held, longest - held), len(BOM_UTF8)))
        buffer[:held] = rest
        filled = held + stream.readinto(buffer[held:].data)  # type: ignore[attr-defined]
        if filled == held:
            if held:
                buffer[held] = NEWLINE
                yield TextBlock(read_only(buffer[: held + 1]), offset)
            return
        text = read_only(buffer[:filled])
        if offset == 0 and text[: len(BOM_UTF8)].tobytes() == BOM_UTF8:
            text, offset = text[len(BOM_UTF8) :], len(BOM_UTF8)
        end = cut(text)
        rest = text[end:].copy() if end else text
        if end:
            yield TextBlock(text[:end], offset)
        offset += end
        if len(rest) > longest:
            raise DataError(
                f"a {unit} is longer than {longest:,} bytes",
                path=url,
                place=f"byte {offset}",
                remedy="Check the file's format, separators and line endings",
            )


def after_last(separators: bytes, text: Array) -> int:
    """The position after the last of the separators, or 0."""
    end, window = len(text), 256
    while end:
        start = max(end - window, 0)
        found = max(map(text[start:end].tobytes().rfind, separators))
        if found >= 0:
            return start + found + 1
        end, window = start, min(4 * window, BLOCK_BYTES)
    return 0


def find_bounds(text: Array, delimiter: int) -> tuple[Array, int]:
    """The bounds of cells that end with ``delimiter`` or a newline, and the count of newlines."""
    bounds = columns.empty(len(text) + 1 + SPARE_POSITIONS, np.int32)
    found, newlines = _find(read_only(text), delimiter, bounds)
    return bounds[:found], newlines


def count(text: Array, first: int, second: int) -> tuple[int, int]:
    """How often each of two bytes occurs."""
    return _count(read_only(text), first, second)


@bare_inline
def store_positions(bits: np.uint64, at: int, positions: Array, count: int) -> int:
    """Append ``at`` plus the number of each set bit to int32 ``positions``. Gives the new count."""
    slot, total = count, count + Int(count_ones(bits))
    # Writing a few positions too many costs less than a branch for each.
    while bits:
        for step in range(SPARE_POSITIONS):
            store(positions, 4 * (slot + step), np.int32(at + trailing_zeros(bits)))
            bits &= bits - np.uint64(1)
        slot += SPARE_POSITIONS
    return total


@bare_kernel
def _find(text: Array, delimiter: int, bounds: Array) -> tuple[int, int]:
    bounds[0] = -1
    found, newlines = Int(1), 0
    whole = len(text) - len(text) % LANES
    for at in range(0, whole, LANES):
        breaks = equal_bits(text, at, NEWLINE)
        newlines += count_ones(breaks)
        found = store_positions(breaks | equal_bits(text, at, delimiter), at, bounds, found)
    for at in range(whole, len(text)):
        bounds[found] = at
        found += text[at] == NEWLINE or text[at] == delimiter
        newlines += text[at] == NEWLINE
    return found, newlines


@bare_kernel
def _count(text: Array, first: int, second: int) -> tuple[int, int]:
    firsts = seconds = 0
    whole = len(text) - len(text) % LANES
    for at in range(0, whole, LANES):
        firsts += count_ones(equal_bits(text, at, first))
        seconds += count_ones(equal_bits(text, at, second))
    for at in range(whole, len(text)):
        firsts += text[at] == first
        seconds += text[at] == second
    return firsts, seconds
