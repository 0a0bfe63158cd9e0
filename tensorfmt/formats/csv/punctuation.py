"""What separates a table's cells and lines, and the kernel steps that recognise it."""

import re
from typing import NamedTuple

import numpy as np

from tensorfmt import limits
from tensorfmt.columns import Array
from tensorfmt.formats.text import scan
from tensorfmt.formats.text.looking import byte_at
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.jit import bare_inline

LF, CR, SPACE, TAB = b"\n\r \t"
DELIMITERS = ",;\t|"  # the usual ones
WHITESPACE = b" \t\n\v\f\r\x1c\x1d\x1e\x1f"  # what Python and NumPy split ASCII text at
# Without `multiline`, how far an open quote is followed to find the other lines of its cell.
QUOTE_SEARCH_BYTES = 16 << 20
_LF_ENDING, _ANY_ENDING = re.compile(rb"\n"), re.compile(rb"\n|\r(?=[^\n])")


class Punctuation(NamedTuple):
    delimiter: bytes  # empty for runs of whitespace
    quote: bytes  # empty for none
    comment: bytes  # empty for none
    multiline: bool
    cr_ends_lines: bool = False  # a CR with no LF after it ends a line too
    width: int = 1  # cells in a row

    @property
    def reach(self) -> int:
        """The most bytes in a row of several lines."""
        return limits.MAX_LINE_BYTES if self.multiline else QUOTE_SEARCH_BYTES

    @property
    def line_ending(self) -> re.Pattern[bytes]:
        """Matches a line's last byte. A CR at the very end is not one, as an LF may follow."""
        return _ANY_ENDING if self.cr_ends_lines else _LF_ENDING

    def with_lf(self, text: Array) -> Array:
        """Whole lines, with an LF in the place of each CR that ends one by itself."""
        if not self.cr_ends_lines or not scan.count(text, CR, CR)[0]:
            return text
        returns = np.flatnonzero(text == CR)
        if not len(lone := returns[text.take(returns + 1, mode="clip") != LF]):
            return text
        copy = text.copy()
        copy[lone] = LF
        return read_only(copy)

    def for_kernels(self) -> "Rules":
        delimiter, comment = (np.frombuffer(b, np.uint8) for b in (self.delimiter, self.comment))
        quote = ord(self.quote) if self.quote else -1
        first = self.delimiter[0] if self.delimiter else -1
        return Rules(first, delimiter, comment, quote, self.reach, self.multiline, self.width)


class Rules(NamedTuple):
    """A ``Punctuation`` in the types that kernels take."""

    first: int  # the delimiter's first byte; -1 for runs of whitespace
    delimiter: Array
    comment: Array
    quote: int  # -1 for none
    reach: int
    multiline: bool
    width: int


# Every text ends with an LF, which no delimiter or comment holds. That keeps these steps within it.


@bare_inline
def _starts_with(text: Array, at: int, word: Array) -> bool:
    same = 0
    while same < len(word) and text[at + same] == word[same]:
        same += 1
    return same == len(word)


@bare_inline
def at_delimiter(text: Array, at: int, rules: Rules) -> bool:
    return byte_at(text, at) == rules.first and (
        len(rules.delimiter) == 1 or _starts_with(text, at, rules.delimiter)
    )


@bare_inline
def at_comment(text: Array, at: int, rules: Rules) -> bool:
    return len(rules.comment) > 0 and _starts_with(text, at, rules.comment)


@bare_inline
def is_whitespace(byte: int) -> bool:
    """Whether the byte is one of ``WHITESPACE``."""
    return TAB <= byte <= CR or 0x1C <= byte <= SPACE


@bare_inline
def skip_blanks(text: Array, at: int, rules: Rules) -> int:
    if byte_at(text, at) > SPACE:  # nearly always
        return at
    if rules.first < 0:
        while is_whitespace(byte_at(text, at)) and byte_at(text, at) != LF:
            at += 1
    else:
        while (byte_at(text, at) == SPACE or byte_at(text, at) == TAB) and not at_delimiter(
            text, at, rules
        ):
            at += 1
    return at


@bare_inline
def skip_return(text: Array, at: int) -> int:
    return at + 1 if byte_at(text, at) == CR and text[at + 1] == LF else at


@bare_inline
def end_of_line(text: Array, at: int) -> int:
    while byte_at(text, at) != LF:
        at += 1
    return at


@bare_inline
def is_no_row(text: Array, at: int, rules: Rules) -> bool:
    """Whether a comment or a blank line starts here. In one delimited column, a blank is a gap."""
    at = skip_blanks(text, at, rules)
    if text[skip_return(text, at)] == LF:
        return rules.width > 1 or rules.first < 0
    return at_comment(text, at, rules)
