"""PaddleRec's ``slot:feasign`` text.

    line  = token*                  one sample, with blanks between the tokens
    token = slot ":" value          or value ":" slot, the same way round in the whole file

Tokens come in any order. A repeated slot appends, so a dense vector is its name repeated.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.casts import cast
from tensorfmt.columns.rebatching import rebatched
from tensorfmt.errors import UsageError, excerpt
from tensorfmt.formats.base import Format, Rows, Target
from tensorfmt.formats.slot_specs import without_nulls
from tensorfmt.formats.text.token_lines import grouped, lines_of, side_by_side
from tensorfmt.formats.text.tokens import Tokens, cut_at_colon, select
from tensorfmt.formats.text.write import Text, spell
from tensorfmt.formats.token_text.reading import (
    flat_numbers,
    refuse_unless_flat,
    token_bad_rows,
    writing_bytes,
)
from tensorfmt.formats.token_text.slot_text import (
    STATE_SLOTS,
    Labelled,
    SlotTextOptions,
    SlotTextReader,
    TextSlot,
)
from tensorfmt.kernels.jit import bare_inline, bare_kernel
from tensorfmt.settings import Settings

Order = Literal["slot:value", "value:slot"]

_MOST_FOUND_SLOTS = 4096
_NAME = re.compile(r"[^:,\s\ufeff]+")


@bare_inline
def _place_of(text: Array, start: int, end: int, names: Array, bounds: Array, table: Array) -> int:
    """Where a name is in an open hash table of the names' numbers, or where it would go."""
    mixed = 0
    for at in range(start, end):
        mixed = (mixed + text[np.uint64(at)]) * 0x2545F491 & 0xFFFFFFFF
    place = mixed * len(table) >> 32
    while table[place] >= 0:
        first = bounds[table[place]]
        same = bounds[table[place] + 1] - first == end - start
        for i in range(end - start if same else 0):
            same &= names[np.uint64(first + i)] == text[np.uint64(start + i)]
        if same:
            break
        place = (place + 1) & (len(table) - 1)
    return place


@bare_kernel
def _look_up(
    text: Array, spans: Array, names: Array, bounds: Array, table: Array, labels: Array
) -> None:
    for i in range(len(bounds) - 1):
        table[_place_of(names, bounds[i], bounds[i + 1], names, bounds, table)] = i
    for i in range(len(spans)):
        start, end = spans[i, 0] + 1, spans[i, 1]
        labels[i] = table[_place_of(text, start, end, names, bounds, table)]


def _numbers_of(text: Array, spans: Array, names: Sequence[str]) -> Array:
    """Each span's position among ``names``, or -1."""
    bounds, joined = columns.text_buffers(columns.text_array(names))
    table = np.full(8 << len(names).bit_length(), -1, np.int32)
    labels = columns.empty(len(spans), np.int32)
    _look_up(text, spans, joined, bounds, table, labels)
    return labels


class ReadOptions(SlotTextOptions):
    order: Order | None = None
    skip_unknown: bool = False
    padding: int | None = None


class PaddleRecReader(SlotTextReader[ReadOptions]):
    float_dtype = np.dtype(np.float64)

    def _split(self, tokens: Tokens) -> tuple[Array, Array, Array]:
        """The spans of the names and of the values, and a mask of the tokens that lack one."""
        left, right = cut_at_colon(tokens.text, tokens.spans)
        broken = (left[:, 1] - left[:, 0] == 1) | (right[:, 1] - right[:, 0] == 1)
        return (
            (right, left, broken) if self.options.order == "value:slot" else (left, right, broken)
        )

    def _label(self, tokens: Tokens, names: Sequence[str]) -> Labelled:
        name_spans, values, broken = self._split(tokens)
        labels = _numbers_of(tokens.text, name_spans, names)
        labels[broken] = -1

        def explain(text: bytes) -> tuple[str, str]:
            if not all(text.partition(b":")):
                order = self.options.order or "slot:value"
                return f"{excerpt(text)} is not {order}", "Correct the line"
            remedy = "Add it to slots, correct order, or state skip_unknown = true"
            return f"{excerpt(text)} is in none of the slots", remedy

        bad = np.flatnonzero(broken if self.options.skip_unknown else labels < 0)
        bad_rows = token_bad_rows(tokens, tokens.spans, tokens.offsets, bad, "", explain)
        return Labelled(values, labels, bad_rows)

    def _more_names(self, tokens: Tokens, names: Sequence[str]) -> list[str]:
        spans, _, broken = self._split(tokens)
        spans, known = select(spans, ~broken), list(names)
        while len(spans := select(spans, _numbers_of(tokens.text, spans, known) < 0)):
            texts = dict.fromkeys(map(tokens.token, spans[:_MOST_FOUND_SLOTS]))
            found = [text.decode(errors="replace") for text in texts]
            known += found
            if len(known) > _MOST_FOUND_SLOTS or any("\ufffd" in name for name in found):
                cause = f"the names are not those of up to {_MOST_FOUND_SLOTS:,} slots in UTF-8"
                remedy = f"Check order. {STATE_SLOTS}"
                raise UsageError(cause, path=self.source.url, place="slots", remedy=remedy)
        if self.options.order is None and known and all(map(_is_number, known)):
            cause = "both sides of every token are numbers, so either may be the slot"
            remedy = 'State order as "slot:value" or "value:slot"'
            raise UsageError(cause, path=self.source.url, place="order", remedy=remedy)
        return known[len(names) :]

    def _padding(self, slot: TextSlot) -> float | None:
        padding = self.options.padding
        if padding is None or slot.width is not None:
            return None
        if not -(2**63) <= padding < 2**64 or cast(np.array([padding]), slot.dtype)[1] is not None:
            cause = f"{slot.name} is {slot.dtype}, which cannot hold {padding}"
            raise UsageError(cause, place="padding", remedy="Choose another, such as 0")
        return padding


def _is_number(name: str) -> bool:
    return name[0] in "+-.0123456789"


class WriteOptions(Settings):
    order: Order = "slot:value"


def _tokens_of(column: pa.Array, name: bytes, order: Order) -> Text:
    level, values = flat_numbers(column)
    parts: list[Text | bytes] = (
        [name + b":", spell(values, b" ")]
        if order == "slot:value"
        else [spell(values, b":"), name + b" "]
    )
    return grouped(side_by_side(parts, len(values)), level, len(column))


def _write(target: Target, rows: Rows, options: WriteOptions) -> None:
    names = rows.schema.names
    for field in rows.schema:
        refuse_unless_flat(field, "paddlerec")
        if not _NAME.fullmatch(field.name) or names.count(field.name) > 1:
            cause = "a slot needs a name of its own, without blanks, colons or commas"
            raise UsageError(cause, place=field.name, remedy="Rename the field")
    batches = without_nulls(rows, names, target.url).batches
    for batch in rebatched(batches, writing_bytes(len(names)), copy=False):
        parts = [_tokens_of(batch[name], name.encode(), options.order) for name in names]
        target.sink.write(lines_of(parts, len(batch)))


FORMAT = Format(
    PaddleRecReader, ReadOptions, _write, WriteOptions, joins_columns=True, floats_are_text=True
)
