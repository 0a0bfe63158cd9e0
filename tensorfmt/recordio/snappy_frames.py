"""Snappy's standard framing.

After the opening, a frame is a type byte (0 compressed, 1 stored), a 3-byte length, the masked
CRC-32C of up to 64 KiB of plain bytes, and the data. Floats seldom compress, and on stored frames
the library spends its time in a slow CRC. So bodies of stored frames alone are handled here.
"""

import cramjam
import numpy as np

from tensorfmt.columns import Array
from tensorfmt.jit import inline, kernel
from tensorfmt.machine import copy, load_u32, read_only, store_u32
from tensorfmt.recordio.checksums import crc32c_between, masked
from tensorfmt.recordio.compression import (
    MOST_SNAPPY_GROWTH,
    BadBodyError,
    Codec,
    expand,
    room_for,
    snappy_bound,
)
from tensorfmt.recordio.dialect import Scratch

_OPENING = b"\xff\x06\0\0sNaPpY"
_FIRST = len(_OPENING)
_COMPRESSED, _STORED = 0, 1
_HEADER = 8
_FRAME_BYTES = 1 << 16
_PROBE_BYTES = 1 << 13


@inline
def _declared_size(stored: Array, at: int, end: int) -> int:
    size = 0
    for i in range(min(5, end - at)):
        size |= (int(stored[at + i]) & 127) << 7 * i
        if stored[at + i] < 128:
            return size
    return -1


@kernel
def _survey(stored: Array) -> tuple[int, bool]:
    """The plain size, or -1, and whether every frame is a stored one."""
    at, total, all_stored = _FIRST, 0, True
    while at + 4 <= len(stored):
        kind, end = stored[at], at + 4 + (load_u32(stored, at) >> 8)
        if end > len(stored):
            return -1, False
        if kind <= _STORED:
            at += _HEADER
            size = _declared_size(stored, at, end) if kind == _COMPRESSED else end - at
            if not 0 <= size <= _FRAME_BYTES:
                return -1, False
            total += size
        at, all_stored = end, all_stored and kind == _STORED
    return total if at == len(stored) else -1, all_stored


@kernel
def _store(body: Array, stored: Array) -> int:
    to = _FIRST
    for at in range(0, len(body), _FRAME_BYTES):
        size = min(_FRAME_BYTES, len(body) - at)
        store_u32(stored, to, (size + 4) << 8 | _STORED)
        store_u32(stored, to + 4, masked(crc32c_between(body, at, at + size, 0)))
        copy(stored, to + _HEADER, body, at, size)
        to += _HEADER + size
    return to


@kernel
def _unstore(stored: Array, plain: Array) -> bool:
    at, to = _FIRST, 0
    while at < len(stored):
        size, checksum = (load_u32(stored, at) >> 8) - 4, load_u32(stored, at + 4)
        at += _HEADER
        if masked(crc32c_between(stored, at, at + size, 0)) != checksum:
            return False
        copy(plain, to, stored, at, size)
        at, to = at + size, to + size
    return True


def _shrinks(plain: Array, room: Array) -> bool:
    return bool(cramjam.snappy.compress_raw_into(plain, room) < len(plain) - len(plain) // 16)


def _pack(body: Array, scratch: Scratch) -> Array:
    stored = scratch.take(snappy_bound(len(body)))
    if _shrinks(body[-_PROBE_BYTES:], stored) or _shrinks(body, stored):
        return stored[: cramjam.snappy.compress_into(body, stored)]
    stored[:_FIRST] = np.frombuffer(_OPENING, np.uint8)
    return stored[: _store(read_only(body), stored)]


def _unpack(stored: Array) -> Array:
    size, all_stored = _survey(stored)
    if size < 0 or stored[:_FIRST].tobytes() != _OPENING:
        raise BadBodyError("its frames are malformed")
    plain = room_for(size, stored, MOST_SNAPPY_GROWTH)
    if not all_stored:
        return expand(cramjam.snappy.decompress_into, stored, plain)
    if not _unstore(stored, plain):
        raise BadBodyError("a frame fails its checksum")
    return plain


FRAMED_SNAPPY = Codec("snappy", _pack, _unpack)
