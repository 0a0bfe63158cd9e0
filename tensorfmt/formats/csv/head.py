"""A table's first lines: its columns, where its rows start, and what is wrong with the options."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tensorfmt import limits, storage
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.base import Pick, SeekPoint
from tensorfmt.formats.csv.lines import open_text
from tensorfmt.formats.csv.options import CsvOptions
from tensorfmt.formats.csv.splitting import LONE_CR, OPEN_QUOTE, STRAY_QUOTE, Punctuation, cells_of
from tensorfmt.formats.picks import positions
from tensorfmt.formats.text.numbers import parse_strings
from tensorfmt.parallel import cached

DELIMITERS = ",;\t|"  # the ones that people use
NOT_UTF8 = 'Set `encoding`, such as "cp1252", or save the file as UTF-8'
_TOP_LINES = 10  # how far down a title may push the header
_COMMA_NUMBERS = re.compile(rb"[-+\d,.eE]*([;\t|][-+\d,.eE]*)+\s*")
_PROBLEMS = {
    STRAY_QUOTE: (
        "has a stray quote",
        'Quote the cell and double the quotes in it, or set `quote = ""` if quotes are plain text',
    ),
    OPEN_QUOTE: (
        "opens a quote that is not closed within its row",
        'Close it, set `multiline = true` if cells hold newlines, or set `quote = ""`',
    ),
    LONE_CR: ("holds a CR that no LF follows", "Save the file with LF or CRLF line endings"),
}


def _setting(delimiter: str) -> str:
    return '`delimiter = "{}"`'.format(delimiter.replace("\t", r"\t"))


class Head:
    def __init__(self, source: storage.Input, options: CsvOptions) -> None:
        self._source, self._options = source, options
        self._delimiter = options.delimiter_for(source.url)
        reach = limits.MAX_LINE_BYTES if options.multiline and options.quote else 0
        quote = ord(options.quote) if options.quote else -1
        self.dialect = Punctuation(ord(self._delimiter), quote, reach, 0)
        self.line = options.skip + 1  # of the header, or else of the row that gives the width
        self._row = b""
        self._cells: list[bytes] = []
        with open_text(source, options.encoding) as stream:
            lines = self._lines(stream)
            skipped = sum(1 for _ in islice(lines, options.skip))
            self.start = SeekPoint(0, stream.tell(), skipped)  # `extra` counts the lines before it
            self._read_first_row(lines)
            if options.header:
                self.start = SeekPoint(0, stream.tell(), self.line + self._row.count(b"\n", 0, -1))
        self.width = len(self._cells)
        self.dialect = self.dialect._replace(width=max(self.width, 1))

    def _error(self, cause: str, remedy: str) -> DataError:
        return DataError(cause, path=self._source.url, place=f"line {self.line}", remedy=remedy)

    def _lines(self, stream: BinaryIO) -> Iterator[bytes]:
        line = stream.readline(limits.MAX_LINE_BYTES + 1)
        if line.startswith(b"\x1f\x8b"):
            raise self._error("this is gzip data", "Add .gz to the file's name")
        if line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise self._error("the text is UTF-16", 'Set `encoding = "utf-16"`')
        if 0 in line[:8] and self._delimiter != "\0":
            remedy = 'Save it as CSV, or set `encoding`, such as "utf-16-le"'
            raise self._error("the file is binary, or text in UTF-16", remedy)
        line = line.removeprefix(BOM_UTF8)
        while line:
            if len(line) > limits.MAX_LINE_BYTES:
                cause = f"a line is longer than {limits.MAX_LINE_BYTES:,} bytes"
                raise self._error(cause, "Check the format, and that lines end in LF or CRLF")
            if not line.endswith(b"\n") and self._options.skip and b"\r" in line[:-1]:
                raise self._error(*self.explain(LONE_CR, line, self.line))
            yield line
            line = stream.readline(limits.MAX_LINE_BYTES + 1)

    def _read_first_row(self, lines: Iterator[bytes]) -> None:
        blanks = b" \t\r\n".replace(self._delimiter.encode(), b"")
        for line in lines:
            if line.strip(blanks):
                break
            self.line += 1
        else:
            if self._options.header:
                raise self._error("the file ends before its header", "Check the file and `skip`")
            return
        row = bytearray(line)
        quotes = line.count(self.dialect.quote) if self.dialect.reach else 0
        while quotes % 2 and len(row) <= self.dialect.reach and (line := next(lines, b"")):
            row += line
            quotes += line.count(self.dialect.quote)
        self._row = bytes(row)
        cells = cells_of(self._row, self.dialect)
        self._check_delimiter(isinstance(cells, int) or len(cells) == 1)
        if isinstance(cells, int):
            raise self._error(*self.explain(cells, self._row, self.line))
        self._cells = cells

    def _check_delimiter(self, unsplit: bool) -> None:
        if stated := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', self._row):
            remedy = f"Set `skip = {self.line}` and {_setting(stated[1].decode())}"
            raise self._error(f"{excerpt(self._row.strip())} is a note for spreadsheets", remedy)
        other = None if self._options.delimiter else self._other_delimiter
        if other and (unsplit or _COMMA_NUMBERS.fullmatch(self._row)):
            raise self._error(
                f"the cells seem to be separated by {other!r}, not {self._delimiter!r}",
                f"Set {_setting(other)}, or {_setting(self._delimiter)} if that is right",
            )

    @property
    def _other_delimiter(self) -> str | None:
        quote, row = self._options.quote.encode(), self._row
        bare = b"".join(row.split(quote)[::2]) if quote and quote in row else row
        others = [d for d in DELIMITERS if d != self._delimiter and ord(d) in bare]
        return max(others, key=lambda other: bare.count(ord(other)), default=None)

    @cached
    def names(self) -> list[str]:
        if not self._options.header:
            return list(map(str, range(self.width)))
        try:
            return [cell.decode().strip() for cell in self._cells]
        except UnicodeDecodeError as failure:
            raise self._error(
                f"the name {excerpt(failure.object)} is not UTF-8", NOT_UTF8
            ) from None

    def refuse_title(self) -> None:
        """A spreadsheet pads a title to the table's width."""
        if self.width > 2 and self.names[0] and not any(self.names[1:]):
            cause = f"{excerpt(self.names[0])} and no other name looks like a title"
            raise self._error(cause, f"Set `skip = {self.line}`")

    def explain(self, problem: int, text: bytes, line: int) -> tuple[str, str]:
        """The cause and the remedy for a line that cannot be split into the table's columns."""
        if problem < 0:
            return f"{excerpt(text)} {_PROBLEMS[problem][0]}", _PROBLEMS[problem][1]
        cells = f"{problem:,} cell{'s' * (problem > 1)}"
        cause = f"{excerpt(text)} has {cells}, but line {self.line} has {self.width:,}"
        remedy = "Correct the row"
        if problem > self.width:
            remedy += ", quoting cells that hold the delimiter"
            remedy += " and writing decimals with a point" * (self._delimiter == ",")
        if line <= self.line + _TOP_LINES:
            remedy += "; set `skip` to pass over a title"
            if other := self._other_delimiter:
                remedy += f", or {_setting(other)} if that separates the cells"
        return cause, remedy

    def advise_on_number(self, text: bytes, line: int) -> str | None:
        """A better remedy for a cell that is no number, where its look or place suggests one."""
        if re.fullmatch(rb"\s*[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?\s*", text):
            return "Write numbers with a decimal point, and with no commas between digits"
        if text.strip().lower() in (b"na", b"n/a", b"#n/a", b"null", b"none", b"?", b"-", rb"\n"):
            return "List it in `missing_values` if it marks a gap"
        if line > self.line + _TOP_LINES or re.search(rb"^\W*\d", text):
            return None
        if self._options.header:
            return f"Correct the value, or set `skip = {line - 1}` if this line is the header"
        return "Correct the value, or set `header = true` if this is a header, or `skip` if a title"

    def advise_on_gap(self, position: int, line: int) -> str:
        if line == self.line and 0 < position == self.width - 1:
            return (
                f"If every line ends with a delimiter, choose the first {position:,} columns only"
            )
        return "Fill it, or give a spec's field a `missing` value or `nullable = true`"

    def locate(self, picks: Sequence[Pick]) -> list[list[range]]:
        """Each pick's columns, as runs of positions."""
        by_name = any(isinstance(column, str) for pick in picks for column in pick.columns)
        if self._options.header and not by_name and self._holds_numbers():
            raise self._error(
                "the header is a line of numbers",
                f"Set `header = false`, with `skip = {self.line}` if this line is not a row",
            )
        names = self.names if by_name else [""] * self.width
        try:
            return [positions(pick, names, self._source.url) for pick in picks]
        except DataError as failure:
            failure.remedy = self._find_columns(picks) or failure.remedy
            raise

    def _holds_numbers(self) -> bool:
        names = [name for name in self.names if name]
        if not names or names[-1][0].isalpha() or names == list(map(str, range(len(names)))):
            return False  # data frames number their columns like that
        return not len(parse_strings(pa.array(names), np.dtype(np.float64)).bad)

    def _find_columns(self, picks: Sequence[Pick]) -> str | None:
        """The options under which one of the top lines has the wanted columns."""
        with open_text(self._source, self._options.encoding) as stream:
            lines = list(islice(self._lines(stream), self.line - 1, self.line + _TOP_LINES))
        for delimiter in dict.fromkeys(self._delimiter + DELIMITERS):
            for number, line in enumerate(lines, self.line):
                cells = cells_of(line, self.dialect._replace(delimiter=ord(delimiter)))
                if isinstance(cells, int) or not line.strip():
                    continue
                try:
                    names = [cell.decode(errors="replace").strip() for cell in cells]
                    for pick in picks:
                        positions(pick, names, "")
                except DataError:
                    continue
                changes = [_setting(delimiter)] * (delimiter != self._delimiter)
                changes += [f"`skip = {number - 1}`"] * (number != self.line)
                return f"Line {number} has it: set {' and '.join(changes) or '`header = true`'}"
        return None
