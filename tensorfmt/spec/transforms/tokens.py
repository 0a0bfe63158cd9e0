"""Hash tables of tokens that last. Arrow builds its own anew for every batch.

A slot holds a token's first 8 bytes and its size, so most cells are found with one look at memory.
"""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.errors import DataError
from tensorfmt.kernels.intrinsics import (
    Int,
    choose,
    copy,
    load_word,
    multiply_high,
    prefetch,
    read_only,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel

u64 = np.uint64
_MIXER = u64(0x9E3779B97F4A7C15)
_SPARE_SLOTS = 1024  # a small table can afford to be nearly empty
_LOOK_AHEAD = 16  # cells
_GLANCED = 128  # cells at a time
_UNSURE = -2
_CACHED_SLOTS = 1 << 12
_MANY_TOKENS = 1 << 20
_LARGE_BYTES = 32 << 20
_MOST_BYTES = (1 << 31) - 1
_ONCE = np.zeros(0, np.int64)  # no weights
_HEAD, _ABOUT = 0, 1  # a slot's words; the second is size << 32 | position + 1, or 0 if it is free


class TokenTable:
    def __init__(self, tokens: pa.Array) -> None:
        self._offsets, self._data = columns.text_buffers(tokens)
        self._slots = _free_slots(len(tokens))
        _insert(self._offsets, self._data, self._slots)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def find(self, cells: pa.Array) -> Array:
        """Each cell's position among the tokens, or -1."""
        found, table = columns.empty(len(cells), np.int32), (self._slots, self._offsets, self._data)
        _find(*columns.text_buffers(cells), table, _room(), found)
        return found


class TokenCounts:
    """How often each token has been seen, in the order in which they first were."""

    def __init__(self) -> None:
        self._size = 0
        self._offsets, self._data = np.zeros(1, np.int32), np.zeros(0, np.uint8)
        self._counts, self._slots = np.zeros(0, np.int64), np.zeros((1, 2), u64)

    def __len__(self) -> int:
        return self._size

    def add(self, cells: pa.Array, weights: Array | None = None) -> None:
        """Count each cell once, or as often as its weight says."""
        offsets, data = columns.text_buffers(cells)
        weights, cell = read_only(_ONCE if weights is None else weights), 0
        while cell < len(cells):
            store = self._slots, self._offsets, self._data, self._counts
            cell, self._size = _count(offsets, data, weights, cell, self._size, store, _room())
            if cell < len(cells):
                # Weighted cells differ from each other, so that all the rest may be new.
                last = len(cells) if len(weights) else cell + 1
                self._make_room(last - cell, int(offsets[last] - offsets[cell]))

    def clear_debts(self) -> None:
        """Set counts below zero to zero."""
        np.maximum(counts := self._counts[: self._size], 0, out=counts)

    def _make_room(self, tokens: int, token_bytes: int) -> None:
        if (needed := int(self._offsets[self._size]) + token_bytes) > len(self._data):
            if needed > _MOST_BYTES:
                cause = "a vocabulary's different tokens take more than 2 GiB"
                raise DataError(cause, remedy="Use `hash` for this field")
            self._data = _grown(
                self._data[: self._offsets[self._size]], min(2 * needed + _SPARE_SLOTS, _MOST_BYTES)
            )
        if self._size == len(self._counts):
            grown = self._size * (4 if self._size < _MANY_TOKENS else 3) // 2 + _SPARE_SLOTS
            most = max(grown, (self._size + tokens) * 5 // 4)
            del self._slots  # first, so that the old and the new are never held together
            self._counts = _grown(self._counts, most)
            self._offsets = _grown(self._offsets, most + 1)
            self._slots = _free_slots(most)
            _insert(read_only(self._offsets[: self._size + 1]), read_only(self._data), self._slots)

    def finish(self) -> pa.Table:
        """The tokens and their counts. Nothing more can be counted, which frees most memory."""
        del self._slots
        tokens = columns.from_text_buffers(self._offsets[: self._size + 1], self._data, pa.binary())
        return pa.table({"token": tokens, "count": columns.from_numpy(self._counts[: self._size])})


def _room() -> Array:
    return np.empty((2, _GLANCED), np.int64)


def _free_slots(tokens: int) -> Array:
    count = tokens * 3 // 2 + min(tokens, _MANY_TOKENS) + _SPARE_SLOTS
    return _zeros(2 * count, np.dtype(u64)).reshape(count, 2)


def _zeros(size: int, dtype: DType) -> Array:
    """NumPy's large arrays take memory only as they fill, and give it back at once."""
    if size * dtype.itemsize >= _LARGE_BYTES:
        return np.zeros(size, dtype)
    (zeros := columns.empty(size, dtype)).fill(0)
    return zeros


def _grown(values: Array, size: int) -> Array:
    larger = _zeros(size, values.dtype)
    larger[: len(values)] = values
    return larger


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
    return Int(multiply_high(state, u64(slots)))


@bare_inline
def _look_ahead(offsets: Array, data: Array, cell: int, slots: Array) -> None:
    """In a large table, most of the time goes to waiting for a slot's memory."""
    if len(slots) > _CACHED_SLOTS and (cell := cell + _LOOK_AHEAD) < len(offsets) - 1:
        start, size = Int(offsets[u64(cell)]), Int(offsets[u64(cell + 1)] - offsets[u64(cell)])
        prefetch(slots, 16 * _first_slot(data, start, size, _word(data, start, size), len(slots)))


@bare_kernel
def _insert(offsets: Array, data: Array, slots: Array) -> None:
    for token in range(len(offsets) - 1):
        _look_ahead(offsets, data, token, slots)
        start, size = Int(offsets[token]), Int(offsets[token + 1] - offsets[token])
        head = _word(data, start, size)
        slot = _first_slot(data, start, size, head, len(slots))
        while slots[slot, _ABOUT]:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot, _HEAD], slots[slot, _ABOUT] = head, size << 32 | token + 1


@bare_inline
def _slot_of(
    data: Array, start: int, size: int, slots: Array, token_offsets: Array, token_data: Array
) -> int:
    """The slot that holds this text, or the free one where it would go."""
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
            return slot
        slot = slot + 1 if slot + 1 < len(slots) else 0


@bare_inline
def _glance(offsets: Array, data: Array, slots: Array, heads: Array, found: Array) -> None:
    """What each cell's first slot tells: a position, -1 or ``_UNSURE``.

    With no branch on what a slot holds, the CPU waits for the memory of many at once.
    """
    for cell in range(len(found)):
        start, size = Int(offsets[cell]), Int(offsets[cell + 1] - offsets[cell])
        head = _word(data, start, size)
        slot = _first_slot(data, start, size, head, len(slots))
        prefetch(slots, 16 * slot)
        heads[cell], found[cell] = head, slot
    for cell in range(len(found)):
        size, first = Int(offsets[cell + 1] - offsets[cell]), u64(found[cell])
        about = Int(slots[first, _ABOUT])
        is_same = (Int(slots[first, _HEAD]) == heads[cell]) & (about >> 32 == size) & (size <= 8)
        found[cell] = choose(is_same | (about == 0), (about & 0xFFFFFFFF) - 1, _UNSURE)


@bare_kernel
def _find(
    offsets: Array, data: Array, table: tuple[Array, Array, Array], room: Array, positions: Array
) -> None:
    slots, token_offsets, token_data = table
    for first in range(0, len(positions), _GLANCED):
        found = room[1][: len(offsets) - 1 - first]
        _glance(offsets[first:], data, slots, room[0], found)
        for i in range(len(found)):
            cell, token = first + i, found[i]
            if token == _UNSURE:
                start, size = Int(offsets[cell]), Int(offsets[cell + 1] - offsets[cell])
                slot = _slot_of(data, start, size, slots, token_offsets, token_data)
                token = (Int(slots[u64(slot), _ABOUT]) & 0xFFFFFFFF) - 1
            positions[u64(cell)] = token


@bare_kernel
def _count(
    offsets: Array,
    data: Array,
    weights: Array,
    start: int,
    tokens: int,
    store: tuple[Array, Array, Array, Array],
    room: Array,
) -> tuple[int, int]:
    """Stops at a new token that has no room. Returns that cell, and the number of tokens."""
    slots, token_offsets, token_data, counts = store
    for first in range(start, len(offsets) - 1, _GLANCED):
        found = room[1][: len(offsets) - 1 - first]
        _glance(offsets[first:], data, slots, room[0], found)
        for i in range(len(found)):
            cell, token = first + i, found[i]
            if token < 0:
                at, size = Int(offsets[cell]), Int(offsets[cell + 1] - offsets[cell])
                slot = u64(_slot_of(data, at, size, slots, token_offsets, token_data))
                token = (Int(slots[slot, _ABOUT]) & 0xFFFFFFFF) - 1
                if token < 0:
                    end = Int(token_offsets[tokens])
                    if tokens == len(counts) or end + size > len(token_data):
                        return cell, tokens
                    copy(token_data, end, data, at, size)
                    token, tokens = tokens, tokens + 1
                    token_offsets[tokens], slots[slot, _HEAD] = end + size, _word(data, at, size)
                    slots[slot, _ABOUT] = size << 32 | tokens
            counts[u64(token)] += weights[cell] if len(weights) else 1
    return len(offsets) - 1, tokens
