"""What each column of a table holds, judged on all its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.base import Pick, Reader, good_batches
from tensorfmt.formats.rml.header import TYPES
from tensorfmt.formats.text.numbers import parse_strings
from tensorfmt.tools.infer.layouts import MISSING_MARKS
from tensorfmt.tools.infer.toml import Section

MOST_CLASSES = 1000
_LABEL_NAMES = ("label", "target", "class", "click", "y")
_SYMBOLS = "%$€£¥\u00a0\u202f"  # the last two are blanks that group digits
_GROUPED = r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}( \d{3})+,\d+"
_WITH_COMMAS = rf"^\s*[-+]?(\d[\d.]*(,\d+)?([eE][-+]?\d+)?|{_GROUPED})\s*$"
_ID_LIST = r"^\s*\d+( +\d+)*\s*$"


class Profile:
    def __init__(self, names: Sequence[str]) -> None:
        self.names, width = names, len(names)
        self.numeric, self.whole, self.id_lists, self.digits = np.ones((4, width), bool)
        self.gaps, self.blanks, self.filled, self.commas, self.symbols = np.zeros((5, width), bool)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.rows, self.numbers, self.words = 0, *np.zeros((2, width), np.int64)
        self.first_words: dict[int, str] = {}
        self.fractions = np.zeros(width, bool)
        self.seek_points = {seek_point: np.zeros(width, bool) for seek_point in MISSING_MARKS}
        self.named_labels = [i for i, name in enumerate(names) if name.lower() in _LABEL_NAMES]
        self.classes = {
            i: set[str]() for i in (0, max(width - 2, 0), width - 1, *self.named_labels)
        }

    def add(self, cells: pa.Array) -> None:
        def by_column(mask: pa.Array) -> Array:
            return columns.to_numpy(mask).reshape(-1, len(self.names))

        parsed = parse_strings(cells, np.dtype(np.float64))
        values = parsed.values.reshape(-1, len(self.names))
        gap, word = np.zeros((2, *values.shape), bool)
        gap.flat[parsed.empty] = word.flat[parsed.bad] = True
        self.gaps |= gap.any(axis=0)
        if word.any():
            marked = by_column(pc.is_in(cells, pa.array(MISSING_MARKS)))
            for seek_point in cells.filter(columns.from_numpy(marked.ravel())).unique().to_pylist():
                self.seek_points[seek_point] |= by_column(pc.equal(cells, seek_point)).any(axis=0)
            gap, word = gap | marked, word & ~marked
        self.rows += len(values)
        self.numbers += (~gap & ~word).sum(axis=0)
        self.fractions |= (np.isfinite(values) & (values != np.floor(values))).any(axis=0)
        for position in np.flatnonzero(word.any(axis=0) & (self.words == 0)).tolist():
            row = int(word[:, position].argmax())
            self.first_words[position] = cells[row * len(self.names) + position].as_py()
        self.words += word.sum(axis=0)
        offsets, data = columns.text_buffers(cells)
        if len(data):  # 00501 is a code, not a number
            first, second = (data.take(offsets[:-1] + i, mode="clip") for i in (0, 1))
            padded = (np.diff(offsets) > 1) & (first == ord("0")) & (second - ord("0") < 10)
            word |= padded.reshape(values.shape)
        self.numeric &= ~word.any(axis=0)
        self.filled |= ~gap.all(axis=0)
        self.whole &= ((values == np.floor(values)) & np.isfinite(values)).all(axis=0)
        counted = ~gap & np.isfinite(values)
        self.low = np.minimum(self.low, values.min(axis=0, where=counted, initial=np.inf))
        self.high = np.maximum(self.high, values.max(axis=0, where=counted, initial=-np.inf))
        for position in np.flatnonzero(~self.numeric & (self.id_lists | ~self.blanks)).tolist():
            texts = self._column(cells, position)
            lists = columns.to_numpy(pc.match_substring_regex(texts, _ID_LIST)) | gap[:, position]
            self.id_lists[position] &= lists.all()
            self.blanks[position] |= pc.any(pc.match_substring_regex(texts, r"\S +\S")).as_py()
        for position in np.flatnonzero(~self.numeric & self.digits).tolist():
            texts = self._column(cells, position)
            bare = pc.replace_substring_regex(texts, f"[{_SYMBOLS}]", "")
            fits = columns.to_numpy(pc.match_substring_regex(bare, _WITH_COMMAS))
            self.digits[position] &= (fits | gap[:, position]).all()
            self.commas[position] |= pc.any(pc.match_substring(texts, ",")).as_py()
            self.symbols[position] |= pc.any(pc.not_equal(texts, bare)).as_py()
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
    _refuse_doubts(profile, readers[0].source.url)
    if seek_points := sorted(
        m for m, where in profile.seek_points.items() if (where & profile.numeric).any()
    ):
        source.keys.append(("missing_values", seek_points, "a guess: these mark gaps"))
        profile.gaps |= np.any(
            [profile.seek_points[seek_point] for seek_point in seek_points], axis=0
        )
    return profile


def _starts_like_a_dump(row: Array) -> bool:
    if len(row) < 4 or row[0] not in range(len(TYPES)) or row[1] not in range(1, 5):
        return False
    sizes = row[2 : 2 + int(row[1])]
    # A dump that was cut short holds too few values; one that was saved as a table, just enough.
    return bool((sizes == np.floor(sizes)).all() and sizes.prod() >= len(row) - 2 - len(sizes))


def _refuse_doubts(profile: Profile, url: str) -> None:
    """Numbers that cannot be read must not pass as ids or text."""
    if not profile.rows:
        raise DataError("it holds no rows", path=url, remedy="Name a table with data in it")
    if profile.rows == 1 and profile.numeric.all() and _starts_like_a_dump(profile.low):
        raise DataError(
            "its one row starts with a type and a shape, as a dump does, but it is no whole dump",
            path=url,
            remedy="Check that it is complete and has only commas; for a table, write the spec",
        )
    for position in np.flatnonzero(profile.digits & profile.symbols).tolist():
        raise DataError(
            f"it holds formatted numbers, such as {excerpt(profile.first_words[position])}",
            path=url,
            place=f"column {profile.names[position]}",
            remedy="Save them without currency signs, percent signs or blanks between digits",
        )
    for position in np.flatnonzero(profile.digits & profile.commas).tolist():
        raise DataError(
            "its numbers hold commas, which could mark decimals, thousands or lists",
            path=url,
            place=f"column {profile.names[position]}",
            remedy="Write them with a decimal point only; for lists, write a spec with `separator`",
        )
    mixed = profile.fractions & (profile.words > 0) & (profile.numbers >= profile.words)
    for position in np.flatnonzero(mixed).tolist():
        raise DataError(
            f"it holds decimal numbers, but also {excerpt(profile.first_words[position])}",
            path=url,
            place=f"column {profile.names[position]}",
            remedy="Correct such cells, or write a spec with `missing_values` or [errors] max_rows",
        )
