"""Rows as JSON Lines, in UTF-8, with every key on every line."""

import json
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns, parallel
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import nulls_of
from tensorfmt.columns.rebatching import rebatched
from tensorfmt.errors import UsageError
from tensorfmt.formats.arrow.normalizing import LIST_TYPES, STRING_TYPES, usual_column, usual_type
from tensorfmt.formats.arrow.retyping import retyped
from tensorfmt.formats.arrow.stand_ins import for_copying
from tensorfmt.formats.base import BLOCK_BYTES, Rows, Target
from tensorfmt.formats.casts import cast_column, has_text_form
from tensorfmt.formats.text.token_lines import side_by_side
from tensorfmt.formats.text.write import Text, spell
from tensorfmt.kernels.intrinsics import (
    LANES,
    Int,
    at_most_bits,
    equal_bits,
    read_only,
    trailing_zeros,
)
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import SLACK, copy_bytes, int64s, starts_of
from tensorfmt.settings import Settings

_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b'"\\,[]'
# For each byte that a string must escape, the escape's length and then its bytes.
_ESCAPES = np.zeros((_BACKSLASH + 1, 8), np.uint8)
for _byte in (*range(32), _QUOTE, _BACKSLASH):
    _escape = json.dumps(chr(_byte))[1:-1].encode()
    _ESCAPES[_byte, : len(_escape) + 1] = [len(_escape), *_escape]


def _as_arrow(text: Text) -> pa.Array:
    return columns.from_text_buffers(text.offsets, text.data, pa.binary())


def _replaced(text: Text, where: Array, word: bytes) -> Text:
    if not where.any():
        return text
    scalar = columns.text_array([word], pa.binary())[0]
    changed = pc.if_else(columns.from_numpy(where), scalar, _as_arrow(text))
    offsets, data = columns.text_buffers(changed)
    return Text(data, offsets)


def _numbers(values: Array) -> Text:
    text = spell(values)
    if values.dtype.kind == "b":
        return _replaced(_replaced(text, values, b"true"), ~values, b"false")
    if values.dtype.kind not in "iu" and not np.isfinite(values).all():
        text = _replaced(text, np.isnan(values), b"NaN")
        text = _replaced(text, values == np.inf, b"Infinity")
        text = _replaced(text, values == -np.inf, b"-Infinity")
    return text


def _strings(column: pa.Array) -> Text:
    edges, data = columns.text_buffers(column)
    offsets = columns.empty(len(edges), np.int64)
    out = columns.empty(6 * int(edges[-1] - edges[0]) + 2 * len(edges) + SLACK)
    _quote(edges, data, offsets, out)
    return Text(out[: offsets[-1]], offsets)


def _lists(items: Text, edges: Array) -> Text:
    offsets = columns.empty(len(edges), np.int64)
    out = columns.empty(len(items.data) + len(items.offsets) + 2 * len(edges) + SLACK)
    _bracket(int64s(edges), int64s(items.offsets), read_only(items.data), offsets, out)
    return Text(out[: offsets[-1]], offsets)


def _objects(names: list[str], members: list[Text], rows: int, end: bytes = b"}") -> Text:
    parts: list[Text | bytes] = []
    for name, member in zip(names, members, strict=True):
        key = json.dumps(name, ensure_ascii=False).encode()
        parts += [(b"," if parts else b"{") + key + b":", member]
    return side_by_side([*parts, end] if parts else [b"{" + end], rows)


def _check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"{name!r} would be a key twice", remedy="Leave one out, or rename it")


def _as_json(column: pa.Array, name: str) -> Text:
    type_, rows = column.type, len(column)
    layout = columns.fixed_layout(type_)
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return _as_json(retyped(column, for_copying(type_.value_type)), name)
    if pa.types.is_null(type_):
        return side_by_side([b"null"], rows)
    if isinstance(type_, pa.FixedShapeTensorType) and layout and not type_.permutation:
        text = _as_json(columns.cells(column.storage), name)
        for axis in reversed(range(len(type_.shape))):
            lists = rows * int(np.prod(type_.shape[:axis]))
            text = _lists(text, np.arange(lists + 1) * type_.shape[axis])
    elif layout and not layout[1] and layout[0].kind != "c":
        text = _numbers(columns.to_numpy(column))
    elif type_ in STRING_TYPES:
        text = _strings(
            column if type_ == pa.string() else pa.concat_arrays([column]).cast(pa.string())
        )
    elif isinstance(type_, LIST_TYPES) and not pa.types.is_map(type_):
        lengths = columns.to_numpy(pc.list_value_length(column)) * ~nulls_of(column)
        text = _lists(_as_json(column.flatten(), name), starts_of(lengths))
    elif pa.types.is_struct(type_):
        _check_names(type_.names)
        members = map(column.field, range(type_.num_fields))  # `flatten` aborts on a union
        text = _objects(type_.names, [_as_json(member, name) for member in members], rows)
    elif has_text_form(type_):
        return _as_json(cast_column(column, "string", name)[0], name)
    elif (usual := usual_type(type_)) != type_ and not column.type.num_fields:
        return _as_json(usual_column(column, pa.field(name, usual))[0], name)
    else:
        remedy = "Leave the column out, or choose another format, such as arrow"
        raise UsageError(f"JSON cannot hold {type_} values", place=f"column {name}", remedy=remedy)
    return _replaced(text, nulls_of(column), b"null") if column.null_count else text


def _lines(names: list[str], batch: pa.RecordBatch) -> Array:
    members = [_as_json(column, name) for column, name in zip(batch.columns, names, strict=True)]
    return _objects(names, members, len(batch), b"}\n").data


def write(target: Target, rows: Rows, options: Settings) -> None:
    names = rows.schema.names
    _check_names(names)
    size = columns.step_bytes(len(names), BLOCK_BYTES // 4)
    batches = rebatched(rows.batches, size, copy=False)
    for lines in parallel.map_ahead(partial(_lines, names), batches, parallel.cores()):
        target.sink.write(lines.data)


@bare_kernel
def _quote(edges: Array, data: Array, offsets: Array, out: Array) -> None:
    size = offsets[0] = Int(0)
    for row in range(len(edges) - 1):
        at, end = Int(edges[row]), Int(edges[row + 1])
        out[size] = _QUOTE
        size += 1
        while at < end:
            if at + LANES <= len(data):
                special = equal_bits(data, at, _QUOTE) | equal_bits(data, at, _BACKSLASH)
                stop = min(at + trailing_zeros(special | at_most_bits(data, at, 0x1F)), end)
                size = copy_bytes(data, at, stop, out, size)
                at = stop
            if at < end:
                byte = data[at]
                length = _ESCAPES[byte, 0] if byte < len(_ESCAPES) else 0
                out[size] = byte
                for letter in range(length):
                    out[size + letter] = _ESCAPES[byte, letter + 1]
                at, size = at + 1, size + max(length, 1)
        out[size] = _QUOTE
        size += 1
        offsets[row + 1] = size


@bare_kernel
def _bracket(edges: Array, items: Array, data: Array, offsets: Array, out: Array) -> None:
    size = offsets[0] = Int(0)
    for row in range(len(edges) - 1):
        out[size] = _OPEN
        size += 1
        for item in range(edges[row], edges[row + 1]):
            size = copy_bytes(data, items[np.uint64(item)], items[np.uint64(item + 1)], out, size)
            out[np.uint64(size)] = _COMMA
            size += 1
        size += edges[row] == edges[row + 1]
        out[size - 1] = _CLOSE
        offsets[row + 1] = size
