"""Reads and checks MultiSlot text."""

from collections.abc import Sequence
from typing import Any, BinaryIO, cast

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.errors import excerpt
from tensorfmt.formats.text.scan import read_pieces
from tensorfmt.formats.text.tokens import Tokens, padded_copy, parse_spans, tokenize
from tensorfmt.formats.token_text.reading import no_number, token_bad_rows
from tensorfmt.formats.token_text.slot_text import Labelled, SlotTextOptions, SlotTextReader
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.limits import MAX_LINE_BYTES
from tensorfmt.slots.parts import FLOAT

_ABSENT, _NO_COUNT, _ZERO_COUNT, _SHORT, _SURPLUS = range(1, 6)
_EXPLANATIONS = {
    _ABSENT: ("the line ends before this slot", "Correct the line, or the list of slots"),
    _NO_COUNT: ("{} is not a count of values", "Check the counts before it"),
    _ZERO_COUNT: ("the count is {}, on which Paddle aborts", "Give the slot a padding value"),
    _SHORT: ("the count is {}, but fewer values follow", "Correct the line"),
    _SURPLUS: ("{} follows the last slot", "Correct the line, or the list of slots"),
}
_DIGIT_0 = ord("0")


@bare_kernel
def _follow_counts(
    text: Array, spans: Array, offsets: Array, slots: int, labels: Array, problems: Array
) -> None:
    """Label each row's tokens, and note its problem, if any, with the slot and the token."""
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        slot = problem = 0
        while slot < slots and at < end:
            count = 0
            for position in range(spans[at, 0] + 1, spans[at, 1]):
                digit = text[position] - _DIGIT_0
                problem = problem if 0 <= digit <= 9 else _NO_COUNT
                count = min(10 * count + (digit & 15), end)
            if not problem and not 0 < count < end - at:
                problem = _SHORT if count else _ZERO_COUNT
            if problem:
                break
            labels[at] = -1
            for i in range(at + 1, at + 1 + count):
                labels[i] = slot
            at, slot = at + 1 + count, slot + 1
        if not problem and (slot < slots or at < end):
            problem = _ABSENT if slot < slots else _SURPLUS
        problems[row, 0], problems[row, 1], problems[row, 2] = problem, slot, at
        for i in range(offsets[row], end if problem else 0):
            labels[i] = -1


def _walk(tokens: Tokens, slots: int) -> tuple[Array, Array]:
    labels = columns.empty(len(tokens.spans), np.int32)
    problems = np.empty((len(tokens.lines), 3), np.int32)
    _follow_counts(tokens.text, tokens.spans, tokens.offsets, slots, labels, problems)
    return labels, problems


def _bad_row(tokens: Tokens, row: int, name: str, problem: int, at: int) -> BadRow:
    text = b"" if problem == _ABSENT else tokens.token(tokens.spans[at])
    cause, remedy = _EXPLANATIONS[problem]
    return BadRow(row, name, text.decode(errors="replace"), cause.format(excerpt(text)), remedy)


def _label(tokens: Tokens, names: Sequence[str]) -> Labelled:
    labels, problems = _walk(tokens, len(names))
    rows, names = np.flatnonzero(problems[:, 0]), [*names, ""]
    found = zip(rows.tolist(), problems[rows].tolist(), strict=True)
    bad_rows = [
        _bad_row(tokens, row, names[slot], problem, at) for row, (problem, slot, at) in found
    ]
    return Labelled(tokens.spans, labels, bad_rows)


def _usual_names(count: int) -> list[str]:
    return [f"slot{number}" for number in range(count)]


class MultiSlotReader(SlotTextReader[SlotTextOptions]):
    float_dtype = FLOAT

    def _label(self, tokens: Tokens, names: Sequence[str]) -> Labelled:
        return _label(tokens, names)

    def _more_names(self, tokens: Tokens, names: Sequence[str]) -> list[str]:
        """Every line has as many slots as the first."""
        if names:
            return []
        first = tokens.rows(0, 1)
        problem, slots, at = _walk(first, len(first.spans) + 1)[1][0].tolist()
        if problem != _ABSENT or not slots:
            raise bad_row_error(
                _bad_row(first, 0, f"slot{slots}", problem, at), self.source.url, 0, 1
            )
        return _usual_names(slots)


class _FromStart:
    """A stream that can only be read, as ``read_pieces`` wants it."""

    def __init__(self, stream: Any) -> None:
        self.readinto = stream.readinto

    def tell(self) -> int:
        return 0


def check_multislot(stream: BinaryIO, url: str, slot_count: int) -> int:
    """Check that each line has these slots, all of them numbers, and count the lines."""
    rows, names = 0, _usual_names(slot_count)
    for text, _ in read_pieces(cast(BinaryIO, _FromStart(stream)), b"\n", MAX_LINE_BYTES, url):
        tokens, lines = tokenize(padded_copy(text), comments=False)
        _, bad = parse_spans(tokens.text, tokens.spans, FLOAT)
        bad_rows = _label(tokens, names).bad_rows
        bad_rows += token_bad_rows(tokens, tokens.spans, tokens.offsets, bad, "", no_number(FLOAT))
        if bad_rows:
            bad_row = min(bad_rows, key=lambda bad_row: bad_row.row)
            raise bad_row_error(bad_row, url, rows + bad_row.row, rows + bad_row.row + 1)
        rows += lines
    return rows
