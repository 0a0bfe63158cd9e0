"""Files of Paddle slot batches. ``tensorfmt.slots`` gives the layout."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import pyarrow as pa
import pydantic

from tensorfmt.columns import wide_step_bytes
from tensorfmt.columns.rebatching import numbered, rebatched
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import (
    START,
    Block,
    Format,
    Reader,
    Rows,
    SeekPoint,
    Survey,
    Target,
    survey_of,
)
from tensorfmt.formats.slot_specs import (
    SlotSpec,
    header_for,
    slot_bad_rows,
    specs_for,
    without_nulls,
)
from tensorfmt.parallel import cached
from tensorfmt.recordio import Chunk, ChunkWriter, Records
from tensorfmt.settings import Settings
from tensorfmt.slots.files import BatchFile, located, split_header
from tensorfmt.slots.header import encode_header
from tensorfmt.slots.packing import pack
from tensorfmt.slots.scan import count_rows
from tensorfmt.storage import Sink

__all__ = [
    "FORMAT",
    "SlotSpec",
    "check_slots",
    "encode_rows",
    "header_for",
    "slot_bad_rows",
    "write_slots",
]

_USUAL_SIZE = 512
_CACHED_BYTES = 2 << 20  # so many stay in the CPU's cache until they are compressed
_COMPRESSIONS = ("snappy", "gzip", "none")


def encode_rows(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    specs: Sequence[SlotSpec],
    size: int,
    url: str,
) -> Iterator[tuple[Records, int]]:
    """Checked batches of ``size`` rows, many at a time, with the number of rows in them."""
    header, names = header_for(schema, specs), [spec.name for spec in specs]
    if names != schema.names:
        batches = (rows.select(names) for rows in batches)
    at_once = max(wide_step_bytes(len(specs)), _CACHED_BYTES)
    for first, rows in numbered(rebatched(batches, at_once, multiple=size, copy=False)):
        yield pack(header, rows, min(size, len(rows)), url, first), len(rows)


def write_slots(
    sink: Sink,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    specs: Sequence[SlotSpec],
    size: int,
    compression: str = "snappy",
    chunk_bytes: int = 1 << 20,
) -> int:
    """Write the header and batches of ``size`` rows, and count the rows."""
    header = header_for(schema, specs)
    if size < 1:
        raise UsageError(f"a batch cannot have {size} rows", remedy="Give a size of 1 or more")
    writer = ChunkWriter(sink, "paddle", compression, chunk_bytes)
    writer.write(Records.of([encode_header(header)]))
    writer.flush()
    written = 0
    for records, rows in encode_rows(schema, batches, specs, size, sink.url):
        writer.write(records)
        written += rows
    writer.flush()
    return written


def check_slots(chunks: Iterable[Chunk], url: str) -> int:
    """Check a batch file, and count its rows."""
    header, chunks = split_header(chunks, url)
    rows = 0
    for chunk in chunks:
        with located(chunk, url):
            rows += count_rows(header, chunk.records)
    return rows


class SlotsReader(Reader[Settings]):
    splittable = True
    expansion = 4.0

    @cached
    def _file(self) -> BatchFile:
        return BatchFile(self.source)

    @cached
    def schema(self) -> pa.Schema:
        """Each field's metadata also tell the writer how the file was batched and compressed."""
        _, _, size, compression = outline = self._file.outline
        stored = {"batch_size": str(size), "compression": compression} if size else {}
        return pa.schema(field.with_metadata(field.metadata | stored) for field in outline.schema)

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        for chunk in self._file.chunks(start.offset, self.threads):
            yield Block(self._file.rows(chunk, self.schema))

    def survey(self, step: int) -> Survey:
        chunks = self._file.chunks(0, self.threads)
        return survey_of(((c.offset, self._file.count(c), c.size) for c in chunks), step)

    def details(self) -> dict[str, Any]:
        header, _, size, compression = self._file.outline
        return {
            "slots": [{"kind": slot.type.kind, "dim": slot.dim} for slot in header.slots],
            "sequences": header.has_sequences,
            "batch_size": size,
            "compression": compression,
        }


class WriteOptions(Settings):
    size: int | None = pydantic.Field(None, ge=1)
    compression: Literal["snappy", "gzip", "none"] | None = None
    slots: str = ""


def _write(target: Target, rows: Rows, options: WriteOptions) -> None:
    specs = specs_for(rows.schema, options.slots, tensors_are_dense=True)
    kept = (rows.schema.field(specs[0].name).metadata if specs else None) or {}
    size = kept.get(b"batch_size", b"")
    size = options.size or (int(size) if size.isdigit() else _USUAL_SIZE)
    compression = options.compression or kept.get(b"compression", b"").decode(errors="replace")
    compression = compression if compression in _COMPRESSIONS else _COMPRESSIONS[0]
    rows = without_nulls(rows, [spec.name for spec in specs], target.url)
    write_slots(target.sink, rows.schema, rows.batches, specs, size, compression)


FORMAT = Format(SlotsReader, Settings, _write, WriteOptions, joins_columns=True)
