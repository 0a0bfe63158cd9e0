"""Causes and remedies for text that does not fit a table's options."""

import re
from typing import NamedTuple

from tensorfmt.errors import excerpt
from tensorfmt.formats.csv.options import WHITESPACE_NAME, CsvOptions
from tensorfmt.formats.csv.punctuation import DELIMITERS
from tensorfmt.formats.csv.row_copying import LONE_CR, OPEN_QUOTE, STRAY_QUOTE, WITHIN_QUOTE

NOT_UTF8 = 'Set `encoding`, such as "cp1252", or save the file as UTF-8'
TOP_LINES = 10  # how far down a title may push the header
_NO_QUOTING = 'Set `quote = ""` if quotes are plain text'
_OPEN = f"{_NO_QUOTING}, set `multiline = true` if cells hold newlines, or close the quote"
_PROBLEMS = {
    STRAY_QUOTE: ("has a stray quote", f"{_NO_QUOTING}, or quote the cell and double its quotes"),
    OPEN_QUOTE: ("opens a quote that is not closed within its row", _OPEN),
    WITHIN_QUOTE: ("lies within a quoted cell that starts in a bad row above", _OPEN),
    LONE_CR: ("holds a CR that no LF follows", "Save the file with one kind of line ending"),
}
_NUMBER = rb"[-+]?(?:\.?\d[\d.]*+(?:[ed][-+]?\d+)?|nan|inf)"
_SPACED_NUMBERS = re.compile(rb"\s*%b(?:\s+%b)++\s*" % (_NUMBER, _NUMBER), re.I)
_GAP_WORDS = (b"na", b"n/a", b"#n/a", b"null", b"none", b"?", b"-", rb"\n")


def setting(delimiter: str) -> str:
    return '`delimiter = "{}"`'.format(delimiter.replace("\t", r"\t"))


class Advisor(NamedTuple):
    """Knows a table's first row, which shows what the options should have been."""

    options: CsvOptions
    delimiter: str
    row: bytes
    line: int
    width: int

    @property
    def other_delimiter(self) -> str | None:
        """What seems to separate the first row's cells, other than the delimiter in use."""
        quote, row = self.options.quote.encode(), self.row
        bare = b"".join(row.split(quote)[::2]) if quote and quote in row else row
        if self.delimiter != WHITESPACE_NAME and b" " in row and _SPACED_NUMBERS.fullmatch(row):
            return WHITESPACE_NAME
        usual = (*DELIMITERS.replace("\t" * (self.delimiter == WHITESPACE_NAME), ""), "::")
        others = [d for d in usual if d != self.delimiter and d.encode() in bare]
        return max(others, key=lambda other: bare.count(other.encode()), default=None)

    def _on_comments(self, text: bytes) -> str | None:
        found = re.match(rb"\s*([#%])(?!N/A|[A-Z/0]+[!?])", text)  # not a spreadsheet's #DIV/0!
        if found and not self.options.comment:
            return f'Set `comment = "{found[1].decode()}"` if such lines are comments'
        return None

    def on_row(self, problem: int, text: bytes, line: int) -> tuple[str, str]:
        """The cause and the remedy for a line that cannot be split into the table's columns."""
        comments = self._on_comments(text) or self._on_comments(self.row)
        if problem < 0:
            cause, remedy = _PROBLEMS[problem]
            return f"{excerpt(text)} {cause}", self._on_comments(text) or remedy
        cells = f"{problem:,} cell{'s' * (problem > 1)}"
        cause = f"{excerpt(text)} has {cells}, but line {self.line} has {self.width:,}"
        if comments:
            return cause, comments
        if self.delimiter == WHITESPACE_NAME and b"#" in text and not self.options.comment:
            return cause, 'Set `comment = "#"` if it starts a comment, or correct the row'
        if self.delimiter == " " and b"  " in b" %b " % text:
            return cause, f"Set {setting(WHITESPACE_NAME)} if blanks align the columns"
        is_one_more = self.options.header and problem == self.width + 1
        if is_one_more and text.rstrip(b" \r\n").endswith(self.delimiter.encode()):
            # Taking the first cell for a row's name would put each value under another name.
            return cause, (
                "If the delimiter at its end is spare, remove it or add one to the header. "
                "Set `row_names = true` only if each row starts with a name, as R writes it"
            )
        remedy = "Correct the row"
        if problem > self.width:
            remedy += ", quoting cells that hold the delimiter"
            remedy += " and writing decimals with a point" * (self.delimiter == ",")
        if line <= self.line + TOP_LINES:
            remedy += "; set `skip` to pass over a title"
            if other := self.other_delimiter:
                remedy += f", or {setting(other)} if that separates the cells"
            if is_one_more and not self.options.row_names:
                remedy += ", or `row_names = true` if each row starts with a name, as R writes it"
        return cause, remedy

    def on_number(self, text: bytes, position: int, line: int) -> str | None:
        """A better remedy for a cell that is no number, where its look or place suggests one."""
        if re.fullmatch(rb"\s*[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?\s*", text):
            return "Write numbers with a decimal point, and with no commas between digits"
        if text.strip().lower() in _GAP_WORDS:
            return "List it in `missing_values` if it marks a gap"
        if re.fullmatch(rb"\s*\[.*\]\s*", text, re.S):
            return 'Name the column in the option `lists`, or give its field `separator = ","`'
        if position == 0 and (comments := self._on_comments(text)):
            return comments
        if _SPACED_NUMBERS.fullmatch(text) and self.width == 1:
            return f"Set {setting(WHITESPACE_NAME)} if blanks separate the cells"
        if line > self.line + TOP_LINES or re.search(rb"^\W*\d", text):
            return None
        if self.options.header:
            return f"Correct the value, or set `skip = {line - 1}` if this line is the header"
        return "Correct the value, or set `header = true` if this is a header, or `skip` if a title"

    def on_gap(self, position: int, line: int) -> str | None:
        if self.delimiter == " ":
            return f"Set {setting(WHITESPACE_NAME)} if blanks align the columns, or fill the cell"
        if line == self.line and 0 < position == self.width - 1:
            return (
                f"If every line ends with a delimiter, choose the first {position:,} columns only"
            )
        return None
