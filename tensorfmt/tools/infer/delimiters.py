"""Splits a text table's first lines, and finds the delimiter that does so best."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tensorfmt.formats.csv.options import WHITESPACE_NAME
from tensorfmt.tools.infer.spellings import BRACKETED, is_gap, is_number, is_numeric

HEAD_ROWS = 200
_DELIMITERS = (",", "\t", ";", "|", "::", "||", "\x01", "^", "~", ":", WHITESPACE_NAME)
_USUAL = (",", "\t", ";", "|", "::", "||", "\x01")
_UNUSED = "\x1f"  # for one column, whose text may hold any of the others
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_CELLS_SEEN = 60


class Row(NamedTuple):
    line: int  # how many lines lie before it
    text: str
    cells: list[str]


def cells_in(line: str, delimiter: str, quote: str) -> list[str]:
    if delimiter == WHITESPACE_NAME:
        return [a or b for a, b in _WORD.findall(line)] if quote and quote in line else line.split()
    if quote and quote in line:
        with suppress(csv.Error):  # an overlong cell
            pieces = [line.replace(delimiter, "\x1e")]
            return next(
                csv.reader(pieces, delimiter="\x1e", quotechar=quote, skipinitialspace=True)
            )
    return line.split(delimiter)


def split_rows(lines: Sequence[tuple[int, str]], delimiter: str, quote: str) -> list[Row]:
    """By the reading of quotes that gives the most rows one width. Empty rows are dropped."""
    readings = [(lines, quote)]
    if quote and any(line.count(quote) % 2 for _, line in lines):
        joined: list[tuple[int, str]] = []
        for number, line in lines:
            if joined and joined[-1][1].count(quote) % 2:
                joined[-1] = joined[-1][0], f"{joined[-1][1]} {line}"
            else:
                joined.append((number, line))
        readings = [(lines, ""), (lines, quote), (joined, quote)]
    splits = [[Row(n, t, cells_in(t, delimiter, q)) for n, t in texts] for texts, q in readings]
    rows = max(splits, key=lambda rows: usual_width(rows)[1])
    return [row for row in rows if any(map(str.strip, row.cells))]


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows with it, from the first that has it."""
    if not rows:
        return 1, 0
    widths = [len(row.cells) for row in rows]
    width, count = Counter(reversed(widths)).most_common(1)[0]
    return width, count / (len(widths) - min(widths.index(width), count - 1))


def number_share(rows: Sequence[Row]) -> float:
    cells = [c for row in rows for c in row.cells[:_CELLS_SEEN] if not is_gap(c)]
    return sum(is_number(cell.replace(",", ".")) for cell in cells) / max(len(cells), 1)


class _Merit(NamedTuple):
    """How well a delimiter splits the lines. Merits are compared field by field, in this order."""

    is_usual: bool
    evenness: float  # the share of rows that have the usual width
    numbers: float  # the share of cells that are numbers
    filled: float  # and that are not empty, which "::" leaves fewer of than ":"


def find_delimiter(lines: Sequence[str], quote: str) -> str:
    def merit(delimiter: str) -> _Merit | None:
        if delimiter != WHITESPACE_NAME and not any(delimiter in line for line in lines):
            return None
        rows = split_rows(list(enumerate(lines)), delimiter, quote)
        (width, share), numbers = usual_width(rows), number_share(rows[-20:])
        if delimiter in _USUAL:
            fits = share > 0.5
        elif delimiter == WHITESPACE_NAME:  # sentences, too, may have equally many words
            longest = max(len(cell) for cell in rows[-1].cells) if rows else 0
            fits = share > 0.6 if numbers > 0.4 else share > 0.95 and (numbers > 0 or longest < 2)
        else:
            fits = share > 0.95 and width > 3 and numbers > 0.5
        # Decimal commas split 5,4;3,9 as evenly as its semicolon does, but into fewer numbers.
        # And "1\t2\t\t4" is better split by its tabs than by runs of blanks.
        is_usual = delimiter in _USUAL and not (delimiter == "\t" and _is_aligned(rows, lines))
        filled = sum(bool(cell) for cell in rows[-1].cells) / len(rows[-1].cells) if rows else 0
        return _Merit(is_usual, round(share, 1), numbers, filled) if width > 1 and fits else None

    are_lists = all(BRACKETED.fullmatch(line) and line.count("[") < 2 for line in lines)
    fitting = {} if are_lists else {d: found for d in _DELIMITERS if (found := merit(d))}
    if not fitting:
        return (
            ","
            if all(is_number(line) or is_gap(line) for line in lines[1:]) and lines[1:]
            else _UNUSED
        )
    best = max(fitting, key=fitting.__getitem__)
    by_blanks = fitting.get(WHITESPACE_NAME)
    if best == "\t" and (
        not fitting[best].is_usual
        or (by_blanks and fitting[best].numbers < 0.1 < 0.7 < by_blanks.numbers)
    ):
        return WHITESPACE_NAME  # tabs and blanks both line the columns up
    # Text keeps the blanks around it, so those that follow every delimiter are made part of it.
    padded = (f" {best} ", f"{best} ") if fitting[best].numbers < 1 and best in ",;|" else ()
    return next((d for d in padded if all(t.count(d) == t.count(best) for t in lines)), best)


def _is_aligned(rows: Sequence[Row], lines: Sequence[str]) -> bool:
    """Whether tabs only help to line up numbers, so that two of them are not a gap."""
    words = [line.split() for line in lines[-HEAD_ROWS // 2 :][len(lines) > 2 :]]
    if len(set(map(len, words))) > 1 or not all(is_number(w) for each in words for w in each[:9]):
        return False
    by_tabs = {len(row.cells) for row in rows[len(rows) > 2 :]}
    return len(by_tabs) > 1 or all(not row.cells[0] for row in rows[1:] or rows)


def starts_with_numbers(rows: Sequence[Row]) -> bool:
    return all(is_numeric(row.cells[0]) or is_gap(row.cells[0]) for row in rows[1:] or rows)
