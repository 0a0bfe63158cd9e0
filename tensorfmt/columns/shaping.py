"""Gives each row of a column a shape. Nothing is padded or cut: a row that does not fit is bad."""

import math

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array, Shape
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import Nesting, keep_nulls, nulls_of
from tensorfmt.errors import UsageError
from tensorfmt.limits import MAX_RECORD_BYTES


def with_shape(
    column: pa.Array, shape: Shape, name: str, remedy: str = "Correct the row, or the shape"
) -> tuple[pa.Array, list[BadRow]]:
    """The column as tensors of ``shape``, and the rows that do not fit.

    Tensors are reshaped, also inside lists. Otherwise a row's lists become one tensor, and so do
    its sparse values, with zeros between them. A first axis of -1 may then vary between rows.
    """
    nesting = Nesting(column)
    if not (layout := columns.fixed_layout(nesting.items.type)):
        cause = f"{nesting.items.type} values cannot take a shape"
        raise UsageError(cause, remedy="Give them a number dtype, or leave the shape out")
    if math.prod(map(abs, shape)) * layout[0].itemsize > MAX_RECORD_BYTES:
        cause = f"one row would take more than {MAX_RECORD_BYTES:,} bytes"
        raise UsageError(cause, remedy="Correct the shape")
    if not nesting.sparse and (inner := _filled_in(shape, nesting.width)) is not None:
        return nesting.rebuild(nesting.items, inner), []
    depth = len(nesting.levels)
    if nesting.sparse and depth == 1 and shape and min(shape) > 0:
        shaped, causes = _from_sparse(column, shape)
    elif not nesting.sparse and 0 < depth <= len(shape) and min(shape[1:], default=1) > 0:
        shaped, causes = _from_lists(nesting, shape)
    else:
        kind = "sparse values" if nesting.sparse else "lists of " * depth
        kind += "" if nesting.sparse else f"values of shape {list(nesting.shape)}"
        cause = f"{kind} cannot take the shape {list(shape)}"
        raise UsageError(cause, remedy="Give one sample's shape, with a size for each axis")
    nulls = nulls_of(column)
    bad_rows = [BadRow(row, name, "", why, remedy) for row, why in causes.items() if not nulls[row]]
    return keep_nulls(shaped, column), bad_rows


def shape_of_first(column: pa.Array) -> Shape | None:
    """The shape of the first row of a column of lists, if that row has values."""
    nesting = Nesting(column[:1])
    if not len(nesting.items):
        return None
    return (*(int(offsets[1]) for offsets in nesting.levels), *nesting.shape)


def _filled_in(shape: Shape, count: int) -> Shape | None:
    """``shape`` with its -1 worked out, if it can hold exactly ``count`` values."""
    try:
        return np.empty(count, bool).reshape(shape).shape
    except ValueError:
        return None


def _from_lists(nesting: Nesting, shape: Shape) -> tuple[pa.Array, dict[int, str]]:
    """Outer lists must be as long as the first axes. The innermost hold the values of the rest."""
    rows, causes = len(nesting.column), dict[int, str]()
    owners = np.arange(rows)  # the row of each list at a level
    for axis, offsets in enumerate(nesting.levels):
        lengths = counts = np.diff(offsets)
        wanted = shape[axis]
        if axis == len(nesting.levels) - 1:
            counts, wanted = lengths * nesting.width, math.prod(shape[axis:])
        wrong = counts != wanted if wanted >= 0 else counts % wanted != 0
        needed = wanted if wanted >= 0 else f"a multiple of {-wanted}"
        for row, count in zip(owners[wrong].tolist(), counts[wrong].tolist(), strict=True):
            cause = f"a list has {count} items, where the shape {list(shape)} needs {needed}"
            causes.setdefault(row, cause)
        if axis < len(nesting.levels) - 1:
            owners = owners.repeat(lengths)
    bounds: Array = nesting.levels[0]
    for offsets in nesting.levels[1:]:
        bounds = offsets[bounds]
    values, sizes = columns.to_numpy(nesting.items), np.diff(bounds) * nesting.width
    fits = np.ones(rows, bool)
    if causes:
        fits[list(causes)] = False
        values = values[fits.repeat(sizes)]
    if shape[0] < 0:
        ends = np.cumsum(sizes * fits) // math.prod(shape[1:])
        return columns.nest(np.append(0, ends), columns.from_numpy(values.reshape(shape))), causes
    if not causes:
        return columns.from_numpy(values.reshape(rows, *shape)), causes
    whole = np.zeros((rows, *shape), values.dtype)
    whole[fits] = values.reshape(rows - len(causes), *shape)
    return columns.from_numpy(whole), causes


def _from_sparse(column: pa.Array, shape: Shape) -> tuple[pa.Array, dict[int, str]]:
    offsets, pairs = columns.unnest(column)
    ids, values = (columns.to_numpy(pairs.field(name)) for name in ("id", "value"))
    rows, width = np.arange(len(column)).repeat(np.diff(offsets)), math.prod(shape)
    inside = (ids >= 0) & (ids < width)
    causes = {
        row: f"the id {id_} is not from 0 to {width - 1}"
        for row, id_ in zip(rows[~inside].tolist(), ids[~inside].tolist(), strict=True)
    }
    places = rows[inside] * width + ids[inside].astype(np.int64)
    ordered = np.sort(places, kind="stable")
    for place in ordered[1:][ordered[1:] == ordered[:-1]].tolist():
        causes.setdefault(place // width, f"the id {place % width} has two values")
    dense = np.zeros(len(column) * width, values.dtype)
    dense[places] = values[inside]
    return columns.from_numpy(dense.reshape(len(column), *shape)), causes
