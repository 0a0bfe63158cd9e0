"""Snappy's framing, against the library's own frame codec."""

import random
from contextlib import suppress

import cramjam
import numpy as np
import pytest

from tensorfmt.recordio.compression import BadBodyError
from tensorfmt.recordio.snappy_frames import FRAMED_SNAPPY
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
