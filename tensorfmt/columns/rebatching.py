"""Cuts a stream of record batches into batches of a wanted size."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import nulls_of

_NARROW = pa.string(), pa.binary(), pa.list_(pa.int8()), pa.map_(pa.int8(), pa.int8())
_WIDE = pa.large_string(), pa.large_binary(), pa.large_list(pa.int8())
_OFFSET_DTYPES = {t.id: "i4" for t in _NARROW} | {t.id: "i8" for t in _WIDE}
_VIEWS = pa.string_view(), pa.binary_view()


def _value_bytes(column: pa.Array) -> int | Array:
    """About how many bytes each value takes in memory: one number if all take the same."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    type_ = column.type
    if pa.types.is_primitive(type_) or pa.types.is_fixed_size_binary(type_):
        return max(int(type_.bit_width) // 8, 1)
    if pa.types.is_struct(type_):
        return sum(_value_bytes(column.field(n)) for n in range(type_.num_fields))
    if pa.types.is_fixed_size_list(type_):
        cells, width = _value_bytes(columns.cells(column)), int(type_.list_size)
        return cells * width if isinstance(cells, int) else cells.reshape(len(column), width).sum(1)
    if type_.id not in _OFFSET_DTYPES:
        varies = type_.num_fields or type_ in _VIEWS
        return max(int(column.nbytes) // max(len(column), 1), 1) if varies else 16
    if not len(column):
        return np.zeros(0, np.int64)
    offsets = np.frombuffer(
        column.buffers()[1], _OFFSET_DTYPES[type_.id], column.offset + len(column) + 1
    )[column.offset :]
    first, last = int(offsets[0]), int(offsets[-1])
    items = _value_bytes(column.values[first:last]) if type_.num_fields else 1
    if isinstance(items, int):
        sizes: Array = np.subtract(offsets[1:], offsets[:-1], dtype=np.int64) * items
    else:
        sizes = sums_between(items, offsets - first)
    if column.null_count:
        sizes[nulls_of(column)] = 0
    return sizes + 4


def sums_between(values: Array, offsets: Array) -> Array:
    """The sum of each ``values[offsets[i]:offsets[i + 1]]``."""
    return np.diff(np.append(0, values.cumsum())[offsets])


def _row_bytes(batch: pa.RecordBatch) -> int | Array:
    return sum(sorted(map(_value_bytes, batch.columns), key=np.ndim))


def _mean_row_bytes(batch: pa.RecordBatch) -> int:
    return int(max(batch.nbytes // max(len(batch), 1), batch.num_columns))


class Cutter:
    """Hands out consecutive rows. ``taken`` is the size in bytes of what ``take`` last gave."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        measure: Callable[[pa.RecordBatch], int | Array] = _row_bytes,
    ) -> None:
        self._batches, self._measure = iter(batches), measure
        self._returned: list[pa.RecordBatch] = []
        self._batch: pa.RecordBatch = ()
        self._before: Array = np.zeros(1, np.int64)  # the bytes before each row of the batch
        self._row = self.taken = 0

    def has_more(self) -> bool:
        while self._row == len(self._batch):
            batch = self._returned.pop() if self._returned else next(self._batches, None)
            if batch is None:
                return False
            sizes = self._measure(batch)
            self._batch, self._row = batch, 0
            if isinstance(sizes, int):
                self._before = np.arange(0, (len(batch) + 1) * max(sizes, 1), max(sizes, 1))
            else:
                self._before = np.append(0, sizes.cumsum())
        return True

    @property
    def batch_bytes(self) -> int:
        """The size of the input batch that is being cut."""
        return int(self._before[-1])

    def rows_within(self, size: float) -> int:
        """How many more rows of that batch fit in ``size`` bytes."""
        end = int(min(self._before[self._row] + size, self._before[-1]))
        return int(self._before.searchsorted(end, "right")) - 1 - self._row

    def take(self, size: float = np.inf, rows: float = np.inf) -> Iterator[pa.RecordBatch]:
        """The next rows within both limits, and at least one unless ``rows`` is 0."""
        self.taken = 0
        while rows and self.has_more():
            count = int(min(max(self.rows_within(size - self.taken), not self.taken), rows))
            if not count:
                return
            first, self._row, rows = self._row, self._row + count, rows - count
            self.taken += int(self._before[self._row] - self._before[first])
            yield self._batch.slice(first, count)

    def peek(self, size: float) -> list[pa.RecordBatch]:
        """What ``take`` would give, leaving it to be taken."""
        parts = list(self.take(size))
        if parts:
            self._returned += [self._batch.slice(self._row), *reversed(parts)]
            self._row = len(self._batch)
        return parts


def rebatched(
    batches: Iterable[pa.RecordBatch], size: int, *, multiple: int = 1, copy: bool = True
) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about ``size`` bytes, none of them empty.

    Each holds a whole ``multiple`` of rows, except a last one that holds fewer than that.
    By default the batches are copies, cut at places that depend on the rows alone: use that
    where the cuts show in the stored bytes. ``copy=False`` is faster: it goes by the mean size of
    an input's rows, and only slices large inputs.
    """
    cutter = Cutter(batches, _row_bytes if copy else _mean_row_bytes)
    while cutter.has_more():
        if copy or cutter.batch_bytes < size // 4:
            parts = list(cutter.take(size))
            parts += cutter.take(rows=-sum(map(len, parts)) % multiple)
        else:
            parts = list(cutter.take(rows=max(cutter.rows_within(size) // multiple, 1) * multiple))
        batch = pa.concat_batches(parts) if copy or len(parts) > 1 else parts[0]
        whole = len(batch) - len(batch) % multiple
        yield from (batch[:whole], batch[whole:]) if 0 < whole < len(batch) else (batch,)


def numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each batch with the number of rows before it."""
    first = 0
    for batch in batches:
        yield first, batch
        first += len(batch)
