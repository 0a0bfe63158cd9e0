"""Kernel steps that look at a text's bytes."""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import LANES, Int, equal_bits
from tensorfmt.kernels.jit import bare_inline


@bare_inline
def byte_at(text: Array, at: int) -> int:
    """``text[at]`` without Numba's test for a negative index."""
    return Int(text[np.uint64(at)])


@bare_inline
def byte_bits(text: Array, at: int, byte: int) -> np.uint64:
    """``equal_bits`` that may look past the end of the text."""
    bits = np.uint64(0)
    if at + LANES <= len(text):
        bits = equal_bits(text, at, byte)
    else:
        for lane in range(len(text) - at):
            bits |= np.uint64(text[at + lane] == byte) << np.uint64(lane)
    return bits
