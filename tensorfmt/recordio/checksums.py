"""CRC-32, and CRC-32C for kernels: by the CPU's instruction where it has one, else by tables."""

from typing import Any

import numpy as np
from isal import isal_zlib
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import load_i64, read_only
from tensorfmt.kernels.jit import inline, kernel

_POLYNOMIAL = 0x82F63B78
_MASK = 0xA282EAD8
_ALL = 0xFFFFFFFF
_LANE = 256  # the instruction takes 3 cycles but can start every cycle, so 3 lanes run at once


def _tables() -> tuple[Array, Array]:
    """Row ``k`` of each: what a byte contributes after ``k`` more bytes, or ``_LANE - 1 - k``."""
    first = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        first = (first >> 1) ^ (first & 1) * np.uint32(_POLYNOMIAL)
    rows = [first]
    while len(rows) < _LANE:
        rows.append((rows[-1] >> 8) ^ first[rows[-1] & 255])
    return np.array(rows[:8]), np.array(rows[:-5:-1])


_AFTER, _AFTER_LANE = _tables()


def _word_by_tables(state: int, word: int) -> int:
    word ^= state
    state = 0
    for k in range(8):
        state ^= _AFTER[7 - k, (word >> 8 * k) & 255]
    return state


def _typed_word(typing: Any, state: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        triple, _, features = context.codegen().magic_tuple()
        wide = ir.IntType(64)
        if triple.startswith("x86_64") and "+crc32" in features.split(","):
            kind = ir.FunctionType(wide, [wide, wide])
            name = "llvm.x86.sse42.crc32.64.64"
            return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)
        return context.compile_internal(builder, _word_by_tables, signature, args)

    return types.int64(types.int64, types.int64), build


_word = intrinsic(_typed_word)


@inline
def _skip_lane(state: int) -> int:
    moved = 0
    for k in range(4):
        moved ^= _AFTER_LANE[k, (state >> 8 * k) & 255]
    return moved


@inline
def crc32c_of_word(word: int) -> int:
    return int(_word(_ALL, word) ^ _ALL)


@inline
def crc32c_between(data: Array, at: int, end: int, before: int) -> int:
    """``before`` is the CRC of the bytes that precede these, or 0."""
    state = before ^ _ALL
    while at + 3 * _LANE <= end:
        second = third = 0
        for i in range(at, at + _LANE, 8):
            state = _word(state, load_i64(data, i))
            second = _word(second, load_i64(data, i + _LANE))
            third = _word(third, load_i64(data, i + 2 * _LANE))
        state = _skip_lane(_skip_lane(state) ^ second) ^ third
        at += 3 * _LANE
    while at + 8 <= end:
        state = _word(state, load_i64(data, at))
        at += 8
    for i in range(at, end):
        state = (state >> 8) ^ _AFTER[0, (state ^ data[i]) & 255]
    return state ^ _ALL


@inline
def masked(crc: int) -> int:
    """The form in which Snappy and TFRecord store a CRC-32C."""
    return (((crc >> 15) | (crc << 17)) + _MASK) & _ALL


@kernel
def _crc32c(data: Array, before: int) -> int:
    return crc32c_between(data, 0, len(data), before)


def crc32c(data: Array, before: int) -> int:
    return _crc32c(read_only(np.frombuffer(data, np.uint8)), before)


def masked_crc32c(data: Array) -> int:
    return int(masked.py_func(crc32c(data, 0)))  # type: ignore[attr-defined]


def length_with(masked_crc: int) -> int:
    """The one ``u64`` under 2**32 that has this masked CRC-32C: the CRC, run backwards."""
    rotated = (masked_crc - _MASK) & _ALL
    state = ((rotated << 15 | rotated >> 17) & _ALL) ^ _ALL
    for _ in range(64):
        state = (state ^ _POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1
    return state ^ _ALL


def crc32(data: Array, before: int) -> int:
    return isal_zlib.crc32(data.data, before)
