"""Guesses a file's format and, for a table, its delimiter, header and lines to skip."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError, Error, UsageError, excerpt
from tensorfmt.formats import registry
from tensorfmt.formats.text.numbers import parse_strings
from tensorfmt.tools.infer.toml import Section

HEAD_BYTES = 16 << 20
HEAD_ROWS = 200
MISSING_MARKS = ("NA", "N/A", "n/a", "NULL", "null", "None", "?", "\\N", "#N/A")
_DELIMITERS = ",\t;| "
_NEEDS_MORE = {"rml-bin", "rml-hex", "multislot", "paddlerec", "libsvm"}

Rows = Sequence[tuple[int, list[str]]]  # each with the number of lines before it


def guess_source(source: storage.Input) -> Section:
    names = registry.candidates(source.url)
    if len(names) == 1 and names[0] in _NEEDS_MORE:
        remedy = "Write the spec by hand, with the options that the format's page lists"
        raise UsageError(
            f"{names[0]} files do not say what they hold", path=source.url, remedy=remedy
        )
    if len(names) == 1 and names[0] != "csv":
        return Section("[[source]]", [("format", names[0], "from the file's name")])
    with source.open_unpacked() as stream:
        head = stream.read(HEAD_BYTES)
    text = head.decode("utf-8-sig", errors="replace")
    if head.startswith(b"PK\3\4") or re.match(r'[\s\[]*\{\s*"', text):
        cause = f"this is {'a workbook or a ZIP archive' if head[:2] == b'PK' else 'JSON'}"
        raise DataError(cause, path=source.url, remedy="Save the table as CSV or Parquet")
    if "\0" in text or not text.strip():
        cause = "this is not UTF-8 text" if text.strip() else "the file is empty"
        raise DataError(cause, path=source.url, remedy="Name a table or a dump, saved as UTF-8")
    one_line = "\n" not in text.strip() and "\r" not in text.strip()
    if re.match(r"\s*\d+, *\d+,", text) and _is_rml(source, one_line and _heads_floats(text)):
        keys: list[tuple[str, object, str]] = [
            ("format", "rml-csv", "a guess: it starts with a type and a shape that fit")
        ]
        return Section("[[source]]", [*keys, ("name", "x", "")])
    if (
        one_line
        and not text.endswith("\n")
        and _are_numbers(text[:4096].split(",")[:-1] or [""]).all()
    ):
        keys = [("format", "rml-csv-raw", "a guess: one line of numbers"), ("name", "x", "")]
        keys.append(("dtype", "float64", "the file does not say"))
        keys.append(("shape", [-1], "nor this: [-1, 28, 28] would make samples of 28 x 28"))
        return Section("[[source]]", keys)
    return _table(text if len(head) < HEAD_BYTES else text.rpartition("\n")[0] or text)


def _heads_floats(text: str) -> bool:
    """Whether a float type's code, a rank and that many sizes stand before a decimal."""
    head = re.match(r"\s*(?:[89]|10), *([1-9]),((?: *\d+,)+)[^.]{0,4096}\.", text[:8192])
    return bool(head and head[2].count(",") >= int(head[1]))


def _is_rml(source: storage.Input, surely: bool) -> bool:
    """``surely`` lets a damaged dump fail as one, so that its header does not pass as values."""
    kind = registry.load("rml-csv")
    with suppress(*() if surely else (Error,)):
        return bool(sum(map(len, kind.reader(source, kind.read_options()).batches())))
    return False


def _are_numbers(cells: Sequence[str]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    parsed = parse_strings(pa.array(cells, pa.string()), np.dtype(np.float64))
    numbers = np.ones(len(cells), bool)
    numbers[parsed.bad] = numbers[parsed.empty] = False
    return numbers


def _split(text: str, delimiter: str) -> Rows:
    reader, rows, before = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [], 0
    with suppress(csv.Error):  # an overlong cell: the rows so far will do
        for row in itertools.islice(reader, HEAD_ROWS):
            rows += [(before, row)] if any(row) else []
            before = reader.line_num
    return rows


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    counts = Counter(len(row) for _, row in reversed(rows)).most_common(1)
    return (counts[0][0], counts[0][1] / len(rows)) if counts else (1, 0)


def _table(text: str) -> Section:
    def merit(delimiter: str) -> tuple[bool, bool, float, float]:
        width, share = _usual_width(splits[delimiter])
        fits = width > 1 and share > (0.95 if delimiter == " " else 0.5)
        # Decimal commas split 5,4;3,9 as evenly as its semicolon does, but into fewer numbers.
        cells = [cell.replace(",", ".") for _, row in splits[delimiter][-20:] for cell in row[:50]]
        return fits, delimiter != " ", share, float(_are_numbers(cells or [""]).mean())

    splits = {delimiter: _split(text, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=merit)
    delimiter = delimiter if merit(delimiter)[0] else ","
    width, _ = _usual_width(splits[delimiter])
    rows = list(itertools.dropwhile(lambda row: len(row[1]) != width, splits[delimiter]))
    while (verdict := _first_line([row for _, row in rows if len(row) == width])) == "title":
        rows = rows[1:]
    keys: list[tuple[str, object, str]] = [
        ("format", "csv", "a guess: a table with a row on each line")
    ]
    skip, first = rows[0] if rows else (0, [])
    look = "names" if verdict == "header" else "data"
    comment = f"a guess: {excerpt(delimiter.join(first))} looks like {look}"
    keys += [("header", verdict == "header", comment), ("delimiter", delimiter, "")]
    if skip:
        skipped = excerpt("".join(itertools.islice(io.StringIO(text, newline=""), skip)).rstrip())
        keys.append(("skip", skip, f"a guess: {skipped} is neither names nor data"))
    if any("\n" in cell for _, row in rows for cell in row):
        keys.append(("multiline", True, "some quoted cells hold line breaks"))
    return Section("[[source]]", keys)


def _first_line(rows: Sequence[list[str]]) -> str:
    """Whether it is "data", a "header", or a "title" that is neither."""
    if len(rows) < 2:
        return "header" if rows and not _are_numbers(rows[0]).any() else "data"
    if rows[0][1:] and not any(rows[0][1:]) and _first_line(rows[1:]) != "data":
        return "title"  # as a spreadsheet saves one
    cells = np.array(rows[:50], object)
    numbers = _are_numbers(cells.ravel().tolist()).reshape(cells.shape)
    gaps = np.isin(cells, ("", *MISSING_MARKS))
    numeric = (numbers | gaps)[1:].all(axis=0) & numbers[1:].any(axis=0)
    words = (~numbers & ~gaps)[0]
    counting = [cell for cell in rows[0] if cell] == [
        str(i) for i in range(sum(map(bool, rows[0])))
    ]
    if counting and len(rows[0]) > 3:
        return "header"
    if not numeric.any():
        if (numbers | gaps)[2:].all() and len(rows) > 2 and words.any():
            return "title"
        return "data" if numbers[0].any() or (cells[1:] == cells[0]).any() else "header"
    if not words[numeric].any():
        return "data"
    fractions = any("." in cell for cell in cells[0, numbers[0]])
    if (numbers[0, 0] and words[numeric].mean() < 0.5) or fractions:  # a row with a stray word
        return "data"
    # Names may be years, but a header does not start with a number.
    return "title" if numbers[0, 0] or (gaps[0, 1:].all() and len(rows[0]) > 1) else "header"
