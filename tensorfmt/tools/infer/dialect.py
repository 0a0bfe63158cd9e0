"""Guesses how a text table is written: its delimiter, comments, title lines and header."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.csv.options import WHITESPACE_NAME
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.headers import is_header
from tensorfmt.tools.infer.labels import label_rank
from tensorfmt.tools.infer.spellings import is_gap, is_number, is_numeric

HEAD_ROWS = 200
_DELIMITERS = (",", "\t", ";", "|", "::", "||", "\x01", "^", "~", ":", WHITESPACE_NAME)
_USUAL = (",", "\t", ";", "|", "::", "||", "\x01")
_UNUSED = "\x1f"  # for one column, whose text may hold any of the others
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|!)")  # #N/A and #DIV/0! are cells
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_CELLS_SEEN = 60


class Row(NamedTuple):
    line: int  # how many lines lie before it
    text: str
    cells: list[str]


def guess_dialect(text: str, given: Mapping[str, Any], url: str) -> list[Key]:
    """The options for a file that starts with ``text``, apart from those ``given``."""
    lines = re.split(r"\r\n|\r|\n", text)
    if arff := _arff(lines):
        return [key for key in arff if key.name not in given]
    skip, quote = given.get("skip", 0), given.get("quote", '"')
    numbered = [(n, line) for n, line in enumerate(lines) if n >= skip and line.strip()]
    stated = given.get("comment")
    mark = re.compile(rf"\s*({re.escape(stated)})") if stated else _COMMENT
    marked = [(n, line) for n, line in numbered if mark.match(line)]
    plain = [(n, line) for n, line in numbered if not mark.match(line)][:HEAD_ROWS]
    if not plain:
        plain, marked = marked[:HEAD_ROWS], []
    keys = []
    if not marked and (cut := _without_end_comments(plain)):
        keys.append(guess("comment", "#", "some lines end in a comment"))
        plain = cut
    elif marked:
        plain = _without_end_comments(plain) or plain
    delimiter = given.get("delimiter") or _delimiter([line for _, line in plain], quote)
    rows = _split(plain, delimiter, quote)
    comments = [Row(n, line, _cells(line, delimiter, quote)) for n, line in marked[:HEAD_ROWS]]
    if comments and not stated:
        if _are_rows(comments, rows):
            rows, comments = _split(numbered[:HEAD_ROWS], delimiter, quote), []
        elif marked[-1][0] > rows[0].line or _starts_with_numbers(rows):
            sign = re.split(mark, comments[0].text)[1]
            keys.append(guess("comment", sign, f"{excerpt(comments[0].text)} is a comment"))
    if not rows:
        raise DataError("it holds no rows", path=url, remedy="Name a table with data in it")
    top = _Top(rows, delimiter, given, url)
    keys = [Key("delimiter", delimiter), *keys, *top.keys(comments)]
    above = [row for row in comments if row.line < top.rows[0].line]
    is_commented = stated or any(key.name == "comment" for key in keys)
    if titles := sorted([*top.titles, *([] if is_commented else above)]):
        why = f"{excerpt(titles[0].text)} is neither names nor data"
        keys.append(guess("skip", top.rows[0].line, why))
    return [key for key in keys if key.name not in given]


def _arff(lines: Sequence[str]) -> list[Key]:
    """Weka's format: a table below a list of its columns."""
    start = next((n for n, line in enumerate(lines) if line.strip().lower() == "@data"), 0)
    attribute = re.compile(r"""\s*@attribute\s+('[^']+'|"[^"]+"|[^\s{]+)""", re.I)
    names = [found[1].strip("'\"") for found in map(attribute.match, lines[:start]) if found]
    keys = [
        Key("header", False),
        Key("names", names),
        Key("skip", start + 1, "ARFF's declarations"),
    ]
    return [*keys, Key("comment", "%"), Key("quote", "'")] if names else []


def _without_end_comments(lines: Sequence[tuple[int, str]]) -> list[tuple[int, str]] | None:
    """For lines of numbers such as ``1 2 3  # note``, which NumPy reads."""
    cut = [(n, line.partition("#")[0]) for n, line in lines]
    if cut == lines or any(re.search(r"#(N/A|[A-Z/0]+[!?])", line) for _, line in lines):
        return None
    return cut if all(is_number(c) for _, line in cut for c in line.split()[:9]) else None


def _cells(line: str, delimiter: str, quote: str) -> list[str]:
    if delimiter == WHITESPACE_NAME:
        return [a or b for a, b in _WORD.findall(line)] if quote and quote in line else line.split()
    if quote and quote in line:
        with suppress(csv.Error):  # an overlong cell
            pieces = [line.replace(delimiter, "\x1e")]
            return next(
                csv.reader(pieces, delimiter="\x1e", quotechar=quote, skipinitialspace=True)
            )
    return line.split(delimiter)


def _split(lines: Sequence[tuple[int, str]], delimiter: str, quote: str) -> list[Row]:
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
    splits = [[Row(n, t, _cells(t, delimiter, q)) for n, t in texts] for texts, q in readings]
    rows = max(splits, key=lambda rows: _usual_width(rows)[1])
    return [row for row in rows if any(map(str.strip, row.cells))]


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows with it, from the first that has it."""
    if not rows:
        return 1, 0
    widths = [len(row.cells) for row in rows]
    width, count = Counter(reversed(widths)).most_common(1)[0]
    return width, count / (len(widths) - min(widths.index(width), count - 1))


def _number_share(rows: Sequence[Row]) -> float:
    cells = [c for row in rows for c in row.cells[:_CELLS_SEEN] if not is_gap(c)]
    return sum(is_number(cell.replace(",", ".")) for cell in cells) / max(len(cells), 1)


def _delimiter(lines: Sequence[str], quote: str) -> str:
    def merit(delimiter: str) -> tuple[bool, float, float] | None:
        if delimiter != WHITESPACE_NAME and not any(delimiter in line for line in lines):
            return None
        rows = _split(list(enumerate(lines)), delimiter, quote)
        (width, share), numbers = _usual_width(rows), _number_share(rows[-20:])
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
        return (is_usual, round(share, 1), numbers + filled / 100) if width > 1 and fits else None

    fitting = {delimiter: found for delimiter in _DELIMITERS if (found := merit(delimiter))}
    if fitting:
        best = max(fitting, key=fitting.__getitem__)
        return WHITESPACE_NAME if best == "\t" and not fitting[best][0] else best
    return next((d for d in ",\t" if not any(d in line for line in lines)), _UNUSED)


def _is_aligned(rows: Sequence[Row], lines: Sequence[str]) -> bool:
    """Whether tabs only help to line up numbers, so that two of them are not a gap."""
    words = [line.split() for line in lines[-HEAD_ROWS // 2 :][len(lines) > 2 :]]
    if len(set(map(len, words))) > 1 or not all(is_number(w) for each in words for w in each[:9]):
        return False
    by_tabs = {len(row.cells) for row in rows[len(rows) > 2 :]}
    return len(by_tabs) > 1 or all(not row.cells[0] for row in rows[1:] or rows)


def _starts_with_numbers(rows: Sequence[Row]) -> bool:
    return all(is_numeric(row.cells[0]) or is_gap(row.cells[0]) for row in rows[1:] or rows)


def _are_rows(comments: Sequence[Row], rows: Sequence[Row]) -> bool:
    """Whether lines that start like comments are part of the table, as hashtags are."""
    width, _ = _usual_width(rows)
    fitting = [row for row in comments if len(row.cells) == width]
    if not fitting or not rows:
        return False
    if fitting == comments[:1] == comments and fitting[0].cells[0] == "#":  # a column's name
        return fitting[0].line < rows[0].line and not re.match(r"#\s", fitting[0].text)
    if _starts_with_numbers(rows):
        return False
    return any(row.line > rows[0].line or _number_share([row]) > 0 for row in fitting)


class _Top:
    """Parts a table's first rows into titles, a header and data."""

    def __init__(self, rows: list[Row], delimiter: str, given: Mapping[str, Any], url: str) -> None:
        self.rows, self.titles = rows, list[Row]()
        self._delimiter, self._given, self._url = delimiter, given, url
        self._width, _ = _usual_width(rows)
        while "skip" not in given and self.rows[1:] and self._starts_with_title():
            self.titles.append(self.rows[0])
            self.rows = self.rows[1:]

    def _cells(self, start: int) -> list[list[str]]:
        return [row.cells for row in self.rows[start:] if len(row.cells) == self._width]

    def _has_header(self, start: int = 0) -> bool | None:
        return is_header(self._cells(start), self._delimiter == WHITESPACE_NAME)

    def _starts_with_title(self) -> bool:
        first, second = self.rows[:2]
        cells = [cell for cell in first.cells if cell.strip()]
        if len(cells) > 1 and all(cell.strip().isdigit() for cell in cells[:2]):
            # Sizes, as scikit-learn's "150,4,setosa,..." and word2vec's "400000 300" state them.
            sizes = int(cells[1]) in (self._width, self._width - 1)
            words = not any(is_number(cell) or is_gap(cell) for cell in cells[2:])
            numbers_below = _number_share([second]) == 1 and len(cells) > 3
            if sizes and words and (len(first.cells) != self._width or numbers_below):
                return True
        if len(first.cells) == self._width:
            is_bare = len(cells) == 1 < self._width or self._delimiter == WHITESPACE_NAME
            is_padded = len(cells) * 2 <= self._width and first.cells[: len(cells)] == cells
            is_words = _number_share([first]) < 1 and (is_bare or is_padded)
            return is_words and bool(self._has_header(1) or self._is_padded_title(cells))
        if self._lacks_a_name():
            return False
        share = _number_share([first])
        return bool(self._has_header(1)) or share <= _number_share(self.rows[-20:]) / 2

    def _is_padded_title(self, cells: Sequence[str]) -> bool:
        """One phrase above a table of numbers, with the empty cells that a spreadsheet adds."""
        return len(cells) == 1 and self._width > 2 and self.rows[0].cells[0] == cells[0]

    def _lacks_a_name(self) -> bool:
        """Whether the first line is a header with one cell less than the rows."""
        first, below = self.rows[0], self._cells(1)
        if len(first.cells) != self._width - 1 or len(self.rows[1].cells) != self._width:
            return False
        if not any(cells[-1].strip() for cells in below):
            return bool(is_header([first.cells, *(cells[:-1] for cells in below)], False))
        names = [cells[0] for cells in below]
        is_counted = names == [str(number + 1) for number in range(len(names))]
        is_named = len(set(names)) == len(names) and not any(map(is_number, names))
        looks_like_r = first.text.startswith('"') or is_counted or (is_named and self._width > 2)
        return (
            looks_like_r
            and not self._has_header(1)
            and is_header([first.cells, *(cells[1:] for cells in below)], False) is not False
        )

    def keys(self, comments: Sequence[Row]) -> list[Key]:
        first, shown = self.rows[0], excerpt(self.rows[0].text.strip())
        if "names" in self._given or self._given.get("header") is False:
            return [Key("header", False)]
        if self.rows[1:] and self._lacks_a_name():
            if self.rows[1].cells[-1].strip():
                why = "the header is one name short, as R writes it, so rows start with a name"
                return [Key("header", True), guess("row_names", True, why)]
            names = [*(cell.strip() for cell in first.cells), ""]
            why = "the header lacks the delimiter that ends each row"
            self.titles = []
            return [Key("header", False), guess("names", names, why), Key("skip", first.line + 1)]
        if "header" in self._given:
            return []
        header = self._has_header()
        if header is None:
            raise DataError(
                f"{shown} could be the columns' names or a row",
                path=self._url,
                place=f"line {first.line + 1}",
                remedy='Say which, with `read={"header": True}` or `read={"header": False}`',
            )
        if header:
            self._refuse_second_header()
            return [guess("header", True, f"{shown} looks like names")]
        return [guess("header", False, f"{shown} looks like data"), *self._names_in(comments)]

    def _refuse_second_header(self) -> None:
        if len(self.rows) > 3 and _number_share(self.rows[1:2]) == 0 < _number_share(self.rows[2:]):
            cells = self._cells(1)
            if sum(not is_gap(cell) for cell in cells[0]) > 1 and is_header(cells, False):
                names = ",".join(cell.strip() for cell in self.rows[0].cells[:_CELLS_SEEN])
                read = {"skip": self.rows[1].line + 1, "names": names}
                raise DataError(
                    f"{excerpt(self.rows[1].text)} looks like a second header, or like units",
                    path=self._url,
                    place=f"line {self.rows[1].line + 1}",
                    remedy=f"Pass over both lines with `read={read}`",
                )

    def _names_in(self, comments: Sequence[Row]) -> list[Key]:
        """NumPy's ``savetxt`` writes the header as a comment."""
        above = [row for row in comments if row.line < self.rows[0].line]
        if not above:
            return []
        names = [c.strip() for c in _cells(above[-1].text.lstrip("#%/! \t"), self._delimiter, '"')]
        fits = len(set(names)) == len(names) == self._width > 1
        if not fits or any(map(is_number, names)):
            return []
        # Between blanks, any remark of as many words would fit.
        if self._delimiter == WHITESPACE_NAME and not any(map(label_rank, names)):
            return []
        return [guess("names", names, f"the comment {excerpt(above[-1].text)} names the columns")]
