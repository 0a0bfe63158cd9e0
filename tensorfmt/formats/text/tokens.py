"""Lines of tokens between spaces and tabs, which end in LF or CRLF.

A span is a pair of int32: the position before a token's first byte, and the one after its last.
"""

from typing import NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.formats.text import numbers, scan
from tensorfmt.formats.text.scan import NEWLINE
from tensorfmt.kernels.intrinsics import LANES, count_ones, equal_bits, read_only, trailing_zeros
from tensorfmt.kernels.jit import bare_kernel

_SPACE, _TAB, _RETURN, _HASH, _COLON = b" \t\r#:"
_ONE = np.uint64(1)


class Tokens(NamedTuple):
    text: Array
    spans: Array
    offsets: Array  # row i has the tokens from offsets[i] up to offsets[i + 1]
    lines: Array  # each row's line in the text, from 0

    def rows(self, start: int, stop: int) -> "Tokens":
        offsets = self.offsets[start : stop + 1]
        spans = self.spans[offsets[0] : offsets[-1]]
        return Tokens(self.text, spans, offsets - offsets[0], self.lines[start:stop])

    def token(self, span: Array) -> bytes:
        return self.text[span[0] + 1 : span[1]].tobytes()


def padded_copy(text: Array) -> Array:
    """What ``tokenize`` works on: whole vectors of bytes, and one more."""
    copy = columns.empty(-(-len(text) // LANES) * LANES + 1)
    copy[: len(text)], copy[len(text) :] = text, _SPACE
    return copy


@bare_kernel
def _blank_comments(text: Array) -> None:
    """A comment also ends after a lone CR, so that it never hides a row."""
    inside = after_cr = False
    for at in range(len(text)):
        is_cr = text[at] == _RETURN
        inside = text[at] == _HASH or (inside and text[at] != NEWLINE and (is_cr or not after_cr))
        after_cr = is_cr
        if inside:
            text[at] = _SPACE


@bare_kernel
def _find_tokens(text: Array, edges: Array, offsets: Array) -> int:
    found = line = offsets[0] = 0
    carry = _ONE
    for at in range(0, len(text) - LANES, LANES):
        breaks = equal_bits(text, at, NEWLINE)
        blanks = breaks | equal_bits(text, at, _SPACE) | equal_bits(text, at, _TAB)
        blanks |= equal_bits(text, at, _RETURN) & equal_bits(text, at + 1, NEWLINE)
        changes = blanks ^ (blanks << _ONE | carry)
        carry = blanks >> np.uint64(LANES - 1)
        while breaks:
            line += 1
            offsets[line] = (found + count_ones(changes & (breaks ^ (breaks - _ONE)))) >> 1
            breaks &= breaks - _ONE
        while changes:
            edges[np.uint64(found)] = at + trailing_zeros(changes) - 1 + (found & 1)
            found += 1
            changes &= changes - _ONE
    return found >> 1


def tokenize(text: Array, comments: bool) -> tuple[Tokens, int]:
    """The rows of a ``padded_copy`` of whole lines, and how many lines there are.

    With ``comments``, ``#`` starts one, and a line without tokens is no row.
    """
    line_count, hashes = scan.count(text, NEWLINE, _HASH)
    if comments and hashes:
        _blank_comments(text)
    text = read_only(text)
    edges, offsets = columns.empty(len(text), np.int32), np.empty(line_count + 1, np.int64)
    spans = edges[: 2 * _find_tokens(text, edges, offsets)].reshape(-1, 2)
    if not comments:
        return Tokens(text, spans, offsets, np.arange(line_count)), line_count
    lines = np.flatnonzero(np.diff(offsets))
    return Tokens(text, spans, np.append(offsets[lines], len(spans)), lines), line_count


@bare_kernel
def _cut(text: Array, spans: Array, left: Array, right: Array) -> None:
    for i in range(len(spans)):
        at, end = np.int64(spans[i, 0]) + 1, np.int64(spans[i, 1])
        while at < end and text[np.uint64(at)] != _COLON:
            at += 1
        left[i, 0], left[i, 1] = spans[i, 0], min(at, end)
        right[i, 0], right[i, 1] = min(at, end - 1), end


def cut_at_colon(text: Array, spans: Array) -> tuple[Array, Array]:
    """The spans before and after each token's first colon. Without one, the second is empty."""
    left, right = columns.empty(spans.shape, np.int32), columns.empty(spans.shape, np.int32)
    _cut(text, spans, left, right)
    return left, right


def select(spans: Array, which: Array) -> Array:
    """``spans[which]``, several times as fast."""
    chosen: Array = spans.view(np.int64).reshape(-1)[which]
    return chosen.view(np.int32).reshape(-1, 2)


def parse_spans(text: Array, spans: Array, dtype: DType) -> tuple[Array, Array]:
    """The tokens' values, and the rising indices of those that are none of ``dtype``."""
    bounds = columns.empty(spans.size + 1, np.int32)
    bounds[:-1] = spans.reshape(-1)
    values, empty, bad = numbers.parse_cells(text, bounds, dtype, 2)
    return values.reshape(-1), np.union1d(empty, bad) if len(empty) else bad
