"""TFRecord files of ``Example`` or ``SequenceExample`` messages, or of records that are only bytes.

    SequenceExample   1: Features, the context    2: {1: map of name to FeatureList}
    Example           1: Features                 so it reads as a SequenceExample with no lists
    Features          1: map of name to Feature
    FeatureList       1: a Feature for each step
    Feature           at most one of 1: bytes, 2: float32, 3: int64, each {1: the values}

``tensorfmt.recordio.tfrecord`` gives the framing.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns import no_rows
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.nesting import Nesting, keep_nulls
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.base import Format, Rows, Target
from tensorfmt.formats.features import protobuf_writing as wire
from tensorfmt.formats.features.protobuf import Grammar, Spans
from tensorfmt.formats.features.reading import FeatureReader, ReadOptions
from tensorfmt.formats.features.types import KINDLESS, STEPS
from tensorfmt.formats.features.values import Found, Key, Lists, by_name, kinds_of
from tensorfmt.formats.framed import WriteBatch, check_names, value_offsets, write_records
from tensorfmt.formats.recordio import is_raw
from tensorfmt.formats.scatter import Fragment, constant, grouped, joined, records_of
from tensorfmt.formats.schema import TEXT_TYPES, describe, parts_of
from tensorfmt.recordio import HEAD_BYTES, Chunk, ChunkWriter, Records
from tensorfmt.recordio.dialect import ByteSource
from tensorfmt.recordio.dialects import whole_file_compression
from tensorfmt.recordio.tfrecord import TFRECORD
from tensorfmt.settings import Settings

_KINDS = {1: "binary", 2: "float32", 3: "int64"}
_NUMBERS = {kind: number for number, kind in _KINDS.items()}
_GRAMMAR = Grammar(
    {
        "Example": {1: "Features", 2: "FeatureLists"},
        "Features": {1: "FeatureEntry*"},
        "FeatureEntry": {1: "string", 2: "Feature"},
        "FeatureLists": {1: "FeatureListEntry*"},
        "FeatureListEntry": {1: "string", 2: "FeatureList"},
        "FeatureList": {1: "Feature*"},
        "Feature": {1: "BytesList|", 2: "FloatList|", 3: "Int64List|"},
        "BytesList": {1: "bytes*"},
        "FloatList": {1: "float*"},
        "Int64List": {1: "int64*"},
    }
)


def _lists_in(features: Spans) -> Lists:
    lists = features.one(*_KINDS)
    return Lists.of(lists, 1, kinds_of(lists, _KINDS))


class TFRecordReader(FeatureReader):
    dialect = "tfrecord"
    grammar = _GRAMMAR
    dtypes = (*_KINDS.values(), "string")

    def _walk(self, records: Spans) -> dict[Key, Found]:
        found = {}
        features, names = by_name(records.one(1).many(1)[1])
        lists = _lists_in(features)
        for name, first, stop in names:
            found[name, False] = Found(features.records[first:stop], lists.run(first, stop))
        if (feature_lists := records.one(2)).numbers.any():
            sequences, names = by_name(feature_lists.many(1)[1])
            offsets, steps = sequences.many(1)
            lists, counts = _lists_in(steps), np.diff(offsets)
            for name, first, stop in names:
                values = lists.run(offsets[first], offsets[stop])
                found[name, True] = Found(sequences.records[first:stop], values, counts[first:stop])
        return found

    @property
    def _suffix(self) -> str:
        """That of a compression which the framing does not know by the content, as it does gzip."""
        suffix = storage.compression_suffix(self.source.url)
        return "" if suffix == ".gz" else suffix[1:]

    def _chunks(self, offset: int = 0) -> Iterator[Chunk]:
        if not self._suffix:
            yield from super()._chunks(offset)
            return
        with self.source.open_unpacked() as stream:
            source = ByteSource(stream, self.source.url, 0, None, self._suffix)
            yield from (chunk.decode() for chunk in TFRECORD.split(source))

    def estimate_rows(self) -> int:
        if not self._suffix:
            return super().estimate_rows()
        for chunk in self._chunks():
            return max(len(chunk.records) * self.source.estimate_unpacked_size() // chunk.size, 1)
        return 0

    @property
    def _compression(self) -> str:
        return self._suffix or whole_file_compression(TFRECORD, self.source.read(0, HEAD_BYTES))

    @property
    def splittable(self) -> bool:  # type: ignore[override]
        return self._compression == "none"

    def details(self) -> dict[str, Any]:
        return {"compression": self._compression} | super().details()


class WriteOptions(Settings):
    compression: Literal["none", "gzip", "zlib"] | None = None  # by default, as the name says
    steps: str = ""  # list columns to write as feature lists, with commas between


def flattened(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A feature is one list, so sparse values and tensors with varying axes make two columns."""
    parts = []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        parts += [(field.with_name(field.name + end), part) for end, part in _parts(column).items()]
    schema = pa.schema(field.with_type(part.type) for field, part in parts)
    return pa.RecordBatch.from_arrays([part for _, part in parts], schema=schema)


def _parts(column: pa.Array) -> dict[str, pa.Array]:
    if isinstance(column.type, columns.VaryingTensor):
        sizes, data = column.storage.field("sizes"), column.storage.field("data")
        table = columns.to_numpy(columns.cells(sizes)).reshape(-1, sizes.type.list_size)
        parts = {"": data, ".sizes": columns.from_numpy(table)}
    elif pa.types.is_list(column.type):
        offsets, items = columns.unnest(column)
        if columns.is_sparse(column.type):
            inner = {".id": items.field("id"), ".value": items.field("value")}
        elif len(inner := _parts(items)) == 1:
            return {"": column}
        parts = {end: columns.nest(offsets, part) for end, part in inner.items()}
    else:
        return {"": column}
    return {end: keep_nulls(part, column) for end, part in parts.items()}


class _Column:
    """How one column is stored."""

    def __init__(self, field: pa.Field, steps: bool) -> None:
        form, notes = parts_of(field.type), field.metadata or {}
        if form is None or form.lists > 2 or "complex" in form.dtype:
            cause = f"a feature cannot hold {describe(field.type)}"
            remedy = "Leave the column out, or write recordio, arrow or parquet"
            raise DataError(cause, place=f"column {field.name!r}", remedy=remedy)
        if steps and not form.lists:
            cause = f"{field.name!r} is not a list, so it has no steps"
            raise UsageError(cause, remedy="Leave it out of `steps`")
        self.name, self._kindless = field.name, KINDLESS in notes
        self.steps = bool(form.lists and (steps or STEPS in notes or form.lists > 1 or form.shape))
        self._kind = "binary"
        if form.dtype not in TEXT_TYPES:
            self._kind = "int64" if is_integer(columns.dtype_named(form.dtype)) else "float32"

    def entry(self, step: WriteBatch) -> Fragment:
        nesting = Nesting(step.present(self.name))
        offsets = value_offsets(nesting, self.steps)
        if self._kind == "binary":
            values = wire.texts(1, nesting.items, offsets)
        else:
            values = wire.numbers(1, step.exactly(self.name, self._kind), offsets)
        value = wire.field(_NUMBERS[self._kind], values, unless_empty=self._kindless)
        if self.steps:
            value = grouped(wire.field(1, value), nesting.levels[0])
        return wire.absent_for_nulls(wire.map_entry(1, self.name, value), step.batch[self.name])


def _encode(stored: list[_Column], step: WriteBatch) -> Records:
    nothing = constant(b"", len(step.batch))
    context = [column.entry(step) for column in stored if not column.steps]
    lists = [column.entry(step) for column in stored if column.steps]
    parts = [wire.field(1, joined(context or [nothing]))]
    return records_of(joined([*parts, wire.field(2, joined(lists))] if lists else parts))


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    by_its_name = storage.compression_suffix(target.url)
    if by_its_name and options.compression not in (None, {".gz": "gzip"}.get(by_its_name)):
        cause = f"the name ends in {by_its_name}, but compression is {options.compression}"
        raise UsageError(cause, remedy="Drop one of the two")
    writer = ChunkWriter(target.sink, "tfrecord", None if by_its_name else options.compression)
    if is_raw(rows.schema):
        return write_records(writer, rows, target.url, None)
    schema = flattened(no_rows(rows.schema)).schema
    check_names(schema.names)
    steps = list(filter(None, options.steps.split(",")))
    for name in steps:
        if name not in schema.names:
            raise UsageError(f"there is no column {name!r}", remedy=suggest(name, schema.names))
    if len(schema) > len(rows.schema):
        rows = Rows(schema, map(flattened, rows.batches))
    stored = [_Column(field, field.name in steps) for field in schema]
    return write_records(writer, rows, target.url, partial(_encode, stored))


FORMAT = Format(TFRecordReader, ReadOptions, write, WriteOptions)
