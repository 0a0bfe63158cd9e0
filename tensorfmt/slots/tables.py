"""One batch as an Arrow record batch, and back."""

import pyarrow as pa

from tensorfmt.errors import UsageError
from tensorfmt.recordio.records import Records
from tensorfmt.slots.batch import Batch, decode_batch, encode_batch
from tensorfmt.slots.header import Header, checked_header
from tensorfmt.slots.packing import pack
from tensorfmt.slots.samples import checked_form
from tensorfmt.slots.unpacking import nested_slots, schema_of, unpack


def to_arrow(header: Header, batch: Batch) -> pa.RecordBatch:
    """A row for each sample or sequence. The slots must agree on how many there are."""
    header = checked_header(header)
    records = Records.of([] if batch.is_end else [encode_batch(header, batch)])
    nested = nested_slots(header, records) or [False] * len(header.slots)
    return pa.RecordBatch.from_arrays(
        unpack(header, records, nested), schema=schema_of(header, nested)
    )


def from_arrow(header: Header, rows: pa.RecordBatch) -> Batch:
    """The rows as one batch, with the columns in the slots' order. No rows make the end marker."""
    header = checked_header(header)
    if not isinstance(rows, pa.RecordBatch):
        cause = f"this takes a RecordBatch, not {type(rows).__name__}"
        raise UsageError(cause, remedy="Pass each of a table's to_batches()")
    if rows.num_columns != len(header.slots):
        cause = f"{rows.num_columns} columns cannot fill {len(header.slots)} slots"
        raise UsageError(cause, remedy="Select a column for each slot")
    if not len(rows):
        return Batch(0)
    depth = 2
    for field, slot in zip(rows.schema, header.slots, strict=True):
        depth = checked_form(field, slot.type, slot.dim, depth).depth
        if depth and not header.has_sequences:
            cause = f"{field.type} makes sequences, and the header's sequence flag is not 1"
            raise UsageError(cause, place=field.name, remedy="Correct the header")
    return decode_batch(header, pack(header, rows, len(rows)).record(0))
