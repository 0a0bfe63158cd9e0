"""A column seen as flat items and the structure around them, so that one step serves all types."""

import math

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, Shape


def with_nulls(column: pa.Array, null: Array) -> pa.Array:
    """The column with the marked rows null."""
    return column.take(pa.array(np.arange(len(column)), mask=null)) if null.any() else column


def nulls_of(column: pa.Array) -> Array:
    return columns.to_numpy(column.is_null())


def keep_nulls(column: pa.Array, original: pa.Array) -> pa.Array:
    """The column with null rows where ``original`` has them."""
    return with_nulls(column, nulls_of(original)) if original.null_count else column


class Nesting:
    """``items`` are the numbers or texts of ``column``; of sparse values, the values."""

    def __init__(self, column: pa.Array) -> None:
        self.column = items = column
        self._sizes = self._ids = None
        if isinstance(items.type, columns.VaryingTensor):
            self._sizes, items = items.storage.field("sizes"), items.storage.field("data")
        self.levels: list[Array] = []  # each list's offsets, outermost first
        while pa.types.is_list(items.type):
            sparse = columns.is_sparse(items.type)
            offsets, items = columns.unnest(items)
            self.levels.append(offsets)
            if sparse:
                self._ids, items = items.field("id"), items.field("value")
        self.shape: Shape = ()
        self._count = len(items)
        if isinstance(items.type, pa.FixedShapeTensorType):
            self.shape, items = tuple(items.type.shape), columns.cells(items.storage)
        elif pa.types.is_fixed_size_list(items.type):
            self.shape, items = (items.type.list_size,), columns.cells(items)
        self.items = items
        self.width = math.prod(self.shape)
        self.sparse = self._ids is not None

    def rows(self, positions: Array) -> Array:
        """The row that holds each of these items."""
        positions = positions // self.width
        for offsets in reversed(self.levels):
            positions = np.searchsorted(offsets, positions, side="right") - 1
        return positions

    def rebuild(self, items: pa.Array, shape: Shape | None = None) -> pa.Array:
        """The same structure around other items; ``shape`` reshapes the innermost tensors."""
        shape = self.shape if shape is None else shape
        column = items
        if shape and columns.fixed_layout(items.type):
            column = columns.from_numpy(columns.to_numpy(items).reshape(self._count, *shape))
        elif shape:
            column = pa.FixedSizeListArray.from_arrays(items, self.width)
        if self._ids is not None:
            column = pa.StructArray.from_arrays([self._ids, column], ["id", "value"])
        for offsets in reversed(self.levels):
            column = columns.nest(offsets, column)
        if self._sizes is not None:
            type_ = columns.type_of(columns.to_numpy(items).dtype, self.column.type.shape)
            parts = pa.StructArray.from_arrays([self._sizes, column], ["sizes", "data"])
            column = pa.ExtensionArray.from_storage(type_, parts)
        return keep_nulls(column, self.column)
