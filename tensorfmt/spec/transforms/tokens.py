"""A hash table of tokens that is built once. Arrow's lookup rebuilds its own for every batch.

A slot holds a token's first 8 bytes and its size, so most cells are found with one look at memory.
"""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import Int, load_word, multiply_high
from tensorfmt.kernels.jit import bare_inline, bare_kernel

u64 = np.uint64
_MIXER = u64(0x9E3779B97F4A7C15)
_SPARE_SLOTS = 1024  # a small table can afford to be nearly empty
_HEAD, _ABOUT = 0, 1  # a slot's words; the second is size << 32 | position + 1, or 0 if it is free


class TokenTable:
    def __init__(self, tokens: pa.Array) -> None:
        self._offsets, self._data = columns.text_buffers(tokens)
        self._slots = np.zeros((2 * len(tokens) + _SPARE_SLOTS, 2), u64)
        _insert(self._offsets, self._data, self._slots)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def find(self, cells: pa.Array) -> Array:
        """Each cell's position among the tokens, or -1."""
        found = columns.empty(len(cells), np.int32)
        _find(*columns.text_buffers(cells), self._slots, self._offsets, self._data, found)
        return found


@bare_inline
def _word(data: Array, at: int, size: int) -> np.uint64:
    """Up to 8 of ``size`` bytes."""
    word, half = u64(0), u64(4 * min(size, 8))
    if at + 8 <= len(data):
        word = load_word(data, at)
    else:
        for i in range(len(data) - at):
            word |= u64(data[at + i]) << u64(8 * i)
    return word & ~(~u64(0) << half << half)


@bare_inline
def _first_slot(data: Array, start: int, size: int, head: np.uint64, slots: int) -> int:
    state = head + u64(size)
    for at in range(8, size, 8):
        state = state * _MIXER ^ multiply_high(state, _MIXER) ^ _word(data, start + at, size - at)
    state = state * _MIXER ^ multiply_high(state, _MIXER)
    return Int(multiply_high(state * _MIXER, u64(slots)))


@bare_kernel
def _insert(offsets: Array, data: Array, slots: Array) -> None:
    for token in range(len(offsets) - 1):
        start, size = Int(offsets[token]), Int(offsets[token + 1] - offsets[token])
        head = _word(data, start, size)
        slot = _first_slot(data, start, size, head, len(slots))
        while slots[slot, _ABOUT]:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot, _HEAD], slots[slot, _ABOUT] = head, size << 32 | token + 1


@bare_kernel
def _find(
    offsets: Array, data: Array, slots: Array, token_offsets: Array, token_data: Array, found: Array
) -> None:
    for cell in range(len(found)):
        start, size = Int(offsets[cell]), Int(offsets[cell + 1] - offsets[cell])
        head = _word(data, start, size)
        slot = _first_slot(data, start, size, head, len(slots))
        while True:
            about = Int(slots[u64(slot), _ABOUT])
            token = (about & 0xFFFFFFFF) - 1
            is_same = (slots[u64(slot), _HEAD] == head) & (about >> 32 == size)
            for at in range(8, size if is_same else 0, 8):
                known = _word(token_data, token_offsets[token] + at, size - at)
                is_same &= known == _word(data, start + at, size - at)
            if is_same | (token < 0):
                break
            slot = slot + 1 if slot + 1 < len(slots) else 0
        found[cell] = token
