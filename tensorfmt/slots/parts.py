"""Batches to bytes and back, for one batch or many at once. ``scan`` gives the layout.

A slot is stored as a few parts, such as its ids and its row starts, each after a count. A
``SlotPart`` holds one of them for all the batches, so more batches take no more Python steps.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.errors import DataError, UsageError
from tensorfmt.kernels.stretches import copy_stretches, starts_of
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.records import PREFIX, Records, adopt_records, byte_view, follow_lengths
from tensorfmt.slots.header import Header, Slot, SlotType

PerBatch: TypeAlias = Array | int  # a number for each batch, or the one that all of them have

FLOAT, _WORD, _COUNT, _BYTE = map(np.dtype, ("<f4", "<i4", "<u4", "u1"))
TABLES = ("sequence_starts", "subsequence_starts")
SAMPLE_PARTS = {
    SlotType.DENSE: ("values",),
    SlotType.SPARSE: ("row_starts", "ids"),
    SlotType.SPARSE_VALUE: ("row_starts", "ids", "values"),
    SlotType.INDEX: ("ids",),
    SlotType.STRING: ("strings",),
}


class SlotPart(NamedTuple):
    items: Array  # of all the batches in turn; or one row (2-d) that each of them repeats
    counts: PerBatch  # the word that is stored before the items
    sizes: PerBatch  # how many items; other than the count only for dense values and strings


SlotParts: TypeAlias = Mapping[str, SlotPart]


def dtype_of(name: str) -> DType:
    """Strings are held as bytes, each after its length."""
    return FLOAT if name == "values" else _BYTE if name == "strings" else _WORD


def strings_of(part: SlotPart) -> pa.Array:
    """The Arrow array of checked strings, which are framed just as records are."""
    offsets = np.zeros(int(np.sum(part.counts)) + 1, np.int64)
    follow_lengths(byte_view(part.items), offsets)
    return adopt_records(part.items, offsets).to_arrow()


def decode_parts(
    slot: Slot, tables: int, layout: Any, read: Callable[[Any, Any, DType], Array]
) -> SlotParts:
    """A slot's samples and its first ``tables`` tables, from where ``scan`` found them.

    ``read(at, sizes, dtype)`` gives the items at a byte offset, or at one for each batch.
    """
    (first, count), (at, entries), *starts = layout
    places = {name: (start, size, size) for name, (start, size) in zip(TABLES, starts, strict=True)}
    places |= {"row_starts": (first, count, count), "ids": (at, entries, entries)}
    places |= {"strings": (at, count, entries), "values": (at + 4 * entries + 4, entries, entries)}
    if slot.type == SlotType.DENSE:
        places["values"] = first, count, count * slot.dim
    parts = {}
    for name in SAMPLE_PARTS[slot.type] + TABLES[:tables]:
        start, counts, sizes = places[name]
        parts[name] = SlotPart(read(start, sizes, dtype_of(name)), counts, sizes)
    return parts


class _Segment(NamedTuple):
    """What comes next in every batch: a part's items, or one word."""

    items: Array | int
    sizes: PerBatch = 1
    dtype: DType = _COUNT


def _segments(header: Header, slots: Sequence[SlotParts]) -> Iterator[_Segment]:
    pairs = zip(header.slots, slots, strict=True)
    order = [(name, parts) for slot, parts in pairs for name in SAMPLE_PARTS[slot.type]]
    order += [(name, parts) for name in TABLES for parts in slots if name in parts]
    for name, parts in order:
        yield _Segment(parts[name].counts)
        yield _Segment(parts[name].items, parts[name].sizes, dtype_of(name))


def encode_parts(header: Header, weight: int, slots: Sequence[SlotParts], count: int) -> Records:
    """``count`` batches. The caller has checked that each part's dtype can hold its items."""
    segments = [_Segment(weight), *_segments(header, slots)]
    lengths = sum(segment.sizes * segment.dtype.itemsize for segment in segments)
    longest = lengths if isinstance(lengths, int) else int(lengths.max())
    if longest > MAX_RECORD_BYTES:
        cause = f"a batch of {longest:,} bytes is over the limit of {MAX_RECORD_BYTES:,}"
        raise DataError(cause, remedy="Choose a smaller batch size")
    segments.insert(0, _Segment(lengths))
    if isinstance(lengths, int):
        offsets = np.arange(count + 1) * (PREFIX + lengths)
        data = columns.empty(int(offsets[-1]))
        _fill_equal_batches(segments, data.reshape(count, -1))
    else:
        offsets = starts_of(lengths + PREFIX)
        data = columns.empty(int(offsets[-1]))
        _fill_batches(segments, data, offsets[:-1])
    return adopt_records(data, offsets)


def _fill_equal_batches(segments: Sequence[_Segment], table: Array) -> None:
    """Each row of ``table`` is a batch. Items are converted as they are copied."""
    at = 0
    for items, sizes, dtype in segments:
        end = at + sizes * dtype.itemsize
        if not isinstance(items, int) and items.ndim == 1:
            items = items.reshape(len(table), sizes)
        np.copyto(table[:, at:end].view(dtype), items, casting="unsafe")
        at = end


def _fill_batches(segments: Sequence[_Segment], data: Array, starts: Array) -> None:
    count, to = len(starts), starts.copy()
    for items, each, dtype in segments:
        sizes = np.full(count, each * dtype.itemsize, np.int64)
        repeats = isinstance(items, int) or items.ndim == 2
        at = np.zeros(count, np.int64) if repeats else starts_of(sizes)
        source = np.ascontiguousarray(items, dtype).reshape(-1).view(np.uint8)
        if len(source) != (sizes[0] if repeats else at[-1]):
            raise UsageError("the columns do not fit the slot header", remedy="Correct the header")
        copy_stretches(data, to, source, at, sizes)
        to += sizes
