"""Finds each feature's values in a run of records.

In both TFRecord and SageMaker, a record is a map from names to messages, and each message holds one
list of floats, of integers or of bytes.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.rebatching import sums_between
from tensorfmt.formats.features.protobuf import VARINTS, WHOLE, Spans
from tensorfmt.kernels.stretches import starts_of

_WIDTHS = {
    "none": WHOLE,
    "binary": WHOLE,
    "float32": 4,
    "float64": 8,
    "int32": VARINTS,
    "int64": VARINTS,
    "uint64": VARINTS,
}
KINDS = list(_WIDTHS)
_WIDTH_OF_KIND = np.array(list(_WIDTHS.values()))


def kinds_of(lists: Spans, kind_of_field: Mapping[int, str]) -> Array:
    """Positions in ``KINDS``."""
    table = np.array([KINDS.index(kind_of_field.get(number, "none")) for number in range(16)])
    return table.take(lists.numbers)


class Lists(NamedTuple):
    """Lists of values. Each is stored in any number of ``parts``."""

    records: Array
    kinds: Array
    counts: Array
    offsets: Array  # of each list among the parts
    parts: Spans

    @classmethod
    def of(cls, messages: Spans, number: int, kinds: Array) -> "Lists":
        """The repeated field ``number`` of each message."""
        offsets, parts = messages.many(number)
        sizes = np.diff(offsets)
        if (sizes == 1).all():
            counts = parts.counts(_WIDTH_OF_KIND.take(kinds))
        else:
            counts = sums_between(parts.counts(_WIDTH_OF_KIND.take(kinds).repeat(sizes)), offsets)
        return cls(messages.records, kinds, counts, offsets, parts)

    def run(self, first: int, stop: int) -> "Lists":
        part, offsets = slice(first, stop), self.offsets[first : stop + 1]
        parts = self.parts.take(slice(offsets[0], offsets[-1]))
        return Lists(self.records[part], self.kinds[part], self.counts[part], offsets, parts)

    def where(self, kept: Array) -> "Lists":
        sizes = np.diff(self.offsets)
        parts = self.parts.take(np.flatnonzero(kept.repeat(sizes)))
        offsets = starts_of(sizes[kept])
        return Lists(self.records[kept], self.kinds[kept], self.counts[kept], offsets, parts)

    def numbers(self, dtype: str) -> Array:
        """All the values, which must be of that kind."""
        if _WIDTHS[dtype] != VARINTS:
            return self.parts.joined().view(dtype)
        return self.parts.varints(int(self.counts.sum())).astype(dtype, copy=False)

    def items(self, dtype: str) -> pa.Array:
        if dtype in ("binary", "string"):
            return self.parts.binary().view(pa.type_for_alias(dtype))
        return columns.from_numpy(self.numbers(dtype))


class Found(NamedTuple):
    """One feature in a run of records."""

    records: Array  # those that have it, rising
    values: Lists  # a list for each of them, or for each of their steps
    steps: Array | None = None  # in a feature list, each record's number of steps
    ids: Lists | None = None  # SageMaker's keys and shapes, a list for each list of values
    shapes: Lists | None = None


Key = tuple[str, bool]  # a feature's name, and whether it is a feature list


def by_name(entries: Spans) -> tuple[Spans, list[tuple[str, int, int]]]:
    """A map's values, ordered by name and then by record, and each name's range among them.

    Where a record repeats a name, the last holds.
    """
    encoded = entries.one(1).binary().dictionary_encode()
    codes, names = columns.to_numpy(encoded.indices), encoded.dictionary.to_pylist()
    order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    values, codes = entries.one(2).take(order), codes.take(order)
    hidden = (codes[1:] == codes[:-1]) & (values.records[1:] == values.records[:-1])
    if hidden.any():
        values.odd[values.records[1:][hidden]] = True  # the library checks what is skipped here
        kept = np.flatnonzero(np.append(~hidden, True))
        values, codes = values.take(kept), codes[kept]
    bounds = pairwise(codes.searchsorted(np.arange(len(names) + 1, dtype=codes.dtype)).tolist())
    runs = []
    for name, (first, stop) in zip(names, bounds, strict=True):
        try:
            runs.append((name.decode(), first, stop))
        except UnicodeDecodeError:
            values.odd[values.records[first:stop]] = True
    return values, runs
