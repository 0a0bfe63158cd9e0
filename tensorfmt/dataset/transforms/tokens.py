"""A hash table of tokens that is built once. Arrow's lookup rebuilds its own for every batch."""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.dataset.hashing import hash_keys
from tensorfmt.jit import bare_kernel

_SEED = 0x746F6B656E73


class TokenTable:
    def __init__(self, tokens: pa.Array) -> None:
        self._offsets, self._data = columns.text_buffers(tokens)
        self._slots = np.full(4 << len(tokens).bit_length() >> 1, -1, np.int32)
        _insert(hash_keys(tokens, _SEED), self._slots)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def find(self, cells: pa.Array) -> Array:
        """Each cell's position among the tokens, or -1."""
        found = columns.empty(len(cells), np.int32)
        hashes = hash_keys(cells, _SEED)
        _find(hashes, *columns.text_buffers(cells), self._slots, self._offsets, self._data, found)
        return found


@bare_kernel
def _insert(hashes: Array, slots: Array) -> None:
    mask = len(slots) - 1
    for token in range(len(hashes)):
        slot = np.int64(hashes[token]) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = token


@bare_kernel
def _find(
    hashes: Array,
    offsets: Array,
    data: Array,
    slots: Array,
    token_offsets: Array,
    token_data: Array,
    found: Array,
) -> None:
    mask = len(slots) - 1
    for cell in range(len(hashes)):
        start, size = offsets[cell], offsets[cell + 1] - offsets[cell]
        slot = np.int64(hashes[cell]) & mask
        while slots[slot] >= 0:
            token = slots[slot]
            token_start = token_offsets[token]
            if token_offsets[token + 1] - token_start == size:
                differs = False
                for i in range(size):
                    differs |= data[np.uint64(start + i)] != token_data[np.uint64(token_start + i)]
                if not differs:
                    break
            slot = (slot + 1) & mask
        found[cell] = slots[slot]
