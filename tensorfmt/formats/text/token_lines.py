"""Lines put together from texts that each have a part of every line."""

from collections.abc import Sequence

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.formats.text.machine import read_only
from tensorfmt.formats.text.scan import NEWLINE
from tensorfmt.formats.text.write import Text
from tensorfmt.jit import bare_kernel
from tensorfmt.recordio.memory import copy
from tensorfmt.slots.packing import starts_of
from tensorfmt.slots.samples import Level

_SHORT = 16


def grouped(text: Text, level: Level, rows: int) -> Text:
    """The same bytes as one entry for each of the lists that ``level`` makes of the entries."""
    if not isinstance(level, int):
        return Text(text.data, text.offsets[level])
    return Text(text.data, text.offsets[::level] if level else np.zeros(rows + 1, np.int32))


@bare_kernel
def _append(out: Array, to: Array, data: Array, offsets: Array, step: int) -> None:
    """Add entry ``i * step`` to the end of row ``i``."""
    for i in range(len(to)):
        at, size = np.int64(offsets[i * step]), np.int64(offsets[i * step + 1] - offsets[i * step])
        if size > _SHORT:
            copy(out, to[i], data, at, size)
        else:
            for k in range(size):
                out[np.uint64(to[i] + k)] = data[np.uint64(at + k)]
        to[i] += size


def side_by_side(parts: Sequence[Text | bytes], rows: int, least: int = 0) -> Text:
    """Each part's entry for row 0, then for row 1, and so on. Bytes are the same in every row."""
    sizes = np.full(rows, sum(len(part) for part in parts if isinstance(part, bytes)))
    for part in parts:
        if isinstance(part, Text):
            sizes += np.diff(part.offsets)
    starts = starts_of(np.maximum(sizes, least))
    out, to = columns.empty(int(starts[-1])), starts[:-1].copy()
    for part in parts:
        same = isinstance(part, bytes)
        data, offsets = (
            (np.frombuffer(part, np.uint8), (0, len(part))) if isinstance(part, bytes) else part
        )
        bounds = read_only(np.ascontiguousarray(offsets, np.int64))
        _append(out, to, read_only(data), bounds, int(not same))
    return Text(out, starts)


def lines_of(parts: Sequence[Text | bytes], rows: int) -> Array:
    """A line for each row, from parts whose tokens all end in a space."""
    data, offsets = side_by_side(parts, rows, least=1)
    data[offsets[1:] - 1] = NEWLINE
    return data
