"""Which column types each kind of slot takes, and a column's lists as sequences of samples."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError
from tensorfmt.slots.header import SlotType

# One level of lists: their offsets from 0 with the closing one, or the length that all have.
Level: TypeAlias = Array | int

_TAKES = {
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
    """A column as a slot sees it. ``ids`` and ``values`` are flat, and in their own dtypes."""

    nesting: Nesting
    sequences: list[Level]  # none, the sequences, or those and their sub-sequences
    id_lists: Level | None = None  # in a sparse slot, each sample's ids
    ids: Array | None = None
    values: Array | None = None


def _holds(nesting: Nesting, slot: SlotType) -> bool:
    if nesting.sizes is not None or nesting.sparse != (slot == SlotType.SPARSE_VALUE):
        return False
    if slot == SlotType.STRING:
        return columns.is_text(nesting.items.type)
    if (layout := columns.fixed_layout(nesting.items.type)) is None or layout[0].kind == "c":
        return False
    if nesting.ids is not None:
        return pa.types.is_integer(nesting.ids.type) and not nesting.shape
    if slot == SlotType.DENSE:
        return nesting.width > 0
    is_vector = nesting.width == 1 or len(nesting.shape) == 1
    return layout[0].kind in "biu" and (slot == SlotType.SPARSE or is_vector)


def slot_values(nesting: Nesting, slot: SlotType) -> SlotValues:
    """Nothing is copied. The slot must take the column's type."""
    levels: list[Level] = [*nesting.levels]
    if slot == SlotType.STRING:
        return SlotValues(nesting, [*levels, *nesting.shape])
    numbers = columns.to_numpy(nesting.items)
    if slot == SlotType.DENSE:
        return SlotValues(nesting, levels, values=numbers)
    if slot == SlotType.SPARSE_VALUE:
        return SlotValues(nesting, levels[:-1], levels[-1], columns.to_numpy(nesting.ids), numbers)
    if slot == SlotType.INDEX:
        return SlotValues(nesting, levels + [nesting.width] * (nesting.width != 1), ids=numbers)
    if nesting.shape or not levels:
        return SlotValues(nesting, levels, nesting.width, numbers)
    return SlotValues(nesting, levels[:-1], levels[-1], numbers)


def form_of(type_: pa.DataType, slot: SlotType) -> SlotForm | None:
    """None if a slot of this type cannot hold such a column at any depth."""
    if not _holds(nesting := Nesting(pa.nulls(0, type_)), slot):
        return None
    depth = len(slot_values(nesting, slot).sequences)
    return SlotForm(depth, nesting.width if slot == SlotType.DENSE else 1)


def checked_form(field: pa.Field, slot: SlotType, dim: int | None, earlier: int = 2) -> SlotForm:
    """A field's form, if the slot can hold it. ``earlier`` is the previous field's depth."""
    form = form_of(field.type, slot)
    if form is None:
        cause = f"{slot.kind} slots take {_TAKES[slot]}, not {field.type}"
        remedy = "Choose another kind of slot, or another dtype"
    elif form.depth > 2:
        cause = f"it has {form.depth} levels of sequences, and a slot has at most 2"
        remedy = "Flatten a level"
    elif form.depth == 2 > earlier:
        cause = "fields with sub-sequences must come before all others"
        remedy = "Move this field up"
    elif slot == SlotType.DENSE and dim not in (None, form.width):
        cause = f"dim is {dim}, but a sample has {form.width} values"
        remedy = f"Make dim {form.width}"
    else:
        return form
    raise UsageError(cause, place=field.name, remedy=remedy)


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
