"""Makes one feature's column from a run of records, and a bad row of each that does not fit."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import take_or_null
from tensorfmt.columns.rebatching import sums_between
from tensorfmt.formats.features.types import Feature
from tensorfmt.formats.features.values import KINDS, Found, Lists
from tensorfmt.formats.schema import TEXT_TYPES, TypeParts
from tensorfmt.kernels.stretches import starts_of

Kindless = Literal["refuse", "absent", "empty"]
# Which lists of values are bad, the cause for one of them, and the remedy.
Flaw = tuple[Array, Callable[[int], str], str]

_RESTATE = "Correct the record, or the feature's type in `features`"


def sizes_of(shapes: Lists) -> Array:
    """The product of each shape; 0 where there is none."""
    sizes, stated = np.zeros(len(shapes.counts), np.uint64), shapes.counts > 0
    if stated.any():
        starts = starts_of(shapes.counts)[:-1]
        sizes[stated] = np.multiply.reduceat(shapes.numbers("uint64"), starts[stated])
    return sizes


def _flaws(feature: Feature, found: Found, kindless: Kindless) -> Iterator[Flaw]:
    form, kinds, counts = feature.form, found.values.kinds, found.values.counts
    wanted = "none" if feature.kindless else form.dtype.replace("string", "binary")
    if (other := kinds != KINDS.index(wanted)).any():
        blank = kinds == 0
        yield other & ~blank, lambda i: f"it holds {KINDS[kinds[i]]}, not {wanted}", _RESTATE
        if kindless != "empty":
            remedy = 'Say what that means: set kindless to "absent" or, as for a step, "empty"'
            yield other & blank, lambda i: "the feature is there but has no kind", remedy
    width = math.prod(form.shape)
    if form.lists and width > 1:
        cause = f"it has {{}} values, not a multiple of {width}"
        yield counts % width != 0, lambda i: cause.format(counts[i]), _RESTATE
    elif not (form.lists or form.sparse_ids):
        yield counts != width, lambda i: f"it has {counts[i]} values, not {width}", _RESTATE
    if found.ids and found.shapes:
        yield from _tensor_flaws(bool(form.sparse_ids), counts, found.ids, found.shapes)
    if form.dtype == "string":
        remedy = "Correct it, or state the type binary in `features`"
        yield _not_text(found.values), lambda i: "it is not UTF-8", remedy


def _tensor_flaws(sparse: bool, counts: Array, ids: Lists, shapes: Lists) -> Iterator[Flaw]:
    sizes, shaped = sizes_of(shapes), shapes.counts > 0
    if not sparse:
        yield ids.counts > 0, lambda i: "it is sparse", _RESTATE
        unfit = shaped & (sizes != counts.view(np.uint64))
        yield unfit, lambda i: f"it has {counts[i]} values for a shape of {sizes[i]}", _RESTATE
        return
    yield (
        ids.counts != counts,
        lambda i: f"it has {ids.counts[i]} keys for {counts[i]} values",
        _RESTATE,
    )
    outside = ids.numbers("uint64") >= sizes.repeat(ids.counts)
    if outside.any():
        beyond = shaped & (sums_between(outside, starts_of(ids.counts)) > 0)
        yield beyond, lambda i: f"a key is not below its shape, {sizes[i]}", "Correct the record"


def _not_text(values: Lists) -> Array:
    items = values.parts.binary()
    try:
        items.cast(pa.string())
    except pa.ArrowInvalid:
        bad = [item.decode(errors="ignore").encode() != item for item in items.to_pylist()]
        return sums_between(np.array(bad), values.offsets - values.offsets[0]) > 0
    return np.zeros(len(values.counts), bool)


def _shaped(items: pa.Array, form: TypeParts) -> pa.Array:
    if not form.shape:
        return items
    if form.dtype in TEXT_TYPES:
        return pa.FixedSizeListArray.from_arrays(items, *form.shape)
    return columns.from_numpy(columns.to_numpy(items).reshape(-1, *form.shape))


def _rows(form: TypeParts, found: Found) -> pa.Array:
    """The value of each record that has one. All of them fit."""
    column = _shaped(found.values.items(form.dtype), form)
    if form.sparse_ids and found.ids:
        column = pa.StructArray.from_arrays([found.ids.items("uint64"), column], ["id", "value"])
    if form.lists or form.sparse_ids:
        column = columns.nest(starts_of(found.values.counts) // math.prod(form.shape), column)
    return column if found.steps is None else columns.nest(starts_of(found.steps), column)


def _only(found: Found, good: Array) -> Found:
    """``good`` has an entry for every record of the run."""
    kept, lists = good[found.records], good[found.values.records]
    return Found(
        found.records[kept],
        found.values.where(lists),
        None if found.steps is None else found.steps[kept],
        found.ids and found.ids.where(lists),
        found.shapes and found.shapes.where(lists),
    )


def _stand_in(form: TypeParts, type_: pa.DataType) -> pa.Array:
    """One row, for a bad row's place."""
    if pa.types.is_list(type_):
        return columns.nest(np.zeros(2, np.int32), pa.nulls(0, type_.value_type))
    width = math.prod(form.shape)
    if text := TEXT_TYPES.get(form.dtype):
        return _shaped(columns.text_array([""] * width, text), form)
    return _shaped(columns.from_numpy(np.zeros(width, form.dtype)), form)


def column_of(
    feature: Feature, found: Found | None, rows: int, kindless: Kindless
) -> tuple[pa.Array, list[BadRow]]:
    name, bad_rows = feature.name, dict[int, BadRow]()
    good = np.zeros(rows, bool)
    if found:
        good[found.records] = True
        if kindless == "absent" and not (feature.steps or feature.kindless):
            good[found.records[found.values.kinds == 0]] = False
        for bad, cause, remedy in _flaws(feature, found, kindless):
            for i in bad.nonzero()[0].tolist():
                if good[row := int(found.values.records[i])]:
                    good[row], bad_rows[row] = False, BadRow(row, name, "", cause(i), remedy)
        if good.all():
            return _rows(feature.form, found), []
    type_ = feature.field().type
    column = _rows(feature.form, _only(found, good)) if found else pa.nulls(0, type_)
    order = np.where(good, good.cumsum() - 1, len(column))
    if feature.nullable:
        return take_or_null(column, order, good), list(bad_rows.values())
    remedy = "Correct the record, or end the feature's type with ? in `features`"
    for row in np.flatnonzero(~good).tolist():
        bad_rows.setdefault(row, BadRow(row, name, "", "the record lacks this feature", remedy))
    column = pa.concat_arrays([column, _stand_in(feature.form, type_)])
    return column.take(order), list(bad_rows.values())
