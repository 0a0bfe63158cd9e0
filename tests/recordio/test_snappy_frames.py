"""Snappy's framing, against the library's own frame codec."""

import random
from contextlib import suppress

import cramjam
import numba
import numpy as np
import pytest
import xxhash

from tensorfmt.recordio import snappy_frames
from tensorfmt.recordio.compression import BadBodyError, snappy_bound
from tensorfmt.recordio.dialect import Scratch
from tensorfmt.recordio.snappy_frames import FRAMED_SNAPPY
from tensorfmt.recordio.snappy_words import UNPACKING_ROOM, pack_blocks, unpack_pair
from tests.recordio.files import flipped

NOISE = random.Random(0).randbytes(1 << 16)
OPENING = b"\xff\x06\0\0sNaPpY"
EMPTY_STORED = b"\1\4\0\0\xd8\xea\x82\xa2"
PADDING = b"\xfe\2\0\0\0\0"


def frames(plain):
    return bytes(cramjam.snappy.compress(plain))[len(OPENING) :]


def unpack(stored):
    return FRAMED_SNAPPY.unpack(np.frombuffer(stored, np.uint8)).tobytes()


@pytest.mark.parametrize("between", [b"", EMPTY_STORED, PADDING, OPENING])
def test_frames_of_every_kind_and_size_mix(between):
    parts = [NOISE, bytes(70_000), b"x", b"ab" * 50, NOISE[:300], bytes(128)]
    assert unpack(OPENING + between.join(map(frames, parts))) == b"".join(parts)


def test_a_flip_or_a_cut_never_gives_other_bytes():
    parts = [b"ab" * 100, NOISE[:20], bytes(300)]
    stored = OPENING + b"".join(map(frames, parts))
    for at in range(len(stored)):
        for damaged in (stored[:at], *(flipped(stored, at, 1 << bit) for bit in range(7))):
            with suppress(BadBodyError):
                assert unpack(damaged) in [b"".join(parts[:count]) for count in range(4)]


def pack(plain):
    return FRAMED_SNAPPY.pack(np.frombuffer(plain, np.uint8), Scratch()).tobytes()


@pytest.mark.parametrize("seed", range(40))
def test_the_library_reads_any_block_of_words(seed):
    rng = np.random.default_rng(seed)
    count = [1, 2, 15, 16, 17, 31, 32, 33, 1 << 14][seed] if seed < 9 else rng.integers(1, 1 << 14)
    values = rng.integers(0, 2**32, 4 ** rng.integers(0, 9), np.uint32)
    words = np.repeat(rng.choice(values, count), rng.geometric(rng.uniform(0.05, 1), count))
    plain = np.resize(words[: rng.integers(1, count + 1)], count).tobytes()
    room = np.full(snappy_bound(len(plain)) + 1, 7, np.uint8)
    (size,) = pack_blocks(np.frombuffer(plain, np.uint8), room[:-1], 0)
    assert bytes(cramjam.snappy.decompress_raw(room[:size])) == plain
    assert room[-1] == 7
    assert as_words(after_size(room[:size].tobytes()), len(plain)) == plain


def after_size(block):
    return block[next(at for at, byte in enumerate(block) if byte < 128) + 1 :]


def as_words(tags, size):
    """What our own decoder makes of a block, or None if it leaves that to the library."""
    plains, room = np.full((2, size + 64), 7, np.uint8), np.full(UNPACKING_ROOM + 64, 7, np.uint8)
    is_ours = _twice(np.frombuffer(tags, np.uint8), plains[0, :size], plains[1, :size], room[:-64])
    assert set(plains[:, size:].flat) == set(room[-64:]) == {7}
    assert not is_ours or (plains[0] == plains[1]).all()
    return plains[0, :size].tobytes() if is_ours else None


@numba.njit(_nrt=False)
def _twice(tags, first, second, room):
    return unpack_pair(tags, first, tags, second, room)


def random_tags(rng):
    """Mostly of whole words, at any distance, and now and then out of reach."""
    tags, size = b"", 0
    for _ in range(rng.randint(1, 12)):
        length = 4 * rng.randint(1, 16) if rng.random() < 0.97 else rng.randint(1, 64)
        distance = rng.choice([4, 8, rng.randint(0, size + 1), rng.randint(0, 17)])
        if not size or (rng.random() < 0.3 and length <= 60):
            tags += bytes([min(length, 60) - 1 << 2]) + rng.randbytes(length := min(length, 60))
        elif 4 <= length < 12:
            tags += bytes([1 | length - 4 << 2 | distance >> 8 << 5, distance & 255])
        else:
            tags += bytes([2 | length - 1 << 2]) + distance.to_bytes(2, "little")
        size += length
    return tags, size


def test_our_decoder_agrees_with_the_library_or_leaves_the_block_to_it():
    rng, agreed = random.Random(0), 0
    for _ in range(4000):
        tags, size = random_tags(rng)
        if rng.random() < 0.3:
            damaged = flipped(tags, rng.randrange(len(tags)), 1 << rng.randrange(8))
            tags = rng.choice([damaged, tags[:-1], tags + b"\0"])
        if (plain := as_words(tags, size)) is not None:
            stated = bytes([size & 127 | 128, size >> 7] if size > 127 else [size])
            assert bytes(cramjam.snappy.decompress_raw(stated + tags)) == plain
            agreed += 1
    assert agreed > 500


def bodies():
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 10**6, 1000, "i4")[rng.zipf(1.3, 100_000) % 1000].tobytes()
    pixels = rng.integers(0, 256, 100_000, "u1") * (rng.random(100_000) < 0.2)
    text = b" ".join(b"word%d" % n for n in rng.zipf(1.5, 60_000))[:300_000]
    yield from (ids, ids[:-1], ids[1:-3], pixels.tobytes(), pixels.astype("f4").tobytes())
    yield (rng.zipf(1.2, 100_000) % 10**6).astype("i4").tobytes()
    yield from (text + ids[:20_000], bytes(300_000), NOISE[:9000] * 30, NOISE * 2 + bytes(1 << 16))


@pytest.mark.parametrize("plain", list(bodies()), ids=len)
def test_every_body_packs_about_as_well_as_by_the_library(plain):
    stored = pack(plain)
    assert bytes(cramjam.snappy.decompress(stored)) == unpack(stored) == plain
    assert len(stored) < len(frames(plain)) + len(plain) // 10


@pytest.mark.parametrize("frames_of_words", [2, 3, 4])
def test_our_own_frames_need_no_library(frames_of_words, monkeypatch):
    plain = next(bodies())[: (frames_of_words << 16) - 400]
    stored = pack(plain)
    monkeypatch.setattr(snappy_frames, "_unpack_spliced", None)
    assert unpack(stored) == plain


def test_words_pack_to_the_same_bytes_on_every_machine():
    """Whoever changes these bytes must raise ENCODER_REVISION."""
    words = np.arange(50_000, dtype="<u8") ** 3 % 1009 % 97
    assert xxhash.xxh3_64_hexdigest(pack(words.astype("<u4").tobytes())) == "7775aab63954e856"
