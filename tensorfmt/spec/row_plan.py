"""The columns that a row gains before its fields are made. Builds and serving share this."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_rows_in
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError, excerpt
from tensorfmt.formats.base import Block, Pick
from tensorfmt.formats.picks import Picker
from tensorfmt.kernels.hashing import hash_pairs
from tensorfmt.settings import Settings
from tensorfmt.spec import expressions
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.lookups import LookupPlan, LookupTable

FILE, ROW, RANDOM = "_file", "_row", "_random"
BUILT_IN = {FILE: pa.string(), ROW: pa.int64(), RANDOM: pa.float64()}
# Hashes a file's name for `_random`. The split and the shuffle use small seeds, and so differ.
RANDOM_NAME_SEED = 1 << 63
WHERE = "rows.where"


def random_numbers(name_hashes: Array, rows: Array, seed: int) -> pa.Array:
    return columns.from_numpy((hash_pairs(name_hashes, rows, seed) >> np.uint64(11)) * 2.0**-53)


def pick_added(values: Mapping[str, pa.Array], picks: Sequence[Pick]) -> Block:
    """Picks from columns in whatever types DuckDB or a lookup gives them."""
    batch = pa.record_batch(dict(values))
    return Picker(batch.schema, picks, "")(Block(batch))


class Expression(Settings):
    sql: str
    reads: tuple[str, ...]


class RowPlan(Settings):
    """``[[lookup]]``, ``[derive]`` and ``[rows]``, resolved against the data."""

    inputs: dict[str, FieldPlan]  # how to read the sources' columns that the rest needs
    input_types: str  # by `schema_text`
    lookups: tuple[LookupPlan, ...]
    derived: dict[str, Expression]  # `where` is among them, as WHERE
    seed: int

    def lookup_of(self, name: str) -> int | None:
        return next((n for n, lookup in enumerate(self.lookups) if name in lookup.columns), None)

    def reads(self, name: str) -> Sequence[str]:
        if name in self.derived:
            return self.derived[name].reads
        return () if (number := self.lookup_of(name)) is None else self.lookups[number].on

    def uses_as_text(self, name: str, wanted: Iterable[str]) -> bool:
        """Whether the ``wanted`` columns depend on how the text column ``name`` is spelled."""
        steps = (self.derived[n] for n in self.needed_for(wanted) if n in self.derived)
        return any(name.lower() in expressions.columns_used_as_text(step.sql) for step in steps)

    def needed_for(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that they are made from."""
        needed = list(dict.fromkeys(names))
        for name in needed:
            needed += [read for read in self.reads(name) if read not in needed]
        return needed


class RowTable:
    """One batch of rows. A column is looked up or derived when it is first asked for."""

    def __init__(
        self,
        plan: RowPlan,
        lookups: Mapping[int, LookupTable],
        rows: int,
        read: Callable[[str], pa.Array],
        most_explained: int = 1,
    ) -> None:
        """``read`` gives one of the plan's inputs, or a built-in column."""
        self._plan, self._lookups, self._rows, self._read = plan, lookups, rows, read
        self._most_explained = most_explained
        self._columns: dict[str, pa.Array] = {}
        self._matches: dict[int, Array] = {}
        self.bad_rows: list[BadRow] = []

    def columns(self, names: Sequence[str]) -> list[pa.Array]:
        plan, known = self._plan, self._columns
        while waiting := [name for name in plan.needed_for(names) if name not in known]:
            ready = [name for name in waiting if all(read in known for read in plan.reads(name))]
            if not ready:
                raise UsageError(f"{waiting[0]!r} is derived from itself", remedy="Correct it")
            if plain := [name for name in ready if name not in plan.derived]:
                known |= {name: self._read_or_look_up(name) for name in plain}
            else:
                self._derive(ready)
        return [known[name] for name in names]

    def matches(self, number: int) -> Array:
        """For each row, the lookup's row with its key, or -1."""
        if number not in self._matches:
            keys = self.columns(self._plan.lookups[number].on)
            self._matches[number] = self._lookups[number].find(keys)
        return self._matches[number]

    def passes_filter(self) -> Array:
        (kept,) = self.columns([WHERE])
        return columns.to_numpy(kept) & columns.to_numpy(kept.is_valid())

    def keep(self, rows: Array) -> None:
        """Go on with these rows alone. ``read`` must do the same."""
        self._rows, indices = len(rows), columns.from_numpy(rows)
        self._columns = {
            name: column.take(indices)
            for name, column in self._columns.items()
            if name in self._plan.derived
        }
        self._matches = {number: found[rows] for number, found in self._matches.items()}
        if self.bad_rows:
            kept = compress(self.bad_rows, np.isin([b.row for b in self.bad_rows], rows))
            self.bad_rows = [b._replace(row=int(rows.searchsorted(b.row))) for b in kept]

    def pick(self, plans: Sequence[FieldPlan]) -> Block:
        """One column for each of these fields, as a reader would give it."""
        names = list(dict.fromkeys(name for plan in plans for name in plan.names or ()))
        values = dict(zip(names, self.columns(names), strict=True))
        block = pick_added(values, [plan.pick for plan in plans])
        non_finite = [
            b for name in names if name in self._plan.derived for b in self._new_non_finite(name)
        ]
        return replace(block, bad_rows=[*non_finite, *map(self._explained, block.bad_rows)])

    def _new_non_finite(self, name: str) -> list[BadRow]:
        """Rows whose expression gives NaN or infinity that neither its inputs nor its SQL hold."""
        plan, column = self._plan, self._columns[name]
        if not pa.types.is_floating((items := Nesting(column).items).type):
            return []
        is_bad = ~np.isfinite(columns.to_numpy(items))
        if items.null_count:
            is_bad &= columns.to_numpy(items.is_valid())
        steps = [plan.derived[n] for n in plan.needed_for([name]) if n in plan.derived]
        asked_for = re.compile(f"'[-+]?{expressions.NON_FINITE}'", re.I)
        if not is_bad.any() or any(asked_for.search(step.sql) for step in steps):
            return []
        positions = np.flatnonzero(is_bad)
        rows, owners = np.unique(Nesting(column).rows(positions), return_inverse=True)
        for read in self.columns([r for s in steps for r in s.reads if r not in plan.derived]):
            had_one = expressions.holds_non_finite(read.take(columns.from_numpy(rows)))
            is_bad[positions[had_one[owners]]] = False
        remedy = (
            "Correct the value, or make it a gap, as a / nullif(b, 0) and "
            "if(x > 0, ln(x), NULL) do, and give the field a `missing` value"
        )
        return bad_rows_in(
            column, is_bad, name, lambda text: (f"the expression gives {text}", remedy)
        )

    def _explained(self, bad_row: BadRow) -> BadRow:
        """Says so if a gap comes from a lookup that lacks the row's key."""
        number = self._plan.lookup_of(bad_row.column)
        if number is None or self.matches(number)[bad_row.row] >= 0:
            return bad_row
        text = ", ".join(
            str(key[bad_row.row]) for key in self.columns(self._plan.reads(bad_row.column))
        )
        return bad_row._replace(
            text=text, cause=f"no row of its lookup has the key {excerpt(text)}"
        )

    def _read_or_look_up(self, name: str) -> pa.Array:
        if (number := self._plan.lookup_of(name)) is None:
            return self._read(name)
        return self._lookups[number].take(name, self.matches(number))

    def _derive(self, names: Sequence[str]) -> None:
        """All in one query, since each has a fixed cost."""
        read = {r: self._columns[r] for name in names for r in self._plan.reads(name)}
        sql = {name: self._plan.derived[name].sql for name in names}
        results, bad_rows = expressions.evaluate(sql, read, self._rows, self._most_explained)
        self._columns.update(zip(names, results, strict=True))
        self.bad_rows += bad_rows
