"""Files of Paddle slot batches. ``tensorfmt.slots`` gives the layout."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from tensorfmt.errors import UsageError
from tensorfmt.formats.base import fault_error
from tensorfmt.formats.slot_specs import (
    SlotSpec,
    header_for,
    is_nested,
    nesting_faults,
    slot_faults,
    value_faults,
)
from tensorfmt.recordio import Chunk, ChunkWriter, Records
from tensorfmt.slots.files import located, split_header
from tensorfmt.slots.header import encode_header
from tensorfmt.slots.packing import pack, whole_batches
from tensorfmt.slots.samples import take_apart
from tensorfmt.slots.scan import count_rows
from tensorfmt.slots.tables import is_clear
from tensorfmt.storage import Sink

__all__ = ["SlotSpec", "check_slots", "header_for", "slot_faults", "write_slots"]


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
    names, written = [spec.name for spec in specs], 0
    if names != schema.names:
        batches = (rows.select(names) for rows in batches)
    for rows in whole_batches(batches, size):
        parts, each = [], min(size, len(rows))
        for column, spec in zip(rows.columns, specs, strict=True):
            samples = take_apart(column, spec.type)
            faults = value_faults(column, samples, spec)
            if is_nested(samples, spec) and not is_clear(samples, len(rows), each):
                faults += nesting_faults(samples, spec, len(rows))
            if faults:
                raise fault_error(min(faults), sink.url, written + min(faults).row, None)
            parts.append(samples)
        writer.write(pack(header, parts, each, len(rows) // each), reused=False)
        written += len(rows)
    writer.flush()
    return written


def check_slots(chunks: Iterable[Chunk], url: str) -> int:
    """Run every check on a batch file, and count its rows."""
    header, chunks = split_header(chunks, url)
    rows = 0
    for chunk in chunks:
        with located(chunk, url):
            rows += count_rows(header, chunk.records)
    return rows
