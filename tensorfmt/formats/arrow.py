"""Arrow IPC: the file form (also called Feather 2), which opens with ``ARROW1``, and the stream.

pyarrow decodes both. It gives a batch's row count only with the whole batch, so for a file those
are taken from the FlatBuffers of its footer and of each batch's message.
"""

import struct
from collections.abc import Iterator
from typing import Any, Literal

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.formats.arrow_files import PyArrowReader, block_bytes
from tensorfmt.formats.base import Format, Mark, Rows, Target
from tensorfmt.formats.cutting import rebatched
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.settings import Settings
from tensorfmt.storage.store import CONCURRENT_REQUESTS

MAGIC = b"ARROW1"
_ENDING = struct.Struct("<I6s")  # the footer's size, and the magic again
_BLOCK = struct.Struct("<QI4xQ")  # a batch's offset, and the sizes of its message and its body
_CONTINUATION = b"\xff\xff\xff\xff"
_FOOTER_BATCHES, _MESSAGE_HEADER, _BATCH_LENGTH = 3, 2, 0  # field numbers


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


class ArrowReader(PyArrowReader):
    kind = "Arrow"
    expansion = 4.0

    @cached
    def _is_file(self) -> bool:
        return self.source.read(0, len(MAGIC)) == MAGIC

    def _stored_schema(self, file: pa.NativeFile) -> pa.Schema:
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(file).schema

    def _stored_batches(
        self, file: pa.NativeFile, start: Mark, wanted: list[int]
    ) -> Iterator[pa.RecordBatch]:
        some = wanted if len(wanted) < len(self._stored) else None
        options = pa.ipc.IpcReadOptions(use_threads=self.threads > 1, included_fields=some)
        if self._is_file:
            reader = pa.ipc.open_file(file, options=options)
            yield from map(reader.get_batch, range(start.offset, reader.num_record_batches))
            return
        reader = pa.ipc.open_stream(file, options=options)
        end_of_data = file.tell()
        for batch in reader:
            end_of_data = file.tell()
            yield batch
        # pyarrow takes a cut between messages for the end, and ignores what follows the end.
        if file.tell() == end_of_data or self.source.read(file.tell() - 4, file.tell()) != bytes(4):
            raise self._unreadable("the stream has no end marker")
        if file.tell() < self.source.size:
            raise self._unreadable(f"more bytes follow the stream's end, at byte {file.tell()}")

    def _parts(self) -> list[tuple[int, int]] | None:
        if not self._is_file:
            return None
        self.schema  # noqa: B018 - pyarrow verifies the footer
        end = self.source.size - _ENDING.size
        footer = self.source.read(end - _ENDING.unpack(self.source.read(end))[0], end)
        if not (place := _field(footer, _follow(footer, 0), _FOOTER_BATCHES)):
            return []
        vector = _follow(footer, place)
        blocks = footer[vector + 4 :][: _number("I", footer, vector) * _BLOCK.size]
        threads = 1 if storage.is_local(self.source.url) else CONCURRENT_REQUESTS
        return list(map_ahead(self._part, _BLOCK.iter_unpack(blocks), threads))

    def _part(self, block: tuple[int, ...]) -> tuple[int, int]:
        offset, message_size, body_size = block
        message = self.source.read(offset, offset + message_size).removeprefix(_CONTINUATION)[4:]
        try:
            batch = _follow(message, _field(message, _follow(message, 0), _MESSAGE_HEADER))
            place = _field(message, batch, _BATCH_LENGTH)
            return place and _number("q", message, place), message_size + body_size
        except struct.error:
            raise self._unreadable(f"the message at byte {offset} is malformed") from None

    def details(self) -> dict[str, Any]:
        parts = self._listed_parts
        return {"form": "stream"} if parts is None else {"form": "file", "batches": len(parts)}


class WriteOptions(Settings):
    compression: Literal["none", "lz4", "zstd"] = "none"
    stream: bool | None = None  # by default, only for a name that ends in .arrows


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    stream = target.url.lower().endswith(".arrows") if options.stream is None else options.stream
    compression = None if options.compression == "none" else options.compression
    settings = pa.ipc.IpcWriteOptions(compression=compression)
    start = pa.ipc.new_stream if stream else pa.ipc.new_file
    with start(target.sink, rows.schema, options=settings) as writer:
        for batch in rebatched(rows.batches, block_bytes(len(rows.schema))):
            writer.write_batch(batch)


FORMAT = Format(ArrowReader, writer=write, write_options=WriteOptions)
