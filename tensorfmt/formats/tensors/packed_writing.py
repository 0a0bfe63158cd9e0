"""Columns as whole tensors, one after another, for formats that state each one's size first."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Rows
from tensorfmt.formats.schema import describe, parts_of
from tensorfmt.formats.slot_specs import without_nulls
from tensorfmt.formats.tensors.spool import Spool
from tensorfmt.formats.tensors.writing import flat_chunks, layout_of, whole_shape

WHOLE = {b"whole": b"1"}  # the metadata of a column whose one row is a whole tensor


class Level(NamedTuple):
    lists: int
    ends: Iterable[Array]  # the bytes of each list's closing offset, as u64


class WholeTensor(NamedTuple):
    name: str
    dtype: DType
    shape: Shape
    data: Iterable[Array]  # bytes
    levels: list[Level]


class _Column:
    """One column on its way through the spool."""

    def __init__(self, field: pa.Field, lists_allowed: bool) -> None:
        form = parts_of(field.type)
        if lists_allowed and form and not form.sparse_ids:
            self._items, depth = field.with_type(form._replace(lists=0).type()), form.lists
        else:
            self._items, depth = field, 0
        self.dtype = layout_of(pa.schema([self._items]))[0]
        self.counts = [0] * (depth + 1)  # each level's lists, and last the tensor's rows
        self._extents: list[list[tuple[int, int]]] = [[] for _ in self.counts]

    def bytes_of(self, items: Iterable[pa.Array]) -> Iterator[Array]:
        batches = (pa.RecordBatch.from_arrays([column], [""]) for column in items)
        return (c.view(np.uint8) for c in flat_chunks(Rows(pa.schema([self._items]), batches)))

    def add(self, column: pa.Array, spool: Spool) -> None:
        for level, extents in enumerate(self._extents[:-1]):
            self.counts[level] += len(column)
            offsets, column = columns.unnest(column)
            extents.append(spool.add(offsets[1:].astype(np.int64) + self.counts[level + 1]))
        self.counts[-1] += len(column)
        self._extents[-1] += map(spool.add, self.bytes_of([column]))

    def tensor(self, data: Iterable[Array], levels: list[Level]) -> WholeTensor:
        shape = whole_shape(pa.schema([self._items]), self.counts[-1])
        if self.counts[0] == 1 and WHOLE.items() <= (self._items.metadata or {}).items():
            shape, levels = (shape, levels[1:]) if levels else (shape[1:], levels)
        return WholeTensor(self._items.name, self.dtype, shape, data, levels)

    def replayed(self, spool: Spool) -> WholeTensor:
        *ends, data = map(spool.replay, self._extents)
        return self.tensor(data, list(map(Level, self.counts, ends)))


def check_dtypes(schema: pa.Schema, held: Iterable[str], kind: str) -> None:
    names = set(held)
    for field in schema:
        if (form := parts_of(field.type)) and form.dtype not in names:
            cause, place = f"{kind} cannot hold {describe(field.type)}", f"column {field.name!r}"
            raise DataError(cause, place=place, remedy="Cast the column, or leave it out")


@contextmanager
def whole_tensors(rows: Rows, url: str, lists_allowed: bool) -> Iterator[list[WholeTensor]]:
    """The rows wait in a temporary file, unless they are one counted column without lists."""
    if not rows.schema.names or len(set(rows.schema.names)) < len(rows.schema):
        raise DataError("there must be columns, and no two of one name", remedy="Choose some")
    parts = [_Column(field, lists_allowed) for field in rows.schema]
    batches = without_nulls(rows, rows.schema.names, url).batches
    if rows.count is not None and len(parts) == len(parts[0].counts) == 1:
        parts[0].counts[0] = rows.count
        yield [parts[0].tensor(parts[0].bytes_of(batch[0] for batch in batches), [])]
        return
    with Spool() as spool:
        for batch in batches:
            for part, column in zip(parts, batch.columns, strict=True):
                part.add(column, spool)
        yield [part.replayed(spool) for part in parts]
