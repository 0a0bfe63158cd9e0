"""A table's first lines: its columns, where its rows start, and whether they fit the options."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.base import Pick, SeekPoint
from tensorfmt.formats.csv.advice import NOT_UTF8, TOP_LINES, Advisor, setting
from tensorfmt.formats.csv.lines import open_text
from tensorfmt.formats.csv.options import WHITESPACE_NAME, CsvOptions
from tensorfmt.formats.csv.punctuation import DELIMITERS, Punctuation
from tensorfmt.formats.csv.splitting import cells_of
from tensorfmt.formats.csv.top_lines import TopLines
from tensorfmt.formats.picks import positions
from tensorfmt.formats.text.numbers import count_numbers
from tensorfmt.parallel import cached

_COMMA_NUMBERS = re.compile(rb"[-+\d,.eE]*([;\t|][-+\d,.eE]*)+\s*")
_ROWS_THAT_SHOW_NAMES = 20


class _Row(NamedTuple):
    line: int
    offset: int
    text: bytes
    cells: list[bytes] | int  # or its problem


def _encoded(delimiter: str) -> bytes:
    return b"" if delimiter == WHITESPACE_NAME else delimiter.encode()


def _rows(lines: TopLines) -> Iterator[_Row]:
    """The rows that have more than blanks or a comment."""
    punctuation = lines.punctuation
    delimiter, quote = punctuation.delimiter, punctuation.quote
    for line in lines:
        if not line.strip() and not (delimiter and delimiter in line):
            continue
        number, cells = lines.count, cells_of(line, punctuation)
        if isinstance(cells, int) and punctuation.multiline and quote:
            row, quotes = bytearray(line), line.count(quote)
            while quotes % 2 and len(row) <= punctuation.reach and (line := next(lines, b"")):
                row += line
                quotes += line.count(quote)
            cells = cells_of(line := bytes(row), punctuation)
        if cells:
            yield _Row(number, lines.offset - len(line), line, cells)


class Head:
    """``width`` counts the columns that users see, which follow ``hidden`` cells in each row."""

    def __init__(self, source: storage.Input, options: CsvOptions) -> None:
        self._source, self._options = source, options
        self._delimiter = options.delimiter_for(source.url)
        with self._lines() as lines:
            has_text = any([line.strip() for line in islice(lines, options.skip)])  # noqa: C419
            self.start = SeekPoint(0, lines.offset, lines.count)  # `extra` counts lines
            rows = _rows(lines)
            first = next(rows, _Row(lines.count + 1, lines.offset, b"", []))
            self.advisor = Advisor(options, self._delimiter, first.text, first.line, 0)
            if options.header and has_text and not first.cells:
                raise self._error("the file ends before its header", "Check the file and `skip`")
            self._cells = self._checked(first)
            if options.header:
                self.start = SeekPoint(0, lines.offset, lines.count)
            elif options.comment and (len(self._cells) > 1 or not lines.punctuation.delimiter):
                # Without its opening comments, the first block can take the fast path too.
                self.start = SeekPoint(0, first.offset, first.line - 1)
            self._is_short = options.header and bool(self._cells) and self._lacks_a_name(rows)
        cells = len(self._cells) + self._is_short
        has_row_names = bool(cells) and (self._is_short or bool(options.row_names))
        self.hidden = int(has_row_names and not isinstance(options.row_names, str))
        self.width = cells - self.hidden
        self.punctuation = lines.punctuation._replace(width=max(cells, 1))
        self.advisor = Advisor(options, self._delimiter, first.text, first.line, cells)
        if options.names and cells and len(options.names) != cells - has_row_names:
            cause = f"{excerpt(first.text.strip())} has {cells:,} cells"
            cause += f", but `names` has {len(options.names):,}"
            raise self._error(cause, "Correct `names`, `delimiter` or `skip`")

    @contextmanager
    def _lines(self) -> Iterator[TopLines]:
        options = self._options
        quote, comment = options.quote.encode(), (options.comment or "").encode()
        punctuation = Punctuation(_encoded(self._delimiter), quote, comment, options.multiline)
        with open_text(self._source, options.encoding) as stream:
            yield TopLines(stream, punctuation, self._source.url)

    def _error(self, cause: str, remedy: str) -> DataError:
        place = f"line {self.advisor.line}"
        return DataError(cause, path=self._source.url, place=place, remedy=remedy)

    def _checked(self, row: _Row) -> list[bytes]:
        """The first row's cells, unless it shows that the delimiter is another."""
        if stated := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', row.text):
            remedy = f"Set `skip = {row.line}` and {setting(stated[1].decode())}"
            raise self._error(f"{excerpt(row.text.strip())} is a note for spreadsheets", remedy)
        unsplit = isinstance(row.cells, int) or len(row.cells) == 1
        doubtful = not self._options.delimiter and (unsplit or _COMMA_NUMBERS.fullmatch(row.text))
        other = self.advisor.other_delimiter if doubtful else None
        # One column of text may well hold "::" or a list of numbers, such as "3 7 9".
        if other in ("::", WHITESPACE_NAME) and not self._options.header:
            other = None
        if other:
            raise self._error(
                f"the cells seem to be separated by {other!r}, not {self._delimiter!r}",
                f"Set {setting(other)}, or {setting(self._delimiter)} if that is right",
            )
        if isinstance(row.cells, int):
            raise self._error(*self.advisor.on_row(row.cells, row.text, row.line))
        return row.cells

    def _lacks_a_name(self, rows: Iterator[_Row]) -> bool:
        """Whether rows start with a name of their own that the header leaves out, as R's do."""
        if self._options.row_names is False:
            return False
        first, width = next(rows, None), len(self._cells) + 1
        if first is None or isinstance(first.cells, int):
            return bool(self._options.row_names and self._cells[0])
        if len(first.cells) != width or self._options.row_names:
            return len(first.cells) == width
        top = [row.cells for row in chain([first], islice(rows, _ROWS_THAT_SHOW_NAMES))]
        fitting = [cells for cells in top if isinstance(cells, list) and len(cells) == width]
        names = [cells[0] for cells in fitting]
        # A title, a delimiter at each row's end and decimal commas also give one cell too many.
        if len(set(names)) < len(top) or not any(cells[-1].strip() for cells in fitting):
            return False
        counting = names == [b"%d" % number for number in range(1, len(names) + 1)]
        if self._delimiter == ",":
            return counting and first.text.startswith(b'"')
        return counting or (width > 2 and count_numbers(first.cells[1:]) > 0)

    @cached
    def names(self) -> list[str]:
        options, own = self._options, isinstance(self._options.row_names, str)
        if options.names:
            return [str(options.row_names)] * own + list(options.names)
        if not options.header or not self.width:
            return list(map(str, range(self.width)))
        try:
            names = [""] * self._is_short + [cell.decode().strip() for cell in self._cells]
        except UnicodeDecodeError as failure:
            raise self._error(
                f"the name {excerpt(failure.object)} is not UTF-8", NOT_UTF8
            ) from None
        return [str(options.row_names), *names[1:]] if own else names[self.hidden :]

    def refuse_title(self) -> None:
        """A spreadsheet pads a title to the table's width."""
        if self.width > 2 and self.names[0] and not any(self.names[1:]):
            cause = f"{excerpt(self.names[0])} and no other name looks like a title"
            raise self._error(cause, f"Set `skip = {self.advisor.line}`")

    def locate(self, picks: Sequence[Pick]) -> list[list[range]]:
        """Each pick's columns, as runs of positions among the ``names``."""
        by_name = any(isinstance(column, str) for pick in picks for column in pick.columns)
        if self._options.header and not by_name and self._holds_numbers():
            line = self.advisor.line
            raise self._error(
                "the header is a line of numbers",
                f"Set `header = false`, with `skip = {line}` if this line is not a row",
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
        return count_numbers([name.encode() for name in names]) == len(names)

    def _find_columns(self, picks: Sequence[Pick]) -> str | None:
        """The options under which one of the top lines has the wanted columns."""
        first = self.advisor.line
        with self._lines() as stream:
            lines = list(islice(stream, first - 1, first + TOP_LINES))
        for delimiter in dict.fromkeys((self._delimiter, *DELIMITERS, "::", WHITESPACE_NAME)):
            punctuation = self.punctuation._replace(delimiter=_encoded(delimiter))
            for number, line in enumerate(lines, first):
                cells = cells_of(line, punctuation)
                if isinstance(cells, int) or not line.strip():
                    continue
                try:
                    names = [cell.decode(errors="replace").strip() for cell in cells]
                    for pick in picks:
                        positions(pick, names, "")
                except DataError:
                    continue
                changes = [setting(delimiter)] * (delimiter != self._delimiter)
                changes += [f"`skip = {number - 1}`"] * (number != first)
                if changes or not (self._options.header or self._options.names):
                    return f"Line {number} has it: set {' and '.join(changes) or '`header = true`'}"
        return None
