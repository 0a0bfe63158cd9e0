"""Tells a table's header from its first row."""

import itertools
import re
from collections.abc import Sequence

from tensorfmt.tools.infer.spellings import is_gap, is_number, is_numeric, value_of

_ROWS_SEEN, _COLUMNS_SEEN = 50, 200
_USUAL_NAME = re.compile(
    r"(.*[ _.-])?(label|target|class|id|name|text|sentence|review|title|path|file|filename|url"
    r"|category|type|question|answer|source|word|token|user|item|city|country|sentiment)s?\d*",
    re.I,
)


def is_header(rows: Sequence[Sequence[str]], by_blanks: bool) -> bool | None:
    """Whether the first of these equally long rows holds names. None if it cannot be told."""
    if not rows:
        return False
    first = [cell.strip() for cell in rows[0]]
    if not rows[1:]:
        return not any(map(is_numeric, first))
    seen = dict.fromkeys([*range(len(first))[:_COLUMNS_SEEN], len(first) - 1])
    below = {n: [row[n].strip() for row in rows[1:_ROWS_SEEN]] for n in seen}
    numeric = [n for n, cells in below.items() if _is_mostly_numeric(cells)]
    if _counts_columns(first):
        return _is_pandas_header(first, [below[n] for n in numeric], by_blanks)
    numbers = [first[n] for n in numeric if is_numeric(first[n])]
    words = [first[n] for n in numeric if not is_numeric(first[n]) and not is_gap(first[n])]
    texts = [(first[n], cells) for n, cells in below.items() if n not in numeric and any(cells)]
    if words and not numbers:
        return True
    may_be_names = (words or texts) and not any(name and name in cells for name, cells in texts)
    if numbers and may_be_names and _are_names(numbers, [below[n] for n in numeric]):
        # 1,2,3,Ann may be a row, if integers follow.
        is_named = words or not is_number(first[0]) or any(map(_USUAL_NAME.fullmatch, first))
        return True if is_named or any("." in cell for n in numeric for cell in below[n]) else None
    if words:  # a row with a stray word, or a header with a number in it
        if len(words) > len(numbers) and not any("." in number for number in numbers):
            return True
        return False if len(words) < len(numbers) or "." in "".join(numbers) else None
    if numbers and any(_USUAL_NAME.fullmatch(name) and name not in cells for name, cells in texts):
        return False if any(map(_is_alike, texts)) or "." in "".join(numbers) else None
    return False if numbers or not texts else _heads_text(texts)


def _is_mostly_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_gap(cell)]
    return 2 * sum(map(is_numeric, filled)) >= max(len(filled), 1)


def _counts_columns(first: Sequence[str]) -> bool:
    """0, 1, 2, ..., perhaps after the empty name of an index."""
    names = first[not first[0] :]
    return bool(names) and all(name == str(number) for number, name in enumerate(names))


def _is_pandas_header(
    first: Sequence[str], below: Sequence[Sequence[str]], by_blanks: bool
) -> bool | None:
    width = len(first)
    if not first[0] or len(below) < min(width, _COLUMNS_SEEN):  # an index, or numbers above text
        return True
    if any(not any(cell.lstrip("-").isdigit() for cell in cells) for cells in below):
        return True if width > 1 else None  # pandas writes every float with a point
    counts_on = [cells[0] for cells in below] == [str(width + n) for n in range(len(below))]
    if counts_on or by_blanks or width == 1:
        return False
    return True if width > 3 else None


def _are_names(numbers: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the numbers beside a name are names too: years, or evenly spaced like 1, 2, 3."""

    def steps(cells: Sequence[str]) -> set[float]:
        values = [value_of(cell) for cell in cells if is_number(cell)]
        return {round(after - before, 6) for before, after in itertools.pairwise(values)}

    def are_years(cells: Sequence[str]) -> bool:
        return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)

    own, second = steps(numbers), [cells[0] for cells in below][-len(numbers) :]
    if not own or min(own) <= 0 or not all(map(is_number, numbers)):
        return False
    is_even = len(own) == 1 and len(numbers) > 2 and steps(second) != own
    return is_even or (are_years(numbers) and not are_years(second))


def _heads_text(texts: Sequence[tuple[str, Sequence[str]]]) -> bool | None:
    """For columns of words, each given as its first cell and the cells below."""
    names = [name for name, _ in texts]
    recurring = sum(name in cells for name, cells in texts)
    if recurring and recurring * 2 >= len(texts):
        return False
    if any(map(_USUAL_NAME.fullmatch, names)) and not any(map(_is_alike, texts)):
        return True
    if recurring or any(map(_is_alike, texts)) or any(len(name.split()) > 4 for name in names):
        return False
    for name, cells in texts:
        is_category = len(set(cells)) * 3 <= len(cells)
        if is_category or (" " not in name and all(" " in cell for cell in cells)):
            return True
        if name.isalpha() and all(re.search(r"\d", cell) for cell in cells):
            return True
    return None


def _is_alike(text: tuple[str, Sequence[str]]) -> bool:
    """Whether the first cell differs from one below it only in its digits."""
    first, cells = text
    bare = re.sub(r"\d+", "0", first)
    return "0" in bare and any(re.sub(r"\d+", "0", cell) == bare for cell in cells)
