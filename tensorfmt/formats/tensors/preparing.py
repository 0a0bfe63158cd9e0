"""Brings a table's rows into the form of tensors, where no value has to be added or changed."""

from collections.abc import Callable, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Shape
from tensorfmt.columns.shaping import shape_of_first, with_shape
from tensorfmt.formats.base import Block, Format, Pick, Reader, Rows, Target, good_batches
from tensorfmt.formats.picks import Picker
from tensorfmt.formats.schema import dim_of, parts_of
from tensorfmt.settings import Settings

_UNWRITTEN = "the rows"  # a conversion puts the source's file in its place


def as_tensors(rows: Rows, suffix: str = "") -> Rows:
    """Lists take the shape of the first row's, and sparse rows the width that they state."""
    if not any(pa.types.is_list(type_) for type_ in rows.schema.types):
        return rows
    batches = filter(len, rows.batches)
    first = next(batches, columns.no_rows(rows.schema))
    shapes = [_shape_for(field, column) for field, column in zip(rows.schema, first, strict=True)]

    def shaped(batch: pa.RecordBatch) -> Block:
        arrays, fields, bad_rows = [], [], []
        for field, column, shape in zip(rows.schema, batch, shapes, strict=True):
            if shape:
                remedy = "Write a format that holds such rows, such as arrow or recordio"
                column, misfits = with_shape(column, shape, field.name, remedy)
                bad_rows += misfits
            arrays.append(column)
            fields.append(field.with_type(column.type))
        return Block(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields)), bad_rows)

    def blocks() -> Iterator[Block]:
        for batch in chain([first], batches):
            yield from map(shaped, (batch[at : at + step] for at in range(0, len(batch), step)))

    # Sparse rows grow to their whole width, so only a few are spelled out at a time.
    step = max((1 << 20) // max(sum(shape[0] for shape in shapes if shape), 1), 1)
    return Rows(shaped(first[:0]).batch.schema, good_batches(blocks(), _UNWRITTEN), rows.count)


def _shape_for(field: pa.Field, column: pa.Array) -> Shape | None:
    form = parts_of(field.type)
    if not form or form.dtype not in columns.DTYPE_NAMES or -1 in form.shape:
        return None
    if not form.sparse_ids:
        return shape_of_first(column) if form.lists else None
    dim = dim_of(field)
    return None if dim is None or form.lists else (dim,)


def as_one_tensor(rows: Rows, suffix: str = "") -> Rows:
    """Also makes a matrix of a table of numbers of one type. The writer judges all other rows."""
    rows = as_tensors(rows)
    types = rows.schema.types
    layout = columns.fixed_layout(types[0]) if types else None
    if len(types) < 2 or len(set(types)) > 1 or not (layout and layout[1] == ()):
        return rows
    picker = Picker(rows.schema, [Pick("tensor", (range(len(types)),), nullable=True)], "")
    return Rows(picker.schema, (picker(Block(batch)).batch for batch in rows.batches), rows.count)


def tensor_format(
    reader: type[Reader[Any]],
    read_options: type[Settings],
    writer: Callable[[Target, Rows, Any], None],
    write_options: type[Settings] = Settings,
    prepare: Callable[[Rows, str], Rows] = as_one_tensor,
    typed_header: bool = False,
) -> Format:
    """A format whose files hold tensors, and whose read options are ``TensorOptions``."""
    return Format(
        reader,
        read_options,
        writer,
        write_options,
        tensors=True,
        per_file=attrgetter("per_file"),
        typed_header=typed_header,
        joins_columns=True,
        prepare=prepare,
    )
