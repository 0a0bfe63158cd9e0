"""Steps that change the length of lists."""

from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns.casts import cast
from tensorfmt.columns.nesting import Nesting, keep_nulls, nulls_of
from tensorfmt.errors import UsageError
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.spec.transforms.step import Context, Step

Length = Annotated[int, pydantic.Field(gt=0, le=1 << 20)]


class _ListStep(Step):
    reads: ClassVar = "either"

    def dim(self, before: int | None, fitted: Any) -> int | None:
        return before

    def _require_list(self, column: pa.Array) -> None:
        if not pa.types.is_list(column.type):
            raise self.misfit(column, "a list", "Give the field a `separator`")


class _Shorten(_ListStep):
    keeps_end: ClassVar[bool]

    count: Length

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        self._require_list(column)
        offsets, items = columns.unnest(column)
        lengths = np.diff(offsets)
        kept = np.minimum(lengths, self.count)
        halves = [lengths - kept, kept] if self.keeps_end else [kept, lengths - kept]
        is_kept = np.tile([not self.keeps_end, self.keeps_end], len(kept))
        items = items.filter(columns.from_numpy(is_kept.repeat(np.stack(halves, axis=1).ravel())))
        return keep_nulls(columns.nest(starts_of(kept), items), column)


class First(_Shorten):
    """Keeps the start of the outermost list."""

    keeps_end: ClassVar = False


class Last(_Shorten):
    """Keeps the end of the outermost list."""

    keeps_end: ClassVar = True


class Pad(_ListStep):
    """Fills each innermost list up to one length, which makes it a tensor."""

    length: Length
    value: pydantic.StrictInt | float = 0

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        self._require_list(column)
        nesting = Nesting(column)
        if nesting.sparse or not columns.fixed_layout(nesting.items.type):
            raise self.misfit(column, "a list of numbers", "Put `vocab` or `hash` before it")
        values = columns.to_numpy(nesting.items).reshape(-1, *nesting.shape)
        filler, bad = cast(np.array([self.value]), values.dtype, rounding=True)
        if bad is not None:
            raise UsageError(f"{values.dtype} cannot hold the pad value", remedy="Choose another")
        *outer, offsets = nesting.levels
        lengths = np.diff(offsets)
        within = np.arange(len(values)) - np.repeat(offsets[:-1], lengths) < self.length
        if not within.all():
            rows = np.unique(nesting.rows(np.flatnonzero(~within) * nesting.width))
            cause = f"the list is longer than the {self.length} items it is padded to"
            remedy = f"Put {{ last = {self.length} }} before `pad`, or pad to more"
            context.reject_rows(rows[~nulls_of(column)[rows]], cause, remedy)
        padded = np.full((len(lengths), self.length, *nesting.shape), filler[0])
        padded[np.arange(self.length) < lengths[:, None]] = values[within]
        result = columns.from_numpy(padded)
        for level in reversed(outer):
            result = columns.nest(level, result)
        return keep_nulls(result, column)
