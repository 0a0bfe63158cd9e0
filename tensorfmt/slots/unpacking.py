"""Many batches at once, from framed records to Arrow columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.kernels.runs import gather, starts_of
from tensorfmt.recordio.records import Records
from tensorfmt.slots.batch import strings_of
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.packing import BYTE, FLOAT, WORD
from tensorfmt.slots.scan import (
    AT,
    BY_SLOT,
    COUNT,
    ENTRIES,
    SAMPLES,
    SEQUENCES,
    SUBSEQUENCES,
    BadBatchError,
    layout_of_records,
)

_SAMPLE_TYPES = {
    SlotType.SPARSE: pa.list_(pa.int32()),
    SlotType.SPARSE_VALUE: columns.sparse_type(pa.int32(), pa.float32()),
    SlotType.INDEX: pa.int32(),
    SlotType.STRING: pa.binary(),
}


def schema_of(header: Header, nested: Sequence[bool]) -> pa.Schema:
    """Columns ``slot0``, ``slot1``, ... whose metadata keep each slot's kind and dim."""
    fields = []
    for number, slot in enumerate(header.slots):
        type_ = _SAMPLE_TYPES.get(slot.type) or columns.type_of(FLOAT, (slot.dim,))
        for _ in range(header.has_sequences + nested[number]):
            type_ = pa.list_(type_)
        metadata = {"slot": slot.type.kind, "dim": str(slot.dim)}
        fields.append(pa.field(f"slot{number}", type_, nullable=False, metadata=metadata))
    return pa.schema(fields)


def _gather(data: Array, at: Array, counts: Array, dtype: DType = WORD) -> Array:
    return gather(data, at, counts * dtype.itemsize)[1].view(dtype)


def _offsets(data: Array, part: Array, totals: Array) -> Array:
    """The batches' tables as one, with the closing position. ``totals`` are what they index."""
    bases = starts_of(totals)
    starts = _gather(data, part[:, AT], part[:, COUNT]) + np.repeat(bases[:-1], part[:, COUNT])
    return np.append(starts, bases[-1])


def _samples(slot: Slot, data: Array, layout: Array) -> pa.Array:
    first, counts = layout[:, SAMPLES].T
    at, entries = layout[:, ENTRIES].T
    if slot.type == SlotType.DENSE:
        values = _gather(data, first, counts * slot.dim, FLOAT)
        return columns.from_numpy(values.reshape(-1, slot.dim))
    if slot.type == SlotType.STRING:
        return strings_of(_gather(data, at, entries, BYTE), int(counts.sum()))
    items = columns.from_numpy(_gather(data, at, entries))
    if slot.type == SlotType.INDEX:
        return items
    if slot.type == SlotType.SPARSE_VALUE:
        values = _gather(data, at + 4 * entries + 4, entries, FLOAT)
        items = pa.StructArray.from_arrays([items, columns.from_numpy(values)], ["id", "value"])
    return columns.nest(_offsets(data, layout[:, SAMPLES], entries), items)


def _column(slot: Slot, data: Array, layout: Array, sequences: bool, nested: bool) -> pa.Array:
    column, totals = _samples(slot, data, layout), layout[:, SAMPLES, COUNT]
    if not sequences:
        return column
    if not nested:
        return columns.nest(_offsets(data, layout[:, SEQUENCES], totals), column)
    column = columns.nest(_offsets(data, layout[:, SUBSEQUENCES], totals), column)
    # The k-th sequence that starts at a position owns the k-th sub-sequence that starts there.
    # A gap between the batches keeps one's end apart from the next one's start.
    outer, inner = (_offsets(data, layout[:, p], totals + 1) for p in (SEQUENCES, SUBSEQUENCES))
    earlier = np.arange(len(outer)) - np.searchsorted(outer, outer)
    return columns.nest(np.searchsorted(inner, outer) + earlier, column)


def nested_slots(header: Header, records: Records) -> list[bool] | None:
    """Which slots have sub-sequences in the first batch with rows; None if there is none."""
    if not header.has_sequences:
        return [False] * len(header.slots)
    layout = layout_of_records(header, records)
    filled = np.flatnonzero(layout[:, 0, SEQUENCES, COUNT])
    return list(map(bool, layout[filled[0], :, SUBSEQUENCES, COUNT])) if len(filled) else None


def unpack(header: Header, records: Records, nested: Sequence[bool]) -> list[pa.Array]:
    """The rows of all these batches, checked, in memory of their own."""
    layout = layout_of_records(header, records)
    if header.has_sequences:
        filled = layout[:, :, SEQUENCES, COUNT] > 0
        unlike = np.argwhere(filled & ((layout[:, :, SUBSEQUENCES, COUNT] > 0) != nested))
        if len(unlike):
            batch, slot = unlike[0].tolist()
            cause = f"slot {slot} has sub-sequences in some batches and none in others"
            raise BadBatchError.of(batch, cause, 0, BY_SLOT)
    return [
        _column(slot, records.data, layout[:, number], header.has_sequences, nested[number])
        for number, slot in enumerate(header.slots)
    ]
