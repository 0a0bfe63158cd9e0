"""TFRecord's framing. There is no magic and no padding. Words are little-endian.

    bytes   field
    0-7     n
    8-11    masked CRC-32C of bytes 0-7
    12-     n bytes, then their masked CRC-32C

Gzip and zlib compress the whole file as one stream.
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import copy, load_i64, load_u32, store_u32
from tensorfmt.kernels.jit import inline, kernel
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.checksums import crc32c_between, crc32c_of_word, length_with, masked
from tensorfmt.recordio.dialect import Claim, Encoded, Scratch
from tensorfmt.recordio.framed import FIRST_DAMAGE, TOO_LONG, WANTS_MORE, Framed, too_few_records
from tensorfmt.recordio.records import PREFIX, byte_view

_HEADER, _FOOTER = 12, 4
_BAD_LENGTH, _BAD_DATA = range(FIRST_DAMAGE, FIRST_DAMAGE + 2)
_CAUSES = {
    _BAD_LENGTH: "a record's length fails its checksum",
    _BAD_DATA: "a record's data fails its checksum",
}


@kernel
def _frame(body: Array, out: Array, starts: Array) -> int:
    at = to = 0
    for i in range(len(starts)):
        if at + PREFIX > len(body) or at + PREFIX + load_u32(body, at) > len(body):
            return -1
        starts[i], size = to, load_u32(body, at)
        at += PREFIX
        store_u32(out, to, size)
        store_u32(out, to + 4, 0)
        store_u32(out, to + 8, masked(crc32c_of_word(size)))
        copy(out, to + _HEADER, body, at, size)
        store_u32(out, to + _HEADER + size, masked(crc32c_between(body, at, at + size, 0)))
        at, to = at + size, to + _HEADER + size + _FOOTER
    return to


@inline
def _is_header(block: Array, at: int) -> bool:
    return bool(masked(crc32c_of_word(load_i64(block, at))) == load_u32(block, at + 8))


@kernel
def _scan(block: Array, starts: Array, offsets: Array) -> tuple[int, int, int]:
    count = at = starts[0] = offsets[0] = 0
    while at + _HEADER <= len(block):
        size = load_i64(block, at)
        if not _is_header(block, at):
            return count, _BAD_LENGTH, 0
        if not 0 <= size <= MAX_RECORD_BYTES:
            return count, TOO_LONG, 0
        end = at + _HEADER + size
        if end + _FOOTER > len(block):
            return count, WANTS_MORE, end + _FOOTER
        if masked(crc32c_between(block, at + _HEADER, end, 0)) != load_u32(block, end):
            return count, _BAD_DATA, 0
        at = end + _FOOTER
        starts[count + 1], offsets[count + 1] = at, offsets[count] + PREFIX + size
        count += 1
    return count, WANTS_MORE, at + _HEADER


@kernel
def _gather(block: Array, starts: Array, offsets: Array, data: Array) -> None:
    for i in range(len(starts) - 1):
        size = offsets[i + 1] - offsets[i] - PREFIX
        store_u32(data, offsets[i], size)
        copy(data, offsets[i] + PREFIX, block, starts[i] + _HEADER, size)


@kernel
def _find_header(block: Array, start: int) -> int:
    for at in range(start, len(block) - _HEADER + 1):
        if load_u32(block, at + 4) == 0 and _is_header(block, at):
            return at
    return -1


class TFRecord(Framed):
    name = "tfrecord"
    compressions = ("none", "gzip", "zlib")
    compresses_whole_file = True
    header_bytes = _HEADER
    causes = _CAUSES

    def encode(self, body: Array, count: int, compression: str, scratch: Scratch) -> Encoded:
        body, starts = byte_view(body), np.empty(count, np.int64)
        out = scratch.take(len(body) + (_HEADER + _FOOTER - PREFIX) * count)
        if (size := _frame(body, out, starts)) < 0:
            raise too_few_records(count)
        return Encoded((out[:size].data,), starts)

    def _find_records(self, block: Array, starts: Array, offsets: Array) -> tuple[int, int, int]:
        return _scan(block, starts, offsets)

    def _copy_records(self, block: Array, starts: Array, offsets: Array, data: Array) -> None:
        _gather(block, starts, offsets, data)

    def find_header(self, block: bytes, start: int) -> int:
        return _find_header(byte_view(block), min(max(start, 0), len(block)))

    def claim(self, head: bytes) -> Claim | None:
        size = int.from_bytes(head[:8], "little")
        if size > MAX_RECORD_BYTES or not any(head[:_HEADER]):
            return None
        return Claim(_HEADER + size + _FOOTER, 1)

    def size_by_checksum(self, head: bytes) -> int:
        """The record's stored size, if it is the length that is damaged and not its checksum."""
        return _HEADER + length_with(int.from_bytes(head[8:_HEADER], "little")) + _FOOTER

    def size_before(self, before: bytes) -> int:
        return int.from_bytes(before[-_HEADER:-4], "little")


TFRECORD = TFRecord()
