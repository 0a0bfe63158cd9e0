"""Guesses how a text table is written: its delimiter, comments, title lines and header."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tensorfmt.errors import DataError, excerpt
from tensorfmt.tools.infer.delimiters import (
    HEAD_ROWS,
    Row,
    cells_in,
    find_delimiter,
    number_share,
    split_rows,
    starts_with_numbers,
    usual_width,
)
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.spellings import is_number
from tensorfmt.tools.infer.top_rows import TopRows

_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|!)")  # #N/A and #DIV/0! are cells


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
    delimiter = given.get("delimiter") or find_delimiter([line for _, line in plain], quote)
    rows = split_rows(plain, delimiter, quote)
    comments = [Row(n, line, cells_in(line, delimiter, quote)) for n, line in marked[:HEAD_ROWS]]
    if comments and not stated:
        if _are_rows(comments, rows):
            rows, comments = split_rows(numbered[:HEAD_ROWS], delimiter, quote), []
        elif marked[-1][0] > rows[0].line or starts_with_numbers(rows):
            sign = re.split(mark, comments[0].text)[1]
            keys.append(guess("comment", sign, f"{excerpt(comments[0].text)} is a comment"))
    if not rows:
        raise DataError("it holds no rows", path=url, remedy="Name a table with data in it")
    top = TopRows(rows, delimiter, given, url)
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


def _are_rows(comments: Sequence[Row], rows: Sequence[Row]) -> bool:
    """Whether lines that start like comments are part of the table, as hashtags are."""
    width, _ = usual_width(rows)
    fitting = [row for row in comments if len(row.cells) == width]
    if not fitting or not rows:
        return False
    if fitting == comments[:1] == comments and re.match("#[,;\t]", fitting[0].text):
        return fitting[0].line < rows[0].line  # "#" is the first column's name
    if starts_with_numbers(rows):
        return False
    return any(row.line > rows[0].line or number_share([row]) > 0 for row in fitting)
