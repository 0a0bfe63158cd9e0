"""xxHash over whole columns. The library hashes one value a call, which is too slow for cells."""

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt.errors import UsageError
from tensorfmt.kernels import buffers
from tensorfmt.kernels.buffers import Array
from tensorfmt.kernels.intrinsics import copy, load_u32, load_word, multiply_high, store
from tensorfmt.kernels.jit import bare_inline, bare_kernel

u32, u64 = np.uint32, np.uint64

_A1, _A2, _A3, _A4, _A5 = map(u32, (2654435761, 2246822519, 3266489917, 668265263, 374761393))
_B1, _B2, _B3 = map(u64, (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9))
_M1, _M2 = u64(0x165667919E3779F9), u64(0x9FB21C651E98DF25)
_LOW = u64(0xFFFFFFFF)
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
        "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
        "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
    ),
    np.uint8,
)
_STRIP = 1024
_LONGEST_XXH3 = 128  # longer keys are rare, and go to the library


@bare_inline
def _read32(data: Array, at: int) -> np.uint64:
    return u64(load_u32(data, at))


@bare_inline
def _rotate32(value: np.uint32, bits: int) -> np.uint32:
    return u32(u32(value) << u32(bits) | u32(value) >> u32(32 - bits))


@bare_inline
def _lane(state: np.uint32, data: Array, at: int) -> np.uint32:
    return u32(_rotate32(u32(state + u32(_read32(data, at)) * _A2), 13) * _A1)


@bare_inline
def _stripes(key: Array, size: int) -> np.uint32:
    """The state after a key's whole stripes of 16 bytes."""
    if size < 16:
        return _A5
    a, b, c, d = u32(_A1 + _A2), _A2, u32(0), u32(u32(0) - _A1)
    for at in range(0, size - 15, 16):
        a, b = _lane(a, key, at), _lane(b, key, at + 4)
        c, d = _lane(c, key, at + 8), _lane(d, key, at + 12)
    return u32(_rotate32(a, 1) + _rotate32(b, 7) + _rotate32(c, 12) + _rotate32(d, 18))


@bare_inline
def _finish(state: np.uint32, low: np.uint64, high: np.uint64, count: np.uint32) -> np.uint32:
    """Takes in a key's last ``count`` bytes, given as two words. With no branch, it vectorises."""
    words, rest = (u32(low), u32(low >> u64(32)), u32(high), u32(high >> u64(32))), u32(low)
    for i in range(3):
        taken = count >= u32(4 * i + 4)
        state = u32(_rotate32(u32(state + words[i] * _A3), 17) * _A4) if taken else state
        rest = words[i + 1] if taken else rest
    for i in range(3):
        mixed = u32(_rotate32(u32(state + (rest >> u32(8 * i) & u32(255)) * _A5), 11) * _A1)
        state = mixed if count & u32(3) > u32(i) else state
    state = u32((state ^ state >> u32(15)) * _A2)
    state = u32((state ^ state >> u32(13)) * _A3)
    return u32(state ^ state >> u32(16))


@bare_kernel
def _salted_xxh32(
    offsets: Array,
    data: Array,
    salts: Array,
    salt_sizes: Array,
    key: Array,
    tails: Array,
    out: Array,
) -> None:
    """A strip at a time: first each key's state and last bytes, then all their endings at once."""
    column, lows, highs, counts = 0, tails[0], tails[1], tails[2]
    for first in range(0, len(out), len(lows)):
        states, edges = out[first : first + len(lows)], offsets[first:]
        for i in range(len(states)):
            start, salt, salt_size = edges[i], salts[u64(column)], salt_sizes[u64(column)]
            size = edges[i + 1] - start + salt_size
            if size < 16 and start + 16 <= len(data):  # joined in registers, which is far quicker
                low, high, shift = (
                    load_word(data, start),
                    load_word(data, start + 8),
                    u64(8 * salt_size),
                )
                lows[i], highs[i] = (
                    salt | low << shift,
                    high << shift | low >> u64(1) >> u64(63) - shift,
                )
                states[i] = _A5 + u32(size)
            else:
                store(key, 0, salt)
                copy(key, salt_size, data, start, size - salt_size)
                lows[i], highs[i] = load_word(key, size & -16), load_word(key, (size & -16) + 8)
                states[i] = _stripes(key, size) + u32(size)
            counts[i] = size & 15
            column = column + 1 if column + 1 < len(salts) else 0
        for i in range(len(states)):
            states[i] = _finish(states[i], lows[i], highs[i], u32(counts[i]))


def hash_cells(cells: pa.Array, salts: list[bytes], modulus: int) -> Array:
    """``xxh32(salt + cell) % modulus`` as uint32, with salts of up to 7 bytes taken in turn."""
    if max(sizes := [len(salt) for salt in salts]) > 7:
        raise UsageError("hash takes columns up to position 9,999,999", remedy="Set salt = false")
    offsets, data = buffers.text_buffers(cells)
    out, key = buffers.empty(len(cells), np.uint32), buffers.empty(len(data) + 32)
    words, tails = np.array(salts, "S8").view("<u8"), np.empty((3, _STRIP), np.uint64)
    _salted_xxh32(offsets, data, words, np.array(sizes), key, tails, out)
    if modulus < 1 << 32:  # NumPy vectorises a division, and not a remainder
        multiples = np.floor_divide(out, modulus, out=buffers.empty(len(out), np.uint32))
        out -= np.multiply(multiples, modulus, out=multiples)
    return out


@bare_inline
def _fold(a: np.uint64, b: np.uint64) -> np.uint64:
    """The two halves of the 128-bit product, xored."""
    return u64(a * b ^ multiply_high(a, b))


@bare_inline
def _reverse_bytes(value: np.uint64) -> np.uint64:
    result = u64(0)
    for i in range(8):
        result = result << u64(8) | value >> u64(8 * i) & u64(255)
    return result


@bare_inline
def _settle(state: np.uint64) -> np.uint64:
    state = (state ^ state >> u64(37)) * _M1
    return state ^ state >> u64(32)


@bare_inline
def _mix16(data: Array, at: int, secret_at: int, seed: np.uint64) -> np.uint64:
    low = load_word(data, at) ^ load_word(_SECRET, secret_at) + seed
    return _fold(low, load_word(data, at + 8) ^ load_word(_SECRET, secret_at + 8) - seed)


@bare_inline
def _xxh3(data: Array, at: int, size: int, seed: np.uint64) -> np.uint64:
    """xxh3_64 of at most 128 bytes."""
    end = at + size
    if size > 16:
        state = u64(size) * _B1
        for i in range((size + 31) // 32):
            state += _mix16(data, at + 16 * i, 32 * i, seed)
            state += _mix16(data, end - 16 * (i + 1), 32 * i + 16, seed)
        return _settle(state)
    if size > 8:
        low = load_word(data, at) ^ (load_word(_SECRET, 24) ^ load_word(_SECRET, 32)) + seed
        high = load_word(data, end - 8) ^ (load_word(_SECRET, 40) ^ load_word(_SECRET, 48)) - seed
        return _settle(u64(size) + _reverse_bytes(low) + high + _fold(low, high))
    if size > 3:
        seed ^= _reverse_bytes(seed & _LOW)
        state = _read32(data, end - 4) + (_read32(data, at) << u64(32))
        state ^= u64((load_word(_SECRET, 8) ^ load_word(_SECRET, 16)) - seed)
        state ^= (state << u64(49) | state >> u64(15)) ^ (state << u64(24) | state >> u64(40))
        state *= _M2
        state = (state ^ (state >> u64(35)) + u64(size)) * _M2
        return state ^ state >> u64(28)
    if size:
        state = u64(data[at]) << u64(16) | u64(data[at + size // 2]) << u64(24)
        state |= u64(data[end - 1]) | u64(size) << u64(8)
        state ^= (_read32(_SECRET, 0) ^ _read32(_SECRET, 4)) + seed
    else:
        state = seed ^ load_word(_SECRET, 56) ^ load_word(_SECRET, 64)
    state = (state ^ state >> u64(33)) * _B2
    state = (state ^ state >> u64(29)) * _B3
    return state ^ state >> u64(32)


@bare_kernel
def _xxh3_each(offsets: Array, data: Array, seed: np.uint64, out: Array) -> None:
    for i in range(len(out)):
        size = offsets[i + 1] - offsets[i]
        if size <= _LONGEST_XXH3:
            out[i] = _xxh3(data, offsets[i], size, seed)


def hash_keys(keys: pa.Array, seed: int) -> Array:
    """The xxh3_64 of each string."""
    offsets, data = buffers.text_buffers(keys)
    out = buffers.empty(len(keys), np.uint64)
    _xxh3_each(offsets, data, u64(seed), out)
    for i in np.flatnonzero(np.diff(offsets) > _LONGEST_XXH3):
        out[i] = xxhash.xxh3_64_intdigest(data[offsets[i] : offsets[i + 1]].data, seed)
    return out


def hash_pairs(firsts: Array, seconds: Array, seed: int) -> Array:
    """The xxh3_64 of each two numbers, as 16 little-endian bytes."""
    pairs = buffers.empty((len(firsts), 2), "<u8")
    pairs[:, 0], pairs[:, 1] = firsts, seconds
    offsets = np.arange(0, pairs.nbytes + 1, 16, dtype=np.int32)
    return hash_keys(buffers.from_text_buffers(offsets, pairs, pa.binary()), seed)
