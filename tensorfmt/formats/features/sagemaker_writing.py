"""Writes SageMaker's records as its SDK does: dense rows with no shape, and never in parts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.features import protobuf_writing as wire
from tensorfmt.formats.framed import WriteBatch, check_names, label_of, value_offsets, write_records
from tensorfmt.formats.recordio import is_raw
from tensorfmt.formats.scatter import Fragment, joined, records_of
from tensorfmt.formats.schema import TEXT_TYPES, describe, dim_of, parts_of, slot_of
from tensorfmt.recordio import ChunkWriter, Records
from tensorfmt.settings import Settings
from tensorfmt.slots.samples import ids_outside

# Field numbers.
MAPS = {"features": 1, "label": 2}
STRINGS = {"uid": 3, "metadata": 4, "configuration": 5}
VALUES = {"float32": 2, "float64": 3, "int32": 7, "binary": 9}
USUAL_KEY = "values"


class WriteOptions(Settings):
    label: str | None = None
    dim: int | None = pydantic.Field(None, ge=1, lt=2**63)  # of sparse values that state none


def _kind_of(field: pa.Field) -> str:
    form = parts_of(field.type)
    if (
        not form
        or form.lists > (not form.sparse_ids)
        or -1 in form.shape
        or "complex" in form.dtype
    ):
        cause = f"a record cannot hold {describe(field.type)}"
        remedy = "Leave the column out, or write tfrecord, recordio or parquet"
        raise DataError(cause, place=f"column {field.name!r}", remedy=remedy)
    if form.dtype in TEXT_TYPES:
        return "binary"
    dtype = columns.dtype_named(form.dtype)
    return "int32" if is_integer(dtype) else "float32" if dtype.itemsize <= 4 else "float64"


class _Entry:
    """One entry of a map, from one column or from several of a fixed size, side by side."""

    def __init__(self, place: str, fields: Sequence[pa.Field], dim: int | None) -> None:
        column, dot, key = place.partition(".")
        self.number, self._key = MAPS[column], key if dot else USUAL_KEY
        self._names = [field.name for field in fields]
        kinds = set(map(_kind_of, fields))
        self._kind = max(kinds, key=["int32", "float32", "float64", "binary"].index)
        self._only_ids = _fills_sparse_slot(fields[0]) and self._kind == "int32"
        self._dim = 0
        if len(fields) > 1 and not all(map(_is_dense, fields)):
            cause = f"{', '.join(self._names[:8])} cannot be joined into one dense vector"
            raise UsageError(cause, remedy="Choose the features and the label with `columns=[...]`")
        if self._only_ids or columns.is_sparse(fields[0].type):
            self._dim = dim or dim_of(fields[0]) or 0
            if not 0 < self._dim < 2**64:
                cause = (
                    f"sparse rows state their number of columns, and {fields[0].name!r} has none"
                )
                raise UsageError(cause, remedy="Give it with `write={'dim': ...}`")

    def piece(self, step: WriteBatch) -> Fragment:
        name, kind = self._names[0], self._kind
        nesting = Nesting(step.present(name))
        offsets = value_offsets(nesting)
        if len(self._names) > 1:
            body = self._side_by_side(step)
        elif kind == "binary":
            body = wire.texts(1, nesting.items, offsets)
        elif self._only_ids:
            kind, ids = "float32", columns.to_numpy(nesting.items)
            body = self._sparse(step, ids, np.ones(len(ids), kind), offsets)
        elif self._dim:
            ids = columns.to_numpy(columns.unnest(nesting.column)[1].field("id"))
            body = self._sparse(step, ids, step.exactly(name, kind), offsets)
        else:
            body = wire.numbers(1, step.exactly(name, kind), offsets)
        entry = wire.map_entry(self.number, self._key, wire.field(VALUES[kind], body))
        return wire.absent_for_nulls(entry, step.batch[name])

    def _side_by_side(self, step: WriteBatch) -> Fragment:
        rows = len(step.batch)
        for name in self._names:
            if step.batch[name].null_count:
                cause = "a part of a vector cannot be null"
                step.refuse_row(
                    name, int(nulls_of(step.batch[name]).argmax()), cause, "Fill the gap"
                )
        table = np.hstack([step.exactly(n, self._kind).reshape(rows, -1) for n in self._names])
        return wire.numbers(1, table.reshape(-1), np.arange(rows + 1) * table.shape[1])

    def _sparse(self, step: WriteBatch, ids: Array, values: Array, offsets: Array) -> Fragment:
        if (outside := ids_outside(ids, self._dim)) is not None:
            at = int(outside.argmax())
            cause = f"the id {ids[at]} is not from 0 to {self._dim - 1}"
            step.refuse_item(self._names[0], at, cause, "Correct it, or `dim`")
        each_row = np.arange(len(offsets))
        shape = wire.numbers(3, np.full(len(offsets) - 1, self._dim, np.uint64), each_row)
        return joined([wire.numbers(1, values, offsets), wire.numbers(2, ids, offsets), shape])


def _fills_sparse_slot(field: pa.Field) -> bool:
    return slot_of(field).get("slot") == "sparse"


def _is_dense(field: pa.Field) -> bool:
    return bool(columns.fixed_layout(field.type)) and not _fills_sparse_slot(field)


def places_of(
    fields: Sequence[pa.Field], stated_label: str | None
) -> list[tuple[str, list[pa.Field]]]:
    """Columns named as a reader names them keep their place. The rest are label and features."""
    keyed = [
        f for f in fields if f.name.startswith(("features.", "label.")) and f.name != stated_label
    ]
    rest = [field for field in fields if field not in keyed]
    label = label_of(rest, stated_label)
    features = [field for field in rest if field.name != label]
    if label is None and stated_label is None and len(features) > 1:
        cause = f"it is not clear which of {', '.join(f.name for f in rest[:8])} is the label"
        remedy = "Name it with `write={'label': ...}`, or none with `write={'label': ''}`"
        raise UsageError(cause, remedy=remedy)
    places = [("features", features), ("label", [f for f in rest if f.name == label])]
    places += [(field.name, [field]) for field in keyed]
    if taken := [place.removesuffix(f".{USUAL_KEY}") for place, own in places if own]:
        check_names(taken)
    return [(place, own) for place, own in places if own]


def _entries(fields: Sequence[pa.Field], options: WriteOptions) -> list[_Entry]:
    entries = [_Entry(place, own, options.dim) for place, own in places_of(fields, options.label)]
    return sorted(entries, key=lambda entry: entry.number)


def _encode(entries: Sequence[_Entry], strings: Sequence[str], step: WriteBatch) -> Records:
    pieces = [entry.piece(step) for entry in entries]
    for name in strings:
        texts = step.present(name)
        piece = wire.texts(STRINGS[name], texts, np.arange(len(texts) + 1))
        pieces.append(wire.absent_for_nulls(piece, step.batch[name]))
    return records_of(joined(pieces))


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    writer, schema = ChunkWriter(target.sink, "sagemaker"), rows.schema
    if is_raw(schema):
        return write_records(writer, rows, target.url, None)
    check_names(schema.names)
    strings = [n for n in STRINGS if n in schema.names and schema.field(n).type == pa.string()]
    entries = _entries([field for field in schema if field.name not in strings], options)
    return write_records(writer, rows, target.url, partial(_encode, entries, strings))
