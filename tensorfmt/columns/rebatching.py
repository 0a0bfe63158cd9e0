"""Cuts a stream of batches at places that follow from the rows alone, however they were batched."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array

_TEXT_TYPES = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def _weights(column: pa.Array) -> int | Array:
    """About how many bytes each value takes unpacked."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    type_ = column.type
    if pa.types.is_primitive(type_) or pa.types.is_fixed_size_binary(type_):
        return max(int(type_.bit_width) // 8, 1)
    if pa.types.is_struct(type_):
        return sum(map(_weights, column.flatten()))
    if pa.types.is_fixed_size_list(type_):
        cells, width = _weights(columns.cells(column)), int(type_.list_size)
        return cells * width if isinstance(cells, int) else cells.reshape(len(column), width).sum(1)
    if type_ in _TEXT_TYPES:
        return 4 + _counts(pc.binary_length(column))
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        counts: Array = _counts(pc.list_value_length(column))
        items = _weights(column.flatten())
        if isinstance(items, int):
            return np.asarray(4 + counts * items)
        return 4 + sums_between(items, np.append(0, counts.cumsum()))
    return 16


def sums_between(values: Array, offsets: Array) -> Array:
    return np.diff(np.append(0, values.cumsum())[offsets])


def _counts(lengths: pa.Array) -> Array:
    return columns.to_numpy(lengths.fill_null(0)).astype(np.int64)


class Cutter:
    """Hands out consecutive runs of rows. ``taken`` is the last run's unpacked size in bytes."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._returned: list[pa.RecordBatch] = []
        self._batch: pa.RecordBatch = ()
        self._before: Array = np.zeros(1, np.int64)  # the bytes before each row of the batch
        self._row = self.taken = 0

    def has_more(self) -> bool:
        while self._row == len(self._batch):
            batch = self._returned.pop() if self._returned else next(self._batches, None)
            if batch is None:
                return False
            weights = sum(sorted(map(_weights, batch.columns), key=np.ndim))
            self._batch, self._row = batch, 0
            if isinstance(weights, int):
                self._before = np.arange(len(batch) + 1) * max(weights, 1)
            else:
                self._before = np.append(0, weights.cumsum())
        return True

    def take(self, size: float = np.inf, rows: float = np.inf) -> Iterator[pa.RecordBatch]:
        """The next rows within both limits, but at least one."""
        self.taken = 0
        while rows and self.has_more():
            first, before = self._row, self._before
            room = int(min(before[first] + size - self.taken, before[-1]))
            fitting = int(before.searchsorted(room, "right")) - 1 - first
            count = int(min(max(fitting, not self.taken), rows))
            if not count:
                return
            self._row, rows = first + count, rows - count
            self.taken += int(before[self._row] - before[first])
            yield self._batch.slice(first, count)

    def peek(self, size: float) -> list[pa.RecordBatch]:
        """What ``take`` would give, leaving it to be taken."""
        run = list(self.take(size))
        if run:
            self._returned += [self._batch.slice(self._row), *reversed(run)]
            self._row = len(self._batch)
        return run


def rebatched(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """The same rows in contiguous batches of about ``size`` bytes."""
    cutter = Cutter(batches)
    while cutter.has_more():
        yield pa.concat_batches(list(cutter.take(size)))
