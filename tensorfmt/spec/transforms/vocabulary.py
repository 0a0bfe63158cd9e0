"""The step that numbers tokens by how often they occur."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, excerpt
from tensorfmt.spec.transforms.ids import tokens_of
from tensorfmt.spec.transforms.step import Context, FittedStep
from tensorfmt.spec.transforms.tokens import TokenCounts, TokenTable

UNKNOWN_ID = 1
FIRST_TOKEN_ID = 2  # 0 is padding
_CAPACITY = b"max_size"  # in the state of a vocabulary that can still grow


class Vocabulary(NamedTuple):
    table: TokenTable
    known: int  # tokens from here on count as unknown, as they did when a unit was first built
    capacity: int


class Vocab(FittedStep):
    """Numbers the tokens from the most frequent down; equal counts go in byte order."""

    reads: ClassVar = "text"
    name: str | None = None
    min_count: pydantic.PositiveInt | None = None
    max_size: pydantic.PositiveInt | None = None
    tokens: str | None = None  # a file of tokens, one a line, which get the first ids

    def state_name(self, field_name: str, position: int) -> str:
        return f"vocab:{self.name}" if self.name else super().state_name(field_name, position)

    def count(self, column: pa.Array, counts: TokenCounts) -> None:
        counts.add(tokens_of(self, Nesting(column.drop_null() if column.null_count else column)))

    def observe(self, column: pa.Array) -> pa.Table:
        self.count(column, counts := TokenCounts())
        return counts.finish()

    def admit(self, table: pa.Table, admitted: int, grows: bool) -> tuple[pa.Table, pa.Table]:
        """From all tokens' counts: the state, and the tokens that wait for a higher count.

        The first ``admitted`` tokens keep their ids. Common ones follow while there is room.
        """
        others = table.slice(admitted)
        numbers = columns.to_numpy(table["count"].chunk(0))[admitted:]
        room = len(others) if self.max_size is None else self.max_size - admitted
        least = self.min_count or 1
        if 0 < room < np.count_nonzero(numbers >= least):  # spares sorting those that cannot fit
            least = np.partition(numbers, -room)[-room]
        common = np.flatnonzero(numbers >= least)[: room and None]
        is_full = len(common) >= room
        chosen = np.concatenate([np.arange(admitted), admitted + _by_rank(others, common)[:room]])
        del common
        state = _take(table, chosen)
        if not grows:
            return state, _take(others, chosen[:0])
        rare = np.flatnonzero((numbers > 0) & (numbers < least) & (not is_full))
        state = state.replace_schema_metadata({_CAPACITY: str(self.max_size)})
        return state, _take(others, rare)

    def load(self, state: pa.Table) -> Vocabulary:
        capacity = int((state.schema.metadata or {}).get(_CAPACITY, len(state)))
        return Vocabulary(TokenTable(state["token"].combine_chunks()), len(state), capacity)

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting, vocabulary = Nesting(column), context.fitted
        positions = vocabulary.table.find(tokens_of(self, nesting))
        if vocabulary.known < len(vocabulary.table):
            positions[positions >= vocabulary.known] = -1
        positions += FIRST_TOKEN_ID  # not found is -1, which becomes UNKNOWN_ID
        return nesting.rebuild(columns.from_numpy(positions))

    def dim(self, before: int | None, fitted: Any) -> int:
        return int(fitted.capacity) + FIRST_TOKEN_ID


def _take(table: pa.Table, rows: Array) -> pa.Table:
    """Not from Arrow's own pool, which would keep these gigabytes after their use."""
    return pc.take(table, columns.from_numpy(rows), memory_pool=pa.system_memory_pool())


def _by_rank(counted: pa.Table, rows: Array) -> Array:
    table = counted if len(rows) == len(counted) else _take(counted, rows)
    keys = [("count", "descending"), ("token", "ascending")]
    order = pc.sort_indices(table, keys, memory_pool=pa.system_memory_pool())
    ranked: Array = rows[columns.to_numpy(order).view(np.int64)]
    return ranked


def read_tokens(content: bytes, path: str) -> pa.Array:
    """A user's list. Each line is a token as it stands, so that line n gets id n + 1."""
    try:
        lines = content.decode("utf-8-sig").encode().splitlines()
    except UnicodeDecodeError as failure:
        place = f"byte {failure.start}"
        raise DataError("not UTF-8", path=path, place=place, remedy="Save it as UTF-8") from None
    while lines and not lines[-1]:
        lines.pop()
    if len(set(lines)) < len(lines):
        _refuse_repeat(lines, path)
    return pa.array(lines, pa.binary())


def _refuse_repeat(lines: Iterable[bytes], path: str) -> None:
    firsts: dict[bytes, int] = {}
    for number, line in enumerate(lines, 1):
        if firsts.setdefault(line, number) != number:
            cause = f"{excerpt(line)} is also on line {firsts[line]}"
            raise DataError(cause, path=path, place=f"line {number}", remedy="List each token once")
