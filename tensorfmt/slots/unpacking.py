"""Many encoded batches at once to Arrow columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.kernels.stretches import gather, starts_of
from tensorfmt.recordio.records import Records
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.parts import (
    FLOAT,
    TABLES,
    PerBatch,
    SlotPart,
    SlotParts,
    decode_parts,
    strings_of,
)
from tensorfmt.slots.scan import (
    BY_SLOT,
    COUNT,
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


def _offsets(starts: SlotPart, totals: PerBatch) -> Array:
    """All batches' start positions as one table of offsets. ``totals`` are what they count."""
    bases = starts_of(np.asarray(totals))
    return np.append(starts.items + np.repeat(bases[:-1], starts.counts), bases[-1])


def _samples(slot: Slot, parts: SlotParts) -> pa.Array:
    if slot.type == SlotType.DENSE:
        return columns.from_numpy(parts["values"].items.reshape(-1, slot.dim))
    if slot.type == SlotType.STRING:
        return strings_of(parts["strings"])
    items = columns.from_numpy(parts["ids"].items)
    if slot.type == SlotType.INDEX:
        return items
    if slot.type == SlotType.SPARSE_VALUE:
        values = columns.from_numpy(parts["values"].items)
        items = pa.StructArray.from_arrays([items, values], ["id", "value"])
    return columns.nest(_offsets(parts["row_starts"], parts["ids"].counts), items)


def _column(slot: Slot, parts: SlotParts, samples: Array) -> pa.Array:
    """``samples`` is their number in each batch."""
    column, tables = _samples(slot, parts), [parts[name] for name in TABLES if name in parts]
    if tables:
        column = columns.nest(_offsets(tables[-1], samples), column)
    if len(tables) < 2:
        return column
    # The k-th sequence that starts at a position owns the k-th sub-sequence that starts there.
    # A gap between the batches keeps one's end apart from the next one's start.
    outer, inner = (_offsets(table, samples + 1) for table in tables)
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

    def read(at: Array, counts: Array, dtype: DType) -> Array:
        return gather(records.data, at, counts * dtype.itemsize)[1].view(dtype)

    arrays = []
    for slot, is_nested, places in zip(
        header.slots, nested, np.moveaxis(layout, 0, -1), strict=True
    ):
        parts = decode_parts(slot, header.has_sequences + is_nested, places, read)
        arrays.append(_column(slot, parts, places[SAMPLES, COUNT]))
    return arrays
