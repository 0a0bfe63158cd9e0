"""Each dtype's bits and the powers of ten, as plain numbers: one kernel then serves every dtype."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tensorfmt.columns import DType, float_info
from tensorfmt.errors import UsageError

BOOL, INTEGER, FLOAT = range(3)


class Encoding(NamedTuple):
    kind: int
    size: int  # bytes
    largest: np.uint64  # the bits of the largest finite value
    lowest: np.uint64  # the magnitude of the lowest integer
    fraction_bits: int = 0
    bias: int = 0
    infinity: int = 0  # its bits; 0 where the type has none
    nan: int = 0


@cache
def encoding_of(dtype: DType) -> Encoding:
    """For any real dtype of up to 8 bytes."""
    size, zero = dtype.itemsize, np.uint64(0)
    if dtype.kind == "c":
        raise UsageError(
            f"number text cannot hold {dtype.name} values",
            remedy="Use a real dtype, with the two parts as two values, or a binary format",
        )
    if dtype.kind == "b":
        return Encoding(BOOL, size, np.uint64(1), zero)
    if dtype.kind in "iu":
        span = np.iinfo(dtype)
        return Encoding(INTEGER, size, np.uint64(span.max), np.uint64(-span.min))
    info = float_info(dtype)
    largest, infinity, nan = np.array([info.max, np.inf, np.nan], dtype).view(f"u{size}").tolist()
    infinity = 0 if infinity == nan else infinity
    bias = 1 - int(info.minexp)
    return Encoding(FLOAT, size, np.uint64(largest), zero, int(info.nmant), bias, infinity, nan)


def _leading_bits(exponent: int) -> tuple[int, int]:
    power: int = 10**exponent << 128 if exponent >= 0 else (1 << 1400) // 10**-exponent
    return divmod(power >> (power.bit_length() - 128), 1 << 64)


TENS = np.array([10**exponent for exponent in range(20)], np.uint64)
# The first 128 bits of each power of ten that a float64 can need, as a high and a low word.
LEAST_POWER, MOST_POWER = -343, 324
POWERS = np.array([_leading_bits(e) for e in range(LEAST_POWER, MOST_POWER + 1)], np.uint64)
LOG2_TEN = 217706  # times 2**-16, which gives the right floor for each of those powers
