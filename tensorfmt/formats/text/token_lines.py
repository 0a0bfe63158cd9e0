"""Lines put together from texts that each have a part of every line."""

from collections.abc import Sequence

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text.scan import NEWLINE
from tensorfmt.formats.text.write import Text
from tensorfmt.kernels.intrinsics import copy, read_only
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.slots.samples import Level


def grouped(text: Text, level: Level, rows: int) -> Text:
    """The same bytes as one entry for each of the lists that ``level`` makes of the entries."""
    if not isinstance(level, int):
        return Text(text.data, text.offsets[level])
    return Text(text.data, text.offsets[::level] if level else np.zeros(rows + 1, np.int32))


@bare_kernel
def _measure(sizes: Array, offsets: Array, layers: int, step: int) -> None:
    for layer in range(layers):
        for row in range(len(sizes)):
            entry = np.uint64((layer * len(sizes) + row) * step)
            sizes[row] += offsets[entry + np.uint64(1)] - offsets[entry]


@bare_kernel
def _append(out: Array, to: Array, data: Array, offsets: Array, layers: int, step: int) -> None:
    for row in range(len(to)):
        end = to[row]
        for layer in range(layers):
            entry = np.uint64((layer * len(to) + row) * step)
            size = offsets[entry + np.uint64(1)] - offsets[entry]
            copy(out, end, data, offsets[entry], size)
            end += size
        to[row] = end


def _entries(part: Text | bytes, rows: int) -> tuple[Array, Array, int, int]:
    """The bytes, the offsets, the entries in a row, and the step from one entry to the next."""
    if isinstance(part, bytes):
        return np.frombuffer(part, np.uint8), read_only(np.array([0, len(part)])), 1, 0
    offsets = read_only(np.ascontiguousarray(part.offsets, np.int64))
    return read_only(part.data), offsets, (len(offsets) - 1) // max(rows, 1), 1


def side_by_side(parts: Sequence[Text | bytes], rows: int, least: int = 0) -> Text:
    """Each part's entry for row 0, then for row 1, and so on. Bytes are the same in every row.

    A text with several times ``rows`` entries stands for that many parts, one after another.
    """
    sizes, entries = np.zeros(rows, np.int64), [_entries(part, rows) for part in parts]
    for _, offsets, layers, step in entries:
        _measure(sizes, offsets, layers, step)
    starts = starts_of(np.maximum(sizes, least))
    out, to = columns.empty(int(starts[-1])), starts[:-1].copy()
    for part in entries:
        _append(out, to, *part)
    return Text(out, starts)


def lines_of(parts: Sequence[Text | bytes], rows: int) -> Array:
    """A line for each row, from parts whose tokens all end in a space."""
    data, offsets = side_by_side(parts, rows, least=1)
    data[offsets[1:] - 1] = NEWLINE
    return data
