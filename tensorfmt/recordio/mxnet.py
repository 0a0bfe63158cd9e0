"""MXNet's framing, and SageMaker's variant of it. There is no checksum and no compression.

A record is one or more parts. Words are little-endian.

    bytes   field
    0-3     magic, 0xced7230a
    4-7     top 3 bits: 0 a whole record, 1 its first part, 2 a middle one, 3 the last
            low 29 bits: n
    8-      n bytes, then zeros up to a multiple of 4

``mxnet`` splits a record wherever the magic stands in it at a multiple of 4, drops those bytes,
and puts them back on reading. ``sagemaker`` never splits, and joins parts with nothing between.
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import copy, load_u32, store_u32
from tensorfmt.kernels.jit import inline, kernel
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.dialect import Claim, Encoded, Scratch
from tensorfmt.recordio.framed import FIRST_DAMAGE, TOO_LONG, WANTS_MORE, Framed, too_few_records
from tensorfmt.recordio.records import PREFIX, byte_view

_MAGIC = 0xCED7230A
MAGIC = _MAGIC.to_bytes(4, "little")
_HEADER = 8
_LENGTH = (1 << 29) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_NO_MAGIC, _OUT_OF_ORDER, _BAD_PADDING, _ODD_SPLIT, _SWALLOWED = range(
    FIRST_DAMAGE, FIRST_DAMAGE + 5
)


@inline
def _put_part(out: Array, to: int, flag: int, body: Array, at: int, end: int) -> int:
    stop = to + _HEADER + ((end - at + 3) & ~3)
    store_u32(out, stop - 4, 0)  # the padding
    store_u32(out, to, _MAGIC)
    store_u32(out, to + 4, flag << 29 | (end - at))
    copy(out, to + _HEADER, body, at, end - at)
    return stop


@inline
def _holds_magic(data: Array, at: int, end: int) -> bool:
    found = 0
    for word in range((end - at) >> 2):  # without a branch, so that it vectorises
        found += load_u32(data, at + 4 * word) == _MAGIC
    return found > 0


@inline
def _ends_in_parts(block: Array, at: int, end: int) -> bool:
    """Whether whole parts fill the end of a payload, as when a damaged length swallows them."""
    if not _holds_magic(block, at, end):
        return False
    while load_u32(block, at) != _MAGIC:
        at += 4
    while at + _HEADER <= end and load_u32(block, at) == _MAGIC:
        at += _HEADER + (((load_u32(block, at + 4) & _LENGTH) + 3) & ~3)
    return at == end


@kernel
def _frame(body: Array, splits: bool, out: Array, starts: Array) -> int:
    end = to = 0
    for i in range(len(starts)):
        starts[i] = to
        at = first = end + PREFIX
        if first > len(body) or first + load_u32(body, end) > len(body):
            return -1
        end = first + load_u32(body, end)
        magics = splits and _holds_magic(body, first, end)
        if magics:
            for word in range(first, end - 3, 4):
                if load_u32(body, word) == _MAGIC:
                    to = _put_part(out, to, _FIRST if at == first else _MIDDLE, body, at, word)
                    at = word + 4
        to = _put_part(out, to, _LAST if magics else _WHOLE, body, at, end)
    return to


@kernel
def _scan(block: Array, splits: bool, starts: Array, offsets: Array) -> tuple[int, int, int]:
    count = at = size = starts[0] = offsets[0] = 0
    while at + _HEADER <= len(block):
        flag, length = load_u32(block, at + 4) >> 29, load_u32(block, at + 4) & _LENGTH
        if load_u32(block, at) != _MAGIC:
            return count, _NO_MAGIC, 0
        if flag > _LAST or (flag >= _MIDDLE) != (at > starts[count]):
            return count, _OUT_OF_ORDER, 0
        goes_on = _FIRST <= flag <= _MIDDLE
        if splits and goes_on and length & 3:
            return count, _ODD_SPLIT, 0
        size += length + 4 * (splits and goes_on)
        if size > MAX_RECORD_BYTES:
            return count, TOO_LONG, 0
        at += _HEADER + ((length + 3) & ~3)
        if at > len(block):
            return count, WANTS_MORE, at
        if length & 3 and load_u32(block, at - 4) >> 8 * (length & 3):
            return count, _BAD_PADDING, 0
        if splits and _ends_in_parts(block, at - ((length + 3) & ~3), at):
            return count, _SWALLOWED, 0
        if not goes_on:
            starts[count + 1], offsets[count + 1] = at, offsets[count] + PREFIX + size
            count, size = count + 1, 0
    return count, WANTS_MORE, at + _HEADER


@kernel
def _join(block: Array, splits: bool, starts: Array, offsets: Array, data: Array) -> None:
    for i in range(len(starts) - 1):
        at, to = starts[i], offsets[i] + PREFIX
        store_u32(data, offsets[i], offsets[i + 1] - to)
        while at < starts[i + 1]:
            if splits and at > starts[i]:
                store_u32(data, to, _MAGIC)
                to += 4
            length = load_u32(block, at + 4) & _LENGTH
            copy(data, to, block, at + _HEADER, length)
            at, to = at + _HEADER + ((length + 3) & ~3), to + length


_CAUSES = {
    _SWALLOWED: "a record's length takes in later records, unless the dialect is 'sagemaker'",
    _NO_MAGIC: f"a record or one of its parts does not start with {MAGIC.hex()}",
    _OUT_OF_ORDER: "a record's parts are out of order",
    _BAD_PADDING: "a record's padding is not zero",
    _ODD_SPLIT: "a record is split where MXNet never splits, unless the dialect is 'sagemaker'",
}


class MXNet(Framed):
    compressions = ("none",)
    magic = MAGIC
    header_bytes = _HEADER
    largest_record = _LENGTH
    checksummed = False
    causes = _CAUSES

    def __init__(self, name: str, splits: bool) -> None:
        self.name, self._splits = name, splits

    def encode(self, body: Array, count: int, compression: str, scratch: Scratch) -> Encoded:
        body, starts = byte_view(body), np.empty(count, np.int64)
        # A header and padding replace each prefix, and a header each magic.
        out = scratch.take(len(body) * (1 + self._splits) + 7 * count)
        if (size := _frame(body, self._splits, out, starts)) < 0:
            raise too_few_records(count)
        return Encoded((out[:size].data,), starts)

    def _find_records(self, block: Array, starts: Array, offsets: Array) -> tuple[int, int, int]:
        return _scan(block, self._splits, starts, offsets)

    def _copy_records(self, block: Array, starts: Array, offsets: Array, data: Array) -> None:
        _join(block, self._splits, starts, offsets, data)

    def claim(self, head: bytes) -> Claim | None:
        flag, length = divmod(int.from_bytes(head[4:_HEADER], "little"), _LENGTH + 1)
        if flag > _LAST or not any(head[:_HEADER]):
            return None
        return Claim(_HEADER + length + -length % 4, int(flag <= _FIRST))


MXNET = MXNet("mxnet", splits=True)
SAGEMAKER = MXNet("sagemaker", splits=False)
