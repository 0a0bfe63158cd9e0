"""What each column of a table holds, judged on all its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.dataset.starter.layouts import MISSING_MARKS
from tensorfmt.dataset.starter.toml import Section
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Pick, Reader, good_batches
from tensorfmt.formats.text.numbers import parse_strings

MOST_CLASSES = 1000
_ID_LIST = r"^\s*\d+( +\d+)*\s*$"


class Profile:
    def __init__(self, names: Sequence[str]) -> None:
        self.names, width = names, len(names)
        self.numeric, self.whole, self.id_lists = np.ones((3, width), bool)
        self.gaps, self.blanks, self.filled = np.zeros((3, width), bool)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.marks: set[str] = set()
        self.classes: dict[int, set[str]] = {0: set(), width - 1: set()}

    def add(self, cells: pa.Array) -> None:
        def by_column(mask: pa.Array) -> Array:
            return columns.to_numpy(mask).reshape(-1, len(self.names))

        parsed = parse_strings(cells, np.dtype(np.float64))
        values = parsed.values.reshape(-1, len(self.names))
        gap, word = np.zeros((2, *values.shape), bool)
        gap.flat[parsed.empty] = word.flat[parsed.bad] = True
        if word.any():
            marked = by_column(pc.is_in(cells, pa.array(MISSING_MARKS))) & self.numeric
            self.marks |= set(cells.filter(columns.from_numpy(marked.ravel())).unique().to_pylist())
            gap, word = gap | marked, word & ~marked
        offsets, data = columns.text_buffers(cells)
        if len(data):  # 00501 is a code, not a number
            first, second = (data.take(offsets[:-1] + i, mode="clip") for i in (0, 1))
            padded = (np.diff(offsets) > 1) & (first == ord("0")) & (second - ord("0") < 10)
            word |= padded.reshape(values.shape)
        self.numeric &= ~word.any(axis=0)
        self.gaps |= gap.any(axis=0)
        self.filled |= ~gap.all(axis=0)
        self.whole &= ((values == np.floor(values)) & np.isfinite(values)).all(axis=0)
        counted = ~gap & np.isfinite(values)
        self.low = np.minimum(self.low, values.min(axis=0, where=counted, initial=np.inf))
        self.high = np.maximum(self.high, values.max(axis=0, where=counted, initial=-np.inf))
        for position in np.flatnonzero(~self.numeric & (self.id_lists | ~self.blanks)).tolist():
            texts = self._column(cells, position)
            lists = columns.to_numpy(pc.match_substring_regex(texts, _ID_LIST)) | gap[:, position]
            self.id_lists[position] &= lists.all()
            self.blanks[position] |= pc.any(pc.match_substring(texts, " ")).as_py()
        for position, seen in self.classes.items():
            if len(seen) <= MOST_CLASSES:
                seen.update(self._column(cells, position).unique()[: MOST_CLASSES + 1].to_pylist())

    def _column(self, cells: pa.Array, position: int) -> pa.Array:
        return cells.take(np.arange(position, len(cells), len(self.names)))


def profile_table(readers: Sequence[Reader[Any]], source: Section) -> Profile:
    """Adds to ``source`` the options that the rows turn out to need."""
    names = readers[0].column_names()
    profile = Profile(names)
    try:
        for reader in readers:
            same = reader.column_names() == names
            pick = Pick("cells", (range(len(names)),) if same else tuple(names), "string", "")
            for batch in good_batches(reader.pick([pick]), reader.source.url):
                profile.add(columns.cells(batch[0]))
    except DataError as failure:
        if "multiline" not in failure.remedy or readers[0].options.multiline:
            raise
        source.keys.append(("multiline", True, "some quoted cells hold line breaks"))
        options = readers[0].options.model_copy(update={"multiline": True})
        return profile_table([type(reader)(reader.source, options) for reader in readers], source)
    if profile.marks and (profile.numeric & profile.gaps).any():
        source.keys.append(("missing_values", sorted(profile.marks), "a guess: these mark gaps"))
    return profile
