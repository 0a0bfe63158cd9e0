"""Reading text in which each value belongs to a slot: what multislot and paddlerec share."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, DType
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import UsageError
from tensorfmt.formats.text.tokens import Tokens, parse_spans
from tensorfmt.formats.token_text.reading import (
    TokenReader,
    in_blocks,
    no_number,
    number_dtype,
    token_bad_rows,
)
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.limits import MAX_LINE_BYTES
from tensorfmt.parallel import cached
from tensorfmt.settings import Settings
from tensorfmt.slots.checks import one_a_row

STATE_SLOTS = 'State them, like slots="ids:uint64,x:float32:13,label:int64:1"'
_MINUS, _ZERO = b"-0"


class TextSlot(NamedTuple):
    name: str
    dtype: DType
    width: int | None = None  # None where it varies

    @property
    def type(self) -> pa.DataType:
        return columns.type_of(self.dtype, () if self.width == 1 else (self.width or -1,))

    def __str__(self) -> str:
        return f"{self.name}:{columns.dtype_name(self.dtype)}:{self.width or ''}".rstrip(":")


def _stated_slots(text: str) -> list[TextSlot]:
    slots: dict[str, TextSlot] = {}
    for part in map(str.strip, text.split(",")):
        found = re.fullmatch(r"([^:\s]+):(\w+)(?::([1-9]\d{0,8}))?", part)
        if not found or found[1] in slots or int(found[3] or 0) > MAX_LINE_BYTES // 2:
            cause = f"{part!r} is not name:dtype or name:dtype:width, with a name of its own"
            raise UsageError(cause, place="slots", remedy=STATE_SLOTS)
        dtype = number_dtype(found[2])
        slots[found[1]] = TextSlot(found[1], dtype, int(found[3]) if found[3] else None)
    return list(slots.values())


class SlotTextOptions(Settings):
    slots: str | None = None


OptionsT = TypeVar("OptionsT", bound=SlotTextOptions)


class Labelled(NamedTuple):
    """For each token, its value's span and its slot's number, or -1 if it is no value to keep."""

    spans: Array
    labels: Array
    bad_rows: list[BadRow]


@bare_kernel
def _count(labels: Array, offsets: Array, counts: Array) -> None:
    for row in range(len(offsets) - 1):
        for i in range(offsets[row], offsets[row + 1]):
            if labels[i] >= 0:
                counts[labels[i], row + 1] += 1


@bare_kernel
def _sort(spans: Array, labels: Array, next_place: Array, out: Array) -> None:
    for i in range(len(labels)):
        if labels[i] >= 0:
            place = next_place[labels[i]]
            out[place, 0], out[place, 1] = spans[i, 0], spans[i, 1]
            next_place[labels[i]] = place + 1


class _BySlot(NamedTuple):
    spans: Array  # slot after slot
    starts: Array  # of each slot among the spans
    offsets: Array  # [slot, row], within the slot


def _by_slot(tokens: Tokens, labelled: Labelled, slots: int) -> _BySlot:
    offsets = np.zeros((slots, len(tokens.offsets)), np.int32)
    _count(labelled.labels, tokens.offsets, offsets)
    np.cumsum(offsets, axis=1, out=offsets)
    starts = starts_of(offsets[:, -1])
    spans = columns.empty((int(starts[-1]), 2), np.int32)
    _sort(labelled.spans, labelled.labels, starts.copy(), spans)
    return _BySlot(spans, starts, offsets)


def padded(offsets: Array, values: Array, padding: float) -> tuple[Array, Array]:
    """The same lists, with ``padding`` put into each empty one."""
    empty = offsets[1:] == offsets[:-1]
    return offsets + starts_of(empty), np.insert(values, offsets[:-1][empty], padding)


def _fixed(slot: TextSlot, width: int, offsets: Array, values: Array) -> tuple[Array, list[BadRow]]:
    counts = np.diff(offsets)
    good, bad_rows = counts == width, []
    if not good.all():
        for row in np.flatnonzero(~good).tolist():
            cause = f"the slot has {counts[row]} values, not {width}"
            bad_rows.append(
                BadRow(row, slot.name, "", cause, "Correct the line, or the slot's width")
            )
        kept, values = values[np.repeat(good, counts)], np.zeros((len(good), width), slot.dtype)
        values[good] = kept.reshape(-1, width)
    return values.reshape(-1, width) if width > 1 else values.reshape(-1), bad_rows


class _Seen:
    """What all the values of a slot so far say about its type."""

    def __init__(self, widths: set[int]) -> None:
        self.widths = widths  # up to two of them
        self.negative = self.fractional = False
        self.digits = 0  # of the longest integer


class SlotTextReader(TokenReader[OptionsT]):
    float_dtype: ClassVar[DType]  # for slots that are not stated

    @abstractmethod
    def _label(self, tokens: Tokens, names: Sequence[str]) -> Labelled: ...

    @abstractmethod
    def _more_names(self, tokens: Tokens, names: Sequence[str]) -> list[str]:
        """The slots that these rows have beside those known from earlier ones."""

    def _padding(self, slot: TextSlot) -> float | None:
        return None

    @cached
    def slots(self) -> list[TextSlot]:
        stated = self.options.slots
        return list(self._find_slots()) if stated is None else _stated_slots(stated)

    @cached
    def schema(self) -> pa.Schema:
        return columns.schema_of({slot.name: slot.type for slot in self.slots})

    def details(self) -> dict[str, Any]:
        return {"slots": ",".join(map(str, self.slots))}

    def _cells_in_a_row(self) -> int:
        return sum(slot.width or 1 for slot in self.slots)

    def _parse(self, tokens: Tokens) -> tuple[Sequence[pa.Array], Sequence[BadRow]]:
        labelled = self._label(tokens, self.schema.names)
        spans, starts, all_offsets = _by_slot(tokens, labelled, len(self.slots))
        arrays, bad_rows = [], labelled.bad_rows
        for dtype, alike in groupby(enumerate(self.slots), lambda entry: entry[1].dtype):
            slots = list(alike)
            first = starts[slots[0][0]]
            parsed, bad = parse_spans(tokens.text, spans[first : starts[slots[-1][0] + 1]], dtype)
            for number, slot in slots:
                start, end, offsets = starts[number], starts[number + 1], all_offsets[number]
                values = parsed[start - first : end - first]
                if len(bad):
                    own = bad[(bad >= start - first) & (bad < end - first)] + first - start
                    explain = no_number(dtype)
                    bad_rows += token_bad_rows(
                        tokens, spans[start:], offsets, own, slot.name, explain
                    )
                if (padding := self._padding(slot)) is not None:
                    offsets, values = padded(offsets, values, padding)
                if slot.width is None:
                    arrays.append(columns.nest(offsets, columns.from_numpy(values)))
                else:
                    values, miscounted = _fixed(slot, slot.width, offsets, values)
                    arrays.append(columns.from_numpy(values))
                    bad_rows += miscounted
        return arrays, one_a_row(bad_rows)

    def _find_slots(self) -> Iterator[TextSlot]:
        """Infers the slots from every line. A slot of only digits and signs holds ids."""
        seen: dict[str, _Seen] = {}
        earlier: set[int] = set()  # the width that a new slot had in the rows before it
        for tokens in self._tokens():
            seen |= {name: _Seen({*earlier}) for name in self._more_names(tokens, list(seen))}
            earlier = {0}
            others = starts_of(tokens.text - _ZERO > 9)
            for block in in_blocks(tokens, len(seen)):
                self._observe(block, others, seen)
        if earlier and not seen:
            raise UsageError("no line has a slot", path=self.source.url, remedy=STATE_SLOTS)
        exact_digits = len(str(2 ** (np.finfo(self.float_dtype).nmant + 1))) - 1
        for name, slot in seen.items():
            if slot.fractional and slot.digits > exact_digits:
                cause = f"{name} has both fractions and integers as long as ids"
                raise UsageError(cause, path=self.source.url, place="slots", remedy=STATE_SLOTS)
            integers = np.dtype(np.int64 if slot.negative else np.uint64)
            width = (slot.widths.pop() or None) if len(slot.widths) == 1 else None
            yield TextSlot(name, self.float_dtype if slot.fractional else integers, width)

    def _observe(self, tokens: Tokens, others: Array, seen: dict[str, _Seen]) -> None:
        """``others`` counts the bytes that are no digits before each position."""
        labelled = self._label(tokens, list(seen))
        spans, starts, offsets = _by_slot(tokens, labelled, len(seen))
        counts = np.delete(np.diff(offsets), [bad_row.row for bad_row in labelled.bad_rows], axis=1)
        first, end = spans[:, 0] + 1, spans[:, 1]
        negative = tokens.text[first] == _MINUS
        whole = others[end] - others[first] <= negative
        digits = (end - first - negative) * whole
        for number, slot in enumerate(seen.values()):
            own = slice(starts[number], starts[number + 1])
            slot.negative |= bool(negative[own].any())
            slot.fractional |= not whole[own].all()
            slot.digits = max(slot.digits, int(digits[own].max(initial=0)))
            if counts.size and len(slot.widths) < 2:
                slot.widths |= {int(counts[number].min()), int(counts[number].max())}
