"""How an Arrow column lies in a slot: lists around samples, and what one sample is."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.slots.header import SlotType

# Lists of lists: int32 offsets from 0 with the closing one, or the length that all of them have.
Level: TypeAlias = Array | int

TAKES = {
    SlotType.DENSE: "real numbers or tensors of them",
    SlotType.SPARSE: "integers, or tensors or lists of them",
    SlotType.SPARSE_VALUE: "sparse values",
    SlotType.INDEX: "integers or vectors of them",
    SlotType.STRING: "strings or bytes",
}


class SlotForm(NamedTuple):
    """What a column's type says about its slot."""

    depth: int  # 1 for sequences, 2 for sub-sequences
    width: int  # of a dense sample


class SlotValues(NamedTuple):
    """A column taken apart. ``ids`` and ``values`` are flat and in their own dtypes."""

    levels: list[Level]  # outermost first; in a sparse slot the last one holds a sample's ids
    ids: Array | None = None
    values: Array | None = None
    strings: pa.Array | None = None


def form_of(type_: pa.DataType, slot: SlotType) -> SlotForm | None:
    """None if a slot of this type cannot hold such a column at any depth."""
    depth = 0
    while pa.types.is_list(type_) or pa.types.is_fixed_size_list(type_):
        if columns.is_sparse(type_):
            ids, values = (part.type for part in type_.value_type)
            fits = pa.types.is_integer(ids) and form_of(values, SlotType.DENSE) == SlotForm(0, 1)
            fits = fits and not isinstance(values, pa.FixedShapeTensorType)
            return SlotForm(depth, 1) if fits and slot == SlotType.SPARSE_VALUE else None
        depth, type_ = depth + 1, type_.value_type
    if slot == SlotType.STRING:
        return SlotForm(depth, 1) if columns.is_text(type_) else None
    if (layout := columns.fixed_layout(type_)) is None:
        return None
    dtype, shape = layout
    width = math.prod(shape)
    if slot == SlotType.DENSE:
        return SlotForm(depth, width) if dtype.kind != "c" and width else None
    if dtype.kind not in "biu" or slot == SlotType.SPARSE_VALUE:
        return None
    if slot == SlotType.SPARSE:
        return SlotForm(depth if shape else max(depth - 1, 0), 1)
    return SlotForm(depth + (width != 1), 1) if width == 1 or len(shape) == 1 else None


def take_apart(column: pa.Array, slot: SlotType) -> SlotValues:
    """Nothing is copied. The column's type must have a form in this slot."""
    levels: list[Level] = []
    while True:
        if isinstance(column, pa.ListArray):
            offsets, column = columns.unnest(column)
            levels.append(offsets)
        elif isinstance(column, pa.FixedSizeListArray):
            levels.append(column.type.list_size)
            column = columns.cells(column)
        else:
            break
    if slot == SlotType.STRING:
        return SlotValues(levels, strings=column)
    if slot == SlotType.SPARSE_VALUE:
        return SlotValues(levels, *(columns.to_numpy(column.field(part)) for part in (0, 1)))
    numbers = columns.to_numpy(column)
    if slot == SlotType.DENSE:
        return SlotValues(levels, values=numbers.reshape(-1))
    width = math.prod(numbers.shape[1:])
    if (numbers.ndim > 1 or not levels) if slot == SlotType.SPARSE else width != 1:
        levels.append(width)
    return SlotValues(levels, ids=numbers.reshape(-1))


def offsets_of(level: Level, count: int) -> Array:
    """The offsets of a level of ``count`` lists."""
    return np.arange(count + 1) * level if isinstance(level, int) else level


def ids_outside(ids: Array, dim: int) -> Array | None:
    """A mask of the ids that are negative or not below ``dim``, or None if there are none."""
    if not ids.size:
        return None
    if ids.dtype.kind == "b":
        ids = ids.view(np.uint8)
    # Seen as unsigned, the negative ones are the largest, so one pass finds both kinds.
    if int(ids.view(f"u{ids.itemsize}").max()) < min(dim, np.iinfo(ids.dtype).max + 1):
        return None
    return (ids < 0) | (ids >= dim)


def unclear_rows(outer: Level, inner: Level, rows: int) -> Array:
    """A mask of the rows whose sub-sequences the tables of start positions cannot express.

    Each sequence needs a sub-sequence, and an empty last one would pass to the next sequence.
    """
    outer = offsets_of(outer, rows)
    sizes = np.diff(outer)
    unclear: Array = sizes == 0
    several = sizes > 1
    unclear[several] = np.diff(offsets_of(inner, int(outer[-1])))[outer[1:][several] - 1] == 0
    return unclear
