"""Stretches of items that lie end to end, and the loops that move stretches of bytes."""

import numpy as np
import pyarrow as pa

from tensorfmt.kernels import buffers
from tensorfmt.kernels.buffers import Array
from tensorfmt.kernels.intrinsics import (
    LANES,
    copy,
    equal_bits,
    read_only,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel

SLACK = 32  # how far past its end `copy_bytes` may write


def starts_of(sizes: Array) -> Array:
    """Where stretches of these sizes start when laid end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def int64s(values: Array) -> Array:
    """Integers as every kernel takes them, so that it compiles once."""
    return read_only(np.ascontiguousarray(values, np.int64))


def true_positions(mask: Array) -> Array:
    """``np.flatnonzero`` of a flat mask, in a third of the time where about one in ten is true."""
    positions = buffers.empty(int(np.count_nonzero(mask)), np.int64)
    _true_positions(read_only(mask.view(np.uint8)), positions)
    return positions


@bare_kernel
def _true_positions(mask: Array, positions: Array) -> None:
    found, whole = 0, len(mask) - len(mask) % LANES
    for first in range(0, whole, LANES):
        bits = ~equal_bits(mask, first, np.uint8(0))
        while bits:
            positions[np.uint64(found)] = first + trailing_zeros(bits)
            found, bits = found + 1, bits & bits - np.uint64(1)
    for at in range(whole, len(mask)):
        if mask[at]:
            positions[found] = at
            found += 1


@bare_kernel
def _copy_stretches(out: Array, to: Array, data: Array, starts: Array, sizes: Array) -> None:
    for i in range(len(sizes)):
        copy(out, to[i], data, starts[i], sizes[i])


def copy_stretches(out: Array, to: Array, data: Array, starts: Array, sizes: Array) -> None:
    """The caller vouches that every stretch lies within both arrays of bytes."""
    _copy_stretches(out, int64s(to), read_only(data), int64s(starts), int64s(sizes))


def gather(data: Array, starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Runs that the caller knows to lie in ``data``, end to end: their bounds and their bytes."""
    bounds = starts_of(sizes)
    out = buffers.empty(int(bounds[-1]))
    copy_stretches(out, bounds, data, starts, sizes)
    return bounds, out


def gather_binary(data: Array, starts: Array, sizes: Array) -> pa.Array:
    return buffers.from_text_buffers(*gather(data, starts, sizes), pa.binary())


@bare_inline
def copy_bytes(text: Array, start: int, end: int, out: Array, to: int) -> int:
    """Give the copy's end. Writing too much costs less than a branch on each cell's length."""
    if end - start <= SLACK <= len(text) - start:
        copy(out, to, text, start, SLACK)
    else:
        copy(out, to, text, start, max(end - start, 0))
    return to + end - start
