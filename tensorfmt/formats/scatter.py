"""Puts many records together from pieces."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.kernels.stretches import copy_stretches, int64s, starts_of
from tensorfmt.recordio.records import PREFIX, Records, adopt_records, check_record_size


class Fragment(NamedTuple):
    """Some bytes for each of many items. They are copied only once, to their final place."""

    sizes: Array
    put: Callable[[Array, Array], None]  # into a buffer, at each item's offset


def runs(data: Array, starts: Array, sizes: Array) -> Fragment:
    """``starts`` and ``sizes`` count bytes, whatever the type of ``data``."""
    data, sizes = np.ascontiguousarray(data).reshape(-1).view(np.uint8), int64s(sizes)
    return Fragment(sizes, lambda out, at: copy_stretches(out, at, data, starts, sizes))


def between(values: Array, offsets: Array) -> Fragment:
    """The memory of ``values[offsets[i]:offsets[i + 1]]``."""
    bounds = int64s(offsets) * values.itemsize
    return runs(values, bounds[:-1], np.diff(bounds))


def constant(text: bytes, count: int) -> Fragment:
    return runs(np.frombuffer(text, np.uint8), np.zeros(count, int), np.full(count, len(text)))


def joined(pieces: Sequence[Fragment]) -> Fragment:
    """For each item, its bytes from one piece after another."""

    def put(out: Array, at: Array) -> None:
        for piece in pieces:
            piece.put(out, at)
            at = at + piece.sizes

    return Fragment(sum((piece.sizes for piece in pieces[1:]), pieces[0].sizes), put)


def grouped(piece: Fragment, offsets: Array) -> Fragment:
    """One item for each run of items. ``offsets`` go from 0 to the number of items."""
    before = starts_of(piece.sizes)
    bounds = before[offsets]

    def put(out: Array, at: Array) -> None:
        piece.put(out, np.repeat(at - bounds[:-1], np.diff(offsets)) + before[:-1])

    return Fragment(np.diff(bounds), put)


def records_of(piece: Fragment) -> Records:
    check_record_size(int(piece.sizes.max(initial=0)))
    offsets = starts_of(piece.sizes + PREFIX)
    data = columns.empty(int(offsets[-1]))
    lengths = between(piece.sizes.astype("<u4"), np.arange(len(offsets)))
    joined([lengths, piece]).put(data, offsets[:-1])
    return adopt_records(data, offsets)
