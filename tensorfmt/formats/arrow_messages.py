"""What an Arrow IPC file's FlatBuffers say, which pyarrow tells only after reading a whole batch.

Malformed ones raise ``struct.error``.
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


def _number(code: str, data: bytes, at: int) -> int:
    return int(struct.unpack_from(f"<{code}", data, at)[0])


def _follow(data: bytes, at: int) -> int:
    return at + _number("I", data, at)


def _field(data: bytes, table: int, number: int) -> int:
    """Where a FlatBuffers table keeps a field; 0 if it has the default."""
    places = table - _number("i", data, table)
    entry = 4 + 2 * number
    place = _number("H", data, places + entry) if entry < _number("H", data, places) else 0
    return place and table + place


def _scalar(code: str, data: bytes, table: int, number: int) -> int:
    place = _field(data, table, number)
    return place and _number(code, data, place)


def _structs(layout: struct.Struct, data: bytes, table: int, number: int) -> list[tuple[int, ...]]:
    if not (place := _field(data, table, number)):
        return []
    vector = _follow(data, place)
    return list(layout.iter_unpack(data[vector + 4 :][: _number("I", data, vector) * layout.size]))


class Message(NamedTuple):
    offset: int
    end: int
    rows: int = 0
    zstd_buffers: tuple[int, ...] = ()  # where each starts, with its unpacked size


def read_message(source: storage.Input, offset: int) -> Message | None:
    """None at the end of a stream."""
    head = source.read(offset, offset + _HEAD_BYTES)
    skipped = 8 if head.startswith(_CONTINUATION) else 4
    if len(head) < skipped or not (size := _number("I", head, skipped - 4)):
        return None
    body = offset + skipped + size
    data = head[skipped:] if skipped + size <= len(head) else source.read(offset + skipped, body)
    message = _follow(data, 0)
    kind, end = _scalar("B", data, message, _KIND), body + _scalar("Q", data, message, _BODY_SIZE)
    if kind not in (DICTIONARIES, BATCHES):
        return Message(offset, end)
    batch = _follow(data, _field(data, message, _CONTENT))
    if kind == DICTIONARIES:
        batch = _follow(data, _field(data, batch, _DICTIONARY_BATCH))
    codec = _field(data, batch, _COMPRESSION)
    is_zstd = codec and _scalar("B", data, _follow(data, codec), 0) == _ZSTD
    buffers = _structs(_BUFFER, data, batch, _BUFFERS) if is_zstd else []
    starts = tuple(body + start for start, length in buffers if length)
    return Message(offset, end, _scalar("q", data, batch, _ROWS), starts)


def listed_offsets(source: storage.Input, kind: int) -> list[int]:
    """Where the footer says that the messages of a kind are."""
    end = source.size - _ENDING.size
    footer = source.read(end - _ENDING.unpack(source.read(end))[0], end)
    return [offset for offset, _, _ in _structs(_BLOCK, footer, _follow(footer, 0), kind)]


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
                total += max(_number("q", stream.read(8), 0), 0)
    return total
