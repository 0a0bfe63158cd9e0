"""A small summary of each field of one unit, from which ``drift`` compares distributions.

Values are counted as they were read, so fitting statistics or vocabularies again changes no count.
They come from a sample of rows that follows from the row numbers alone. A summary is JSON:

    {"rows": good rows, "sampled": of them, "precision": bits of a number's fraction in its bin,
     "fields": {name: {"definition": digest, "cells": read, "missing": of them, "nulls": sampled,
                       "ids": sampled, "unknown": of them, "parts": {label: counts}}}}

A part is a column of the field, or the lengths, ids or values of its lists. Its counts are
``{"kind": "numbers" or "tokens", "total": n, "keys": [...], "counts": [...]}``. A number's key is
its bin (see ``bin_start``). A token's key is a short hash, so that no text is kept; only the
commonest tokens are listed.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.digests import key_of
from tensorfmt.spec.field_plan import FieldPlan, run_field
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.transforms.vocabulary import UNKNOWN_ID, Vocab

VALUES = "values"  # the label of a field's only or main part
_LENGTHS, _IDS, _STORED_IDS = "lengths", "ids", "stored ids"
_SAMPLED_VALUES = 1 << 16  # in a unit, shared between all parts
_FEWEST_ROWS, _MOST_ROWS = 256, 8192
_WIDEST = 256  # a wider tensor is counted as one part, from some cells of each row
_CELLS_IN_WIDE_ROW = 8
_MANY_PARTS = 128  # with more, bins are coarser and fewer tokens are listed
_SHORT_TEXT = 32  # texts up to this length count as equally long, since ids grow by a digit
_GOLDEN = np.uint32(0x9E3779B9)  # its multiples spread evenly, whatever period the rows have
_SCRAMBLER = np.uint64(0x2545F4914F6CDD1D)
_FRACTION_BITS = 23  # of a float32


def bin_start(keys: Array, precision: int) -> Array:
    """The number nearest to zero in each bin. A key is a float32's leading bits, with its sign."""
    bits = np.abs(keys).astype(np.uint32) << np.uint32(_FRACTION_BITS - precision)
    return np.copysign(bits.view(np.float32), keys)  # type: ignore[no-any-return]


class Summarizer:
    """Give it a unit's blocks in order, then call ``finish``."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._rows_read = self._rows = 0
        self._labels: list[tuple[str, str]] = []  # the field and part of each sampled column
        self._parts = 0
        # The sample is the rows of lowest rank. A row that ranks above the limit cannot be in it.
        self._sample: list[pa.RecordBatch] = []
        self._ranks: Array = np.empty(0, np.uint32)
        self._limit = np.uint32(0xFFFFFFFF)
        self._with_vocabulary = {
            plan.name for plan in recipe.fields if any(isinstance(s, Vocab) for s in plan.steps)
        }

    def add(
        self, read: Mapping[str, pa.Array], stored: Mapping[str, pa.Array], rows: Array | None
    ) -> None:
        """One block: each field before and after its transforms, and the good rows' positions."""
        block_rows = len(read[self._recipe.fields[0].name])
        count = block_rows if rows is None else len(rows)
        ranks = (np.arange(count, dtype=np.uint32) + np.uint32(self._rows & 0xFFFFFFFF)) * _GOLDEN
        self._rows_read += block_rows
        self._rows += count
        chosen = np.flatnonzero(ranks <= self._limit)
        if len(chosen) > self._sample_size:
            chosen = chosen[_lowest(ranks[chosen], self._sample_size)]
        if len(chosen):
            self._take(read, stored, chosen if rows is None else rows[chosen], ranks[chosen])
        if len(self._ranks) > 2 * self._sample_size:
            self._trim()

    @property
    def _sample_size(self) -> int:
        parts = self._parts or len(self._recipe.fields)
        return min(max(_SAMPLED_VALUES // parts, _FEWEST_ROWS), _MOST_ROWS)

    def _take(
        self,
        read: Mapping[str, pa.Array],
        stored: Mapping[str, pa.Array],
        rows: Array,
        ranks: Array,
    ) -> None:
        # Each row picks its own items of a list or cells of a wide tensor, by these numbers.
        draws = (ranks * _SCRAMBLER >> np.uint64(33)).astype(np.int64)
        taken: dict[tuple[str, str], pa.Array] = {}
        plain: dict[tuple[str, str], pa.Array] = {}  # these are taken in one call, which is quicker
        for plan in self._recipe.fields:
            name, column = plan.name, read[plan.name]
            if plan.settings.separator or plan.settings.from_path:
                cells = self._parsed(plan, column.take(columns.from_numpy(rows)))
                parts = _narrowed(cells, np.arange(len(rows)), draws)
                taken |= {(name, label): part for label, part in parts.items()}
            elif _is_plain(column):
                plain[name, VALUES] = column
            else:
                taken |= {(name, k): part for k, part in _narrowed(column, rows, draws).items()}
            if name in self._with_vocabulary and _is_plain(stored[name]):
                plain[name, _STORED_IDS] = stored[name]
            elif name in self._with_vocabulary:
                *_, taken[name, _STORED_IDS] = _narrowed(stored[name], rows, draws).values()
        batch = _batch(list(plain.values()) or [pa.nulls(rows.max() + 1)])
        batch = batch.take(columns.from_numpy(rows))
        if taken:
            batch = _batch([*batch.columns[: len(plain)], *taken.values()])
        if not self._labels:
            self._labels = [*plain, *taken]
            widths = zip(self._labels, map(_width, batch.schema.types), strict=True)
            self._parts = sum(width for (_, label), width in widths if label != _STORED_IDS)
        self._sample.append(batch)
        self._ranks = np.concatenate([self._ranks, ranks])

    def _parsed(self, plan: FieldPlan, cells: pa.Array) -> pa.Array:
        """The lists or numbers that text cells hold, before any transform."""
        settings = plan.settings.model_copy(update={"transform": None, "shape": None})
        context = self._recipe.context(plan, {plan.name: cells})
        return run_field(plan.model_copy(update={"settings": settings}), context, {})[0]

    def _trim(self) -> None:
        kept = _lowest(self._ranks, self._sample_size)
        self._sample = [pa.concat_batches(self._sample).take(columns.from_numpy(kept))]
        self._ranks = self._ranks[kept]
        self._limit = self._ranks.max()

    def finish(self, missing: Mapping[str, int]) -> bytes:
        """The summary. ``missing`` counts the gaps that were filled in each field."""
        precision, listed = (3, 64) if self._parts <= _MANY_PARTS else (0, 16)
        plans = {plan.name: plan for plan in self._recipe.fields}
        fields: dict[str, dict[str, Any]] = {
            plan.name: {
                "definition": key_of(plain["settings"] | {"dim": None}, plan.read_as)[:8],
                "cells": self._rows_read * max(sum(b - a for a, b in plan.positions), 1),
                "missing": missing.get(plan.name, 0),
                "parts": {},
            }
            for plan, plain in zip(plans.values(), self._recipe.described["fields"], strict=True)
        }
        if self._sample:
            self._trim()
        sampled = self._sample[0].columns if self._sample else ()
        for (name, label), column in zip(self._labels, sampled, strict=True):
            field, plan = fields[name], plans[name]
            if column.null_count:
                if label != _STORED_IDS:  # the first part is null only where the row is
                    field.setdefault("nulls", column.null_count)
                column = column.drop_null()
            elif label == _LENGTHS:
                field["nulls"] = 0
            if label == _STORED_IDS:
                field |= _count_unknown(column)
                continue
            are_ids = label == _IDS or (label != _LENGTHS and _holds_ids(plan))
            for own_label, values in self._by_column(plan, label, column):
                if counts := _count(values, are_ids, precision, listed):
                    field["parts"][own_label] = counts
            if pa.types.is_string(column.type) and len(column) and not are_ids:
                sizes = np.maximum(np.diff(columns.text_buffers(column)[0]), _SHORT_TEXT)
                field["parts"]["text lengths"] = _count(
                    columns.from_numpy(sizes), False, precision, 0
                )
        head = {"rows": self._rows, "sampled": len(self._ranks), "precision": precision}
        return json.dumps(head | {"fields": fields}, separators=(",", ":")).encode() + b"\n"

    def _by_column(
        self, plan: FieldPlan, label: str, column: pa.Array
    ) -> Iterator[tuple[str, pa.Array]]:
        """Each column is counted apart, or one that changed would be lost among the others."""
        if _width(column.type) == 1:
            yield label, column
            return
        nesting = Nesting(column)
        if label != VALUES:
            yield label, nesting.items
            return
        names = self._recipe.context(plan, {}).labels
        if isinstance(names, str) or not len(names) == len(set(names)) == nesting.width:
            names = [str(position) for position in range(nesting.width)]
        positions = np.arange(len(nesting.items)).reshape(-1, nesting.width).T
        in_order = nesting.items.take(columns.from_numpy(positions.ravel()))
        for position, name in enumerate(names):
            yield f"column {name}", in_order.slice(position * len(column), len(column))


def _lowest(ranks: Array, count: int) -> Array:
    """The positions of the ``count`` lowest ranks, in order."""
    if len(ranks) <= count:
        return np.arange(len(ranks))
    return np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])


def _batch(arrays: list[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))


def _width(type_: pa.DataType) -> int:
    return int(type_.list_size) if pa.types.is_fixed_size_list(type_) else 1


def _is_plain(column: pa.Array) -> bool:
    """Whether each row is one number or one text."""
    return isinstance(column, pa.NumericArray | pa.StringArray | pa.BooleanArray)


def _holds_ids(plan: FieldPlan) -> bool:
    """Whether integers name things, so that their order and size mean nothing."""
    for step in plan.steps:
        if step.reads != "either":
            return step.reads == "text"
    return plan.settings.slot in ("index", "sparse")


def _narrowed(column: pa.Array, rows: Array, draws: Array) -> dict[str, pa.Array]:
    """Parts that say a little about each of these rows, however large the rows are."""
    present = columns.to_numpy(column.is_valid())[rows]
    if pa.types.is_binary(column.type):
        sizes = np.diff(columns.text_buffers(column)[0])
        return {_LENGTHS: _take(columns.from_numpy(sizes), rows, present)}
    nesting, parts = Nesting(column), {}
    for offsets in nesting.levels:  # go down to one item of each row
        if len(offsets) == 1:
            offsets = np.zeros(2, np.int32)
        rows = np.where(present, rows, 0)
        sizes = offsets[rows + 1] - offsets[rows]
        if not parts:
            parts[_LENGTHS] = _take(columns.from_numpy(sizes), np.arange(len(rows)), present)
        present = present & (sizes > 0)
        rows = offsets[rows] + draws % np.maximum(sizes, 1)
    if nesting.sparse:
        pairs = column
        for _ in nesting.levels:
            pairs = columns.unnest(pairs)[1]
        parts[_IDS] = _take(pairs.field("id"), rows, present)
    width, label = nesting.width, VALUES
    if not width:
        return parts | {VALUES: pa.nulls(len(rows), pa.int8())}
    cells = np.arange(width)[None]
    if width > _WIDEST:
        steps = np.arange(_CELLS_IN_WIDE_ROW) * (width // _CELLS_IN_WIDE_ROW + 1)
        cells, label = (draws[:, None] + steps) % width, "cells"
    count = cells.shape[1]
    items = _take(nesting.items, (rows[:, None] * width + cells).ravel(), present.repeat(count))
    if count > 1:
        items = pa.FixedSizeListArray.from_arrays(items, count, mask=columns.from_numpy(~present))
    return parts | {label: items}


def _take(items: pa.Array, positions: Array, present: Array) -> pa.Array:
    """The items at these positions, and nulls where ``present`` is false."""
    buffers = [np.packbits(present, bitorder="little"), np.ascontiguousarray(positions, np.int64)]
    return items.take(
        pa.Array.from_buffers(pa.int64(), len(positions), list(map(pa.py_buffer, buffers)))
    )


def _count_unknown(stored: pa.Array) -> dict[str, int]:
    items = Nesting(stored).items
    if not pa.types.is_integer(items.type):
        return {}
    ids = columns.to_numpy(items)
    return {"ids": int(np.count_nonzero(ids)), "unknown": int(np.count_nonzero(ids == UNKNOWN_ID))}


def _count(values: pa.Array, are_ids: bool, precision: int, listed: int) -> dict[str, Any] | None:
    if not len(values):
        return None
    if columns.is_text(values.type) or (are_ids and pa.types.is_integer(values.type)):
        kind, (keys, counts) = "tokens", _count_tokens(values, listed)
    elif columns.fixed_layout(values.type):
        kind, (keys, counts) = "numbers", _count_numbers(columns.to_numpy(values), precision)
    else:
        return None
    return {"kind": kind, "total": len(values), "keys": keys, "counts": counts}


def _count_numbers(values: Array, precision: int) -> tuple[list[int], list[int]]:
    with np.errstate(all="ignore"):
        floats = values.real.astype(np.float32)
    floats[np.isnan(floats)] = np.inf  # all that is not finite shares a bin
    bins = np.abs(floats).view(np.int32) >> _FRACTION_BITS - precision
    keys, counts = np.unique(np.where(floats < 0, -bins, bins), return_counts=True)
    return keys.tolist(), counts.tolist()


def _count_tokens(values: pa.Array, listed: int) -> tuple[list[int], list[int]]:
    tokens, counted = pc.value_counts(values).flatten()  # in the order of first appearance
    counts = columns.to_numpy(counted)
    commonest = np.argsort(-counts, kind="stable")[:listed]
    tokens = tokens.take(columns.from_numpy(commonest))
    if pa.types.is_integer(tokens.type):
        tokens = tokens.cast(pa.string())
    keys = [xxhash.xxh32_intdigest(t) >> 8 for t in tokens.view(pa.binary()).to_pylist()]
    return keys, counts[commonest].tolist()
