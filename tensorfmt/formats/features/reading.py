"""Reads records that are maps of named features, with types that are stated or found by a scan."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Shape
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Block, NoFeaturesError, SeekPoint
from tensorfmt.formats.features.columns import Kindless, column_of, sizes_of
from tensorfmt.formats.features.protobuf import Grammar, Spans
from tensorfmt.formats.features.types import NO_KIND, Feature, parse_features
from tensorfmt.formats.features.values import KINDS, Found, Key, Lists
from tensorfmt.formats.framed import FramedOptions, FramedReader
from tensorfmt.formats.schema import TypeParts
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.limits import MAX_FEATURES
from tensorfmt.parallel import cached
from tensorfmt.recordio.records import Records, join_small

_MOST_CELLS = 1 << 23  # in a block: a feature takes room also in the records that lack it
_STATE = "State the ones to read with the option `features`"
_AS_BYTES = "read the records as bytes with the option raw=true"


class ReadOptions(FramedOptions):
    features: str | None = None
    kindless: Kindless = "refuse"


def _distinct(shapes: Lists) -> set[Shape]:
    sizes = shapes.numbers("uint64")
    packed = columns.from_text_buffers(starts_of(shapes.counts) * 8, sizes, pa.binary())
    return {tuple(np.frombuffer(each, np.uint64).tolist()) for each in packed.unique().to_pylist()}


def _is_serialized(name: str) -> bool:
    """The tags and sizes in a message are control characters, which no real name has."""
    return not name or min(name) < " "


@dataclass
class _Seen:
    """What all records together hold of one feature."""

    records: int = 0
    blank: int = 0  # how many of them have it without a kind
    kinds: set[str] = field(default_factory=set)
    counts: set[int] = field(default_factory=set)  # the least and the most of each run
    sparse: bool = False
    shapes: set[Shape] = field(default_factory=set)

    def add(self, found: Found) -> None:
        values = found.values
        kinds = np.bincount(values.kinds, minlength=1).tolist()
        self.records, self.blank = self.records + len(found.records), self.blank + kinds[0]
        self.kinds.update(KINDS[kind] for kind, count in enumerate(kinds) if kind and count)
        if len(counts := values.counts[values.kinds > 0] if kinds[0] else values.counts):
            self.counts.update((int(counts.min()), int(counts.max())))
        if found.ids and found.shapes:
            all_zeros = (values.counts == 0) & (sizes_of(found.shapes) > 0)
            self.sparse |= bool(found.ids.counts.any() or all_zeros.any())
            if found.shapes.counts.any():
                self.shapes |= _distinct(found.shapes) - {()}
                self.shapes = set(sorted(self.shapes, key=len)[-2:])  # two show that they differ

    def conflict(self) -> str:
        if len(self.kinds) > 1:
            return f"is {' in some records and '.join(sorted(self.kinds)[:2])} in others"
        varies = len(self.shapes) > 1 and max(map(len, self.shapes)) > 1
        return "differs in shape between records" if varies else ""

    def feature(self, key: Key, rows: int, kindless: Kindless, is_text: bool) -> Feature:
        name, steps = key
        if not self.kinds:
            return Feature(name, NO_KIND, self.records < rows, steps, kindless=True)
        nullable = self.records - self.blank * (kindless == "absent" and not steps) < rows
        dtype = "string" if is_text else min(self.kinds)
        shape = min(self.shapes) if len(self.shapes) == 1 else ()
        if self.sparse:
            dim = math.prod(shape) if shape else 0
            return Feature(name, TypeParts(dtype, sparse_ids="uint64"), nullable, dim=dim)
        count = min(self.counts)
        if len(self.counts) > 1 or not count or (self.blank and kindless == "empty"):
            return Feature(name, TypeParts(dtype, lists=1), nullable, steps)
        form = TypeParts(dtype, shape)
        if not shape or math.prod(shape) != count or form.flaw():
            form = TypeParts(dtype, (count,) if count > 1 else ())
        return Feature(name, form, nullable, steps)


class FeatureReader(FramedReader[ReadOptions, list[Feature]]):
    grammar: Grammar
    dtypes: Collection[str]
    strings: Collection[str] = ()  # the columns whose bytes are known to be text
    expansion = 8.0
    disagreement = (
        "State one type for each feature with the option `features`: `tensorfmt inspect` shows "
        "it for a file. Use list<...> where counts differ, and ? where some records lack one"
    )

    @abstractmethod
    def _walk(self, records: Spans) -> dict[Key, Found]: ...

    def _runs(self, offset: int, column_count: Callable[[], int]) -> Iterator[Records]:
        parts = (chunk.records for chunk in self._chunks(offset))
        return join_small(parts, lambda: columns.step_bytes(column_count()))

    def _scan(self) -> list[Feature]:
        seen, rows, bad, url = defaultdict[Key, _Seen](_Seen), 0, 0, self.source.url
        for records in self._runs(0, seen.__len__):
            found, malformed = self.grammar.parse(records, self._walk)
            rows, bad = rows + len(records) - len(malformed), bad + len(malformed)
            if len(malformed) < len(records) and self.grammar.is_mostly_unknown(records):
                raise self._another_message("most of their bytes are in fields that it lacks")
            for key, each in found.items():
                if not each.values.kinds.any() and _is_serialized(key[0]):
                    raise self._another_message("a message stands where a feature's name belongs")
                seen[key].add(each)
            if len(seen) > MAX_FEATURES:
                cause = f"the records have more than {MAX_FEATURES:,} different features"
                raise DataError(cause, path=url, remedy=_STATE)
        if (rows or bad) and not seen:
            cause = f"no record is {self._described} with any feature"
            raise NoFeaturesError(cause, path=url, remedy=f"Check the format, or {_AS_BYTES}")
        if seen and not any(each_seen.kinds or steps for (_, steps), each_seen in seen.items()):
            raise self._another_message("no feature holds values of a kind that it knows")
        for (name, steps), each_seen in seen.items():
            twice = "is both a feature and a feature list" * ((name, not steps) in seen)
            if conflict := twice or each_seen.conflict():
                raise DataError(f"{name!r} {conflict}", path=url, remedy=_STATE)
        kindless = self.options.kindless
        return [seen[k].feature(k, rows, kindless, k[0] in self.strings) for k in sorted(seen)]

    def _another_message(self, sign: str) -> DataError:
        cause = f"the records are not {self._described}, but of another message type: {sign}"
        return DataError(cause, path=self.source.url, remedy=f"Check the format, or {_AS_BYTES}")

    @property
    def _described(self) -> str:
        return f"a protobuf {self.grammar.root}"

    @cached
    def _features(self) -> list[Feature]:
        stated = self.options.features
        return self._scanned if stated is None else parse_features(stated, self.dtypes)

    def _sample_schema(self) -> pa.Schema:
        return pa.schema(feature.field() for feature in self._features)

    def _sample_blocks(self, start: SeekPoint) -> Iterator[Block]:
        cells = sum(math.prod(f.form.shape) if not f.form.lists else 1 for f in self._features)
        step = _MOST_CELLS // max(cells, 1) + 1
        for records in self._runs(start.offset, self._features.__len__):
            for first in range(0, len(records), step):
                yield self._block(records[first : first + step])

    def _block(self, records: Records) -> Block:
        found, malformed = self.grammar.parse(records, self._walk)
        cause, remedy = f"the record is not {self._described}", f"Correct it, or {_AS_BYTES}"
        arrays, bad_rows = [], [BadRow(row, "", "", cause, remedy) for row in malformed]
        reported = set(malformed)
        for feature in self._features:
            own = found.get((feature.name, feature.steps))
            column, new = column_of(feature, own, len(records), self.options.kindless)
            arrays.append(column)
            bad_rows += [bad_row for bad_row in new if bad_row.row not in reported]
        return Block(pa.RecordBatch.from_arrays(arrays, schema=self.schema), bad_rows)

    def details(self) -> dict[str, Any]:
        return {} if self.options.raw else {"features": ",".join(map(str, self._features))}
