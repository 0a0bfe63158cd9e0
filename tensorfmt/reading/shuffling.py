"""Seeded shuffles that no NumPy release can change, and that release the GIL."""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import multiply_high
from tensorfmt.kernels.jit import bare_kernel

# SplitMix64's constants
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@bare_kernel
def _shuffle(items: Array, state: np.uint64) -> None:
    for i in range(len(items) - 1, 0, -1):
        state += _STEP
        word = (state ^ (state >> np.uint64(30))) * _FIRST
        word = (word ^ (word >> np.uint64(27))) * _SECOND
        other = multiply_high(word ^ (word >> np.uint64(31)), np.uint64(i + 1))
        items[i], items[other] = items[other], items[i]


def shuffled(items: Array, seed: np.random.SeedSequence) -> Array:
    """Shuffles int64 ``items`` in place, and gives them."""
    _shuffle(items, seed.generate_state(1, np.uint64)[0])
    return items
