"""What `init` finds out about a column, whatever format it is stored in."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.parallel import cached
from tensorfmt.tools.infer.draft import Key

MOST_CLASSES = 1000
EXACT_IN_FLOAT32 = 2**24
_FIRST_ROWS, _FIRST_VALUES = 1024, 1 << 20
_ID_NAME = re.compile(r"(?i:(^|[ _.-])(ids?|index|idx|tokens))$|[a-z](Id|ID)s?$")
_FLOAT32 = np.finfo(np.float32)


class Kind(Enum):
    NUMBER = auto()  # one in each row
    NUMBERS = auto()  # a tensor or a list of them
    SPARSE = auto()  # ids with values
    FLAG = auto()  # true or false
    TOKEN = auto()  # a code, a category or another single word
    TEXT = auto()
    OTHER = auto()  # stored with no slot, such as bytes and timestamps
    LEFT_OUT = auto()


class Numbers(NamedTuple):
    """The range of a column's finite numbers, and what its first rows show."""

    low: float
    high: float
    whole: bool
    finite: bool  # it holds no NaN and no infinity
    repeats: bool  # a value occurs twice
    counts_rows: bool  # 0, 1, 2, ... or 1, 2, 3, ...
    rounding: float  # the largest error that float32 would make
    step: float  # the mean change from one row to the next, where there is one

    @property
    def reach(self) -> float:
        return max(-self.low, self.high)

    def lost_in_float32(self, is_time: bool) -> str:
        """Why float32 would lose more than noise; empty if it would not."""
        if self.reach > float(_FLOAT32.max) or 0 < self.reach < float(_FLOAT32.tiny):
            return "its values are outside the range of float32"
        blurs = self.rounding > 0.01 * self.step or (is_time and self.rounding > 1e-6)
        if blurs or (self.reach > EXACT_IN_FLOAT32 and (self.whole or self.rounding)):
            return "its values need more digits than float32 has"
        return ""


class NumberTally:
    """Gathers ``Numbers`` for columns that lie side by side."""

    def __init__(self, width: int = 1) -> None:
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self._whole, self._finite = np.ones((2, width), bool)
        self._first = np.empty((0, width))

    def add(self, values: Array, present: Array | None = None) -> None:
        """``values`` has a row for each row, and 0 where ``present`` is false."""
        if not len(values):
            return
        values = values.reshape(len(values), -1)
        if room := min(_FIRST_ROWS, max(_FIRST_VALUES // len(self.low), 2)) - len(self._first):
            first = values[:room].astype(np.float64)
            first = first if present is None else np.where(present[:room], first, np.nan)
            self._first = np.concatenate([self._first, first])
        if values.dtype.kind not in "iub":
            if not (finite := np.isfinite(values)).all():
                self._finite &= finite.all(axis=0)
                present = finite if present is None else present & finite
                values = np.where(finite, values, 0)
            if self._whole.any():
                self._whole &= (values == np.floor(values)).all(axis=0)
        if present is not None:
            values = np.where(present, values, np.nan)
        self.low = np.fmin(self.low, np.fmin.reduce(values, axis=0).astype(np.float64))
        self.high = np.fmax(self.high, np.fmax.reduce(values, axis=0).astype(np.float64))

    @cached
    def results(self) -> list[Numbers]:
        first, seen = np.where(np.isfinite(self._first), self._first, np.nan), self.low <= self.high
        with np.errstate(over="ignore", invalid="ignore"):
            changes = np.diff(first, axis=0)
            rounding = np.nan_to_num(np.abs(first.astype(np.float32) - first))
            moves = (np.abs(changes) > 0).sum(axis=0)
            steps = np.where(moves, np.nansum(np.abs(changes), axis=0) / moves, np.inf)
            repeats = (np.diff(np.sort(first, axis=0), axis=0) == 0).any(axis=0)
        counting = (changes == 1).all(axis=0) & np.isin(first[:1], (0, 1)).any(axis=0)
        parts = (
            np.where(seen, self.low, 0),
            np.where(seen, self.high, 0),
            self._whole & self._finite,
            self._finite,
            repeats,
            counting & (len(first) > 2),
            rounding.max(axis=0, initial=0),
            steps,
        )
        return list(map(Numbers._make, zip(*(part.tolist() for part in parts), strict=True)))


@dataclass(slots=True)
class Column:
    name: str
    position: int | None  # None for a folder's key or a struct's member, which go by name
    read: Callable[[], Iterable[pa.Array]]  # all its values again
    kind: Kind = Kind.OTHER
    reason: str = ""  # why it is left out
    stored: str | None = None  # its numbers' dtype, if the file stores them as numbers
    numbers: Numbers | None = None  # of sparse values, the ids
    shape: tuple[int, ...] = ()  # of a stored tensor
    lists: int = 0  # how many lists deep its values lie
    holds_ids: bool = False  # by its name or its format, if its numbers are whole
    has_gaps: bool = False
    gap_words: list[str] = field(default_factory=list)  # such as NA
    keys: list[Key] = field(default_factory=list)  # what a field needs to read it

    def __post_init__(self) -> None:
        self.holds_ids = bool(_ID_NAME.search(self.name))

    def leave_out(self, reason: str) -> None:
        self.kind, self.reason = Kind.LEFT_OUT, reason

    def distinct(self, most: int = MOST_CLASSES) -> set[str] | None:
        """Its values as text, without gaps. None if there are more than ``most``."""
        seen = set[str]()
        for values in self.read():
            seen.update(map(str, values.drop_null().unique()[: most + 2].to_pylist()))
            seen.discard("")
            if len(seen) > most:
                return None
        return seen


class Table(NamedTuple):
    """One source's columns."""

    columns: list[Column]
    rows: int
    is_text: bool  # cells of text, whose numbers are joined into one tensor
    is_named: bool  # the columns have names of their own
    empty_rows: int = 0  # with no value at all, between others
    file_rows: int | None = None  # if all files have equally many
