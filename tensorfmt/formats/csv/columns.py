"""A grid's cells as Arrow columns, and the cells that cannot give a value."""

import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.nesting import with_nulls
from tensorfmt.errors import UsageError, excerpt
from tensorfmt.formats.base import Pick
from tensorfmt.formats.casts import cast_column
from tensorfmt.formats.csv.advice import NOT_UTF8
from tensorfmt.formats.csv.cells import NO_GAPS, Cells, find_gaps, gather, gather_columns, select
from tensorfmt.formats.csv.splitting import Grid
from tensorfmt.formats.picks import is_scalar
from tensorfmt.formats.text.lists import split_cells
from tensorfmt.formats.text.numbers import Parsed, explain, parse_cells, parse_strings
from tensorfmt.kernels.stretches import true_positions

_GAP_IN_SPEC = "Fill it, or give the field a `missing` value or `nullable = true`"
_GAP_IN_CONVERT = "Fill it, or write arrow or parquet with `cast=...`, which makes it a null"
_TURNED_ROWS = 512  # at a time, which stay in the cache


class BadCell(NamedTuple):
    kind: Literal["gap", "number", "text"]
    row: int
    position: int
    text: bytes
    cause: str
    remedy: str = ""


# A column, its bad cells, and the row of each gap that `missing` filled.
Made = tuple[pa.Array, list[BadCell], Array]


def _dtype_of(pick: Pick) -> DType | None:
    return None if pick.dtype in (None, "string") else columns.dtype_named(pick.dtype or "")


@lru_cache(64)
def schema_for(picks: tuple[Pick, ...], lists: tuple[str, ...]) -> pa.Schema:
    """``lists`` names the picks whose cells hold lists."""
    fields = []
    for pick in picks:
        count = sum(len(column) if isinstance(column, range) else 1 for column in pick.columns)
        if (dtype := _dtype_of(pick)) is None:
            type_ = pa.string() if is_scalar(pick) else pa.list_(pa.string(), count)
        else:
            type_ = columns.type_of(dtype, () if is_scalar(pick) else (count,))
        type_ = pa.list_(type_) if pick.name in lists else type_
        fields.append(pa.field(pick.name, type_, pick.nullable))
    return pa.schema(fields)


@lru_cache(64)
def _missing_number(text: str, dtype: DType, name: str) -> Array:
    parsed = parse_strings(columns.text_array([text]), dtype)
    if len(parsed.empty) or len(parsed.bad):
        cause = f"{dtype} cannot hold the `missing` value {excerpt(text)}"
        raise UsageError(cause, place=name, remedy="Choose another value or dtype")
    return parsed.values


def _not_utf8(row: int, position: int, text: bytes) -> BadCell:
    return BadCell("text", row, position, text, f"{excerpt(text)} is not UTF-8", NOT_UTF8)


def all_strings(grid: Grid, width: int) -> tuple[list[pa.Array], list[BadCell]]:
    """Every column as it is written."""
    rows = len(grid.lines)
    by_column = Cells(grid.text, grid.befores, grid.bounds, grid.crlf, width, 1, rows, width)
    strings, invalid = gather(by_column)
    bad = [_not_utf8(index % rows, index // rows, by_column.token(index)) for index in invalid]
    return [strings.slice(column * rows, rows) for column in range(width)], bad


class PickedColumn:
    """Makes one pick's column from each grid of a file."""

    def __init__(
        self, pick: Pick, runs: Sequence[range], width: int, markers: Sequence[str], is_list: bool
    ) -> None:
        markers = (*markers, *pick.missing_values)
        if pick.verbatim and _dtype_of(pick) is None:
            pick, markers = pick._replace(missing=""), ()
        self._pick, self._width, self._markers, self._is_list = pick, width, markers, is_list
        self._wanted = runs[0] if len(runs) == 1 else np.array([p for run in runs for p in run])
        self.dtype = _dtype_of(pick)
        self._filler = None
        if self.dtype is not None and pick.missing is not None and not is_list:
            self._filler = _missing_number(str(pick.missing), self.dtype, pick.name)

    @property
    def lone_position(self) -> int | None:
        """Its position, if it is one column of numbers, or of text that is taken as it stands."""
        is_altered = self.dtype is None and (self._markers or self._pick.missing not in (None, ""))
        is_lone = is_scalar(self._pick) and not (self._is_list or is_altered)
        return int(self._wanted[0]) if is_lone else None

    def from_numbers(self, grid: Grid, parsed: Parsed) -> Made:
        cells = select(grid, self._width, self._wanted)
        values, gaps, bad = parsed
        if self._markers:
            marked = find_gaps(cells, self._markers)
            marked[gaps] = True
            gaps, bad = np.flatnonzero(marked), bad[~marked[bad]]
        if self._filler is not None:
            values.reshape(-1)[gaps] = self._filler
        shape = (cells.rows,) if is_scalar(self._pick) else (cells.rows, cells.width)
        return self._finish(cells, columns.from_numpy(values.reshape(shape)), gaps, bad)

    def from_text(self, grid: Grid, strings: pa.Array, invalid: list[int]) -> Made:
        offsets, _ = columns.text_buffers(strings)
        gaps = true_positions(offsets[1:] == offsets[:-1])
        cells = select(grid, self._width, self._wanted)
        return self._finish(cells, strings, gaps, np.array(invalid, np.intp))

    def __call__(self, grid: Grid) -> Made:
        cells = select(grid, self._width, self._wanted)
        if self._is_list:
            return self._lists(cells)
        if self.dtype is None:
            return self._finish(cells, *self._strings(cells))
        return self.from_numbers(grid, _parsed(cells, grid, self._wanted, self.dtype))

    def _finish(self, cells: Cells, column: pa.Array, gaps: Array, bad: Array) -> Made:
        pick = self._pick
        if pick.nullable and len(gaps):
            null = np.zeros(cells.rows, bool)
            null[gaps // cells.width] = True
            column = with_nulls(column, null)
        filled = gaps[:0] if pick.missing is None else gaps // cells.width
        unfilled = gaps[:0] if pick.nullable or pick.missing is not None else gaps
        faulty = len(bad) or len(unfilled)
        return column, list(self._describe(cells, bad, unfilled)) if faulty else [], filled

    def _lists(self, cells: Cells) -> Made:
        texts, bad_cells, filled = self._finish(cells, *self._strings(cells))
        column = split_cells(texts, [","], self.dtype is not None)
        if self.dtype is not None:
            column, bad_rows = cast_column(column, columns.dtype_name(self.dtype), "")
            position = int(self._wanted[0])
            for row, _, text, cause, remedy in bad_rows:
                bad_cells.append(BadCell("text", row, position, text.encode(), cause, remedy))
        return column, bad_cells, filled

    def _strings(self, cells: Cells) -> tuple[pa.Array, Array, Array]:
        pick = self._pick
        as_written = pick.missing == "" and not pick.nullable and not self._markers
        gaps = NO_GAPS if as_written else find_gaps(cells, self._markers)
        try:
            if pick.missing is None or pick.nullable:
                strings, invalid = gather(cells)
            else:
                strings, invalid = gather(cells, gaps, str(pick.missing).encode())
        except OverflowError:
            cause = "a few rows hold more than 2 GiB of text"
            remedy = "Shorten `missing`, or choose each column once"
            raise UsageError(cause, place=pick.name, remedy=remedy) from None
        if as_written:
            offsets, _ = columns.text_buffers(strings)
            gaps = offsets[1:] == offsets[:-1]
        if not is_scalar(pick):
            strings = pa.FixedSizeListArray.from_arrays(strings, cells.width)
        return strings, true_positions(gaps), np.array(invalid, np.intp)

    def _describe(self, cells: Cells, bad: Array, gaps: Array) -> Iterable[BadCell]:
        """Each row's first bad cell, or else its first gap."""
        indices = np.concatenate([bad, gaps])
        for first in np.unique(indices // cells.width, return_index=True)[1].tolist():
            index = int(indices[first])
            row, position = index // cells.width, int(self._wanted[index % cells.width])
            text = cells.token(index)
            if first >= len(bad):
                cause = f"{excerpt(text)} marks a gap" if text.strip() else "the cell is empty"
                remedy = _GAP_IN_CONVERT if self._pick.verbatim else _GAP_IN_SPEC
                yield BadCell("gap", row, position, text, cause, remedy)
            elif self.dtype is None or self._is_list:
                yield _not_utf8(row, position, text)
            else:
                yield BadCell("number", row, position, text, *explain(text, self.dtype))


def _parsed(cells: Cells, grid: Grid, wanted: range | Array, dtype: DType) -> Parsed:
    table, run = (grid, wanted) if isinstance(wanted, range) else (cells, range(cells.width))
    return parse_cells(table.text, table.bounds, dtype, cells.stride, run, befores=table.befores)


def _by_column(parsed: Parsed) -> Iterable[Parsed]:
    rows, width = parsed.values.shape
    values = columns.empty((width, rows), parsed.values.dtype)
    for first in range(0, rows, _TURNED_ROWS):
        values[:, first : first + _TURNED_ROWS] = parsed.values[first : first + _TURNED_ROWS].T

    def rows_in_each(cells: Array) -> list[Array]:
        if not len(cells):
            return [cells] * width
        owners = (cells % width).astype(np.min_scalar_type(width))
        ends = np.bincount(owners, minlength=width).cumsum()
        return np.split(cells[np.argsort(owners, kind="stable")] // width, ends[:-1])

    return map(Parsed, values, rows_in_each(parsed.empty), rows_in_each(parsed.bad))


def make_columns(makers: Sequence[PickedColumn], grid: Grid, width: int) -> list[Made]:
    """Neighbouring columns of one dtype are made together, which reads the grid less often."""

    def kinship(numbered: tuple[int, PickedColumn]) -> tuple[int, str] | None:
        number, maker = numbered
        name = "" if maker.dtype is None else columns.dtype_name(maker.dtype)
        return None if (at := maker.lone_position) is None else (at - number, name)

    made: list[Made] = []
    for kin, numbered in itertools.groupby(enumerate(makers), kinship):
        numbers, group = zip(*numbered, strict=True)
        if kin is None or len(group) == 1:
            made += [maker(grid) for maker in group]
            continue
        run = range(kin[0] + numbers[0], kin[0] + numbers[-1] + 1)
        cells = select(grid, width, run)
        if (dtype := group[0].dtype) is None:
            texts = zip(group, gather_columns(cells), strict=True)
            made += [maker.from_text(grid, *text) for maker, text in texts]
        else:
            parsed = zip(group, _by_column(_parsed(cells, grid, run, dtype)), strict=True)
            made += [maker.from_numbers(grid, own) for maker, own in parsed]
    return made
