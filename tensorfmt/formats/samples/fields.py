"""One field of the sample encoding, between its Arrow column and its place in each record."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting, take_or_null
from tensorfmt.formats.samples import kernels as kernels
from tensorfmt.formats.schema import TEXT_TYPES, TypeParts
from tensorfmt.kernels.intrinsics import read_only

T = TypeVar("T")

_CUT_SHORT = "the record ends inside this field"

_Outputs = tuple[Array, Array, Array, Array, Array]  # what `take_ragged` fills
_NO_BYTES = np.empty(0, np.uint8)
_NO_OUTPUTS = np.empty(0, np.int32), np.empty(0, np.int64), _NO_BYTES, _NO_BYTES, _NO_BYTES


class Misfit(Exception):
    """A field that breaks the layout. ``row`` counts among the rows given; None if unknown."""

    def __init__(self, cause: str, row: int | None = None) -> None:
        self.cause, self.row = cause, row


def _bytes_of(numbers: pa.Array) -> Array:
    return columns.to_numpy(numbers).view(np.uint8)


def _without_nulls(column: pa.Array) -> Nesting:
    if (nesting := Nesting(column)).has_nulls:
        raise Misfit("only a whole value of a nullable field can be null")
    return nesting


class Cursor:
    """Where the next field starts in each record: at ``at + shift`` in ``frames``."""

    def __init__(self, frames: Array, at: Array, shift: int, ends: Array) -> None:
        self.frames, self.at, self.shift, self.ends = frames, read_only(at), shift, read_only(ends)

    def positions(self) -> Array:
        return np.add(self.at, self.shift, out=columns.empty(len(self.at), np.int64))

    def move_to(self, positions: Array) -> None:
        self.at, self.shift = read_only(positions), 0


class Packing(NamedTuple):
    """A column that is ready to be written."""

    sizes: int | Array  # the bytes of each value
    put: Callable[[Cursor], None]


class Fixed:
    """A number or a fixed-shape tensor: its row-major bytes."""

    def __init__(self, type_parts: TypeParts) -> None:
        self._type, self._cell_type = type_parts.type(), TypeParts(type_parts.dtype).type()
        self._cells, self._is_bool = math.prod(type_parts.shape), type_parts.dtype == "bool"
        self._storage_type = self._type.storage_type if type_parts.shape else None
        self.least_bytes = self._cells * columns.dtype_named(type_parts.dtype).itemsize

    def pack(self, column: pa.Array) -> Packing:
        values, width = _bytes_of(_without_nulls(column).items), self.least_bytes

        def put(cursor: Cursor) -> None:
            kernels.put_fixed(cursor.frames, cursor.at, cursor.shift, values, width)
            cursor.shift += width

        return Packing(width, put)

    def take(self, cursor: Cursor) -> pa.Array:
        return self.column_of(self.take_bytes(cursor), len(cursor.at))

    def take_bytes(self, cursor: Cursor) -> Array:
        at, width = cursor.at, self.least_bytes
        if len(at) * width > len(cursor.frames):  # rows may repeat, but look before allocating
            _refuse(cursor.positions() + width > cursor.ends, _CUT_SHORT)
        values = columns.empty(len(at) * width)
        row = kernels.take_fixed(cursor.frames, at, cursor.shift, cursor.ends, values, width)
        if row >= 0:
            raise Misfit(_CUT_SHORT, row)
        cursor.shift += width
        return values

    def skip(self, cursor: Cursor) -> None:
        """What follows notices a record that ends too soon."""
        cursor.shift += self.least_bytes

    def column_of(self, values: Array, rows: int) -> pa.Array:
        if self._is_bool:
            if values.max(initial=0) > 1:
                raise Misfit("a bool is neither 0 nor 1")
            values = np.packbits(values, bitorder="little")
        buffers = [None, pa.py_buffer(values)]
        cells = pa.Array.from_buffers(self._cell_type, rows * self._cells, buffers)
        if self._storage_type is None:
            return cells
        storage = pa.Array.from_buffers(self._storage_type, rows, [None], children=[cells])
        return self._type.wrap_array(storage)


class Ragged:
    """Lists, text, sparse values and tensors with varying axes: counts, then what they count."""

    def __init__(self, type_parts: TypeParts) -> None:
        self._type_parts, self._value_type = type_parts, type_parts._replace(lists=0).type()
        self._is_text = type_parts.dtype in TEXT_TYPES
        cells = axes = 0
        unit, leaf_level = 1, type_parts.lists
        if self._is_text:
            cells = type_parts.shape[0] if type_parts.shape else 0
            leaf_level += bool(cells)
            items = [TypeParts("uint8")]
        elif type_parts.sparse_ids:
            items = [TypeParts(type_parts.sparse_ids), TypeParts(type_parts.dtype)]
        elif axes := type_parts.shape.count(-1):
            unit = abs(math.prod(type_parts.shape))
            items = [TypeParts(type_parts.dtype)]
        else:
            leaf_level -= 1
            items = [type_parts._replace(lists=0)]
        self._items = [Fixed(item) for item in items]
        width, second_width, *_ = [item.least_bytes for item in self._items] + [0]
        self._walk = kernels.Walk(leaf_level, cells, axes, unit, width, second_width)
        self.least_bytes = 4 * (1 if type_parts.lists else cells or axes or 1)

    def pack(self, column: pa.Array) -> Packing:
        walk = self._walk
        levels, sizes, items = self._buffers(_without_nulls(column))
        below = np.arange(len(column) + 1)  # how many of a level's values lie before each row
        before = np.zeros(len(column) + 1, np.int64)
        for level, offsets in enumerate(levels):
            if not (walk.cells and level == walk.leaf_level - 1):
                before += below * (4 * (walk.axes if walk.axes and level == walk.leaf_level else 1))
            below = (offsets[below] if level else offsets).astype(np.int64)
        before += below * (walk.width + walk.second_width)

        def put(cursor: Cursor) -> None:
            at, left = cursor.positions(), np.empty(len(levels), np.int64)
            firsts = _firsts([len(offsets) for offsets in levels])
            arrays = sizes, items[0], items[-1]
            kernels.put_ragged(
                cursor.frames, at, walk, np.concatenate(levels), firsts, *arrays, left
            )
            cursor.move_to(at)

        return Packing(np.diff(before), put)

    def check_offsets(self, column: pa.Array) -> None:
        nesting = Nesting(column)
        if self._is_text:
            nesting.text_buffers()

    def _buffers(self, nesting: Nesting) -> tuple[list[Array], Array, list[Array]]:
        """Each level's offsets, the sizes of varying axes, and the items' bytes."""
        walk, levels, sizes = self._walk, nesting.levels, read_only(_NO_BYTES)
        if self._is_text:
            offsets, data = nesting.text_buffers()
            cells = (
                [np.arange(nesting.count + 1, dtype=np.int32) * walk.cells] if walk.cells else []
            )
            return [*levels, *cells, offsets], sizes, [data]
        if nesting.sizes is not None:
            sizes = _bytes_of(nesting.sizes)
            counts = sizes.view(np.uint32).reshape(-1, walk.axes).prod(1, np.float64)
            if (counts * walk.unit != np.diff(levels[-1])).any():
                raise Misfit("a tensor's sizes disagree with its data")
        parts = [nesting.ids, nesting.items] if nesting.sparse else [nesting.items]
        return levels, sizes, [_bytes_of(part) for part in parts]

    def skip(self, cursor: Cursor) -> list[int]:
        """Walk past the field, checking every count. Returns each level's total."""
        at = cursor.positions()
        totals = self._walk_records(cursor, at, _NO_OUTPUTS)
        if max(totals) > kernels.MOST_ITEMS:
            raise Misfit("the records hold more items than one batch can")
        cursor.move_to(at)
        return totals

    def take(self, cursor: Cursor) -> pa.Array:
        walk, at = self._walk, cursor.positions()
        *lists, count = len(at), *self.skip(cursor)
        firsts = _firsts([number + 1 for number in lists])
        offsets = columns.empty(sum(lists) + len(lists), np.int32)
        offsets[firsts] = 0
        levels = np.split(offsets, firsts[1:])
        sizes = columns.empty(4 * walk.axes * lists[-1])
        items = [columns.empty(count * item.least_bytes) for item in self._items]
        self._walk_records(cursor, at, (offsets, firsts, sizes, items[0], items[-1]))
        column = self._innermost(levels, sizes, items, count)
        while levels:
            column = columns.nest(levels.pop(), column)
        return column

    def _walk_records(self, cursor: Cursor, at: Array, arrays: _Outputs) -> list[int]:
        totals, left = np.zeros((2, self._walk.leaf_level + 1), np.int64)
        row = kernels.take_ragged(cursor.frames, at, cursor.ends, self._walk, totals, *arrays, left)
        if row >= 0:
            raise Misfit(_CUT_SHORT, row)
        return totals.tolist()  # type: ignore[no-any-return]

    def _innermost(
        self, levels: list[Array], sizes: Array, items: list[Array], count: int
    ) -> pa.Array:
        """The values inside the lists. Levels that belong to a value are taken off ``levels``."""
        if self._is_text:
            text = columns.from_text_buffers(
                levels.pop(), items[0], TEXT_TYPES[self._type_parts.dtype]
            )
            try:
                text.validate(full=True)
            except pa.ArrowInvalid:
                raise Misfit("a string is not UTF-8") from None
            if not self._walk.cells:
                return text
            levels.pop()
            return pa.FixedSizeListArray.from_arrays(text, self._walk.cells)
        parts = [item.column_of(data, count) for item, data in zip(self._items, items, strict=True)]
        if self._type_parts.sparse_ids:
            return pa.StructArray.from_arrays(parts, ["id", "value"])
        if not self._walk.axes:
            return parts[0]
        words = columns.from_numpy(sizes.view(np.uint32))
        stated = pa.FixedSizeListArray.from_arrays(words, self._walk.axes)
        data = columns.nest(levels.pop(), parts[0])
        storage = pa.StructArray.from_arrays([stated, data], ["sizes", "data"])
        return self._value_type.wrap_array(storage)


class Nullable:
    """A presence byte, then the value if that is 1."""

    least_bytes = 1

    def __init__(self, value: Fixed | Ragged) -> None:
        self._value, self._presence = value, Fixed(TypeParts("bool"))

    def pack(self, column: pa.Array) -> Packing:
        if column.null_count and isinstance(self._value, Ragged):
            self._value.check_offsets(column)  # `filter` trusts them
        valid = column.is_valid()
        present, presence = columns.to_numpy(valid), self._presence.pack(valid)
        value = self._value.pack(column.filter(valid) if column.null_count else column)
        sizes = np.ones(len(column), np.int64)
        sizes[present] += value.sizes

        def put(cursor: Cursor) -> None:
            presence.put(cursor)
            _among(np.flatnonzero(present), cursor, value.put)

        return Packing(sizes, put)

    def _present(self, cursor: Cursor) -> Array:
        presence = self._presence.take_bytes(cursor)
        _refuse(presence > 1, "the presence byte is neither 0 nor 1")
        return presence.view(bool)

    def skip(self, cursor: Cursor) -> None:
        _among(np.flatnonzero(self._present(cursor)), cursor, self._value.skip)

    def take(self, cursor: Cursor) -> pa.Array:
        present = self._present(cursor)
        values = _among(np.flatnonzero(present), cursor, self._value.take)
        if len(values) == len(present):
            return values
        return take_or_null(values, np.cumsum(present) - 1, present)


def _among(rows: Array, cursor: Cursor, step: Callable[[Cursor], T]) -> T:
    """Take a step in some of the records only."""
    at = cursor.positions()
    some = Cursor(cursor.frames, at[rows], 0, cursor.ends[rows])
    try:
        result = step(some)
    except Misfit as misfit:
        raise Misfit(misfit.cause, None if misfit.row is None else int(rows[misfit.row])) from None
    at[rows] = some.positions()
    cursor.move_to(at)
    return result


def _refuse(bad: Array, cause: str) -> None:
    if bad.any():
        raise Misfit(cause, int(bad.argmax()))


def _firsts(lengths: list[int]) -> Array:
    return np.array([0, *accumulate(lengths[:-1])], np.int64)


def field_codec(type_parts: TypeParts, nullable: bool) -> Fixed | Ragged | Nullable:
    is_ragged = (
        type_parts.lists
        or type_parts.sparse_ids
        or type_parts.dtype in TEXT_TYPES
        or -1 in type_parts.shape
    )
    value = Ragged(type_parts) if is_ragged else Fixed(type_parts)
    return Nullable(value) if nullable else value
