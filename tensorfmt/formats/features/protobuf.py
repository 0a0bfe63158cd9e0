"""Reads protobuf's wire format, many messages at once.

The loops here know only the plain form that writers use: length-delimited fields with one-byte
tags, a singular field at most once, numbers packed. They mark any other record as odd. The protobuf
library then judges that record and writes it out again in the plain form.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import load_u32, read_only
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import gather, gather_binary, int64s
from tensorfmt.parallel import cached
from tensorfmt.recordio.records import PREFIX, Records

T = TypeVar("T")

DELIMITED = 2
_RECORD, _NUMBER, _START, _END = range(4)  # the columns of a table of spans
_GOES_ON = 0x80808080  # four bytes of a varint that has more; one that is too long holds these
VARINTS, WHOLE = 0, -1  # in place of the width of a packed number


@bare_kernel
def _find(
    data: Array, spans: Array, wanted: int, single: bool, found: Array, offsets: Array, odd: Array
) -> int:
    """Counts the fields whose bit is set in ``wanted``, filling ``found`` as far as it reaches."""
    count = 0
    for i in range(len(spans)):
        record, at, end = spans[i, _RECORD], spans[i, _START], spans[i, _END]
        offsets[i] = count
        if single:
            found[i, _RECORD], found[i, _NUMBER], found[i, _START], found[i, _END] = record, 0, 0, 0
        while at < end:
            tag, size, shift, goes_on = data[at], 0, 0, True
            at += 1
            while goes_on and at < end and shift < 35:
                size, goes_on = size | (data[at] & 0x7F) << shift, data[at] >= 0x80
                shift, at = shift + 7, at + 1
            if goes_on or tag < 8 or tag & 0x87 != DELIMITED or size > end - at:
                odd[record] = True
                break
            if wanted >> (tag >> 3) & 1:
                to = i if single else count
                if single and found[i, _NUMBER]:
                    odd[record] = True
                if to < len(found):
                    found[to, _RECORD], found[to, _NUMBER] = record, tag >> 3
                    found[to, _START], found[to, _END] = at, at + size
                count += 1
            at += size
    offsets[len(spans)] = count
    return len(spans) if single else count


@bare_kernel
def _count(data: Array, spans: Array, widths: Array, counts: Array, odd: Array) -> None:
    for i in range(len(spans)):
        at, end, width = spans[i, _START], spans[i, _END], widths[i]
        count, broken = 1, False
        if width > 0:
            count = (end - at) // width
            broken = count * width != end - at
        elif width == VARINTS:
            count = run = long = 0
            for k in range(np.uint64(at), np.uint64(end)):
                count += data[k] < 0x80
            for word in range((end - at) >> 2):  # both loops vectorise, unlike the next
                long += load_u32(data, at + 4 * word) & _GOES_ON == _GOES_ON
            if long:
                for k in range(np.uint64(at), np.uint64(end)):
                    run = run + 1 if data[k] >= 0x80 else 0
                    broken |= run == 10
            broken |= end > at and data[end - 1] >= 0x80
        counts[i] = count
        odd[spans[i, _RECORD]] |= broken


@bare_kernel
def _read_varints(data: Array, spans: Array, out: Array) -> None:
    to = np.uint64(0)
    for i in range(len(spans)):
        value = shift = 0
        for k in range(np.uint64(spans[i, _START]), np.uint64(spans[i, _END])):
            if to == len(out):
                return
            byte = np.int64(data[k])
            value |= (byte & 0x7F) << (shift & 63)  # type: ignore[assignment]
            out[to] = value
            goes_on = byte >> 7  # without a branch, which values of mixed sizes would mislead
            to += np.uint64(1 - goes_on)
            value, shift = value & -goes_on, (shift + 7) & -goes_on  # type: ignore[assignment]


class Spans(NamedTuple):
    """Fields of a run of records, or the records themselves. An absent field is empty."""

    data: Array
    table: Array
    odd: Array  # for each record; shared by all spans of the run

    @classmethod
    def of(cls, records: Records) -> "Spans":
        numbers, bounds = np.arange(len(records)), records.offsets
        table = np.stack([numbers, numbers * 0, bounds[:-1] + PREFIX, bounds[1:]], axis=1)
        return cls(records.data, table, np.zeros(len(records), bool))

    @property
    def records(self) -> Array:
        return self.table[:, _RECORD]

    @property
    def numbers(self) -> Array:
        """Each one's field number; 0 where it is absent."""
        return self.table[:, _NUMBER]

    @property
    def sizes(self) -> Array:
        return self.table[:, _END] - self.table[:, _START]

    def take(self, chosen: Array | slice) -> "Spans":
        table = self.table[chosen] if isinstance(chosen, slice) else self.table.take(chosen, 0)
        return Spans(self.data, table, self.odd)

    def emptied(self, chosen: Array) -> "Spans":
        if not chosen.any():
            return self
        table = self.table.copy()
        table[chosen, _END] = table[chosen, _START]
        return Spans(self.data, table, self.odd)

    def _search(self, numbers: tuple[int, ...], single: bool) -> tuple[Array, "Spans"]:
        wanted, count = sum(1 << number for number in numbers), len(self.table)
        offsets = columns.empty(count + 1, np.int64)
        while True:
            found = columns.empty((count, 4), np.int64)
            count = _find(
                self.data, read_only(self.table), wanted, single, found, offsets, self.odd
            )
            if count <= len(found):
                return offsets, Spans(self.data, found[:count], self.odd)

    def one(self, *numbers: int) -> "Spans":
        """Of each message, a singular field or the member of a ``oneof``."""
        return self._search(numbers, True)[1]

    def many(self, *numbers: int) -> tuple[Array, "Spans"]:
        """Each message's offset among the fields of these numbers, and the fields."""
        return self._search(numbers, False)

    def counts(self, widths: Array) -> Array:
        """How many values each holds: numbers of a width in bytes, ``VARINTS`` or one ``WHOLE``."""
        counts = columns.empty(len(self.table), np.int64)
        _count(self.data, read_only(self.table), int64s(widths), counts, self.odd)
        return counts

    def varints(self, count: int) -> Array:
        values = columns.empty(count, np.int64)
        _read_varints(self.data, read_only(self.table), values)
        return values

    def joined(self) -> Array:
        return gather(self.data, self.table[:, _START], self.sizes)[1]

    def binary(self) -> pa.Array:
        return gather_binary(self.data, self.table[:, _START], self.sizes)


class Grammar:
    """Message types, the record's first, as each field's number and type.

    A type that ends in ``*`` is repeated, and one that ends in ``|`` is in the message's ``oneof``.
    A map is stated as its repeated entries: as a map, the library would drop a whole entry for
    holding an unknown field.
    """

    def __init__(self, messages: Mapping[str, Mapping[int, str]]) -> None:
        self._messages, self.root = messages, next(iter(messages))

    @cached
    def _message(self) -> Any:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

        file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax="proto3")
        for name, fields in self._messages.items():
            message = file.message_type.add(name=name)
            for number, text in fields.items():
                field, type_ = message.field.add(name=f"f{number}", number=number), text.strip("*|")
                field.label = field.LABEL_REPEATED if "*" in text else field.LABEL_OPTIONAL
                if type_ in self._messages:
                    field.type, field.type_name = field.TYPE_MESSAGE, type_
                else:
                    field.type = getattr(field, f"TYPE_{type_.upper()}")
                if "|" in text:
                    field.oneof_index = 0
            if any("|" in text for text in fields.values()):
                message.oneof_decl.add(name="kind")
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(self.root))

    def _plain(self, record: bytes) -> bytes | None:
        """None if the record is malformed, or has only fields of some other message type."""
        from google.protobuf.message import DecodeError

        try:
            message = self._message.FromString(record)
        except DecodeError:
            return None
        message.DiscardUnknownFields()
        return message.SerializeToString() or None

    def is_mostly_unknown(self, records: Records) -> bool:
        """Whether most of the records' bytes lie in top-level fields that the grammar lacks."""
        spans = Spans.of(records)
        unknown = spans.many(*(n for n in range(1, 16) if n not in self._messages[self.root]))[1]
        return bool(2 * unknown.sizes.sum() > spans.sizes.sum())

    def parse(self, records: Records, walk: Callable[[Spans], T]) -> tuple[T, list[int]]:
        """What ``walk`` finds, and the records that are no such message, which it sees as empty.

        ``walk`` must visit every field of the grammar, or mark the record as odd.
        """
        spans = Spans.of(records)
        found = walk(spans)
        known = np.diff(spans.many(*self._messages[self.root])[0])
        odd = np.flatnonzero(spans.odd | ((known == 0) & (spans.sizes > 0))).tolist()
        if not odd:
            return found, []
        items = records.to_list()
        for number in odd:
            items[number] = self._plain(items[number]) or b""
        return walk(Spans.of(Records.of(items))), [number for number in odd if not items[number]]
