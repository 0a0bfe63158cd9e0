"""Finds what columns of text hold, judged on all their rows.

Numbers that cannot be read never pass as ids or text: they are refused, or left out by name.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.text.lists import split_cells
from tensorfmt.formats.text.numbers import parse_strings
from tensorfmt.tools.infer import spellings
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.findings import Column, Kind, NumberTally

_FLOAT64 = np.dtype(np.float64)
_WORDS_SEEN = 200
_FEW_WORDS = 5
_CODE_NAME = re.compile(r"zip|post|code|sku|phone|fips|isbn|ean|account|id$|(\b|_)(no|nr)$", re.I)
_TEXT_NAME = re.compile(r"text|sentence|review|comment|title|caption|path|file|url|note", re.I)


class CellTally:
    """Counts the numbers, words and gaps in columns that lie side by side."""

    def __init__(self, width: int) -> None:
        self.width, self.rows, self.empty_rows = width, 0, 0
        self.ranges = NumberTally(width)
        self.numbers, self.words, self.gaps, self.longest = np.zeros((4, width), np.int64)
        self.padded, self.blanks = np.zeros((2, width), bool)
        self.gap_words = defaultdict[int, set[str]](set)
        self.first_words = defaultdict[int, list[str]](list)

    def add(self, cells: pa.Array, skip_empty_rows: bool = False) -> None:
        """``cells`` holds row after row."""
        parsed = parse_strings(cells, _FLOAT64)
        values = parsed.values.reshape(-1, self.width)
        gap, word = np.zeros((2, *values.shape), bool)
        gap.flat[parsed.empty] = word.flat[parsed.bad] = True
        empty = int(gap.all(axis=1).sum()) if skip_empty_rows and len(parsed.empty) else 0
        if len(parsed.bad):
            for position in np.flatnonzero(word.any(axis=0)).tolist():
                rows = np.flatnonzero(word[:, position])
                texts = cells.take(columns.from_numpy(rows * self.width + position))
                marks = rows[self._add_words(position, texts)]
                gap[marks, position], word[marks, position] = True, False
        present = ~(gap | word) if len(parsed.bad) or len(parsed.empty) else None
        self.ranges.add(values, present)
        if self.rows < _WORDS_SEEN * 50:
            self._add_spelling(cells, present)
        self.rows, self.empty_rows = self.rows + len(values) - empty, self.empty_rows + empty
        self.numbers += len(values) if present is None else present.sum(axis=0)
        if present is not None:
            self.gaps += gap.sum(axis=0) - empty
            self.words += word.sum(axis=0)

    def _add_words(self, position: int, texts: pa.Array) -> Array:
        """Says which of them mark gaps."""
        bare = pc.utf8_trim_whitespace(texts)
        marks = pc.is_in(bare, columns.text_array(spellings.GAP_WORDS))
        if marks.true_count:
            self.gap_words[position].update(bare.filter(marks).unique().to_pylist())
            bare = bare.filter(pc.invert(marks))
        seen = self.first_words[position]
        seen += bare[: _WORDS_SEEN - len(seen)].to_pylist()
        self.blanks[position] |= (
            self.blanks[position] or pc.match_substring(bare, " ").true_count > 0
        )
        return columns.to_numpy(marks)

    def _add_spelling(self, cells: pa.Array, present: Array | None) -> None:
        """Notes the longest number, and leading zeros as in 00501."""
        offsets, data = columns.text_buffers(cells)
        if len(data):
            sizes = np.diff(offsets).reshape(-1, self.width) * (1 if present is None else present)
            first, second = (data.take(offsets[:-1] + i, mode="clip") for i in (0, 1))
            zeros = ((first == ord("0")) & (second - ord("0") < 10)).reshape(sizes.shape)
            self.padded |= (zeros & (sizes > 1)).any(axis=0)
            self.longest = np.maximum(self.longest, sizes.max(axis=0, initial=0))


def judge(column: Column, tally: CellTally, position: int, url: str, is_text: bool) -> None:
    """Fills in ``column``. ``is_text`` is the user's word that it holds no numbers."""
    numbers, words = int(tally.numbers[position]), int(tally.words[position])
    column.has_gaps = bool(tally.gaps[position])
    column.gap_words = sorted(tally.gap_words.get(position, ()))
    if not numbers and not words:
        return column.leave_out("it holds no values")
    if is_text:
        return _as_text(column, tally, position)
    if words:
        return _judge_words(column, tally, position, url)
    column.kind, column.numbers = Kind.NUMBER, tally.ranges.results[position]
    if column.numbers.whole and tally.padded[position] and _CODE_NAME.search(column.name):
        _as_text(column, tally, position)  # 00501 is a code
    elif column.numbers.reach > 2**64 and _are_long_integers(column):
        column.kind, column.numbers = Kind.TEXT, None
        column.keys.append(guess("dtype", "string", "no number type holds so many digits"))
    return None


def _are_long_integers(column: Column) -> bool:
    return all(pc.all(pc.ascii_is_decimal(values)).as_py() for values in column.read())


def _as_text(column: Column, tally: CellTally, position: int) -> None:
    seen = tally.first_words.get(position, [])
    unspaced = any(len(word) > 8 and max(word) > "\u0e00" for word in seen)  # such as Chinese
    is_text = tally.blanks[position] or unspaced or _TEXT_NAME.search(column.name)
    column.kind, column.numbers = Kind.TEXT if is_text else Kind.TOKEN, None


def _judge_words(column: Column, tally: CellTally, position: int, url: str) -> None:
    numbers, words = int(tally.numbers[position]), int(tally.words[position])
    seen = tally.first_words[position]

    def share(form: re.Pattern[str]) -> float:
        return sum(bool(form.fullmatch(word)) for word in seen) / len(seen)

    def refusal(cause: str, remedy: str) -> DataError:
        remedy += f". If the column holds codes or text, pass `text={[column.name]}`"
        return DataError(cause, path=url, place=f"column {column.name}", remedy=remedy)

    if share(spellings.HEX_ID) == 1 and (not numbers or tally.longest[position] >= 8):
        if words * 100 >= numbers:  # some, such as 04e09220, happen to be numbers
            return _as_text(column, tally, position)
    elif not numbers and share(spellings.FLAG) == 1 and column.distinct(8):
        column.kind = Kind.FLAG
        return None
    elif words > numbers and max(share(spellings.TIME), share(spellings.CODE)) > 0.9:
        column.kind = Kind.TEXT if share(spellings.TIME) > 0.9 else Kind.TOKEN
        return None
    elif share(spellings.GROUPED) == 1 and not _has_longer_lists(seen):
        raise refusal(
            f"its numbers hold commas or blanks, as {excerpt(seen[0])} does, "
            "which could mark decimals, thousands or lists",
            "Save them with a decimal point, and with nothing between digits",
        )
    elif words * 10 >= numbers and _judge_lists(column, seen):
        return None
    elif len(formatted := list(filter(_is_formatted, seen))) * 2 >= len(seen):
        remedy = "Save them as plain numbers, without signs such as $ and %, units or wrappers"
        raise refusal(f"it holds formatted numbers, such as {excerpt(formatted[0])}", remedy)
    distinct, whole = sorted(set(seen)), tally.ranges.results[position].whole
    is_few = len(distinct) <= _FEW_WORDS
    if numbers >= words and whole and not is_few:
        how = f"`text={[column.name]}` makes ids of them all"
        return column.leave_out(
            f"it holds numbers, but also codes such as {excerpt(seen[0])}; {how}"
        )
    if numbers >= words or (is_few and not whole):
        read = {"missing_values": ",".join(distinct)}
        gaps = f", or pass `read={read}` if they mark gaps" if is_few else ""
        raise refusal(f"it holds numbers, but also {excerpt(seen[0])}", f"Correct such cells{gaps}")
    _as_text(column, tally, position)
    if share(spellings.TEXT_LIST) == 1:
        column.kind, column.lists = Kind.TEXT, 1
        column.keys.append(guess("separator", ",", "each cell is a list of texts"))
    elif sum(bool(re.search(r"\w\|\w", word)) for word in seen) * 4 > len(seen):
        column.kind, column.lists = Kind.TEXT, 1
        column.keys.append(guess("separator", "|", "each cell is a list of texts"))
    return None


def _is_formatted(word: str) -> bool:
    forms = spellings.FORMATTED, spellings.BRACKETED
    has_form = any(form.fullmatch(word) for form in forms) and word.strip("[] ")
    return bool(has_form or spellings.is_mostly_numbers(word))


def _has_longer_lists(seen: Sequence[str]) -> bool:
    """Four groups of three digits in every cell are rather a list than trillions."""
    return all(len(re.findall(r"\d+", word)) > 4 for word in seen)


def _judge_lists(column: Column, seen: Sequence[str]) -> bool:
    """Whether every cell is a list of numbers, which then makes the column's kind."""
    if all(map(spellings.PAIRS.fullmatch, seen)):
        return _judge_pairs(column, "," if any("," in word for word in seen) else " ")
    if all(map(spellings.BRACKETED.fullmatch, seen)):
        if not any(re.search(r"[\[{]|, |,\)|\d \S", word) for word in seen):
            return False  # (0.5) and (1,200) are an accountant's negative numbers
        depth = max(len(re.findall(r"[\[({]", re.split(r"[^\[({\s]", word)[0])) for word in seen)
        candidates = [["," if any("," in word for word in seen) else " "] * depth] * (depth < 3)
    else:
        candidates = [
            [m] for m, form in spellings.SEPARATED.items() if all(map(form.fullmatch, seen))
        ]
    for separators in candidates[:1]:
        tally, lengths = NumberTally(), [set[int]() for _ in separators]
        for cells in column.read():
            nesting = Nesting(split_cells(_without_gaps(cells, column), separators, True))
            parsed = parse_strings(nesting.items, _FLOAT64)
            if len(parsed.bad) or len(parsed.empty):
                return False
            tally.add(parsed.values)
            for own, offsets in zip(lengths, nesting.levels, strict=True):
                own.update(np.unique(np.diff(offsets))[:2].tolist())
        column.kind, column.numbers, column.lists = Kind.NUMBERS, tally.results[0], len(separators)
        written = separators if separators[1:] else separators[0]
        column.keys.append(guess("separator", written, "each cell is a list of numbers"))
        as_tensor(column, lengths)
        return True
    return False


def as_tensor(column: Column, lengths: Sequence[set[int]]) -> None:
    """Lists that all have one length make a tensor."""
    are_ids = column.holds_ids and column.numbers and column.numbers.whole
    are_equal = lengths and all(len(own) == 1 and min(own) > 0 for own in lengths)
    are_equal = are_equal and max(map(max, lengths)) > 1
    if are_equal and not are_ids and not column.has_gaps:
        shape = [min(own) for own in lengths]
        column.keys.append(Key("shape", shape, "every list has this length"))
        column.lists = 0


def _without_gaps(cells: pa.Array, column: Column) -> pa.Array:
    if column.gap_words:
        marks = pc.is_in(pc.utf8_trim_whitespace(cells), columns.text_array(column.gap_words))
        return cells.filter(pc.invert(marks))
    return cells


def _judge_pairs(column: Column, separator: str) -> bool:
    tally = NumberTally()
    for cells in column.read():
        pairs = Nesting(split_cells(_without_gaps(cells, column), [separator], False)).items
        ids = parse_strings(pc.replace_substring_regex(pairs, ":.*", ""), _FLOAT64)
        if len(ids.bad) or pc.match_substring(pairs, ":").false_count:
            return False
        tally.add(ids.values)
    column.kind, column.numbers = Kind.SPARSE, tally.results[0]
    column.keys.append(guess("separator", separator, "each cell lists id:value pairs"))
    return True
