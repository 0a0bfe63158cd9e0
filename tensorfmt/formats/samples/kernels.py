"""The loops of the sample encoding. Each moves one field of every record in a block.

``at[row]`` is where the field starts in the frames, less ``shift``; ``ends[row]`` is where its
record ends. A ragged field is levels of lists around leaves, each of which is
copied whole. All levels' Arrow offsets lie in one array, and ``firsts[level]`` is where each
level's begin.
"""

from typing import NamedTuple

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import copy, load_u32, store_u32
from tensorfmt.kernels.jit import bare_inline, bare_kernel

MOST_ITEMS = (1 << 31) - 2  # what Arrow's 32-bit offsets can count


class Walk(NamedTuple):
    """How a ragged field is laid out."""

    leaf_level: int  # how many levels lie above the leaves
    cells: int  # the unstored count of the level just above the leaves, or 0 if it is stored
    axes: int  # how many sizes open a leaf; 0 stands for one count, which offsets give
    unit: int  # a leaf's items are this times the product of its sizes
    width: int  # bytes of an item
    second_width: int  # bytes of an item of the array that follows in the leaf: sparse values


@bare_inline
def _copy(target: Array, to: int, source: Array, at: int, size: int) -> None:
    # Two overlapping moves of a constant size cost less than a call.
    if size > 16:
        copy(target, to, source, at, size)
    elif size >= 8:
        copy(target, to, source, at, 8)
        copy(target, to + size - 8, source, at + size - 8, 8)
    elif size >= 4:
        copy(target, to, source, at, 4)
        copy(target, to + size - 4, source, at + size - 4, 4)
    elif size > 0:
        copy(target, to, source, at, 1)
        copy(target, to + size // 2, source, at + size // 2, 1)
        copy(target, to + size - 1, source, at + size - 1, 1)


@bare_kernel
def first_misfit(starts: Array, ends: Array, size: int, least: int, most: int) -> int:
    """The first frame that is outside ``size`` bytes or not ``least`` to ``most`` long, or -1."""
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if not (0 <= start <= end <= size and least <= end - start <= most):
            return row
    return -1


@bare_kernel
def put_lengths(frames: Array, offsets: Array) -> None:
    for row in range(len(offsets) - 1):
        store_u32(frames, offsets[row], offsets[row + 1] - offsets[row] - 4)


@bare_kernel
def put_fixed(frames: Array, at: Array, shift: int, values: Array, width: int) -> None:
    for row in range(len(at)):
        _copy(frames, at[row] + shift, values, row * width, width)


@bare_kernel
def take_fixed(frames: Array, at: Array, shift: int, ends: Array, values: Array, width: int) -> int:
    """Returns the first row whose record ends inside the field, or -1."""
    for row in range(len(at)):
        if at[row] + shift + width > ends[row]:
            return row
        _copy(values, row * width, frames, at[row] + shift, width)
    return -1


@bare_kernel
def put_ragged(
    frames: Array,
    at: Array,
    walk: Walk,
    offsets: Array,
    firsts: Array,
    sizes: Array,
    items: Array,
    seconds: Array,
    left: Array,
) -> None:
    """Advances ``at``. ``firsts`` is used up as each level's cursor, and ``left`` is scratch."""
    leaf_level, cells, axes, _, width, second_width = walk
    next_sizes = 0
    for row in range(len(at)):
        here, level = at[row], 0
        left[0] = 1
        while level >= 0:
            if left[level] == 0:
                level -= 1
                continue
            left[level] -= 1
            start = offsets[firsts[level]]
            firsts[level] += 1
            count = offsets[firsts[level]] - start
            if axes and level == leaf_level:
                copy(frames, here, sizes, next_sizes, 4 * axes)
                here += 4 * axes
                next_sizes += 4 * axes
            elif not (cells and level == leaf_level - 1):
                store_u32(frames, here, count)
                here += 4
            if level < leaf_level:
                level += 1
                left[level] = count
            else:
                _copy(frames, here, items, start * width, count * width)
                here += count * width
                _copy(frames, here, seconds, start * second_width, count * second_width)
                here += count * second_width
        at[row] = here


@bare_kernel
def take_ragged(
    frames: Array,
    at: Array,
    ends: Array,
    walk: Walk,
    totals: Array,
    offsets: Array,
    firsts: Array,
    sizes: Array,
    items: Array,
    seconds: Array,
    left: Array,
) -> int:
    """Advances ``at`` and sums each level's counts into ``totals``, which start at 0.

    With empty ``offsets`` that is all; a second walk fills arrays sized from the totals.
    Returns the first row whose record ends inside the field, or -1.
    """
    leaf_level, cells, axes, unit, width, second_width = walk
    next_sizes = 0
    filling = len(offsets) > 0
    for row in range(len(at)):
        here, end, level = at[row], ends[row], 0
        left[0] = 1
        while level >= 0:
            if left[level] == 0:
                level -= 1
                continue
            left[level] -= 1
            if axes and level == leaf_level:
                if here + 4 * axes > end:
                    return row
                count = unit
                for axis in range(axes):
                    count = min(count * load_u32(frames, here + 4 * axis), MOST_ITEMS + 1)
                if filling:
                    copy(sizes, next_sizes, frames, here, 4 * axes)
                    next_sizes += 4 * axes
                here += 4 * axes
            elif cells and level == leaf_level - 1:
                count = cells
            elif here + 4 > end:
                return row
            else:
                count = load_u32(frames, here)
                here += 4
            start = totals[level]
            totals[level] = start + count
            if filling:
                firsts[level] += 1
                offsets[firsts[level]] = start + count
            if level < leaf_level:
                level += 1
                left[level] = count
                continue
            if count * (width + second_width) > end - here:
                return row
            if filling:
                _copy(items, start * width, frames, here, count * width)
                second = here + count * width
                _copy(seconds, start * second_width, frames, second, count * second_width)
            here += count * (width + second_width)
        at[row] = here
    return -1
