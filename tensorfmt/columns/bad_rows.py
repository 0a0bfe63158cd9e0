"""Rows that cannot be kept, each with the cause and the remedy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.errors import DataError


class BadRow(NamedTuple):
    """A bad row. It keeps its place in the batch, with arbitrary values, so rows stay paired."""

    row: int  # within its batch
    column: str  # as the user would name it; empty if the whole row is bad
    text: str
    cause: str  # quotes the text
    remedy: str


class BadRowError(DataError):
    bad_row: BadRow  # its row counts from 0 in the file


def bad_row_error(bad_row: BadRow, url: str, row: int, line: int | None) -> DataError:
    """``row`` counts from 0 in the file; the message counts from 1, as it does for lines."""
    place = f"line {line}" if line else f"row {row + 1}"
    place += f", column {bad_row.column}" if bad_row.column else ""
    error = BadRowError(bad_row.cause, path=url, place=place, remedy=bad_row.remedy)
    error.bad_row = bad_row._replace(row=row)
    return error


def bad_rows_in(
    column: pa.Array,
    bad: Array | None,
    name: str | Sequence[str],
    explain: Callable[[str], tuple[str, str]],
) -> list[BadRow]:
    """One bad row for each row that holds a bad item.

    ``bad`` masks the column's flat items; ``explain`` turns an item's text into cause and remedy.
    ``name`` is the column's, or one for each place in a tensor.
    """
    if bad is None:
        return []
    nesting = Nesting(column)
    positions = np.flatnonzero(bad)
    rows, firsts = np.unique(nesting.rows(positions), return_index=True)
    present = ~nulls_of(column)[rows]
    rows, positions = rows[present], positions[firsts][present]
    if columns.fixed_layout(nesting.items.type):
        texts = [str(value) for value in columns.to_numpy(nesting.items)[positions]]
    else:
        texts = [str(value) for value in nesting.items.take(positions).to_pylist()]
    names = [name] if isinstance(name, str) else name
    return [
        BadRow(row, names[position % len(names)], text, *explain(text))
        for row, position, text in zip(rows.tolist(), positions.tolist(), texts, strict=True)
    ]
