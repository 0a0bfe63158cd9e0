"""Checks encoded batches and finds their parts. Every field is a little-endian 32-bit word.

A batch is its weight, each slot's samples, a sequence table for each slot if the header's flag is
1, and then sub-sequence tables for slot 0, 1, ... while bytes remain. A weight of 0 with nothing
after it is the end marker. A slot's samples are their count ``n`` and:

    dense         n * dim float32
    sparse        n row starts, the total m, m ids
    sparse-value  n row starts, m, m ids, m again, m float32
    index         n ids
    string        for each sample a length and its bytes, unpadded

A table is a count and that many start positions, which count samples; the closing one is left
out. Each sequence start is matched, in order, to its own equal sub-sequence start.
"""

from functools import lru_cache

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DamagedError
from tensorfmt.kernels.intrinsics import load_u32, read_only
from tensorfmt.kernels.jit import inline, kernel
from tensorfmt.recordio.records import PREFIX, Records
from tensorfmt.slots.header import Header, SlotType, checked_header

# A layout is indexed by batch, slot, one of these parts, and AT (a byte) or COUNT.
SAMPLES, ENTRIES, SEQUENCES, SUBSEQUENCES = range(4)  # entries: sparse ids, or strings' bytes
AT, COUNT = range(2)

BY_SLOT = "Such batches make no table: read each with slots.decode_batch"

_DENSE, _SPARSE, _SPARSE_VALUE, _INDEX, _STRING = map(int, SlotType)
_CUT, _STARTS, _ID, _TOTALS, _UNMATCHED, _SURPLUS, _ROWS = range(1, 8)
_CAUSES = {
    _CUT: "the batch ends inside slot {slot}",
    _STARTS: "the start positions of slot {slot} do not rise from 0 within their range",
    _ID: "slot {slot} holds the id {word}, outside its dim of {dim}",
    _TOTALS: "slot {slot} has unequal numbers of ids and values",
    _UNMATCHED: "a sequence of slot {slot} has no sub-sequence that starts with it",
    _SURPLUS: "bytes remain after the last slot",
    _ROWS: "slot {slot} and slot 0 have unequal numbers of rows",
}


@inline
def _rises(data: Array, at: int, count: int, total: int) -> bool:
    if count == 0:
        return total == 0
    falls = False
    for i in range(count - 1):
        falls |= load_u32(data, at + 4 * i) > load_u32(data, at + 4 * i + 4)
    return not falls and load_u32(data, at) == 0 and load_u32(data, at + 4 * count - 4) <= total


@inline
def _first_outside(data: Array, at: int, count: int, dim: int) -> int:
    outside = False
    for i in range(count):
        outside |= load_u32(data, at + 4 * i) >= dim
    for i in range(count * outside):
        if load_u32(data, at + 4 * i) >= dim:
            return at + 4 * i
    return 0


@kernel
def _scan(
    data: Array, bounds: Array, skip: int, slots: Array, tables: int, agree: bool, layout: Array
) -> tuple[int, int, int, int]:
    """(0, rows, 0, 0), or (problem, batch, slot, byte). Later batches share the last layout."""
    total_rows = 0
    for batch in range(len(bounds) - 1):
        at, end = bounds[batch] + skip + 4, bounds[batch + 1]
        b = min(batch, len(layout) - 1)
        for s in range(len(slots)):
            if at + 4 > end:
                return _CUT, batch, s, end
            type_, dim, count = slots[s, 0], slots[s, 1], load_u32(data, at)
            at += 4
            first = ids = at
            entries = count
            if type_ == _STRING:
                for _ in range(count):
                    if at + 4 > end:
                        return _CUT, batch, s, end
                    at += 4 + load_u32(data, at)
                entries = at - first
            else:
                at += 4 * min(count * dim if type_ == _DENSE else count, end)
            if type_ in (_SPARSE, _SPARSE_VALUE):
                if at + 4 > end:
                    return _CUT, batch, s, end
                ids, entries = at + 4, load_u32(data, at)
                at = ids + 4 * entries
                if not _rises(data, first, count, entries):
                    return _STARTS, batch, s, first
                if type_ == _SPARSE_VALUE:
                    if at + 4 <= end and load_u32(data, at) != entries:
                        return _TOTALS, batch, s, at
                    at += 4 + 4 * entries
            if at > end:
                return _CUT, batch, s, end
            bad = _first_outside(data, ids, entries * (type_ not in (_DENSE, _STRING)), dim)
            if bad:
                return _ID, batch, s, bad
            layout[b, s, SAMPLES, AT], layout[b, s, SAMPLES, COUNT] = first, count
            layout[b, s, ENTRIES, AT], layout[b, s, ENTRIES, COUNT] = ids, entries
        for part in range(SEQUENCES, SEQUENCES + tables):
            for s in range(len(slots)):
                if part == SUBSEQUENCES and at == end:
                    layout[b, s, part, AT] = layout[b, s, part, COUNT] = 0
                    continue
                if at + 4 > end or at + 4 + 4 * load_u32(data, at) > end:
                    return _CUT, batch, s, end
                first, count = at + 4, load_u32(data, at)
                at = first + 4 * count
                layout[b, s, part, AT], layout[b, s, part, COUNT] = first, count
                if part == SUBSEQUENCES and count == 0:  # Paddle takes this for no table
                    continue
                if not _rises(data, first, count, layout[b, s, SAMPLES, COUNT]):
                    return _STARTS, batch, s, first
                if part == SUBSEQUENCES:
                    outer, wanted = layout[b, s, SEQUENCES, AT], layout[b, s, SEQUENCES, COUNT]
                    matched = 0
                    for inner in range(first, at, 4):
                        if matched < wanted:
                            matched += load_u32(data, inner) == load_u32(data, outer + 4 * matched)
                    if matched < wanted or not wanted:
                        return _UNMATCHED, batch, s, first
        if at != end:
            return _SURPLUS, batch, 0, at
        top = SEQUENCES if tables else SAMPLES
        for s in range(len(slots) * agree):
            if layout[b, s, top, COUNT] != layout[b, 0, top, COUNT]:
                return _ROWS, batch, s, layout[b, s, top, AT] - 4
        total_rows += layout[b, 0, top, COUNT]
    return 0, total_rows, 0, 0


class BadBatchError(DamagedError):
    """``offset`` counts from the start of the batch, which is number ``batch`` of those given."""

    batch: int

    @classmethod
    def of(cls, batch: int, cause: str, offset: int, remedy: str) -> "BadBatchError":
        failure = cls(cause, offset=offset, remedy=remedy)
        failure.batch = batch
        return failure


@lru_cache(maxsize=16)
def _slot_table(header: Header) -> Array:
    return read_only(np.array(checked_header(header).slots, np.int64).reshape(-1, 2))


def _checked(
    header: Header, data: Array, bounds: Array, skip: int, agree: bool, room: int
) -> tuple[int, Array]:
    layout = columns.empty((room, len(header.slots), 4, 2), np.int64)
    tables = 2 * header.has_sequences
    problem, found, slot, at = _scan(data, bounds, skip, _slot_table(header), tables, agree, layout)
    if not problem:
        return found, layout
    word = int.from_bytes(data[at : at + 4].data, "little", signed=True)
    cause = _CAUSES[problem].format(slot=slot, word=word, dim=header.slots[slot].dim)
    remedy = BY_SLOT if problem == _ROWS else "Check that the batch is whole and fits this header"
    raise BadBatchError.of(found, cause, at - int(bounds[found]) - skip, remedy)


def layout_of_batch(header: Header, data: Array) -> Array:
    """The layout of one batch, whose slots need not agree on their number of rows."""
    layout: Array = _checked(
        header, read_only(data), read_only(np.array([0, len(data)])), 0, False, 1
    )[1]
    return layout.reshape(-1, 4, 2)


def layout_of_records(header: Header, records: Records) -> Array:
    """The layout of batches whose slots agree on their rows."""
    # A batch that passes has a word for each slot, which bounds the room that a bad file can ask.
    room = min(len(records), len(records.data) // (4 * len(header.slots)) + 1)
    return _checked(header, records.data, records.offsets, PREFIX, True, room)[1]


def count_rows(header: Header, records: Records) -> int:
    """Check these batches, and count their rows."""
    return _checked(header, records.data, records.offsets, PREFIX, True, 1)[0]
