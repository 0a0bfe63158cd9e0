"""Protobuf's and Snappy's integers: 7 bits a byte, and the top bit set if more follow."""

import numpy as np

from tensorfmt.kernels.buffers import Array
from tensorfmt.kernels.jit import bare_inline


@bare_inline
def varint_size(value: int) -> int:
    size = 10 if value < 0 else 1
    for bits in range(7, 63, 7):
        size += value >> bits > 0
    return size


@bare_inline
def put_varint(out: Array, at: int, value: int) -> int:
    rest = np.uint64(value)
    while rest >= 0x80:
        out[np.uint64(at)] = rest | np.uint64(0x80)
        rest, at = rest >> np.uint64(7), at + 1
    out[np.uint64(at)] = rest
    return at + 1
