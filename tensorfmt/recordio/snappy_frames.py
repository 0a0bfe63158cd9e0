"""Snappy's standard framing.

After the opening, a frame is a type byte (0 compressed, 1 stored), a 3-byte length, the masked
CRC-32C of up to 64 KiB of plain bytes, and the data. The library's frame codec spends much of its
time in a slow CRC and in copies. So stored frames, which floats mostly are, are handled here, and
the library packs and unpacks only raw blocks: one for each frame, or all frames spliced into one.
Blocks of 32-bit words go through ``snappy_words`` instead. As in Snappy's own framing, what
would shrink by less than an eighth is stored.
"""

from collections.abc import Callable, Iterator

import cramjam
import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import copy, load_u32, read_only, store_u32
from tensorfmt.kernels.jit import bare_inline, bare_kernel, kernel
from tensorfmt.kernels.varints import put_varint
from tensorfmt.recordio import snappy_words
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
from tensorfmt.recordio.records import byte_view

OPENING = b"\xff\x06\0\0sNaPpY"
_FIRST = len(OPENING)
_COMPRESSED, _STORED = 0, 1
FRAME_HEADER = 8
_LITERAL = 61 << 2  # Snappy's tag for plain bytes, with their count less one in the next two bytes
FRAME_BYTES = snappy_words.BLOCK_BYTES
_PROBE_BYTES = 1 << 11


@bare_inline
def _declared_size(stored: Array, at: int, end: int) -> int:
    size = 0
    for i in range(min(5, end - at)):
        size |= (int(stored[at + i]) & 127) << 7 * i
        if stored[at + i] < 128:
            return size
    return -1


@bare_inline
def _after_size(stored: Array, at: int) -> int:
    while stored[at] >= 128:
        at += 1
    return at + 1


@kernel
def _survey(stored: Array) -> tuple[int, bool]:
    """The plain size, or -1; and whether all frames hold data."""
    at, total, all_data = _FIRST, 0, True
    while at + 4 <= len(stored):
        kind, end = stored[at], at + 4 + (load_u32(stored, at) >> 8)
        if end > len(stored):
            return -1, False
        if kind <= _STORED:
            at += FRAME_HEADER
            size = _declared_size(stored, at, end) if kind == _COMPRESSED else end - at
            if not 0 <= size <= FRAME_BYTES:
                return -1, False
            total += size
        at, all_data = end, all_data and kind <= _STORED
    return total if at == len(stored) else -1, all_data


@kernel
def _store(body: Array, stored: Array) -> int:
    to = _FIRST
    for at in range(0, len(body), FRAME_BYTES):
        size = min(FRAME_BYTES, len(body) - at)
        store_u32(stored, to, (size + 4) << 8 | _STORED)
        store_u32(stored, to + 4, masked(crc32c_between(body, at, at + size, 0)))
        copy(stored, to + FRAME_HEADER, body, at, size)
        to += FRAME_HEADER + size
    return to


@kernel
def _add_headers(body: Array, stored: Array, block_ends: Array) -> int:
    to = _FIRST
    for i in range(len(block_ends)):
        at, end = i * FRAME_BYTES, min((i + 1) * FRAME_BYTES, len(body))
        store_u32(stored, to, (_FIRST + block_ends[i] - to - 4) << 8 | _COMPRESSED)
        store_u32(stored, to + 4, masked(crc32c_between(body, at, end, 0)))
        to = _FIRST + block_ends[i]
    return to


@bare_kernel
def _unpack_ours(stored: Array, plain: Array, rooms: Array) -> bool:
    """False unless all the surveyed frames are sound, and stored or made of words."""
    at, to = _FIRST, 0
    held, held_plain = stored[:0], plain[:0]  # a block that waits for a second
    while at < len(stored):
        start, end = at + FRAME_HEADER, at + 4 + (load_u32(stored, at) >> 8)
        size = _declared_size(stored, start, end) if stored[at] == _COMPRESSED else end - start
        if stored[at] == _STORED:
            copy(plain, to, stored, start, size)
        else:
            tags, own = stored[_after_size(stored, start) : end], plain[to : to + size]
            if not (len(held) or len(held_plain)):
                held, held_plain = tags, own
            elif snappy_words.unpack_pair(held, held_plain, tags, own, rooms):
                held, held_plain = stored[:0], plain[:0]
            else:
                return False
        at, to = end, to + size
    return snappy_words.unpack_pair(held, held_plain, stored[:0], plain[:0], rooms)


@bare_kernel
def _splice(stored: Array, size: int, block: Array) -> int:
    """Join surveyed frames as one raw block of ``size`` plain bytes, which is never longer."""
    at, to = _FIRST, put_varint(block, 0, size)
    while at < len(stored):
        kind, end = stored[at], at + 4 + (load_u32(stored, at) >> 8)
        at += FRAME_HEADER
        if kind == _COMPRESSED:
            at = _after_size(stored, at)
        elif at < end:
            store_u32(block, to, (end - at - 1) << 8 | _LITERAL)
            to += 3
        copy(block, to, stored, at, end - at)
        at, to = end, to + end - at
    return to


@kernel
def _passes_checksums(stored: Array, plain: Array) -> bool:
    at, to = _FIRST, 0
    while at < len(stored):
        start, end = at + FRAME_HEADER, at + 4 + (load_u32(stored, at) >> 8)
        size = _declared_size(stored, start, end) if stored[at] == _COMPRESSED else end - start
        if masked(crc32c_between(plain, to, to + size, 0)) != load_u32(stored, at + 4):
            return False
        at, to = end, to + size
    return True


def _unpack_spliced(stored: Array, plain: Array) -> None:
    block = columns.empty(len(stored))
    expand(cramjam.snappy.decompress_raw_into, block[: _splice(stored, len(plain), block)], plain)


def _probes(body: Array) -> Iterator[Array]:
    """Words from all over, as a slot batch is one slot after another; then a frame's full reach."""
    if len(body) > FRAME_BYTES:
        step = len(body) // 32 * 4
        yield read_only(body[: 8 * step].reshape(8, step)[:, :_PROBE_BYTES].ravel())
    yield body[-FRAME_BYTES:]


def _library_blocks(plain: Array, out: Array, gap: int) -> Array:
    """Like ``snappy_words.pack_blocks``, for any bytes."""
    ends = [0]
    for at in range(0, len(plain), FRAME_BYTES):
        block, start = plain.data[at : at + FRAME_BYTES], ends[-1] + gap
        ends.append(start + cramjam.snappy.compress_raw_into(block, out.data[start:]))
    return np.array(ends[1:], np.int64)


def _packer(body: Array, room: Array) -> Callable[[Array, Array, int], Array] | None:
    """What packs this body's frames, if that pays. The choice follows from the bytes alone."""
    for probe in _probes(body):
        if (size := cramjam.snappy.compress_raw_into(probe, room)) < len(probe) - len(probe) // 8:
            break
    else:
        return None
    # The library is quick where matches are long.
    if len(body) <= FRAME_BYTES or len(body) % 4 or size < len(probe) // 8:
        return _library_blocks
    allowance = min(size // 3, len(probe) // 8)  # so short a probe overstates the difference
    is_as_good = snappy_words.pack_blocks(probe, room, 0)[0] <= size + allowance
    return snappy_words.pack_blocks if is_as_good else _library_blocks


def _pack(body: Array, scratch: Scratch) -> Array:
    body = byte_view(body)
    stored = scratch.take(snappy_bound(len(body)))
    pack = _packer(body, stored)
    stored[:_FIRST] = np.frombuffer(OPENING, np.uint8)
    if not pack:
        return stored[: _store(body, stored)]
    return stored[: _add_headers(body, stored, pack(body, stored[_FIRST:], FRAME_HEADER))]


def _unpack(stored: Array) -> Array:
    stored = byte_view(stored)
    size, all_data = _survey(stored)
    if size < 0 or stored[:_FIRST].tobytes() != OPENING:
        raise BadBodyError("its frames are malformed")
    plain = room_for(size, stored, MOST_SNAPPY_GROWTH)
    if not all_data:
        return expand(cramjam.snappy.decompress_into, stored, plain)
    room = columns.empty(snappy_words.UNPACKING_ROOM)
    if not _unpack_ours(stored, plain, room):
        _unpack_spliced(stored, plain)
    if not _passes_checksums(stored, read_only(plain)):
        raise BadBodyError("a frame fails its checksum")
    return plain


FRAMED_SNAPPY = Codec("snappy", _pack, _unpack)
