"""An even sample of a unit's rows, which follows from their numbers alone and stays small.

Of a list it keeps the length and one item, and of a large tensor a few cells.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting, take_or_null
from tensorfmt.spec.field_plan import FieldPlan, run_field
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.transforms.vocabulary import Vocab

# The parts of a field. `STORED_IDS` is what a vocabulary made of the values.
VALUES, LENGTHS, IDS, CELLS, STORED_IDS = "values", "lengths", "ids", "cells", "stored ids"

_SAMPLED_VALUES = 1 << 16  # shared between all columns
_FEWEST_ROWS, _MOST_ROWS = 256, 8192
_WIDEST = 256  # of a wider tensor, each row gives only some cells
_CELLS_IN_WIDE_ROW = 8
_GOLDEN = np.uint32(0x9E3779B9)  # its multiples spread evenly, whatever period the rows have
_SCRAMBLER = np.uint64(0x2545F4914F6CDD1D)


class RowSample:
    """Each row's number gives it a rank, and the sample is the rows of lowest rank."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.rows = 0  # all that were offered
        self.width = 0  # how many values a row has in the sample
        self._labels: list[tuple[str, str]] = []  # the field and part of each sampled column
        self._batches: list[pa.RecordBatch] = []
        self._ranks: list[Array] = []  # of each batch's rows
        self._since_lowering = 0  # rows taken since the limit was last lowered
        self._limit = np.uint32(0xFFFFFFFF)  # a row that ranks above it cannot be in the sample
        # Plain columns are taken whole and in one call, which is much quicker.
        self._plain_read, self._plain_stored = list[str](), list[str]()
        self._nested_read, self._nested_stored = list[FieldPlan](), list[str]()

    def __len__(self) -> int:
        return min(self.rows, self._size)

    @property
    def _size(self) -> int:
        width = self.width or len(self._recipe.fields)
        return min(max(_SAMPLED_VALUES // width, _FEWEST_ROWS), _MOST_ROWS)

    def add(
        self, read: Mapping[str, pa.Array], stored: Mapping[str, pa.Array], rows: Array | range
    ) -> None:
        first, self.rows = self.rows & 0x7FFFFFFF, self.rows + len(rows)
        ranks = np.arange(first, first + len(rows), dtype=np.uint32) * _GOLDEN
        (chosen,) = (ranks <= self._limit).nonzero()
        if len(chosen) > self._size:
            chosen = chosen[_lowest(ranks[chosen], self._size)]
        if not len(chosen):
            return
        positions = chosen if isinstance(rows, range) else rows[chosen]
        self._ranks.append(ranks[chosen])
        self._batches.append(self._take(read, stored, positions, self._ranks[-1]))
        self._since_lowering += len(chosen)
        if self._since_lowering >= self._size:
            self._limit = np.partition(np.concatenate(self._ranks), self._size - 1)[self._size - 1]
            self._since_lowering = 0

    def parts(self) -> dict[tuple[str, str], pa.Array]:
        """The sample, by field and part. A field's first part is null where the row is."""
        if not self._batches:
            return {}
        batch = pa.concat_batches(self._batches)
        if len(batch) > self._size:
            batch = batch.take(columns.from_numpy(_lowest(np.concatenate(self._ranks), self._size)))
        return dict(zip(self._labels, batch.columns, strict=True))

    def _sort_fields(self, read: Mapping[str, pa.Array], stored: Mapping[str, pa.Array]) -> None:
        for plan in self._recipe.fields:
            if _is_plain(read[plan.name]) and not _is_parsed_late(plan):
                self._plain_read.append(plan.name)
            else:
                self._nested_read.append(plan)
            if any(isinstance(step, Vocab) for step in plan.steps):
                is_plain = _is_plain(stored[plan.name])
                (self._plain_stored if is_plain else self._nested_stored).append(plan.name)

    def _take(
        self,
        read: Mapping[str, pa.Array],
        stored: Mapping[str, pa.Array],
        rows: Array,
        ranks: Array,
    ) -> pa.RecordBatch:
        if not self._labels:
            self._sort_fields(read, stored)
        positions, nested = columns.from_numpy(rows), dict[tuple[str, str], pa.Array]()
        for plan in self._nested_read:
            if _is_parsed_late(plan):
                parsed = self._parsed(plan, read[plan.name].take(positions))
                parts = _narrowed(parsed, np.arange(len(rows)), ranks)
            else:
                parts = _narrowed(read[plan.name], rows, ranks)
            nested |= {(plan.name, label): part for label, part in parts.items()}
        for name in self._nested_stored:
            *_, nested[name, STORED_IDS] = _narrowed(stored[name], rows, ranks).values()
        if not self._labels:
            self._labels += [(name, VALUES) for name in self._plain_read]
            self._labels += [*((name, STORED_IDS) for name in self._plain_stored), *nested]
            counted = [part for (_, label), part in nested.items() if label != STORED_IDS]
            self.width = sum(map(width_of, [*counted, *(read[name] for name in self._plain_read)]))
        plain = [*map(read.get, self._plain_read), *map(stored.get, self._plain_stored)]
        if not nested:
            return _batch(plain).take(positions)
        return _batch([*(_batch(plain).take(positions).columns if plain else ()), *nested.values()])

    def _parsed(self, plan: FieldPlan, cells: pa.Array) -> pa.Array:
        """The lists or numbers that text cells hold, before any transform."""
        settings = plan.settings.model_copy(update={"transform": None, "shape": None})
        context = self._recipe.context(plan, {plan.name: cells})
        return run_field(plan.model_copy(update={"settings": settings}), context, {})[0]


def width_of(part: pa.Array) -> int:
    """How many values a row has, if that is fixed."""
    return int(getattr(getattr(part, "storage", part).type, "list_size", 1))


def _lowest(ranks: Array, count: int) -> Array:
    """The positions of the ``count`` lowest ranks, in order."""
    return np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])


def _batch(arrays: list[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))


def _is_plain(column: pa.Array) -> bool:
    """Whether each row is one number or text, or a few of them."""
    if isinstance(column, pa.FixedShapeTensorArray | pa.FixedSizeListArray):
        return 0 < width_of(column) <= _WIDEST
    return isinstance(column, pa.NumericArray | pa.StringArray | pa.BooleanArray)


def _is_parsed_late(plan: FieldPlan) -> bool:
    """Whether the reader leaves the field's lists or numbers as text."""
    return bool(plan.settings.separator or plan.settings.from_path)


def _narrowed(column: pa.Array, rows: Array, ranks: Array) -> dict[str, pa.Array]:
    """Parts that say a little about each of these rows, however large the rows are."""
    # Each row picks its item of a list, or its cells of a tensor, by its own number here.
    draws = (ranks * _SCRAMBLER >> np.uint64(33)).astype(np.int64)
    present = columns.to_numpy(column.is_valid())[rows]
    if pa.types.is_binary(column.type):
        sizes = np.diff(columns.text_buffers(column)[0])
        return {LENGTHS: take_or_null(columns.from_numpy(sizes), rows, present)}
    nesting, parts = Nesting(column), dict[str, pa.Array]()
    for offsets in nesting.levels:  # go down to one item of each row
        if len(offsets) == 1:
            offsets = np.zeros(2, np.int32)
        rows = np.where(present, rows, 0)
        sizes = offsets[rows + 1] - offsets[rows]
        if not parts:
            parts[LENGTHS] = take_or_null(columns.from_numpy(sizes), np.arange(len(rows)), present)
        present = present & (sizes > 0)
        rows = offsets[rows] + draws % np.maximum(sizes, 1)
    if nesting.sparse:
        pairs = column
        for _ in nesting.levels:
            pairs = columns.unnest(pairs)[1]
        parts[IDS] = take_or_null(pairs.field("id"), rows, present)
    width, label = nesting.width, VALUES
    if not width:
        return parts | {VALUES: pa.nulls(len(rows), pa.int8())}
    cells = np.arange(width)[None]
    if width > _WIDEST:
        steps = np.arange(_CELLS_IN_WIDE_ROW) * (width // _CELLS_IN_WIDE_ROW + 1)
        cells, label = (draws[:, None] + steps) % width, CELLS
    count = cells.shape[1]
    items = take_or_null(
        nesting.items, (rows[:, None] * width + cells).ravel(), present.repeat(count)
    )
    if count > 1:
        items = pa.FixedSizeListArray.from_arrays(items, count, mask=columns.from_numpy(~present))
    return parts | {label: items}
