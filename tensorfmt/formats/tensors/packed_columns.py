"""A file of one or several tensors, read as columns whose first axes count the same rows."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.rebatching import Cutter
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.base import BLOCK_BYTES, START, Block, Reader, SeekPoint, Survey
from tensorfmt.formats.tensors.packed import Packed, PackedReader
from tensorfmt.formats.tensors.packed_writing import WHOLE
from tensorfmt.formats.tensors.reading import TensorOptions
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.parallel import cached


class PackedOptions(TensorOptions):
    arrays: tuple[str, ...] = ()


class _Column:
    """One tensor, and the lists that its rows are grouped in."""

    def __init__(self, url: str, packed: Packed, options: TensorOptions) -> None:
        self._lod, self._start = packed.lod, packed.start
        if packed.lod and options.per_file:
            self._lod = (np.array([0, len(packed.lod[0]) - 1]), *packed.lod)
            options = options.model_copy(update={"per_file": False})
        self.reader = PackedReader(url, packed, options)
        self.field, self.rows = self.reader.schema.field(0), self.reader.known_rows() or 0
        self._row_bytes = (packed.end - packed.start) // max(self.rows, 1)
        for offsets in reversed(self._lod):
            if offsets[-1] != self.rows:
                cause = f"a level of the LoD ends at {offsets[-1]}, not at {self.rows}"
                raise DataError(cause, path=url, remedy="Copy the file again, or correct `shape`")
            self.field = self.field.with_type(pa.list_(self.field.type))
            self.rows = len(offsets) - 1

    def _below(self, row: int) -> list[int]:
        """What lies before a row: so many lists of each level, and last so many tensor rows."""
        counts = [row]
        for offsets in self._lod:
            counts.append(int(offsets[counts[-1]]))
        return counts

    def bytes_before(self, row: int) -> int:
        *lists, rows = self._below(row)
        return 4 * sum(lists) + rows * max(self._row_bytes, 1)

    def blocks(self, row: int) -> Iterator[Block]:
        """The tensor's rows, without their lists."""
        first = self._below(row)[-1]
        if not self._row_bytes:  # no offset tells such rows apart
            return (Block(block.batch[first:]) for block in self.reader.blocks())
        return self.reader.blocks(SeekPoint(first, self._start + first * self._row_bytes))

    def between(self, cuts: list[int]) -> Iterator[pa.Array]:
        cutter = Cutter(block.batch for block in self.blocks(cuts[0]))
        for firsts, stops in pairwise(map(self._below, cuts)):
            parts = [batch[0] for batch in cutter.take(rows=stops[-1] - firsts[-1])]
            parts = parts or [pa.nulls(0, self.reader.schema.field(0).type)]
            column = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
            for offsets, first, stop in reversed(list(zip(self._lod, firsts, stops, strict=False))):
                column = columns.nest(offsets[first : stop + 1] - offsets[first], column)
            yield column


class PackedColumnsReader(Reader[PackedOptions]):
    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """The file's tensors in order. An empty name stands for a lone tensor that has none."""

    @abstractmethod
    def packed(self, name: str) -> Packed: ...

    @property
    def per_file(self) -> bool:
        return self.options.per_file

    @cached
    def _columns(self) -> list[_Column]:
        url, chosen, found = self.source.url, self.options.arrays or self.names, []
        renamed = len(chosen) == 1 and "name" in self.options.model_fields_set
        for name in chosen:
            if name not in self.names:
                cause = f"there is no array {name!r}"
                raise UsageError(cause, path=url, remedy=suggest(name, self.names))
            changes = {"name": name} if name and not renamed else {}
            options = self.options.model_copy(update=changes | {"per_file": self.per_file})
            found.append(_Column(url, self.packed(name), options))
        if not found:
            raise DataError("the file holds no tensor", path=url, remedy="Copy the file again")
        for other in found:
            if other.rows != found[0].rows:
                counts = " but ".join(f"{c.field.name!r} has {c.rows}" for c in (found[0], other))
                remedy = "Choose some with `arrays`, or read the file as one row with `per_file`"
                raise DataError(f"the arrays differ in rows: {counts}", path=url, remedy=remedy)
        return found

    @property
    def schema(self) -> pa.Schema:
        return self._columns_schema

    @cached
    def _columns_schema(self) -> pa.Schema:
        whole = self.per_file and (len(self._columns) > 1 or not self.options.per_file)
        return pa.schema(c.field.with_metadata(WHOLE) if whole else c.field for c in self._columns)

    def known_rows(self) -> int:
        return self._columns[0].rows

    def _cuts(self, row: int, size: int) -> list[int]:
        """Rows from ``row`` to the end that lie about ``size`` bytes apart."""

        def bytes_before(row: int) -> int:
            return sum(column.bytes_before(row) for column in self._columns)

        cuts, rows = [row], range(self.known_rows() + 1)
        while (row := cuts[-1]) < rows[-1]:
            before = bytes_before(row)
            if bytes_before(row + 1) - before > 2 * MAX_RECORD_BYTES - 1:
                cause, place = "the row takes 2 GiB or more", f"row {row + 1}"
                remedy = "Choose fewer arrays, or store shorter lists"
                raise DataError(cause, path=self.source.url, place=place, remedy=remedy)
            cuts.append(bisect_right(rows, before + size, row + 2, key=bytes_before) - 1)
        return cuts

    def survey(self, step: int) -> Survey:
        cuts = self._cuts(0, step)[1:-1] if self.splittable else []
        return Survey(self.known_rows(), [START, *map(SeekPoint, cuts)])

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        first = self._columns[0]
        if self._columns_schema.equals(first.reader.schema, check_metadata=True):
            yield from first.blocks(start.row)
            return
        cuts = self._cuts(start.row, BLOCK_BYTES)
        for arrays in zip(*(column.between(cuts) for column in self._columns), strict=True):
            yield Block(pa.RecordBatch.from_arrays(list(arrays), schema=self._columns_schema))

    def array(self) -> Array:
        """The one tensor, writable, without any lists that group its rows."""
        if len(self._columns) > 1:
            cause = f"the file holds {len(self._columns)} arrays"
            raise UsageError(cause, path=self.source.url, remedy="Choose one with `arrays`")
        return self._columns[0].reader.array()

    def details(self) -> dict[str, Any]:
        return {"shapes": {c.field.name: list(c.reader.stored.shape or ()) for c in self._columns}}
