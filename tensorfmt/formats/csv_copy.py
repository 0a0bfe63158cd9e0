"""The step with which the table kernels move a cell's bytes."""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.jit import bare_inline
from tensorfmt.machine import load_word, store

SLACK = 32  # how far past its end a copy may write


@bare_inline
def copy_bytes(text: Array, start: int, end: int, out: Array, to: int) -> int:
    """Give the copy's end. Writing too much costs less than a branch on each cell's length."""
    shift = to - start
    while start + SLACK <= len(text):
        for step in range(0, SLACK, 8):
            store(out, shift + start + step, load_word(text, start + step))
        start += SLACK
        if start >= end:
            break
    while start < end:
        out[np.uint64(shift + start)] = text[np.uint64(start)]
        start += 1
    return shift + end
