"""A column seen as flat items and the lists and tensors around them."""

import math

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, Shape
from tensorfmt.errors import DataError


def gaps_as_empty(text: pa.Array) -> pa.Array:
    """Like ``fill_null("")``, which would import pandas."""
    return text.fill_null(columns.text_array([""], text.type)[0]) if text.null_count else text


def take_or_null(column: pa.Array, positions: Array, present: Array) -> pa.Array:
    """The values at ``positions``, with nulls where ``present`` is false."""
    indices = columns.from_numpy(positions)  # `pa.array(..., mask=...)` would import pandas
    buffers = [columns.from_numpy(present).buffers()[1], indices.buffers()[1]]
    return column.take(pa.Array.from_buffers(indices.type, len(indices), buffers))


def with_nulls(column: pa.Array, null: Array) -> pa.Array:
    """The column with the marked rows null."""
    return take_or_null(column, np.arange(len(column)), ~null) if null.any() else column


def nulls_of(column: pa.Array) -> Array:
    return columns.to_numpy(column.is_null())


def keep_nulls(column: pa.Array, original: pa.Array) -> pa.Array:
    """The column with null rows where ``original`` has them."""
    return with_nulls(column, nulls_of(original)) if original.null_count else column


def offsets_fit(offsets: Array, size: int) -> bool:
    """True if the offsets never fall, and lie from 0 to ``size``."""
    return bool(offsets[0] >= 0 and offsets[-1] <= size and (offsets[1:] >= offsets[:-1]).all())


def _is_list(type_: pa.DataType) -> bool:
    """A fixed-size list of single numbers or texts is a shape, and not a list."""
    if not isinstance(type_, pa.FixedSizeListType):
        return type(type_) in (pa.ListType, columns.VaryingTensor)
    return pa.types.is_nested(item := type_.value_type) or isinstance(item, pa.FixedShapeTensorType)


class Nesting:
    """A column taken apart into its items and its structure. Nothing is copied but offsets.

    items   the flat numbers or texts; of sparse values, the values
    levels  the offsets of each level of lists, outermost first, from 0 and with the closing one
    shape   that of the tensors or text cells inside the lists, or () if there are none
    ids     of sparse values, the flat ids
    sizes   of tensors with varying axes, those axes' sizes, flat; the last level holds their items
    """

    def __init__(self, column: pa.Array) -> None:
        self.column = items = column
        self.levels: list[Array] = []
        self.sizes: pa.Array | None = None
        self.ids: pa.Array | None = None
        self._varying: columns.VaryingTensor | None = None
        self._arrays = [column]  # every array on the way down
        while _is_list(type_ := items.type):
            if isinstance(type_, columns.VaryingTensor):
                self._varying, sizes = type_, items.storage.field("sizes")
                self.sizes, items = columns.cells(sizes), items.storage.field("data")
                self._arrays += [sizes, self.sizes, items]
            sparse = columns.is_sparse(type_)
            if isinstance(items, pa.ListArray):
                offsets, items = columns.unnest(items)
            else:
                offsets = np.arange(len(items) + 1) * type_.list_size
                items = columns.cells(items)
            self.levels.append(offsets)
            self._arrays.append(items)
            if not offsets_fit(offsets, len(items)):
                raise _bad_offsets()
            if sparse:
                self.ids, items = items.field("id"), items.field("value")
                self._arrays += [self.ids, items]
                type_ = items.type
                break
        self.shape: Shape = ()
        self.count = len(items)  # of the values inside the lists
        if isinstance(type_, pa.FixedShapeTensorType):
            self.shape, items = tuple(type_.shape), columns.cells(items.storage)
        elif isinstance(type_, pa.FixedSizeListType):
            self.shape, items = (type_.list_size,), columns.cells(items)
        self.items = items
        self.width = math.prod(self.shape)
        self.sparse = self.ids is not None

    @property
    def has_nulls(self) -> bool:
        """At any depth."""
        return any(array.null_count for array in (*self._arrays, self.items))

    def text_buffers(self) -> tuple[Array, Array]:
        """Of text items: their checked offsets from 0, and their bytes."""
        offsets, data = columns.text_buffers(self.items)
        if not offsets_fit(offsets, len(data)):
            raise _bad_offsets()
        return offsets - offsets[0], data[offsets[0] :]

    def rows(self, positions: Array) -> Array:
        """The row that holds each of these items."""
        positions = positions // self.width
        for offsets in reversed(self.levels):
            positions = np.searchsorted(offsets, positions, side="right") - 1
        return positions

    def rebuild(self, items: pa.Array, shape: Shape | None = None) -> pa.Array:
        """The same structure around other items; ``shape`` reshapes the innermost tensors."""
        shape = self.shape if shape is None else shape
        column, levels = items, list(self.levels)
        if shape and columns.fixed_layout(items.type):
            column = columns.from_numpy(columns.to_numpy(items).reshape(self.count, *shape))
        elif shape:
            column = pa.FixedSizeListArray.from_arrays(items, self.width)
        if self.ids is not None:
            column = pa.StructArray.from_arrays([self.ids, column], ["id", "value"])
        if self._varying is not None:
            type_ = columns.type_of(columns.to_numpy(items).dtype, self._varying.shape)
            sizes = pa.FixedSizeListArray.from_arrays(self.sizes, self._varying.shape.count(-1))
            parts = [sizes, columns.nest(levels.pop(), column)]
            column = type_.wrap_array(pa.StructArray.from_arrays(parts, ["sizes", "data"]))
        for offsets in reversed(levels):
            column = columns.nest(offsets, column)
        return keep_nulls(column, self.column)


def item_type(type_: pa.DataType) -> pa.DataType:
    """The type of the numbers or texts inside all of a column's lists and tensors."""
    return Nesting(pa.nulls(0, type_)).items.type


def _bad_offsets() -> DataError:
    cause = "an Arrow array's offsets do not rise within its values"
    return DataError(cause, remedy="Find the bad array with validate(full=True)")
