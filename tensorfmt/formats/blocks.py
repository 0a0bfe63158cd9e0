"""What a reader is asked for, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file. Its memory is its own: later reads never overwrite it."""

    batch: pa.RecordBatch
    bad_rows: Sequence[BadRow] = ()
    lines: Array | None = None  # in text, each row's line number, from 1
    # For each pick with a `missing` value, the row of each gap that it filled.
    filled: Mapping[str, Array] = field(default_factory=dict)
    empty_rows: int = 0  # rows of nothing but gaps that were left out after these


class Pick(NamedTuple):
    """The columns that one field wants, as one column. Several make a tensor."""

    name: str
    columns: tuple[str | int | range, ...]  # names, positions, ranges of positions
    dtype: str | None = None  # a dtype's name, or "string"; None keeps the source's type
    missing: str | int | float | None = None  # fills gaps; without it a gap makes a bad row
    nullable: bool = False  # instead, a gap makes the row's value null
    verbatim: bool = False  # instead, a text table's text stays as it is written, gaps too
    as_stored: bool = False  # without a dtype, one column keeps its Arrow type and inner nulls
    missing_values: tuple[str, ...] = ()  # words that are gaps in this pick only
    # Of a struct that is kept as stored: the one member that is wanted, by its position in each
    # struct, and the dtype that it will be cast to. A reader of text can parse it as that.
    member: tuple[tuple[int, ...], str | None] | None = None
