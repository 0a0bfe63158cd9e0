"""Snappy blocks of 32-bit words, which is what most records and all slot batches are made of.

The library looks for matches at every byte and branches on each one, which on ids and counts goes
wrong about every other word. Whole words need no branch and take a third of the time, for a block
that is a little larger. Any Snappy decoder reads the result, and ours does so without a branch:

    literal    a tag with the length less one, then the bytes
    near copy  2 bytes, for 4 to 11 bytes that lie under 2,048 back
    far copy   3 bytes, for up to 64
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import (
    Int,
    choose,
    copy,
    load_i64,
    load_u32,
    move_four_words,
    store,
    store_u32,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.varints import put_varint

BLOCK_BYTES = 1 << 16
_HASH_BITS = 13
_LONGEST = 15  # words in a literal whose length fits its tag

_REACH = 64  # how far past its place a tag may read and write
_PLAIN_AT = 2 * BLOCK_BYTES  # in the room for unpacking, where the block itself comes first
_ROOM = _ASTRAY = _PLAIN_AT + BLOCK_BYTES + _REACH
UNPACKING_ROOM = 2 * _ROOM

u8, u32, u64 = np.uint8, np.uint32, np.uint64
_Work = tuple[Array, Array, Array]


def pack_blocks(plain: Array, out: Array, gap: int) -> Array:
    """A block for each ``BLOCK_BYTES`` of read-only words, each after a gap; and their ends.

    ``out`` has ``snappy_bound`` room.
    """
    words = BLOCK_BYTES // 4 + 8
    seen, distances = np.empty((2, 1 << _HASH_BITS), np.uint16), np.empty((2, words), u32)
    work = np.empty(words, u32), np.empty(2 * words, u32), np.empty(words, u8)
    block_ends = np.empty(-(-len(plain) // BLOCK_BYTES), np.int64)
    _pack_blocks(plain, out, gap, seen, distances, work, block_ends)
    return block_ends


@bare_inline
def _match(plain: Array, at: int, source: int, seen: Array, distances: Array) -> int:
    """Note how far back a word's match is, or 0. Going on from ``source`` comes first."""
    word = load_u32(plain, at)
    slot = u64(word * 2654435761 & 0xFFFFFFFF) >> u64(32 - _HASH_BITS)
    earlier, seen[slot] = Int(seen[slot]), at
    source = choose(word == load_u32(plain, source), source, earlier)
    distances[u64(at >> 2)] = choose(word == load_u32(plain, source), at - source, 0)
    return Int(source + 4)


@bare_inline
def _find_distances(plain: Array, seen: Array, distances: Array) -> None:
    """For the first two blocks side by side, since each word must wait for the one before it."""
    first, second = plain[:BLOCK_BYTES], plain[BLOCK_BYTES : 2 * BLOCK_BYTES]
    for i in range(seen.shape[1]):
        seen[0, i] = seen[1, i] = 0
    in_first = in_second = distances[0, 0] = distances[1, 0] = 0
    for at in range(4, len(first), 4):
        in_first = _match(first, at, in_first, seen[0], distances[0])
        if at < len(second):
            in_second = _match(second, at, in_second, seen[1], distances[1])


@bare_inline
def _find_ends(distances: Array, count: int, ends: Array) -> None:
    """``ends[i + 1]`` is where the stretch of equal distances that holds word ``i`` ends."""
    end, later = count, -1
    for i in range(count, 0, -1):
        distance = Int(distances[u64(i - 1)])
        ends[u64(i)] = end = choose(distance == later, end, i)
        later = distance
    ends[0] = 0


@bare_inline
def _spell(plain: Array, distances: Array, ends: Array, spelled: Array, sizes: Array) -> None:
    """The bytes that each word adds to the block, and how many they are. This vectorises."""
    for i in range(len(plain) // 4):
        distance, more = distances[i], u32(ends[i + 1] - u32(i + 1)) % u32(_LONGEST)
        literal = u32(u32(more) << u32(4) | u32(12))
        near = u32(literal - u32(11) | distance >> u32(8) << u32(5) | u32(u8(distance)) << u32(8))
        far = u32(literal | u32(2) | distance << u32(8))
        is_near = (distance < u32(2048)) & (u32(more) < u32(2))
        opens = (ends[i] == u32(i)) | (u32(more) == u32(_LONGEST - 1))
        word = u32(load_u32(plain, 4 * i))
        literal = u32(literal | word << u32(8)) if opens else word
        spelled[2 * i] = literal if distance == 0 else near if is_near else far
        spelled[2 * i + 1] = word >> u32(24)
        tag_size = u8(1) if distance == 0 else u8(2) if is_near else u8(3)
        sizes[i] = (tag_size if opens else u8(0)) + (u8(4) if distance == 0 else u8(0))


@bare_inline
def _pack_block(plain: Array, distances: Array, out: Array, end: int, work: _Work) -> int:
    ends, spelled, sizes = work
    end, count = put_varint(out, end, len(plain)), len(plain) // 4
    _find_ends(distances, count, ends)
    _spell(plain, distances, ends, spelled, sizes)
    # Eight bytes are always written, and what follows covers those that do not count. Some CPUs
    # hold a load back until they know where earlier stores go, so sizes are loaded in eights.
    store(sizes, count, Int(0))
    for first in range(0, count, 8):
        eight = load_i64(sizes, first)
        for i in range(8):
            store(out, end, load_i64(spelled, 8 * (first + i)))
            end += eight >> 8 * i & 0xFF
    return end


@bare_kernel
def _pack_blocks(
    plain: Array,
    out: Array,
    gap: int,
    seen: Array,
    distances: Array,
    work: _Work,
    block_ends: Array,
) -> None:
    end = Int(0)
    for i in range(len(block_ends)):
        rest = plain[i * BLOCK_BYTES :]
        if i % 2 == 0:
            _find_distances(rest, seen, distances)
        end = _pack_block(rest[:BLOCK_BYTES], distances[i % 2], out, end + gap, work)
        block_ends[i] = end


def _tag_meanings() -> Array:
    """For each tag: the bytes that it gives, the mask and the high bits of a copy's distance, and
    the least distance at which a copy does not overlap. A tag for no whole words has none."""
    tags = np.arange(256)
    kinds, stated = tags & 3, tags >> 2
    sizes = np.where(kinds == 1, stated % 8 + 4, stated + 1)
    masks, highs = np.array([0, 0xFF, 0xFFFF, 0])[kinds], (kinds == 1) * (tags >> 5 << 8)
    is_ours = (kinds < 3) & (sizes % 4 == 0) & (sizes <= 4 * _LONGEST)
    meanings = np.stack([sizes, masks, highs, sizes * (kinds > 0)], axis=1)
    return np.where(is_ours[:, None], meanings, [0, 0, 0, 1]).astype(np.uint16)


_MEANINGS = _tag_meanings()


@bare_inline
def _follow_tag(room: Array, at: int, to: int) -> tuple[int, int]:
    """The next tag's place, and the end of the plain bytes; or ``_ASTRAY`` for both."""
    word = load_u32(room, at)
    tag, kind = u64(word & 0xFF), word & 3
    size, least = Int(_MEANINGS[tag, 0]), Int(_MEANINGS[tag, 3])
    distance = word >> 8 & _MEANINGS[tag, 1] | _MEANINGS[tag, 2]
    if to - distance < _PLAIN_AT:
        return _ASTRAY, _ASTRAY
    if choose(distance == 4, _REACH, distance) >= least:
        source = choose(kind == 0, at + 1, to - distance)
        move_four_words(room, to, source, distance == 4)
        if size > 16:
            for i in range(16, _REACH, 16):
                move_four_words(room, to + i, source + i, distance == 4)
    elif distance > 4:  # it repeats several words, which is rare
        for i in range(to, to + size, 4):
            store_u32(room, i, load_u32(room, i - distance))
    else:
        return _ASTRAY, _ASTRAY
    return at + choose(kind == 0, Int(tag >> u64(2)) + 2, kind + 1), to + size


@bare_inline
def _finish(tags: Array, plain: Array, room: Array, at: int, to: int) -> bool:
    while (at < len(tags)) & (to < _PLAIN_AT + len(plain)):
        at, to = _follow_tag(room, at, to)
    copy(plain, 0, room, _PLAIN_AT, len(plain))
    return (at == len(tags)) & (to == _PLAIN_AT + len(plain))


@bare_inline
def unpack_pair(tags: Array, plain: Array, tags_2: Array, plain_2: Array, rooms: Array) -> bool:
    """Fill both from blocks that lack their sizes. False unless those are sound and all words.

    They go side by side, since each tag must wait for the one before it. A block and its plain
    bytes share a room, so that literals and copies take the same steps.
    """
    if (
        max(len(tags), len(tags_2)) > _PLAIN_AT - _REACH
        or max(len(plain), len(plain_2)) > BLOCK_BYTES
    ):
        return False
    room, room_2 = rooms[:_ROOM], rooms[_ROOM:]
    copy(room, 0, tags, 0, len(tags))
    copy(room_2, 0, tags_2, 0, len(tags_2))
    at = at_2 = Int(0)
    to = to_2 = Int(_PLAIN_AT)
    end, end_2 = _PLAIN_AT + len(plain), _PLAIN_AT + len(plain_2)
    while (at < len(tags)) & (to < end) & (at_2 < len(tags_2)) & (to_2 < end_2):
        at, to = _follow_tag(room, at, to)
        at_2, to_2 = _follow_tag(room_2, at_2, to_2)
    return _finish(tags, plain, room, at, to) and _finish(tags_2, plain_2, room_2, at_2, to_2)
