"""Arrow rows to many encoded batches at once."""

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import bad_row_error
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.recordio.records import Records
from tensorfmt.slots.checks import bad_rows_of
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.parts import PerBatch, SlotPart, SlotParts, encode_parts
from tensorfmt.slots.samples import Level, SlotValues, offsets_of, slot_values


def _items_per_batch(level: Level, lists: PerBatch) -> PerBatch:
    """From each batch's number of lists, its number of their items."""
    if isinstance(level, int):
        return lists * level
    if isinstance(lists, int) and not lists:
        return 0
    edges = level[::lists] if isinstance(lists, int) else level[starts_of(lists)]
    sizes = np.subtract(edges[1:], edges[:-1], dtype=np.int64)
    return int(sizes[0]) if (sizes == sizes[0]).all() else sizes


def _starts(level: Level, lists: PerBatch, count: int) -> SlotPart:
    """Where each batch's lists start, counted from its own first item."""
    if isinstance(lists, int) and (isinstance(level, int) or not lists):
        return SlotPart(offsets_of(level, lists)[None, :-1], lists, lists)
    edges = np.arange(count + 1) * lists if isinstance(lists, int) else starts_of(lists)
    offsets = offsets_of(level, int(edges[-1]))
    return SlotPart(offsets[:-1] - np.repeat(offsets[edges[:-1]], lists), lists, lists)


def _flattened(outer: Level, inner: Level, rows: int) -> Level:
    """Lists of lists as lists of the inner items."""
    if isinstance(inner, int):
        return outer * inner if isinstance(outer, int) else outer.astype(np.int64) * inner
    composed: Array = inner[offsets_of(outer, rows)]
    return composed


def _parts(slot: Slot, samples: SlotValues, sequences: bool, size: int, count: int) -> SlotParts:
    parts = {}
    level, *inner = samples.sequences or [1]
    if inner:
        parts["subsequence_starts"] = _starts(inner[0], _items_per_batch(level, size), count)
        level = _flattened(level, inner[0], size * count)
    if sequences:
        parts["sequence_starts"] = _starts(level, size, count)
    counts = _items_per_batch(level, size)
    if samples.id_lists is not None:
        parts["row_starts"] = _starts(samples.id_lists, counts, count)
        counts = _items_per_batch(samples.id_lists, counts)
    if samples.ids is not None:
        parts["ids"] = SlotPart(samples.ids, counts, counts)
    if samples.values is not None:
        width = slot.dim if slot.type == SlotType.DENSE else 1
        parts["values"] = SlotPart(samples.values, counts, counts * width)
    if slot.type == SlotType.STRING:
        framed = Records.from_arrow(samples.nesting.items)
        parts["strings"] = SlotPart(framed.data, counts, _items_per_batch(framed.offsets, counts))
    return parts


def pack(header: Header, rows: pa.RecordBatch, size: int, url: str = "", first: int = 0) -> Records:
    """Check the rows' values, and encode them in batches of ``size``, which divides their number.

    The columns' types must fit the header. ``first`` rows of ``url`` came before, for messages.
    """
    slots, count = [], len(rows) // size
    for slot, name, column in zip(header.slots, rows.schema.names, rows.columns, strict=True):
        if (nesting := Nesting(column)).has_nulls:
            raise DataError("a slot cannot hold nulls", path=url, place=name, remedy="Fill them")
        samples = slot_values(nesting, slot.type)
        if bad_rows := bad_rows_of(samples, name, slot.dim, size):
            raise bad_row_error(bad_rows[0], url, first + bad_rows[0].row, None)
        slots.append(_parts(slot, samples, header.has_sequences, size, count))
    return encode_parts(header, size, slots, count)
