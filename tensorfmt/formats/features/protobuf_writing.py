"""Writes protobuf's wire format, many messages at once, with the bytes that its library gives."""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import nulls_of
from tensorfmt.formats.features.protobuf import DELIMITED
from tensorfmt.formats.scatter import Fragment, between, constant, grouped, joined
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import int64s, starts_of
from tensorfmt.kernels.varints import put_varint, varint_size


@bare_kernel
def _size_varints(values: Array, offsets: Array, sizes: Array) -> None:
    for i in range(len(sizes)):
        size = 0
        for k in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            size += varint_size(values[k])
        sizes[i] = size


@bare_kernel
def _put_varints(out: Array, starts: Array, values: Array, offsets: Array) -> None:
    for i in range(len(starts)):
        at = starts[i]
        for k in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            at = put_varint(out, at, values[k])


@bare_kernel
def _size_fields(inner: Array, least: int, sizes: Array) -> None:
    for i in range(len(inner)):
        sizes[i] = 1 + varint_size(inner[i]) + inner[i] if inner[i] >= least else 0


@bare_kernel
def _put_heads(out: Array, starts: Array, tag: int, inner: Array, least: int, ends: Array) -> None:
    for i in range(len(starts)):
        ends[i] = starts[i]
        if inner[i] >= least:
            out[starts[i]] = tag
            ends[i] = put_varint(out, starts[i] + 1, inner[i])


def _varints(values: Array, offsets: Array) -> Fragment:
    """For each item, ``values[offsets[i]:offsets[i + 1]]`` packed."""
    values, offsets, sizes = int64s(values), int64s(offsets), np.empty(len(offsets) - 1, np.int64)
    _size_varints(values, offsets, sizes)
    return Fragment(sizes, lambda out, at: _put_varints(out, int64s(at), values, offsets))


def field(number: int, body: Fragment, unless_empty: bool = False) -> Fragment:
    """A length-delimited field with a number below 16."""
    inner, least, sizes = int64s(body.sizes), int(unless_empty), np.empty(len(body.sizes), np.int64)
    _size_fields(inner, least, sizes)

    def put(out: Array, at: Array) -> None:
        ends = np.empty(len(at), np.int64)
        _put_heads(out, int64s(at), number << 3 | DELIMITED, inner, least, ends)
        body.put(out, ends)

    return Fragment(sizes, put)


def map_entry(number: int, key: str, value: Fragment) -> Fragment:
    name = field(1, constant(key.encode(), len(value.sizes)))
    return field(number, joined([name, field(2, value)]))


def numbers(number: int, values: Array, offsets: Array) -> Fragment:
    """A repeated field of floats or integers."""
    pack = between if values.dtype.kind == "f" else _varints
    return field(number, pack(values, offsets), unless_empty=True)


def texts(number: int, items: pa.Array, offsets: Array) -> Fragment:
    """A repeated field of strings or bytes."""
    bounds, data = columns.text_buffers(items)
    return grouped(field(number, between(data, bounds)), offsets)


def absent_for_nulls(piece: Fragment, column: pa.Array) -> Fragment:
    """From a piece for each row that is not null, one for every row."""
    return grouped(piece, starts_of(~nulls_of(column))) if column.null_count else piece
