"""The dialect of Paddle Fluid's C++ classes.

    bytes   field
    0-3     magic, 04 03 02 01
    4-7     record count
    8-11    CRC-32 of the stored body
    12-15   compressor: 0 none, 1 Snappy in snappystream's framing
    16-19   stored size of the body

A chunk closes on reaching a record count. A Snappy body is ``snappy\\0`` and then blocks of up to
32 KiB of plain bytes: a type byte (1 compressed, 0 stored), the data's size as a big-endian
``u16``, the masked CRC-32C of the plain bytes as a big-endian ``u32``, and the data.
"""

import struct
from collections.abc import Iterator

import cramjam

from tensorfmt.columns import Array
from tensorfmt.recordio.checksums import crc32, masked_crc32c
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.compression import (
    MOST_SNAPPY_GROWTH,
    NONE,
    BadBodyError,
    Codec,
    declared_snappy_size,
    expand,
    room_for,
    snappy_bound,
)
from tensorfmt.recordio.dialect import Scratch

OPENING = b"snappy\0"
_BLOCK = struct.Struct(">BHI")
_BLOCK_BYTES = 1 << 15


def _pack(body: Array, scratch: Scratch) -> Array:
    stored = scratch.take(snappy_bound(len(body)))
    at = len(OPENING)
    stored.data[:at] = OPENING
    for start in range(0, len(body), _BLOCK_BYTES):
        plain, data = body[start : start + _BLOCK_BYTES], stored[at + _BLOCK.size :]
        size = cramjam.snappy.compress_raw_into(plain, data)
        if not (compressed := size < len(plain)):
            size = len(plain)
            data[:size] = plain
        _BLOCK.pack_into(stored.data, at, compressed, size, masked_crc32c(plain))
        at += _BLOCK.size + size
    return stored[:at]


def _blocks(stored: Array) -> Iterator[tuple[int, Array, int, int]]:
    """Each block's type, data, plain size and checksum."""
    at = len(OPENING)
    if stored[:at].tobytes() != OPENING:
        raise BadBodyError("its opening is missing")
    while at < len(stored):
        if at + _BLOCK.size > len(stored):
            raise BadBodyError("a block's header is incomplete")
        kind, size, checksum = _BLOCK.unpack_from(stored.data, at)
        at += _BLOCK.size + size
        if kind > 1 or at > len(stored):
            raise BadBodyError("a block is malformed")
        data = stored[at - size : at]
        yield kind, data, declared_snappy_size(data) if kind else size, checksum


def _unpack(stored: Array) -> Array:
    body = room_for(sum(block[2] for block in _blocks(stored)), stored, MOST_SNAPPY_GROWTH)
    at = 0
    for compressed, data, size, checksum in _blocks(stored):
        plain = body[at : at + size]
        if compressed:
            expand(cramjam.snappy.decompress_raw_into, data, plain)
        else:
            plain[:] = data
        if masked_crc32c(plain) != checksum:
            raise BadBodyError("a block fails its checksum")
        at += size
    return body


FLUID = Chunked(
    "fluid",
    ("records", "checksum", "compressor", "size"),
    crc32,
    {1: Codec("snappy", _pack, _unpack), 0: NONE},
    chunk_records=1000,
)
