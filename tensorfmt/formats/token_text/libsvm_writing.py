"""Writes libsvm text, with each row's indices rising as its readers require."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.rebatching import numbered, rebatched
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.slot_specs import without_nulls
from tensorfmt.formats.text.token_lines import grouped, lines_of, side_by_side
from tensorfmt.formats.text.write import Text, spell
from tensorfmt.formats.token_text.reading import writing_bytes
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.settings import Settings
from tensorfmt.slots.header import SlotType
from tensorfmt.slots.samples import SlotForm, form_of, ids_outside

_MOST_IDS = 2**63 - 2


Base = Annotated[
    int,
    pydantic.Field(ge=0, le=1, description="Say whether indices start at 0 or 1", examples=[0, 1]),
]


class WriteOptions(Settings):
    base: Base


class _Features(NamedTuple):
    offsets: Array
    ids: Array
    values: Array


def roles_of(schema: pa.Schema) -> list[str]:
    """The names of the label, the features and any qid."""
    qid = [f.name for f in schema if f.name == "qid" and pa.types.is_integer(f.type)]
    others = [field for field in schema if field.name not in qid]
    if len(others) == 2 and len(qid) < 2:
        others.sort(key=lambda field: field.name != "label")
        for label, features in (others, others[::-1]):
            dense = form_of(features.type, SlotType.DENSE)
            sparse = form_of(features.type, SlotType.SPARSE_VALUE) == SlotForm(0, 1)
            fits = sparse or (dense and not dense.depth)
            if fits and form_of(label.type, SlotType.DENSE) == SlotForm(0, 1):
                return [label.name, features.name, *qid]
    cause = "libsvm holds one number as the label, sparse values or a tensor, and an integer qid"
    raise UsageError(cause, remedy=f"Select such columns from {', '.join(schema.names)}")


def _nonzero(column: pa.Array) -> _Features:
    table = columns.to_numpy(column).reshape(len(column), -1)
    kept = table != 0 if is_integer(table.dtype) else (table != 0) | np.signbit(table)
    return _Features(starts_of(kept.sum(axis=1)), np.nonzero(kept)[1], table[kept])


def _rising(column: pa.Array, name: str) -> _Features | BadRow:
    offsets, pairs = columns.unnest(column)
    ids, values = (columns.to_numpy(pairs.field(part)) for part in ("id", "value"))
    rows = np.repeat(np.arange(len(column)), np.diff(offsets))
    same_row = rows[1:] == rows[:-1]
    problem, bad = "is negative or too large", ids_outside(ids, _MOST_IDS)
    if bad is None and (same_row & (ids[1:] <= ids[:-1])).any():
        order = np.lexsort((ids, rows))
        ids, values = ids[order], values[order]
        problem, bad = "occurs twice", same_row & (ids[1:] == ids[:-1])
    if bad is None or not bad.any():
        return _Features(offsets, ids, values)
    at = bad.argmax()
    return BadRow(int(rows[at]), name, str(ids[at]), f"the id {ids[at]} {problem}", "Correct it")


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    names = roles_of(rows.schema)
    batches = without_nulls(rows, names, target.url).batches
    for first, batch in numbered(rebatched(batches, writing_bytes(len(names)), copy=False)):
        label, column, *qids = batch.columns
        features = _rising(column, names[1]) if columns.is_sparse(column.type) else _nonzero(column)
        if isinstance(features, BadRow):
            raise bad_row_error(features, target.url, first + features.row, None)
        parts: list[Text | bytes] = [spell(columns.to_numpy(label), b" ")]
        for qid in qids:
            parts += [b"qid:", spell(columns.to_numpy(qid), b" ")]
        indices = spell(features.ids.astype(np.int64) + options.base, b":")
        pairs = side_by_side([indices, spell(features.values, b" ")], len(features.ids))
        parts.append(grouped(pairs, features.offsets, len(batch)))
        target.sink.write(lines_of(parts, len(batch)))
