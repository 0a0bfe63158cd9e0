"""The rows that a slot cannot hold without changing a value."""

from collections.abc import Sequence

import numpy as np

from tensorfmt import columns
from tensorfmt.columns.bad_rows import BadRow, bad_rows_in
from tensorfmt.columns.casts import cast
from tensorfmt.slots.parts import FLOAT
from tensorfmt.slots.samples import SlotValues, ids_outside, offsets_of


def one_a_row(bad_rows: Sequence[BadRow]) -> list[BadRow]:
    """The first finding for each row, in the rows' order."""
    return sorted({bad_row.row: bad_row for bad_row in reversed(bad_rows)}.values())


def _bad_ids(samples: SlotValues, name: str, dim: int | None) -> list[BadRow]:
    if samples.ids is None or dim is None or (bad := ids_outside(samples.ids, dim)) is None:
        return []

    def explain(text: str) -> tuple[str, str]:
        if text.startswith("-"):
            return f"the id {text} is negative", "Correct it, or map the ids with hash or vocab"
        return f"the id {text} is outside dim {dim}", "Raise dim, or correct the value"

    ids = samples.nesting.rebuild(columns.from_numpy(samples.ids))  # in the values' place, if any
    return bad_rows_in(ids, bad, name, explain)


def _bad_values(samples: SlotValues, name: str) -> list[BadRow]:
    if samples.values is None or np.can_cast(samples.values.dtype, FLOAT):
        return []

    def explain(text: str) -> tuple[str, str]:
        remedy = f'To round it, state dtype = "float32" (in convert: `cast={ {name: "float32"}!r}`)'
        return f"a slot's float32 cannot hold {text} exactly", remedy

    return bad_rows_in(samples.nesting.column, cast(samples.values, FLOAT)[1], name, explain)


def _bad_subsequences(samples: SlotValues, name: str, size: int | None) -> list[BadRow]:
    """Each sequence needs a sub-sequence, and Paddle gives an empty last one to the next row."""
    if len(samples.sequences) < 2:
        return []
    outer = offsets_of(samples.sequences[0], len(samples.nesting.column))
    inner, counts = offsets_of(samples.sequences[1], int(outer[-1])), np.diff(outer)
    bad, several = counts == 0, counts > 1
    if size:
        several[size - 1 :: size] = False  # a batch's last row has no next one
    bad[several] = np.diff(inner)[outer[1:][several] - 1] == 0
    cause = "a slot cannot hold a sequence with no sub-sequences, "
    cause += "or with an empty last one after others"
    remedy = "Pad or drop the empty list"
    return [BadRow(row, name, "", cause, remedy) for row in np.flatnonzero(bad).tolist()]


def bad_rows_of(
    samples: SlotValues, name: str, dim: int | None, size: int | None = None
) -> list[BadRow]:
    """At most one finding a row. ``size`` is the rows in a batch, if the batches are known."""
    found = _bad_ids(samples, name, dim) + _bad_values(samples, name)
    found += _bad_subsequences(samples, name, size)
    return found and one_a_row(found)
