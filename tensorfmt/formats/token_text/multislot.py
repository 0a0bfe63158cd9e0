"""MultiSlot text, which Paddle's ``QueueDataset`` and ``InMemoryDataset`` train from.

    line = slot (blanks slot)*      one sample; no header and no names
    slot = count (blanks value)*    a count of 1 or more, and that many values

A slot's values are all 64-bit ids or all float32. Paddle aborts on a count of 0, and
``InMemoryDataset`` drops ids of 0 and floats below 1e-6 from variable-length slots.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error, bad_rows_in
from tensorfmt.columns.casts import cast, is_integer
from tensorfmt.columns.rebatching import rebatched
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.base import Format, Rows, Target
from tensorfmt.formats.slot_specs import (
    SlotSpec,
    field_for,
    refuse_nullable,
    slot_bad_rows,
    specs_for,
    without_nulls,
)
from tensorfmt.formats.text.token_lines import grouped, lines_of, side_by_side
from tensorfmt.formats.text.write import Text, spell
from tensorfmt.formats.token_text.multislot_reading import MultiSlotReader, check_multislot
from tensorfmt.formats.token_text.reading import flat_numbers, refuse_unless_flat, writing_bytes
from tensorfmt.formats.token_text.slot_text import SlotTextOptions, padded
from tensorfmt.settings import Settings
from tensorfmt.slots.checks import one_a_row
from tensorfmt.slots.header import SlotType
from tensorfmt.slots.parts import FLOAT
from tensorfmt.slots.samples import checked_form
from tensorfmt.storage import Sink

__all__ = ["FORMAT", "check_multislot", "check_schema", "multislot_bad_rows", "write_multislot"]

Padding = Mapping[str, int | float]

_TINY = np.float32(1e-6)  # just below a millionth, so it is dropped too
_KEEP_ZEROS = "or state keep_zeros = true if only QueueDataset will read it"


def _id_dtype(column_type: pa.DataType) -> np.dtype[np.int64 | np.uint64]:
    return np.dtype(np.uint64 if column_type.value_type == pa.uint64() else np.int64)


def _check_padding(field: pa.Field, spec: SlotSpec, padding: float, keep_zeros: bool) -> None:
    if spec.type == SlotType.DENSE:
        rounded, overflows = cast(np.array([float(padding)]), FLOAT, rounding=True)
        fits = overflows is None and (keep_zeros or not 0 < abs(rounded[0]) <= _TINY)
    else:
        span = np.iinfo(_id_dtype(field.type))
        least, most = (span.min, span.max) if spec.dim is None else (0, spec.dim - 1)
        fits = least <= padding <= min(most, span.max) and padding == int(padding)
    if not fits:
        cause = f"the padding {padding} is no value that this slot keeps"
        raise UsageError(cause, place=spec.name, remedy="Choose another, such as 0")


def check_schema(
    schema: pa.Schema, specs: Sequence[SlotSpec], padding: Padding, keep_zeros: bool = False
) -> None:
    """Raise a ``UsageError`` for a field or a padding that MultiSlot text cannot hold."""
    if not specs:
        raise UsageError("no field has a slot", remedy="Give at least one field a slot")
    names = [spec.name for spec in specs]
    for name in padding:
        if name not in names:
            raise UsageError(
                "no slot has this name", place=f"padding.{name}", remedy=suggest(name, names)
            )
    for spec in specs:
        field = field_for(schema, spec)
        refuse_nullable(field)
        refuse_unless_flat(field, "multislot")
        checked_form(field, spec.type, spec.dim)
        if spec.name in padding and pa.types.is_list(field.type):
            _check_padding(field, spec, padding[spec.name], keep_zeros)


def _dropped_zeros(column: pa.Array, spec: SlotSpec, offsets: Array, values: Array) -> list[BadRow]:
    dense = spec.type == SlotType.DENSE
    dropped = np.abs(cast(values, FLOAT)[0]) <= _TINY if dense else values == 0
    if not dropped.any():
        return []
    alone = offsets[:-1][np.diff(offsets) == 1]
    dropped[alone] &= values[alone] != 0  # Paddle puts a 0 into a slot that is left empty

    def explain(text: str) -> tuple[str, str]:
        cure = "Give the slot a fixed width" if dense else "Number the ids from 1"
        cause = f"Paddle's InMemoryDataset drops {text} from a variable-length slot"
        return cause, f"{cure}, {_KEEP_ZEROS}"

    return bad_rows_in(column, dropped, spec.name, explain)


def multislot_bad_rows(
    column: pa.Array, spec: SlotSpec, padding: Padding, keep_zeros: bool = False
) -> list[BadRow]:
    """At most one finding a row. The column's type must be one that ``check_schema`` accepts."""
    bad_rows = slot_bad_rows(column, spec)
    level, values = flat_numbers(column)
    if not isinstance(level, int):
        if spec.name not in padding:
            cause = "the slot is empty, on which Paddle aborts"
            remedy = "State a padding for it, such as 0"
            empty = np.flatnonzero(level[1:] == level[:-1]).tolist()
            bad_rows += [BadRow(row, spec.name, "", cause, remedy) for row in empty]
        if not keep_zeros:
            bad_rows += _dropped_zeros(column, spec, level, values)
    return one_a_row(bad_rows)


def _tokens_of(column: pa.Array, spec: SlotSpec, padding: float | None) -> list[Text | bytes]:
    level, values = flat_numbers(column)
    pads = padding is not None and not isinstance(level, int)
    # The shortest text of another float type would mean something else as a float32.
    if spec.type == SlotType.DENSE and (pads or not is_integer(values.dtype)):
        values = values.astype(FLOAT, copy=False)
    if isinstance(level, int):
        return [b"%d " % level, grouped(spell(values, b" "), level, len(column))]
    if padding is not None:
        if spec.type != SlotType.DENSE:
            values, padding = values.astype(_id_dtype(column.type), copy=False), int(padding)
        level, values = padded(level, values, padding)
    return [spell(np.diff(level), b" "), grouped(spell(values, b" "), level, len(column))]


def write_multislot(
    sink: Sink,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    specs: Sequence[SlotSpec],
    padding: Padding,
    keep_zeros: bool = False,
) -> int:
    """Write a line for each row, and count them. Lists are the variable-length slots."""
    check_schema(schema, specs, padding, keep_zeros)

    # Neighbours that differ only in name go through as one tall column: there may be hundreds.
    def likeness(spec: SlotSpec) -> object:
        return schema.field(spec.name).type, spec[1:], str(padding.get(spec.name))

    groups = [list(group) for _, group in groupby(specs, likeness)]
    names, written = [spec.name for spec in specs], 0
    batches = (batch.select(names) for batch in batches)
    for rows in rebatched(batches, writing_bytes(len(specs)), copy=False):
        parts: list[Text | bytes] = []
        for group in groups:
            slots, spec = [rows.column(spec.name) for spec in group], group[0]
            tall = pa.concat_arrays(slots) if len(group) > 1 else slots[0]
            if bad_rows := multislot_bad_rows(tall, spec, padding, keep_zeros):
                bad_row = min(bad_rows, key=lambda bad_row: bad_row.row % len(rows))
                slot, row = divmod(bad_row.row, len(rows))
                bad_row = bad_row._replace(row=row, column=group[slot].name)
                raise bad_row_error(bad_row, sink.url, written + row, None)
            spelled = _tokens_of(tall, spec, padding.get(spec.name))
            parts += [side_by_side(spelled, len(tall))] if len(group) > 1 else spelled
        sink.write(lines_of(parts, len(rows)))
        written += len(rows)
    return written


class WriteOptions(Settings):
    slots: str = ""
    padding: int | float | dict[str, int | float] = {}  # noqa: RUF012
    keep_zeros: bool = False


def _write(target: Target, rows: Rows, options: WriteOptions) -> None:
    specs = specs_for(rows.schema, options.slots, tensors_are_dense=False)
    names, padding = [spec.name for spec in specs], options.padding
    padding = padding if isinstance(padding, dict) else dict.fromkeys(names, padding)
    rows = without_nulls(rows, names, target.url)
    write_multislot(target.sink, rows.schema, rows.batches, specs, padding, options.keep_zeros)


FORMAT = Format(MultiSlotReader, SlotTextOptions, _write, WriteOptions, joins_columns=True)
