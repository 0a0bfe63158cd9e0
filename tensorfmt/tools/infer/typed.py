"""Finds what the columns of a format that stores types hold, judged on all their rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting, item_type
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow.normalizing import INCOMPLETE
from tensorfmt.formats.base import Block, Pick, good_batches
from tensorfmt.formats.casts import counts_time
from tensorfmt.formats.schema import describe, dim_of, parts_of
from tensorfmt.formats.sourcing.opening import NamedFile, SourceReader
from tensorfmt.formats.sourcing.row_index import is_row_index
from tensorfmt.formats.sourcing.sources import SourceFiles
from tensorfmt.parallel import cores
from tensorfmt.tools.infer.cells import CellTally, as_tensor, judge
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.findings import Column, Kind, NumberTally, Table
from tensorfmt.tools.infer.labels import require_no_label

_FORMATS_OF_IDS = ("paddlerec", "multislot", "libsvm")  # whose integers are no quantities


class _Files:
    def __init__(self, files: Sequence[NamedFile], format: str, options: Mapping[str, Any]) -> None:
        self._source = SourceFiles(files, format, options, cores(), ("source_format", "read"))
        self._opener = self._source.opener.agreeing(files)
        self.incomplete = set[str]()  # the columns with nulls inside their lists

    def readers(self) -> Iterator[SourceReader]:
        return (r for r in self._source.readers(self._opener) if r.column_names())

    def batches(self, reader: SourceReader, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        picks = [Pick(name, (name,), nullable=True, verbatim=True) for name in names]
        return good_batches(map(self._note_incomplete, reader.pick(picks)), reader.source.url)

    def _note_incomplete(self, block: Block) -> Block:
        """A null inside a list spoils its column, and not the file."""
        self.incomplete |= {bad.column for bad in block.bad_rows if bad.cause == INCOMPLETE}
        return replace(block, bad_rows=[bad for bad in block.bad_rows if bad.cause != INCOMPLETE])

    def column(self, name: str) -> Iterator[pa.Array]:
        return (batch[0] for reader in self.readers() for batch in self.batches(reader, [name]))


def _fields_of(reader: SourceReader) -> dict[str, pa.DataType]:
    """With folders' keys, and with their members in place of structs."""
    fields = {field.name: field.type for field in (*reader.schema, *reader.added)}
    return {n: t for n, t in fields.items() if not (pa.types.is_struct(t) and t.num_fields)}


class _Tally:
    """What one column's values show."""

    def __init__(self, type_: pa.DataType) -> None:
        self.type, self.nulls, self.values = type_, 0, 0
        self.ranges, self.cells = NumberTally(), CellTally(1)
        self.lengths = defaultdict[int, set[int]](set)  # for each level of lists

    def add(self, column: pa.Array) -> None:
        self.nulls += column.null_count
        if not len(column := column.drop_null() if column.null_count else column):
            return
        self.type = column.type  # the first file's is null, if that has no values
        self.values += len(column)
        if pa.types.is_string(column.type):
            self.cells.add(column)
        elif parts_of(column.type):
            self._add_numbers(column)

    def _add_numbers(self, column: pa.Array) -> None:
        nesting = Nesting(column)
        for level, offsets in enumerate(nesting.levels):
            self.lengths[level].update(np.unique(np.diff(offsets))[:2].tolist())
        items = nesting.items if nesting.ids is None else nesting.ids
        layout = columns.fixed_layout(items.type)
        if layout and layout[0].kind != "c":
            values = columns.to_numpy(items).reshape(-1)
            self.ranges.add(values if values.dtype.kind in "iubf" else values.astype(np.float32))


def read_typed(
    files: Sequence[NamedFile], format: str, options: Mapping[str, Any], text: Collection[str]
) -> Table:
    source, url = _Files(files, format, options), files[0][0].url
    tallies, holders, rows, readers = dict[str, _Tally](), Counter[str](), 0, 0
    for reader in source.readers():
        fields, readers = _fields_of(reader), readers + 1
        holders.update(fields.keys())
        tallies |= {name: _Tally(type_) for name, type_ in fields.items() if name not in tallies}
        for batch in source.batches(reader, list(fields)):
            rows += len(batch)
            for name, values in zip(fields, batch.columns, strict=True):
                tallies[name].add(values)
    if not rows:
        raise DataError("it holds no rows", path=url, remedy="Name a file with data in it")
    found, first = [], next(source.readers())
    for position, (name, tally) in enumerate(tallies.items()):
        is_own = name in first.column_names()
        found.append(
            column := Column(name, position if is_own else None, partial(source.column, name))
        )
        items = item_type(tally.type)
        column.holds_ids |= format in _FORMATS_OF_IDS and pa.types.is_integer(items)
        if is_row_index(name, position):
            column.leave_out("it is the row index that pandas wrote")
        elif holders[name] < readers:
            require_no_label(name, url)
            column.leave_out(f"only {holders[name]:,} of the {readers:,} files have it")
        elif name in source.incomplete:
            column.leave_out("some of its lists hold nulls, which a sample cannot")
        elif not tally.values:
            column.leave_out("it is null in every row")
        elif pa.types.is_string(tally.type):
            _judge_text(column, tally, url, name in text)
        else:
            _judge_type(column, tally, _stated_dim(first, name))
    return Table(found, rows, False, True)


def _stated_dim(reader: SourceReader, name: str) -> int:
    return (name in reader.schema.names and dim_of(reader.schema.field(name))) or 0


def _judge_text(column: Column, tally: _Tally, url: str, is_text: bool) -> None:
    """Text stays as it is stored, unless all of it is numbers."""
    try:
        judge(column, tally.cells, 0, url, is_text)
    except DataError as doubt:  # the other columns are sound, so the spec is still of use
        column.leave_out(f"{doubt.cause}; `text={[column.name]}` keeps it as text")
    is_converted = column.kind in (Kind.NUMBER, Kind.NUMBERS, Kind.SPARSE, Kind.FLAG)
    if is_converted and column.has_gaps:
        column.keys.append(guess("missing_values", ["", *column.gap_words], "these mark gaps"))
    else:
        column.has_gaps = bool(tally.nulls)
    column.gap_words = []


def _judge_type(column: Column, tally: _Tally, dim: int) -> None:
    type_, column.has_gaps = tally.type, bool(tally.nulls)
    form, items = parts_of(type_), item_type(type_)
    if pa.types.is_decimal(items):
        dtype = "int64" if items.scale <= 0 and items.precision < 19 else "float64"
        column.keys.append(guess("dtype", dtype, f'for {items}; "string" keeps every digit'))
    elif counts_time(items):
        comment = f'{items} as a count of its unit; "string" gives text'
        column.keys.append(Key("dtype", f"int{items.bit_width}", comment))
    elif not form or 0 in form.shape:
        column.leave_out(f"a sample cannot hold {describe(type_)}")
    elif form.dtype == "string":
        column.kind, column.lists = Kind.TEXT, form.lists
    elif form.dtype != "binary" and not form.dtype.startswith("complex"):
        column.stored, column.numbers = form.dtype, tally.ranges.results[0]
        if form.sparse_ids:
            column.kind, column.lists = Kind.SPARSE, form.lists
            column.numbers = column.numbers._replace(high=max(column.numbers.high, dim - 1))
        elif not form.lists and not form.shape:
            column.kind = Kind.FLAG if form.dtype == "bool" else Kind.NUMBER
        elif -1 not in form.shape:
            column.kind, column.lists, column.shape = Kind.NUMBERS, form.lists, form.shape
            if not form.shape:
                as_tensor(column, list(tally.lengths.values()))
