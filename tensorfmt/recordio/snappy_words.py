"""A Snappy block from 32-bit words, which is what most records and all slot batches are made of.

The library looks for matches at every byte and branches on each one, which on ids and counts goes
wrong about every other word. Whole words need no branch and take a third of the time, for a block
that is a little larger. Any Snappy decoder reads the result:

    literal    a tag with the length less one, then the bytes
    near copy  2 bytes, for 4 to 11 bytes that lie under 2,048 back
    far copy   3 bytes, for up to 64
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import Int, choose, load_u32, store, store_u32
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.kernels.varints import put_varint

BLOCK_BYTES = 1 << 16
_HASH_BITS = 13
_LONGEST = 15  # words in a literal whose length fits its tag

u8, u32, u64 = np.uint8, np.uint32, np.uint64
_Work = tuple[Array, Array, Array, Array]


def pack_blocks(plain: Array, out: Array, gap: int) -> Array:
    """A block for each ``BLOCK_BYTES`` of read-only words, each after a gap; and their ends.

    ``out`` has ``snappy_bound`` room.
    """
    words, seen = BLOCK_BYTES // 4 + 1, np.empty(1 << _HASH_BITS, np.uint16)
    work = seen, np.empty(words, u32), np.empty(words, u32), np.empty(words, u8)
    block_ends = np.empty(-(-len(plain) // BLOCK_BYTES), np.int64)
    _pack_blocks(plain, out, gap, work, block_ends)
    return block_ends


@bare_inline
def _find_distances(plain: Array, seen: Array, distances: Array) -> None:
    """How far back each word's match is, or 0. Going on with the last match comes first."""
    for i in range(len(seen)):
        seen[i] = 0
    source = distances[0] = 0
    for at in range(4, len(plain), 4):
        word = load_u32(plain, at)
        slot = u64(word * 2654435761 & 0xFFFFFFFF) >> u64(32 - _HASH_BITS)
        earlier, seen[slot] = Int(seen[slot]), at
        source = choose(word == load_u32(plain, source), source, earlier)
        distances[u64(at >> 2)] = choose(word == load_u32(plain, source), at - source, 0)
        source += 4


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
def _make_tags(tags: Array, count: int, ends: Array, sizes: Array) -> None:
    """Turns distances into tags, and notes the bytes that each word adds. This vectorises."""
    for i in range(count):
        distance, more = tags[i], u32(ends[i + 1] - u32(i + 1)) % u32(_LONGEST)
        literal = u32(u32(more) << u32(4) | u32(12))
        near = u32(literal - u32(11) | distance >> u32(8) << u32(5) | u32(u8(distance)) << u32(8))
        far = u32(literal | u32(2) | distance << u32(8))
        is_near = (distance < u32(2048)) & (u32(more) < u32(2))
        tags[i] = literal if distance == 0 else near if is_near else far
        tag_size = u8(1) if distance == 0 else u8(2) if is_near else u8(3)
        opens = (ends[i] == u32(i)) | (u32(more) == u32(_LONGEST - 1))
        sizes[i] = (tag_size if opens else u8(0)) + (u8(4) if distance == 0 else u8(0))


@bare_inline
def _pack_block(plain: Array, out: Array, end: int, work: _Work) -> int:
    seen, tags, ends, sizes = work
    end, count = put_varint(out, end, len(plain)), len(plain) // 4
    _find_distances(plain, seen, tags)
    _find_ends(tags, count, ends)
    _make_tags(tags, count, ends, sizes)
    for i in range(count):
        # Both are always written, and what follows covers whichever does not count.
        store(out, end, tags[i])
        store_u32(out, end + (sizes[i] & 3), load_u32(plain, 4 * i))
        end += sizes[i]
    return end


@bare_kernel
def _pack_blocks(plain: Array, out: Array, gap: int, work: _Work, block_ends: Array) -> None:
    end = Int(0)
    for i in range(len(block_ends)):
        block = plain[i * BLOCK_BYTES : (i + 1) * BLOCK_BYTES]
        block_ends[i] = end = _pack_block(block, out, end + gap, work)
