"""xxHash over whole columns. The library hashes one value a call, which is too slow for cells."""

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.jit import inline, kernel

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
_LONGEST_XXH3 = 128  # longer keys are rare, and go to the library


@inline
def _read32(data: Array, at: int) -> np.uint64:
    i = u64(at)
    low = u64(data[i]) | u64(data[i + u64(1)]) << u64(8)
    return low | u64(data[i + u64(2)]) << u64(16) | u64(data[i + u64(3)]) << u64(24)


@inline
def _read64(data: Array, at: int) -> np.uint64:
    return _read32(data, at) | _read32(data, at + 4) << u64(32)


@inline
def _rotate32(value: np.uint32, bits: int) -> np.uint32:
    return u32(u32(value) << u32(bits) | u32(value) >> u32(32 - bits))


@inline
def _lane(state: np.uint32, data: Array, at: int) -> np.uint32:
    return u32(_rotate32(u32(state + u32(_read32(data, at)) * _A2), 13) * _A1)


@inline
def _xxh32(data: Array, length: int) -> np.uint32:
    at, state = 0, _A5
    if length >= 16:
        a, b, c, d = u32(_A1 + _A2), _A2, u32(0), u32(u32(0) - _A1)
        while at + 16 <= length:
            a, b = _lane(a, data, at), _lane(b, data, at + 4)
            c, d = _lane(c, data, at + 8), _lane(d, data, at + 12)
            at += 16
        state = u32(_rotate32(a, 1) + _rotate32(b, 7) + _rotate32(c, 12) + _rotate32(d, 18))
    state = u32(state + u32(length))
    while at + 4 <= length:
        state = u32(_rotate32(u32(state + u32(_read32(data, at)) * _A3), 17) * _A4)
        at += 4
    while at < length:
        state = u32(_rotate32(u32(state + u32(data[u64(at)]) * _A5), 11) * _A1)
        at += 1
    state = u32((state ^ state >> u32(15)) * _A2)
    state = u32((state ^ state >> u32(13)) * _A3)
    return u32(state ^ state >> u32(16))


@kernel
def _salted_xxh32(
    offsets: Array, data: Array, salts: Array, salt_sizes: Array, modulus: int, out: Array
) -> None:
    column = 0
    for i in range(len(out)):
        start, size, salt_size = offsets[i], offsets[i + 1] - offsets[i], salt_sizes[column]
        key = salts[column]  # the salt, then room for the longest cell
        for j in range(size):
            key[u64(salt_size + j)] = data[u64(start + j)]
        hashed = _xxh32(key, salt_size + size)
        out[i] = hashed % u32(modulus) if modulus <= 0xFFFFFFFF else hashed
        column = column + 1 if column + 1 < len(salt_sizes) else 0


def hash_cells(cells: pa.Array, salts: list[bytes], modulus: int) -> Array:
    """``xxh32(salt + cell) % modulus`` as uint32, with the salts taken in turn."""
    offsets, data = columns.text_buffers(cells)
    out = columns.empty(len(cells), np.uint32)
    if len(cells):
        sizes = np.array([len(salt) for salt in salts])
        keys = np.zeros((len(salts), sizes.max() + np.diff(offsets).max()), np.uint8)
        for key, salt in zip(keys, salts, strict=True):
            key[: len(salt)] = np.frombuffer(salt, np.uint8)
        _salted_xxh32(offsets, data, keys, sizes, modulus, out)
    return out


@inline
def _fold(a: np.uint64, b: np.uint64) -> np.uint64:
    """The two halves of the 128-bit product, xored."""
    a_low, a_high, b_low, b_high = a & _LOW, a >> u64(32), b & _LOW, b >> u64(32)
    cross = (a_low * b_low >> u64(32)) + (a_high * b_low & _LOW) + a_low * b_high
    return a * b ^ (a_high * b_low >> u64(32)) + (cross >> u64(32)) + a_high * b_high


@inline
def _reverse_bytes(value: np.uint64) -> np.uint64:
    result = u64(0)
    for i in range(8):
        result = result << u64(8) | value >> u64(8 * i) & u64(255)
    return result


@inline
def _settle(state: np.uint64) -> np.uint64:
    state = (state ^ state >> u64(37)) * _M1
    return state ^ state >> u64(32)


@inline
def _mix16(data: Array, at: int, secret_at: int, seed: np.uint64) -> np.uint64:
    low = _read64(data, at) ^ _read64(_SECRET, secret_at) + seed
    return _fold(low, _read64(data, at + 8) ^ _read64(_SECRET, secret_at + 8) - seed)


@inline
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
        low = _read64(data, at) ^ (_read64(_SECRET, 24) ^ _read64(_SECRET, 32)) + seed
        high = _read64(data, end - 8) ^ (_read64(_SECRET, 40) ^ _read64(_SECRET, 48)) - seed
        return _settle(u64(size) + _reverse_bytes(low) + high + _fold(low, high))
    if size > 3:
        seed ^= _reverse_bytes(seed & _LOW)
        state = _read32(data, end - 4) + (_read32(data, at) << u64(32))
        state ^= (_read64(_SECRET, 8) ^ _read64(_SECRET, 16)) - seed
        state ^= (state << u64(49) | state >> u64(15)) ^ (state << u64(24) | state >> u64(40))
        state *= _M2
        state = (state ^ (state >> u64(35)) + u64(size)) * _M2
        return state ^ state >> u64(28)
    if size:
        state = u64(data[at]) << u64(16) | u64(data[at + size // 2]) << u64(24)
        state |= u64(data[end - 1]) | u64(size) << u64(8)
        state ^= (_read32(_SECRET, 0) ^ _read32(_SECRET, 4)) + seed
    else:
        state = seed ^ _read64(_SECRET, 56) ^ _read64(_SECRET, 64)
    state = (state ^ state >> u64(33)) * _B2
    state = (state ^ state >> u64(29)) * _B3
    return state ^ state >> u64(32)


@kernel
def _xxh3_each(offsets: Array, data: Array, seed: np.uint64, out: Array) -> None:
    for i in range(len(out)):
        size = offsets[i + 1] - offsets[i]
        if size <= _LONGEST_XXH3:
            out[i] = _xxh3(data, offsets[i], size, seed)


def hash_keys(keys: pa.Array, seed: int) -> Array:
    """The xxh3_64 of each string."""
    offsets, data = columns.text_buffers(keys)
    out = columns.empty(len(keys), np.uint64)
    _xxh3_each(offsets, data, u64(seed), out)
    for i in np.flatnonzero(np.diff(offsets) > _LONGEST_XXH3):
        out[i] = xxhash.xxh3_64_intdigest(data[offsets[i] : offsets[i + 1]].data, seed)
    return out


def hash_pairs(firsts: Array, seconds: Array, seed: int) -> Array:
    """The xxh3_64 of each two numbers, as 16 little-endian bytes."""
    pairs = columns.empty((len(firsts), 2), "<u8")
    pairs[:, 0], pairs[:, 1] = firsts, seconds
    offsets = np.arange(0, pairs.nbytes + 1, 16, dtype=np.int32)
    return hash_keys(columns.from_text_buffers(offsets, pairs, pa.binary()), seed)
