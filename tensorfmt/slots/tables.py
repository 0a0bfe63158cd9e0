"""One batch as an Arrow record batch, and back."""

import numpy as np
import pyarrow as pa

from tensorfmt.errors import DataError, UsageError
from tensorfmt.recordio.records import Records
from tensorfmt.slots.batch import Batch, decode_batch, encode_batch
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.packing import pack
from tensorfmt.slots.samples import (
    TAKES,
    SlotValues,
    form_of,
    ids_outside,
    take_apart,
    unclear_rows,
)
from tensorfmt.slots.unpacking import nested_slots, schema_of, unpack

UNCLEAR = (
    "a slot cannot hold a sequence with no sub-sequences, or with an empty last one after others",
    "Pad or drop the empty list",
)


def depth_in(field: pa.Field, type_: SlotType, earlier: int = 2) -> int:
    """How many lists lie around a field's samples. ``earlier`` is the previous field's depth."""
    form = form_of(field.type, type_)
    if form is None:
        cause = f"{type_.kind} slots take {TAKES[type_]}, not {field.type}"
        remedy = "Choose another kind of slot, or another dtype"
    elif form.depth > 2:
        cause = f"it has {form.depth} levels of sequences, and a slot has at most 2"
        remedy = "Flatten a level"
    elif form.depth == 2 > earlier:
        cause = "fields with sub-sequences must come before all others"
        remedy = "Move this field up"
    else:
        return form.depth
    raise UsageError(cause, place=field.name, remedy=remedy)


def is_clear(samples: SlotValues, rows: int, size: int) -> bool:
    """Whether nested rows read back unchanged from batches of ``size`` rows."""
    outer, inner = samples.levels[:2]
    unclear = unclear_rows(outer, inner, rows)
    last = slice(size - 1, None, size)  # these have no next sequence to lose a sub-sequence to
    unclear[last] = (outer if isinstance(outer, int) else np.diff(outer)[last]) == 0
    return not unclear.any()


def to_arrow(header: Header, batch: Batch) -> pa.RecordBatch:
    """A row for each sample or sequence. The slots must agree on how many there are."""
    records = Records.of([] if batch.is_end else [encode_batch(header, batch)])
    nested = nested_slots(header, records) or [False] * len(header.slots)
    return pa.RecordBatch.from_arrays(
        unpack(header, records, nested), schema=schema_of(header, nested)
    )


def _exact_samples(column: pa.Array, slot: Slot, name: str, nested: bool) -> SlotValues:
    samples = take_apart(column, slot.type)
    if column.null_count:
        cause, remedy = "a slot cannot hold nulls", "Fill them"
    elif samples.values is not None and not np.can_cast(samples.values.dtype, np.float32):
        cause, remedy = f"float32 cannot hold every {samples.values.dtype}", "Cast the column"
    elif samples.ids is not None and (bad := ids_outside(samples.ids, slot.dim)) is not None:
        cause, remedy = f"the id {samples.ids[bad][0]} is outside dim {slot.dim}", "Raise dim"
    elif nested and not is_clear(samples, len(column), len(column)):
        cause, remedy = UNCLEAR
    else:
        return samples
    raise DataError(cause, place=name, remedy=remedy)


def from_arrow(header: Header, rows: pa.RecordBatch) -> Batch:
    """The rows as one batch, with the columns in the slots' order. No rows make the end marker."""
    if rows.num_columns != len(header.slots):
        cause = f"{rows.num_columns} columns cannot fill {len(header.slots)} slots"
        raise UsageError(cause, remedy="Select a column for each slot")
    if not len(rows):
        return Batch(0)
    parts, depth = [], 2
    for field, column, slot in zip(rows.schema, rows.columns, header.slots, strict=True):
        depth = depth_in(field, slot.type, depth)
        form = form_of(field.type, slot.type)
        other_width = slot.type == SlotType.DENSE and form != (depth, slot.dim)
        if other_width or (depth and not header.has_sequences):
            cause = f"{field.type} does not fit the header's dim or sequence flag"
            raise UsageError(cause, place=field.name, remedy="Correct the header")
        parts.append(_exact_samples(column, slot, field.name, depth == 2))
    return decode_batch(header, pack(header, parts, len(rows), 1).record(0))
