"""Arrow IPC: the file form (also called Feather 2), which opens with ``ARROW1``, and the stream.

pyarrow decodes both; ``messages`` gives row counts and unpacked sizes beforehand.
"""

import itertools
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import step_bytes
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow import stand_ins
from tensorfmt.formats.arrow.dictionaries import GrowingDictionaries
from tensorfmt.formats.arrow.messages import (
    BATCHES,
    DICTIONARIES,
    Message,
    listed_offsets,
    read_message,
    streamed,
    unpacked_size,
)
from tensorfmt.formats.arrow.nested import types_in, viewed
from tensorfmt.formats.arrow.reading import PyArrowReader, validated
from tensorfmt.formats.arrow.writing import compacted
from tensorfmt.formats.base import BLOCK_BYTES, Format, Rows, SeekPoint, Target
from tensorfmt.limits import MAX_ARROW_GROWTH, MAX_CHUNK_BYTES
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.settings import Settings

MAGIC = b"ARROW1"


class ArrowReader(PyArrowReader[Settings]):
    kind = "Arrow"
    expansion = 4.0

    @cached
    def _is_file(self) -> bool:
        return self.source.read(0, len(MAGIC)) == MAGIC

    def _stored_schema(self, file: pa.NativeFile) -> pa.Schema:
        schema = (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(file).schema
        return stand_ins.noted(schema, stand_ins.for_python)

    def _stored_batches(
        self, file: pa.NativeFile, start: SeekPoint, wanted: list[int]
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self._stored.field, wanted), self._stored.metadata)
        for batch in map(validated, self._decoded(file, start, wanted)):
            yield batch if batch.schema == schema else viewed(batch, schema)

    def _decoded(
        self, file: pa.NativeFile, start: SeekPoint, wanted: list[int]
    ) -> Iterator[pa.RecordBatch]:
        some = wanted if len(wanted) < len(self._stored) else None
        options = pa.ipc.IpcReadOptions(use_threads=self.threads > 1, included_fields=some)
        count = len(self._batches)
        if self._is_file:
            reader = pa.ipc.open_file(file, options=options)
            yield from map(reader.get_batch, range(start.offset, count))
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

    def _listed(self, kind: int) -> list[Message]:
        self.schema  # noqa: B018 - pyarrow verifies the footer
        threads = storage.requests_at_once(self.source.url)
        offsets = listed_offsets(self.source, kind)
        messages = list(map_ahead(partial(read_message, self.source), offsets, threads))
        if None in messages:
            raise struct.error
        return list(filter(None, messages))

    @cached
    def _batches(self) -> list[Message]:
        """A file's record batches. In either form, any message that is a bomb is refused."""
        try:
            batches = self._listed(BATCHES) if self._is_file else []
            others = self._listed(DICTIONARIES) if self._is_file else streamed(self.source)
            for message in itertools.chain(others, batches):
                size, stored = unpacked_size(self.source, message), message.end - message.offset
                if size > max(MAX_CHUNK_BYTES, MAX_ARROW_GROWTH * min(stored, self.source.size)):
                    raise DataError(
                        f"a batch of {stored:,} bytes unpacks to {size:,}, over the limit",
                        path=self.source.url,
                        place=f"byte {message.offset}",
                        remedy="Write it in smaller batches, or with lz4",
                    )
        except struct.error:
            raise self._unreadable("a message is malformed") from None
        return batches

    def _parts(self) -> list[tuple[int, int]] | None:
        return [(m.rows, m.end - m.offset) for m in self._batches] if self._is_file else None

    def details(self) -> dict[str, Any]:
        parts = self._listed_parts
        return {"form": "stream"} if parts is None else {"form": "file", "batches": len(parts)}


class WriteOptions(Settings):
    compression: Literal["none", "lz4", "zstd"] = "none"
    stream: bool | None = None  # by default, only for a name that ends in .arrows


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    stream = target.url.lower().endswith(".arrows") if options.stream is None else options.stream
    compression = None if options.compression == "none" else options.compression
    settings = pa.ipc.IpcWriteOptions(compression=compression, emit_dictionary_deltas=not stream)
    schema = stand_ins.restored(rows.schema, stand_ins.for_python)
    # Batches that are joined can need more indices or run ends than their type has.
    types = (inner for type_ in schema.types for inner in types_in(type_))
    is_coded = any(
        isinstance(t, pa.DictionaryType | pa.RunEndEncodedType | pa.UnionType) for t in types
    )
    size = None if is_coded else step_bytes(len(schema), BLOCK_BYTES)
    start, grow = pa.ipc.new_stream if stream else pa.ipc.new_file, GrowingDictionaries(schema)
    with start(target.sink, schema, options=settings) as writer:
        for batch in compacted(rows.batches, rows.schema, size):
            try:
                batch = batch if stream else grow(batch)
                writer.write_batch(batch if schema == rows.schema else viewed(batch, schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as failure:
                cause = f"a column's dictionaries do not fit in one, as a file needs ({failure})"
                raise DataError(cause, remedy="Write a stream: `write={'stream': True}`") from None


FORMAT = Format(ArrowReader, Settings, write, WriteOptions, typed_header=True, any_type=True)
