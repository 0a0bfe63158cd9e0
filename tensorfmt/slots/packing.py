"""Many batches at once, from Arrow columns straight into framed records.

A batch is a row of pieces: a count, a table, a slot's values. Each piece is made for all the
batches together, and then dealt out to them.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.errors import DataError
from tensorfmt.kernels.runs import copy_runs, starts_of
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.recordio.records import PREFIX, Records
from tensorfmt.slots.header import Header, Slot, SlotType
from tensorfmt.slots.samples import Level, SlotValues, offsets_of

Shares: TypeAlias = Array | int  # how many items each batch gets, or the number that all get

WORD, FLOAT, BYTE = np.dtype("<i4"), np.dtype("<f4"), np.dtype("u1")
_STEP_BYTES = 2 << 20


class _Piece(NamedTuple):
    items: Array | int  # of all batches in turn; or one word or row (2-d) that all of them repeat
    shares: Shares = 1
    dtype: DType = WORD


def _descend(level: Level, shares: Shares) -> Shares:
    """From each batch's number of lists, its number of their items."""
    if isinstance(level, int):
        return shares * level
    if isinstance(shares, int) and not shares:
        return 0
    edges = level[::shares] if isinstance(shares, int) else level[starts_of(shares)]
    sizes = np.subtract(edges[1:], edges[:-1], dtype=np.int64)
    return int(sizes[0]) if (sizes == sizes[0]).all() else sizes


def _table(level: Level, shares: Shares, count: int) -> list[_Piece]:
    """Each batch's number of lists, and their starts counted from its own first item."""
    if isinstance(shares, int) and (isinstance(level, int) or not shares):
        return [_Piece(shares), _Piece(offsets_of(level, shares)[None, :-1], shares)]
    edges = np.arange(count + 1) * shares if isinstance(shares, int) else starts_of(shares)
    offsets = offsets_of(level, int(edges[-1]))
    return [_Piece(shares), _Piece(offsets[:-1] - np.repeat(offsets[edges[:-1]], shares), shares)]


def _compose(outer: Level, inner: Level, rows: int) -> Level:
    """Lists of lists as lists of the inner items."""
    if isinstance(inner, int):
        return outer * inner if isinstance(outer, int) else outer.astype(np.int64) * inner
    composed: Array = inner[offsets_of(outer, rows)]
    return composed


def _samples(slot: Slot, samples: SlotValues, shares: Shares, count: int) -> Iterator[_Piece]:
    if slot.type in (SlotType.SPARSE, SlotType.SPARSE_VALUE):
        yield from _table(samples.levels[-1], shares, count)
        shares = _descend(samples.levels[-1], shares)
    if samples.ids is not None:
        yield from (_Piece(shares), _Piece(samples.ids, shares))
    if samples.values is not None:
        width = slot.dim if slot.type == SlotType.DENSE else 1
        yield from (_Piece(shares), _Piece(samples.values, shares * width, FLOAT))
    if samples.strings is not None:
        framed = Records.from_arrow(samples.strings)
        yield from (_Piece(shares), _Piece(framed.data, _descend(framed.offsets, shares), BYTE))


def _pieces(header: Header, parts: Sequence[SlotValues], size: int, count: int) -> list[_Piece]:
    pieces, sequences, subsequences = [_Piece(size)], [], []
    for slot, samples in zip(header.slots, parts, strict=True):
        sparse = slot.type in (SlotType.SPARSE, SlotType.SPARSE_VALUE)
        levels = samples.levels[:-1] if sparse else samples.levels
        level = levels[0] if levels else 1
        if len(levels) == 2:
            subsequences += _table(levels[1], _descend(level, size), count)
            level = _compose(level, levels[1], size * count)
        if header.has_sequences:
            sequences += _table(level, size, count)
        pieces += _samples(slot, samples, _descend(level, size), count)
    return pieces + sequences + subsequences


def _deal_evenly(pieces: Sequence[_Piece], table: Array) -> None:
    """Into the rows of ``table``, converting on the way."""
    at = 0
    for items, shares, dtype in pieces:
        end = at + shares * dtype.itemsize
        if not isinstance(items, int) and items.ndim == 1:
            items = items.reshape(len(table), shares)
        np.copyto(table[:, at:end].view(dtype), items, casting="unsafe")
        at = end


def _deal(pieces: Sequence[_Piece], data: Array, starts: Array) -> None:
    count, to = len(starts), starts.copy()
    for items, shares, dtype in pieces:
        sizes = np.full(count, shares * dtype.itemsize, np.int64)
        repeated = isinstance(items, int) or items.ndim == 2
        at = np.zeros(count, np.int64) if repeated else starts_of(sizes)
        source = np.ascontiguousarray(items, dtype).reshape(-1).view(np.uint8)
        copy_runs(data, to, source, at, sizes)
        to += sizes


def pack(header: Header, parts: Sequence[SlotValues], size: int, count: int) -> Records:
    """``count`` batches of ``size`` rows each, which must be all the rows of ``parts``.

    The caller vouches that the columns fit the header and that their values fit the slots.
    """
    pieces = _pieces(header, parts, size, count)
    lengths = sum(piece.shares * piece.dtype.itemsize for piece in pieces)
    longest = lengths if isinstance(lengths, int) else int(lengths.max())
    if longest > MAX_RECORD_BYTES:
        cause = f"a batch of {longest:,} bytes is over the limit of {MAX_RECORD_BYTES:,}"
        raise DataError(cause, remedy="Choose a smaller batch size")
    pieces.insert(0, _Piece(lengths))
    if isinstance(lengths, int):
        offsets = np.arange(count + 1) * (PREFIX + lengths)
        data = columns.empty(int(offsets[-1]))
        _deal_evenly(pieces, data.reshape(count, -1))
    else:
        offsets = starts_of(lengths + PREFIX)
        data = columns.empty(int(offsets[-1]))
        _deal(pieces, data, offsets[:-1])
    return Records(data, offsets)


def whole_batches(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in runs of a multiple of ``size``, then the few that are left.

    Only the rows of a batch that spans two inputs are copied.
    """
    waiting: list[pa.RecordBatch] = []
    missing = size
    for rows in batches:
        first = min(missing, len(rows)) if waiting else 0
        if first:
            waiting.append(rows.slice(0, first))
            missing -= first
            if not missing:
                yield pa.concat_batches(waiting)
                waiting, missing = [], size
        end = len(rows) - (len(rows) - first) % size
        if end > first:
            # Small steps stay in the CPU's cache until they are compressed.
            room = columns.step_bytes(rows.num_columns, _STEP_BYTES)
            step = max(room * len(rows) // max(rows.nbytes, 1) // size, 1) * size
            for start in range(first, end, step):
                yield rows.slice(start, min(step, end - start))
        if end < len(rows):
            waiting, missing = [rows.slice(end)], size - (len(rows) - end)
    if waiting:
        yield pa.concat_batches(waiting)
