"""What an Arrow IPC file's FlatBuffers say, which pyarrow tells only after reading a whole batch.

pyarrow has no limit on what a compressed buffer may unpack to, no memory pool that can be capped,
and no way to see a message's buffers before it allocates for them. So the sizes are read here.
Malformed messages raise ``struct.error``.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tensorfmt import storage

_ENDING = struct.Struct("<I6s")  # the footer's size, and the magic again
_BLOCK = struct.Struct("<QI4xQ")  # a message's offset, and the sizes of its head and its body
_BUFFER = struct.Struct("<QQ")  # offset in the body, and size
_CONTINUATION = b"\xff\xff\xff\xff"
_HEAD_BYTES = 4096
DICTIONARIES, BATCHES = 2, 3  # as fields of the footer, and as kinds of message
_KIND, _CONTENT, _BODY_SIZE = 1, 2, 3  # fields of a message
_DICTIONARY_BATCH = 1
_ROWS, _BUFFERS, _COMPRESSION = 0, 2, 3  # fields of a batch
_ZSTD = 1
_MOST_FIELDS = 4
_U8, _U16, _I32, _U32, _I64, _U64 = (struct.Struct(f"<{code}") for code in "BHiIqQ")


class _Table:
    """The FlatBuffers table to which the offset at ``at`` leads."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._start = data, at + _U32.unpack_from(data, at)[0]
        listing = self._start - _I32.unpack_from(data, self._start)[0]
        count = _U16.unpack_from(data, listing)[0] // 2
        # Where each field lies; 0 if it has its default.
        self._places = struct.unpack_from(f"<{count}H", data, listing)[2:] + (0,) * _MOST_FIELDS

    def has(self, field: int) -> bool:
        return bool(self._places[field])

    def number(self, layout: struct.Struct, field: int) -> int:
        place = self._places[field]
        return int(place and layout.unpack_from(self._data, self._start + place)[0])

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self._start + self._places[field])

    def structs(self, layout: struct.Struct, field: int) -> list[tuple[int, ...]]:
        if not self.has(field):
            return []
        vector = self._start + self._places[field] + self.number(_U32, field)
        size = _U32.unpack_from(self._data, vector)[0] * layout.size
        return list(layout.iter_unpack(self._data[vector + 4 :][:size]))


class Message(NamedTuple):
    offset: int
    end: int
    rows: int = 0
    zstd_buffers: tuple[int, ...] = ()  # where each starts, with its unpacked size


def read_message(source: storage.Input, offset: int) -> Message | None:
    """None at the end of a stream."""
    head = source.read(offset, offset + _HEAD_BYTES)
    skipped = 8 if head.startswith(_CONTINUATION) else 4
    if len(head) < skipped or not (size := _U32.unpack_from(head, skipped - 4)[0]):
        return None
    body = offset + skipped + size
    data = head[skipped:] if skipped + size <= len(head) else source.read(offset + skipped, body)
    message = _Table(data, 0)
    kind, end = message.number(_U8, _KIND), body + message.number(_U64, _BODY_SIZE)
    if kind not in (DICTIONARIES, BATCHES):
        return Message(offset, end)
    batch = message.table(_CONTENT)
    if kind == DICTIONARIES:
        batch = batch.table(_DICTIONARY_BATCH)
    is_zstd = batch.has(_COMPRESSION) and batch.table(_COMPRESSION).number(_U8, 0) == _ZSTD
    buffers = batch.structs(_BUFFER, _BUFFERS) if is_zstd else []
    starts = tuple(body + start for start, length in buffers if length)
    return Message(offset, end, batch.number(_I64, _ROWS), starts)


def listed_offsets(source: storage.Input, kind: int) -> list[int]:
    """Where the footer says that the messages of a kind are."""
    end = source.size - _ENDING.size
    footer = source.read(end - _ENDING.unpack(source.read(end))[0], end)
    return [offset for offset, _, _ in _Table(footer, 0).structs(_BLOCK, kind)]


def streamed(source: storage.Input) -> Iterator[Message]:
    offset = 0
    while message := read_message(source, offset):
        yield message
        offset = message.end


def unpacked_size(source: storage.Input, message: Message) -> int:
    """What the message's zstd buffers declare. LZ4 needs no check: it grows 255 times at most."""
    total = 0
    if message.zstd_buffers:
        with source.open() as stream:
            for start in message.zstd_buffers:
                stream.seek(min(start, source.size))
                total += max(_I64.unpack(stream.read(8))[0], 0)
    return total
