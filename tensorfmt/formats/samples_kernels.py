"""The loops of the sample encoding. Each moves one field of every record in a block.

``at[row]`` is where the field starts in the frames, less ``shift``; ``ends[row]`` is where its
record ends. A ragged field is levels of lists around runs, which are copied whole. All levels'
Arrow offsets lie in one array, in which ``firsts[level]`` is where each level's begin.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tensorfmt.columns import Array
from tensorfmt.jit import inline, kernel

MOST_ITEMS = (1 << 31) - 2  # what Arrow's 32-bit offsets can count


class Walk(NamedTuple):
    """How a ragged field is laid out."""

    run_level: int  # how many levels lie above the runs
    cells: int  # the unstored count of the level just above the runs, or 0 if it is stored
    axes: int  # how many sizes open a run; 0 stands for one count, which offsets give
    unit: int  # a run's items are this times the product of its sizes
    width: int  # bytes of an item
    second_width: int  # bytes of an item of the array that follows in the run: sparse values


@intrinsic  # type: ignore[untyped-decorator]
def _memcpy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2]]
        cgutils.raw_memcpy(builder, *pointers, values[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _load_word(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], cgutils.int32_t.as_pointer()), align=1)

    return types.uint32(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _store_word(typing: Any, address: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], cgutils.int32_t.as_pointer()), align=1)

    return types.void(types.int64, types.uint32), emit


@inline
def _copy(target: int, source: int, size: int) -> None:
    # Two overlapping moves of a constant size cost less than a call.
    if size > 16:
        _memcpy(target, source, size)
    elif size >= 8:
        _memcpy(target, source, 8)
        _memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        _memcpy(target, source, 4)
        _memcpy(target + size - 4, source + size - 4, 4)
    elif size > 0:
        _memcpy(target, source, 1)
        _memcpy(target + size // 2, source + size // 2, 1)
        _memcpy(target + size - 1, source + size - 1, 1)


@inline
def _address(array: Array) -> Any:
    return np.int64(array.ctypes.data)


@kernel
def first_misfit(starts: Array, ends: Array, size: int, least: int, most: int) -> int:
    """The first frame that is outside ``size`` bytes or not ``least`` to ``most`` long, or -1."""
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if not (0 <= start <= end <= size and least <= end - start <= most):
            return row
    return -1


@kernel
def put_lengths(frames: Array, offsets: Array) -> None:
    base = _address(frames)
    for row in range(len(offsets) - 1):
        _store_word(base + offsets[row], np.uint32(offsets[row + 1] - offsets[row] - 4))


@kernel
def put_fixed(frames: Array, at: Array, shift: int, values: Array, width: int) -> None:
    base, source = _address(frames) + shift, _address(values)
    for row in range(len(at)):
        _copy(base + at[row], source + row * width, width)


@kernel
def take_fixed(frames: Array, at: Array, shift: int, ends: Array, values: Array, width: int) -> int:
    """Returns the first row whose record ends inside the field, or -1."""
    base, target = _address(frames) + shift, _address(values)
    for row in range(len(at)):
        if at[row] + shift + width > ends[row]:
            return row
        _copy(target + row * width, base + at[row], width)
    return -1


@kernel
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
    run_level, cells, axes, _, width, second_width = walk
    base, next_sizes = _address(frames), _address(sizes)
    first_items, second_items = _address(items), _address(seconds)
    for row in range(len(at)):
        here, level = base + at[row], 0
        left[0] = 1
        while level >= 0:
            if left[level] == 0:
                level -= 1
                continue
            left[level] -= 1
            start = np.int64(offsets[firsts[level]])
            firsts[level] += 1
            count = offsets[firsts[level]] - start
            if axes and level == run_level:
                _copy(here, next_sizes, 4 * axes)
                here += 4 * axes
                next_sizes += 4 * axes
            elif not (cells and level == run_level - 1):
                _store_word(here, np.uint32(count))
                here += 4
            if level < run_level:
                level += 1
                left[level] = count
            else:
                _copy(here, first_items + start * width, count * width)
                here += count * width
                _copy(here, second_items + start * second_width, count * second_width)
                here += count * second_width
        at[row] = here - base


@kernel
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
    run_level, cells, axes, unit, width, second_width = walk
    base, next_sizes = _address(frames), _address(sizes)
    first_items, second_items = _address(items), _address(seconds)
    filling = len(offsets) > 0
    for row in range(len(at)):
        here, end, level = base + at[row], base + ends[row], 0
        left[0] = 1
        while level >= 0:
            if left[level] == 0:
                level -= 1
                continue
            left[level] -= 1
            if axes and level == run_level:
                if here + 4 * axes > end:
                    return row
                count = np.int64(unit)
                for axis in range(axes):
                    count = min(count * np.int64(_load_word(here + 4 * axis)), MOST_ITEMS + 1)
                if filling:
                    _copy(next_sizes, here, 4 * axes)
                    next_sizes += 4 * axes
                here += 4 * axes
            elif cells and level == run_level - 1:
                count = np.int64(cells)
            elif here + 4 > end:
                return row
            else:
                count = np.int64(_load_word(here))
                here += 4
            start = totals[level]
            totals[level] = start + count
            if filling:
                firsts[level] += 1
                offsets[firsts[level]] = start + count
            if level < run_level:
                level += 1
                left[level] = count
                continue
            if count * (width + second_width) > end - here:
                return row
            if filling:
                _copy(first_items + start * width, here, count * width)
                second = second_items + start * second_width
                _copy(second, here + count * width, count * second_width)
            here += count * (width + second_width)
        at[row] = here - base
    return -1
