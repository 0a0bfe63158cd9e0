"""Compares two streams of rows by value: matches their columns, and finds what differs.

``equality`` says when two values are the same. ``tensorfmt.diff`` is the usual way in.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns.equality import Equality, ParseNumbers
from tensorfmt.columns.narrowing import narrowed
from tensorfmt.columns.nesting import nulls_of, with_nulls

SHOWN_DIFFERENCES = 10
_SMALL_BYTES = 1 << 20


class Side(NamedTuple):
    """One of the two streams, and what its format cannot express."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    named: bool = True  # False if the file stores no names: columns are then matched in order
    gaps: Sequence[str] = ()  # in a text table, the cells that may stand for a null
    separator: str | None = None  # in a text table, what joins the items of a list
    floats_are_text: bool = False  # its float64 values were read from text that states no dtype


@dataclass(frozen=True)
class Difference:
    row: int  # from 1
    column: str  # with the item's index, as in ``x[3, 0]``
    first: str
    second: str

    def describe(self) -> str:
        return f"row {self.row:,}, column {self.column}: {self.first} against {self.second}"


@dataclass
class Comparison:
    """Rows are compared as far as both sides go, in the columns that both have."""

    equal: bool = False
    complete: bool = True  # if not, the counts cover only the rows that were read
    first_rows: int = 0
    second_rows: int = 0
    only_in_first: list[str] = field(default_factory=list)
    only_in_second: list[str] = field(default_factory=list)
    differing_rows: int = 0
    differing_columns: dict[str, int] = field(default_factory=dict)  # each with its count of rows
    differences: list[Difference] = field(default_factory=list)  # the first ones

    def describe(self, first: str = "the first", second: str = "the second") -> str:
        """The main finding in one line, given what to call the two sides."""
        for names, side in ((self.only_in_first, first), (self.only_in_second, second)):
            if names:
                return f"only {side} has the column {names[0]!r}"
        if self.differences:
            return self.differences[0].describe()
        if self.first_rows != self.second_rows:
            return f"{first} has {self.first_rows:,} rows, but {second} has {self.second_rows:,}"
        return f"all {self.first_rows:,} rows are equal"


class _Cells(NamedTuple):
    """Whole columns of one type, or else a run of one tensor column's cells."""

    positions: Sequence[int]
    run: range | None = None

    def take(self, arrays: Sequence[pa.Array]) -> pa.Array:
        """The values, column after column."""
        chosen = [arrays[position] for position in self.positions]
        if self.run is None:
            return chosen[0] if len(chosen) == 1 else pa.concat_arrays(chosen)
        tensors = getattr(chosen[0], "storage", chosen[0])
        places = np.add.outer(self.run, np.arange(len(tensors)) * tensors.type.list_size)
        cells = columns.cells(tensors).take(columns.from_numpy(places.ravel()))
        return with_nulls(cells, np.tile(nulls_of(tensors), len(self.run)))


class _Pair(NamedTuple):
    labels: Sequence[str]
    first: _Cells
    second: _Cells


def compare(
    first: Side,
    second: Side,
    parse: ParseNumbers,
    shown: int = SHOWN_DIFFERENCES,
    stop_early: bool = False,
) -> Comparison:
    """Holds a batch of each side at a time. ``stop_early`` ends at the first one that differs."""
    result, equality, by_column = Comparison(), Equality(parse), Counter[str]()
    pairs = _match_columns(first, second, result)
    same_layout = _have_one_layout(first.schema, second.schema)
    for passed, ours, theirs in _side_by_side(first.batches, second.batches, result):
        # One look at the bytes settles a small batch sooner than a look at each column.
        is_small = same_layout and ours.get_total_buffer_size() < _SMALL_BYTES
        if is_small and ours.serialize().equals(theirs.serialize()):
            continue
        rows, found = len(ours), []
        arrays, differing_rows = (ours.columns, theirs.columns), np.zeros(rows, bool)
        for order, pair in enumerate(pairs):
            cells = pair.first.take(arrays[0]), pair.second.take(arrays[1])
            a, b = _interpreted(cells[0], first, cells[1]), _interpreted(cells[1], second, cells[0])
            differing = equality.differing(a, b).reshape(len(pair.labels), rows)
            if not differing.any():
                continue
            differing_rows |= differing.any(axis=0)
            by_column.update(dict(zip(pair.labels, differing.sum(axis=1).tolist(), strict=True)))
            for place in np.flatnonzero(differing.T)[: shown - len(result.differences)].tolist():
                row, column = divmod(place, len(pair.labels))
                values = a.slice(column * rows + row, 1), b.slice(column * rows + row, 1)
                found.append(((row, order, column), pair.labels[column], values))
        result.differing_rows += int(differing_rows.sum())
        found.sort(key=lambda each: each[0])
        for (row, *_), label, values in found[: shown - len(result.differences)]:
            index, *texts = equality.locate(*values)
            result.differences.append(
                Difference(passed + row + 1, label + str(index or ""), *texts)
            )
        if stop_early and result.differing_rows:
            result.complete = False
            break
    result.differing_columns = dict(+by_column)
    if not (result.first_rows or result.second_rows or (first.schema and second.schema)):
        result.only_in_first = result.only_in_second = []  # an empty file may tell no columns
    result.equal = result.first_rows == result.second_rows and not (
        result.differing_rows or result.only_in_first or result.only_in_second
    )
    return result


def _have_one_layout(first: pa.Schema, second: pa.Schema) -> bool:
    """Whether equal bytes mean equal values. A dictionary's values are not among a batch's."""
    same = first.names == second.names and first.types == second.types
    return same and not any("dictionary" in str(type_) for type_ in first.types)


def _side_by_side(
    first: Iterable[pa.RecordBatch], second: Iterable[pa.RecordBatch], counts: Comparison
) -> Iterator[tuple[int, pa.RecordBatch, pa.RecordBatch]]:
    """Equally long batches, each pair after the number of rows before it. Counts the rows."""
    firsts, seconds, passed = filter(len, first), filter(len, second), 0
    ours, theirs = next(firsts, ()), next(seconds, ())
    while rows := min(len(ours), len(theirs)):
        counts.first_rows = counts.second_rows = passed + rows
        yield passed, ours[:rows], theirs[:rows]
        passed += rows
        ours = ours[rows:] if rows < len(ours) else next(firsts, ())
        theirs = theirs[rows:] if rows < len(theirs) else next(seconds, ())
    counts.first_rows = passed + len(ours) + sum(map(len, firsts))
    counts.second_rows = passed + len(theirs) + sum(map(len, seconds))


def _interpreted(cells: pa.Array, side: Side, other: pa.Array) -> pa.Array:
    """Cells read from text, made null, split into lists or rounded to match the other side."""
    if side.floats_are_text and cells.type != other.type:
        return narrowed(cells, other.type)
    if not pa.types.is_string(cells.type):
        return cells
    if side.gaps and other.null_count:
        trimmed = pc.utf8_trim(cells, " \t") if not columns.is_text(other.type) else cells
        is_gap = columns.to_numpy(pc.is_in(trimmed, columns.text_array(side.gaps)))
        cells = with_nulls(cells, is_gap & nulls_of(other))
    if side.separator and pa.types.is_list(other.type):
        lists = pc.split_pattern(cells, side.separator)
        return pc.if_else(pc.equal(cells, ""), pa.scalar([], lists.type), lists)
    return cells


def _width(type_: pa.DataType) -> int | None:
    """How many cells of a table a value takes, if it is a tensor."""
    if isinstance(type_, pa.FixedShapeTensorType):
        return math.prod(type_.shape)
    return int(type_.list_size) if pa.types.is_fixed_size_list(type_) else None


def _match_columns(first: Side, second: Side, unmatched: Comparison) -> list[_Pair]:
    """By name, where a tensor ``x`` is also a table's ``x_0``, ``x_1``, ...; or else in order."""
    same_names = sorted(first.schema.names) == sorted(second.schema.names)
    nameless = not (same_names or (first.named and second.named))
    if nameless and (pairs := _match_in_order(first, second)):
        return pairs
    left = [_by_name(first.schema), _by_name(second.schema)]
    pairs = [
        _Pair([key[0]], _Cells([left[0].pop(key)]), _Cells([left[1].pop(key)]))
        for key in list(left[0])
        if key in left[1]
    ]
    schemas = first.schema, second.schema
    for ours, theirs in ((0, 1), (1, 0)):
        for (name, repeat), position in list(left[ours].items()):
            width = _width(schemas[ours].field(position).type) or 0
            keys = [(f"{name}_{cell}", 0) for cell in range(min(width, len(left[theirs]) + 1))]
            if keys and all(key in left[theirs] for key in keys):
                del left[ours][name, repeat]
                cells = [left[theirs].pop(key) for key in keys]
                pairs += _tensor_pairs(position, schemas[theirs], cells, tensor_first=ours == 0)
    unmatched.only_in_first, unmatched.only_in_second = ([n for n, _ in side] for side in left)
    return pairs


def _by_name(schema: pa.Schema) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and by how many before it have that name."""
    seen, positions = Counter[str](), {}
    for position, name in enumerate(schema.names):
        positions[name, seen[name]] = position
        seen[name] += 1
    return positions


def _match_in_order(first: Side, second: Side) -> list[_Pair]:
    """No pairs if the two do not have equally many columns, or cells."""
    if len(first.schema) == len(second.schema):
        names = (first if first.named else second).schema.names
        return [_Pair([name], _Cells([n]), _Cells([n])) for n, name in enumerate(names)]
    tensors_first = len(first.schema) < len(second.schema)
    tensors, table = (first.schema, second.schema)[:: 1 if tensors_first else -1]
    widths = [_width(type_) for type_ in tensors.types]
    if sum(1 if width is None else width for width in widths) != len(table):
        return []
    pairs, cells = [], iter(range(len(table)))
    for position, width in enumerate(widths):
        if width is None:
            sides = [_Cells([position]), _Cells([next(cells)])][:: 1 if tensors_first else -1]
            pairs.append(_Pair([tensors.field(position).name], *sides))
        else:
            pairs += _tensor_pairs(position, table, itertools.islice(cells, width), tensors_first)
    return pairs


def _tensor_pairs(
    position: int, table: pa.Schema, cells: Iterable[int], tensor_first: bool
) -> Iterator[_Pair]:
    """A tensor against a table's columns. Neighbours of one type are compared in one step."""
    start = 0
    for _, group in itertools.groupby(cells, lambda cell: table.field(cell).type):
        run = list(group)
        sides = [_Cells([position], range(start, start + len(run))), _Cells(run)]
        yield _Pair([table.field(cell).name for cell in run], *sides[:: 1 if tensor_first else -1])
        start += len(run)
