"""The library codecs for a chunk's body. Each checks a declared size before allocating it."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import cramjam
import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.limits import MAX_CHUNK_BYTES
from tensorfmt.recordio.dialect import Scratch

# ISA-L deflates faster, but picks its hash and its matcher by the CPU, so its bytes vary.
DEFLATE_LEVEL = 1
WINDOW_BITS = {"gzip": 31, "zlib": 15}
MOST_SNAPPY_GROWTH = 22  # a copy of 3 bytes yields up to 64
MOST_DEFLATE_GROWTH = 1032


class BadBodyError(Exception):
    """A body that cannot be decompressed. The dialect adds the file and the offset."""


class Codec(NamedTuple):
    name: str
    pack: Callable[[Array, Scratch], Array]
    unpack: Callable[[Array], Array]


def room_for(size: int, stored: Array, most_growth: int) -> Array:
    """Memory for the ``size`` plain bytes that ``stored`` declares."""
    if size > len(stored) * most_growth:
        raise BadBodyError(f"{len(stored):,} bytes cannot expand to the {size:,} they declare")
    if size > MAX_CHUNK_BYTES:
        raise BadBodyError(f"it expands to {size:,} bytes, over the limit of {MAX_CHUNK_BYTES:,}")
    return columns.empty(size)


def expand(decompress_into: Callable[[Array, Array], int], stored: Array, plain: Array) -> Array:
    try:
        size = decompress_into(stored, plain)
    except (cramjam.DecompressionError, OSError) as failure:
        raise BadBodyError(str(failure)) from None
    if size != len(plain):
        raise BadBodyError(f"it declares {len(plain):,} plain bytes but holds {size:,}")
    return plain


def snappy_bound(size: int) -> int:
    """The most that ``size`` bytes can take as Snappy, with any framing."""
    return size + size // 5 + 64


def _pack_raw_snappy(body: Array, scratch: Scratch) -> Array:
    stored = scratch.take(snappy_bound(len(body)))
    return stored[: cramjam.snappy.compress_raw_into(body, stored)]


def declared_snappy_size(block: Array) -> int:
    try:
        return int(cramjam.snappy.decompress_raw_len(block))
    except cramjam.DecompressionError as failure:
        raise BadBodyError(str(failure)) from None


def _unpack_raw_snappy(stored: Array) -> Array:
    plain = room_for(declared_snappy_size(stored), stored, MOST_SNAPPY_GROWTH)
    return expand(cramjam.snappy.decompress_raw_into, stored, plain)


def _pack_gzip(body: Array, scratch: Scratch) -> Array:
    return np.frombuffer(zlib.compress(body.data, DEFLATE_LEVEL, WINDOW_BITS["gzip"]), np.uint8)


def _unpack_gzip(stored: Array) -> Array:
    plain = room_for(int.from_bytes(stored[-4:].data, "little"), stored, MOST_DEFLATE_GROWTH)
    return expand(cramjam.gzip.decompress_into, stored, plain)


NONE = Codec("none", lambda body, scratch: body, lambda stored: stored)
RAW_SNAPPY = Codec("snappy", _pack_raw_snappy, _unpack_raw_snappy)
GZIP = Codec("gzip", _pack_gzip, _unpack_gzip)
