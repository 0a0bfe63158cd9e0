"""Choosing columns by name or position, and joining them into the column a field wants."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import count, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array, no_rows
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import Nesting, gaps_as_empty, nulls_of, with_nulls
from tensorfmt.errors import DataError, UsageError, excerpt, suggest
from tensorfmt.formats.arrow.normalizing import (
    INCOMPLETE,
    KEEP_INCOMPLETE,
    needs_work,
    null_items,
    usual_column,
    usual_type,
)
from tensorfmt.formats.blocks import Block, Pick
from tensorfmt.formats.casts import cast_column

_FILL_INCOMPLETE = "Correct the value, or give the field a `missing` value and no `nullable`"


def is_scalar(pick: Pick) -> bool:
    """Whether the pick keeps one column as it is. A range makes a tensor, even of one."""
    return len(pick.columns) == 1 and not isinstance(pick.columns[0], range)


def positions(pick: Pick, names: Sequence[str], url: str) -> list[range]:
    """Where the pick's columns stand among a file's, as runs."""
    runs: list[range] = []
    by_name = any(isinstance(column, str) for column in pick.columns)
    places = dict(zip(names, count())) if by_name else {}
    repeats = Counter(names if by_name and len(places) < len(names) else ())
    for column in pick.columns:
        if isinstance(column, str):
            if column not in places:
                cause = f"{pick.name!r} needs the column {column!r}, and there is none"
                raise DataError(cause, path=url, remedy=suggest(column, names))
            if repeats[column] > 1:
                cause = f"several columns are named {column!r}"
                raise DataError(cause, path=url, remedy="Rename one, or choose it by position")
            column = places[column]
        run = range(column, column + 1) if isinstance(column, int) else column
        if run.stop > len(names):
            raise DataError(
                f"{pick.name!r} needs column {run.stop - 1}, but the last is {len(names) - 1}",
                path=url,
                remedy="Check the file's delimiter and `columns`; positions count from 0",
            )
        if runs and runs[-1].stop == run.start:
            run = range(runs.pop().start, run.stop)
        runs.append(run)
    return runs


class Picker:
    """Applies picks to the blocks of a format that cannot do better itself."""

    def __init__(self, schema: pa.Schema, picks: Sequence[Pick], url: str) -> None:
        self._picks, self._url, self._source = picks, url, schema
        names = schema.names
        self._positions = [[i for run in positions(p, names, url) for i in run] for p in picks]
        self._unused = set(names) - {names[i] for wanted in self._positions for i in wanted}
        # Flat columns, of which a wide table has many, are spared the search for inner nulls.
        fields = {i: schema.field(i).with_nullable(True) for w in self._positions for i in w}
        self._usual = {
            i: field.with_type(usual_type(field.type))
            for i, field in fields.items()
            if needs_work(field)
        }

    @property
    def schema(self) -> pa.Schema:
        return self(Block(no_rows(self._source))).batch.schema

    def __call__(self, block: Block) -> Block:
        bad_rows = [bad_row for bad_row in block.bad_rows if bad_row.column not in self._unused]
        arrays, fields, filled = [], [], {}
        for pick, wanted in zip(self._picks, self._positions, strict=True):
            gaps: list[Array] = []
            parts = [self._part(block.batch, i, pick, bad_rows, gaps) for i in wanted]
            arrays.append(parts[0] if is_scalar(pick) else self._join(parts, pick))
            if gaps:
                filled[pick.name] = np.concatenate(gaps)
            fields.append(pa.field(pick.name, arrays[-1].type, pick.nullable))
        batch = pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
        return Block(batch, bad_rows, block.lines, filled, block.empty_rows)

    def _part(
        self,
        batch: pa.RecordBatch,
        position: int,
        pick: Pick,
        bad_rows: list[BadRow],
        filled: list[Array],
    ) -> pa.Array:
        """One of a pick's columns. It adds to the bad rows, and to the rows of filled gaps."""
        column, usual = batch.column(position), self._usual.get(position)
        if pick.as_stored and not pick.dtype:
            return column
        is_whole = usual is None and not column.null_count and not pick.missing_values
        if is_whole and (not pick.dtype or column.type == _number_type(pick.dtype)):
            return column  # a wide table comes here for each column of each block
        name, gaps = batch.field(position).name, None
        if usual is not None:
            stored, (column, incomplete) = column, usual_column(column, usual)
            if len(incomplete) and pick.missing is not None:
                gaps = null_items(stored)
            if gaps is None:
                remedy = KEEP_INCOMPLETE if pick.verbatim else _FILL_INCOMPLETE
                bad_rows += [BadRow(int(row), name, "", INCOMPLETE, remedy) for row in incomplete]
            elif column.null_count:  # which items a null row has may differ between the two forms
                present = np.flatnonzero(~nulls_of(column))
                gaps = np.zeros(len(Nesting(column).items), bool)
                kept = np.isin(Nesting(column).rows(np.arange(len(gaps))), present)
                gaps[kept] = null_items(stored.take(columns.from_numpy(present)))
        if pick.missing_values and pa.types.is_string(column.type):
            column = with_nulls(column, _is_among(column, pick.missing_values))
        if pick.dtype:
            column, new_bad_rows = cast_column(column, pick.dtype, name, gaps=gaps)
            bad_rows += new_bad_rows
        if gaps is not None:
            nesting = Nesting(column)
            filled.append(nesting.rows(np.flatnonzero(gaps)))
            column = nesting.rebuild(_filled(nesting.items, gaps, pick))
        if not column.null_count or pick.nullable:
            return column
        rows = np.flatnonzero(nulls := nulls_of(column))
        if pick.missing is None:
            remedy = "Give the field a `missing` value, or set `nullable = true`"
            bad_rows += [BadRow(int(row), name, "", "the value is null", remedy) for row in rows]
        else:
            filled.append(rows)
        return _filled(column, nulls, pick)

    def _join(self, parts: Sequence[pa.Array], pick: Pick) -> pa.Array:
        type_, rows = parts[0].type, len(parts[0])
        if any(part.type != type_ for part in parts):
            cause = f"the columns of {pick.name!r} differ in type"
            raise UsageError(cause, path=self._url, remedy="Give the field a `dtype`")
        if layout := columns.fixed_layout(type_):
            stacked = columns.to_numpy(pa.concat_arrays(parts))
            joined = columns.from_numpy(_transposed(stacked.reshape(len(parts), rows, *layout[1])))
        elif columns.is_text(type_):
            order = np.arange(rows * len(parts)).reshape(len(parts), rows).T.ravel()
            cells = gaps_as_empty(pa.concat_arrays(parts)).take(columns.from_numpy(order))
            joined = pa.FixedSizeListArray.from_arrays(cells, len(parts))
        else:
            cause = f"{pick.name!r} cannot join columns of {type_} into a tensor"
            raise UsageError(cause, path=self._url, remedy="Give each column its own field")
        gaps = [nulls_of(part) for part in parts if part.null_count]
        return with_nulls(joined, np.logical_or.reduce(gaps)) if gaps else joined


def _is_among(texts: pa.Array, words: Sequence[str]) -> Array:
    return columns.to_numpy(pc.is_in(pc.ascii_trim_whitespace(texts), columns.text_array(words)))


@cache
def _number_type(dtype: str) -> pa.DataType | None:
    return None if dtype == "string" else columns.type_of(columns.dtype_named(dtype))


def _transposed(values: Array) -> Array:
    """A copy with the first two axes swapped, made in tiles that fit the CPU's cache."""
    swapped = values.swapaxes(0, 1)
    result = columns.empty(swapped.shape, values.dtype)
    for row, column in product(range(0, len(result), 1024), range(0, len(values), 32)):
        tile = slice(row, row + 1024), slice(column, column + 32)
        result[tile] = swapped[tile]
    return result


def _filled(column: pa.Array, gaps: Array, pick: Pick) -> pa.Array:
    order = np.where(gaps, len(column), np.arange(len(column)))
    return pa.concat_arrays([column, _filler(column, pick)]).take(order)


def _filler(column: pa.Array, pick: Pick) -> pa.Array:
    """One row to stand in for nulls: ``missing`` in every place, or an empty list."""
    nesting = Nesting(column)
    if nesting.levels:
        return pa.array([[]], column.type)
    if not (columns.is_text(nesting.items.type) or columns.fixed_layout(column.type)):
        return pa.nulls(1, column.type)  # no sample holds this type, so the row is not kept
    if not (layout := columns.fixed_layout(column.type)):
        text = "" if pick.missing is None else str(pick.missing)
        return pa.array([[text] * nesting.width if nesting.shape else text], column.type)
    dtype, shape = layout
    given = columns.text_array([str(0 if pick.missing is None else pick.missing)])
    number, bad_rows = cast_column(given, columns.dtype_name(dtype), pick.name)
    if bad_rows:
        cause = f"{dtype} cannot hold the `missing` value {excerpt(str(pick.missing))}"
        raise UsageError(cause, place=pick.name, remedy="Choose another value or dtype")
    return columns.from_numpy(np.full((1, *shape), columns.to_numpy(number)[0], dtype))
