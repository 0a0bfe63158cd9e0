"""Writes a ``.rec`` file and its ``.idx``, whose keys count the records from 0."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.framed import WriteBatch, check_names, label_of, value_offsets, write_records
from tensorfmt.formats.mxnet.header import HEADER
from tensorfmt.formats.mxnet_index import index_url, write_lines
from tensorfmt.formats.recordio import is_raw
from tensorfmt.formats.scatter import Fragment, between, joined, records_of
from tensorfmt.formats.schema import TEXT_TYPES, describe, parts_of
from tensorfmt.formats.slot_specs import without_nulls
from tensorfmt.recordio import ChunkWriter, Records
from tensorfmt.settings import Settings


class WriteOptions(Settings):
    label: str | None = None
    index: bool = True


class _Roles(NamedTuple):
    label: str | None
    ids: list[str]
    payload: str | None


def _check(field: pa.Field, role: str) -> None:
    form = parts_of(field.type)
    fits = form and form.lists <= 1 and not form.sparse_ids and -1 not in form.shape
    if form and form.dtype in TEXT_TYPES:
        fits = role == "payload" and not (form.lists or form.shape)
    if not fits:
        cause = f"a record's {role} cannot be {describe(field.type)}"
        remedy = "Choose other columns with `columns=[...]`, or write tfrecord or recordio"
        raise DataError(cause, place=f"column {field.name!r}", remedy=remedy)


def roles_of(schema: pa.Schema, stated: str | None) -> _Roles:
    check_names(schema.names)
    ids = [f.name for f in schema if f.name in ("id", "id2") and pa.types.is_integer(f.type)]
    ids = [name for name in ids if name != stated]
    label = label_of([field for field in schema if field.name not in ids], stated)
    rest = [name for name in schema.names if name != label and name not in ids]
    if len(rest) > 1:
        cause = f"a record has one payload, but {', '.join(rest[:8])} are not label, id or id2"
        remedy = 'Name the label with `write={"label": ...}`, and the rest with `columns=[...]`'
        raise UsageError(cause, remedy=remedy)
    roles = _Roles(label, ids, rest[0] if rest else None)
    for role, name in (("label", roles.label), ("payload", roles.payload)):
        if name is not None:
            _check(schema.field(name), role)
    return roles


def _payloads(column: pa.Array) -> Fragment:
    if columns.is_text(column.type):
        bounds, data = columns.text_buffers(column)
        return between(data, bounds)
    nesting = Nesting(column)
    return between(columns.to_numpy(nesting.items), value_offsets(nesting))


def _encode(roles: _Roles, step: WriteBatch) -> Records:
    rows, after = len(step.batch), []
    headers = np.zeros(rows, HEADER)
    headers["id"] = np.arange(step.first, step.first + rows)
    for name in roles.ids:
        headers[name] = step.exactly(name, "uint64")
    if (label := roles.label) is not None:
        values, nesting = step.exactly(label, "float32"), Nesting(step.batch[label])
        if nesting.levels or nesting.shape:
            offsets = value_offsets(nesting)
            headers["labels"] = counts = np.diff(offsets)
            if not counts.all():
                cause = "a record has at least one label"
                step.refuse_row(label, int(counts.argmin()), cause, "Give the row one")
            after.append(between(values, offsets))
        else:
            headers["label"] = values
    if roles.payload is not None:
        after.append(_payloads(step.batch[roles.payload]))
    return records_of(joined([between(headers, np.arange(rows + 1)), *after]))


class _IndexWriter:
    def __init__(self, sink: storage.Sink) -> None:
        self._sink, self._count = sink, 0

    def __call__(self, starts: Array) -> None:
        first, self._count = self._count, self._count + len(starts)
        write_lines(self._sink, columns.from_numpy(np.arange(first, self._count)), starts)


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    encode = None if is_raw(rows.schema) else partial(_encode, roles_of(rows.schema, options.label))
    index = _IndexWriter(target.beside(index_url(target.url))) if options.index else None
    if not index:
        target.without(index_url(target.url))
    writer = ChunkWriter(target.sink, "mxnet", on_starts=index)
    write_records(writer, without_nulls(rows, rows.schema.names, target.url), target.url, encode)
