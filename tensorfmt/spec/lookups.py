"""Side tables, which are held in memory and joined to rows by key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import take_or_null
from tensorfmt.digests import key_of
from tensorfmt.formats.base import Pick
from tensorfmt.formats.sourcing.opening import Opener
from tensorfmt.settings import Settings
from tensorfmt.spec.keys import key_text
from tensorfmt.spec.source_plan import NamedFile
from tensorfmt.spec.transforms.tokens import TokenTable


def entry_name(number: int) -> str:
    """What a version's ``fitted`` files call a lookup's table."""
    return f"lookup:{number}"


class LookupPlan(Settings):
    on: tuple[str, ...]
    as_numbers: tuple[bool, ...]  # for each of them
    columns: dict[str, str]  # those that are used: the row's name for each, and the lookup's

    @property
    def picks(self) -> list[Pick]:
        names = dict.fromkeys([*self.on, *self.columns.values()])
        return [Pick(name, (name,), nullable=True) for name in names]


@dataclass(frozen=True)
class LookupFiles:
    opener: Opener
    files: Sequence[NamedFile]

    @property
    def key(self) -> str:
        """Changes with the rows that they give."""
        reading = self.opener.options.model_dump(mode="json"), self.opener.format.revision
        return key_of(self.opener.format.reader.__name__, reading, [f.identity for f in self.files])


class LookupTable:
    """``rows`` has the columns of the plan's picks, and no gap in a key."""

    def __init__(self, plan: LookupPlan, rows: pa.RecordBatch) -> None:
        self.plan, self.rows = plan, rows
        self._keys = key_text([rows[name] for name in plan.on], plan.as_numbers)
        self._index = TokenTable(self._keys)
        self._columns = {name: rows[own] for name, own in plan.columns.items()}
        self._coded = {name for name, column in self._columns.items() if _has_few_texts(column)}
        for name in self._coded:
            self._columns[name] = self._columns[name].dictionary_encode()

    def first_repeat(self) -> tuple[int, int] | None:
        """The first row whose key an earlier row has, and that earlier row."""
        firsts = self._index.find(self._keys)
        repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
        return (int(repeats[0]), int(firsts[repeats[0]])) if len(repeats) else None

    def find(self, keys: Sequence[pa.Array]) -> Array:
        """For each key, the number of the row that has it, or -1."""
        # Most numbers are in their shortest spelling already, so only the rest are parsed.
        found = self._index.find(key_text(keys, [False] * len(keys)))
        if any(self.plan.as_numbers) and len(missed := np.flatnonzero(found < 0)):
            again = [key.take(columns.from_numpy(missed)) for key in keys]
            found[missed] = self._index.find(key_text(again, self.plan.as_numbers))
        for key in keys:
            if key.null_count:
                found[columns.to_numpy(key.is_null())] = -1
        return found

    def take(self, name: str, matches: Array) -> pa.Array:
        """The row's column ``name``, with a gap where there is no match."""
        taken = take_or_null(self._columns[name], matches, matches >= 0)
        return taken.dictionary_decode() if name in self._coded else taken


def _has_few_texts(column: pa.Array) -> bool:
    """Such a column is held as a dictionary, whose codes are far quicker to take at random."""
    return column.type == pa.string() and len(column[:4096].unique()) <= 1024
