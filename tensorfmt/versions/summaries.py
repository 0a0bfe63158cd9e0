"""A small summary of each field of one unit, from which ``drift`` compares distributions.

Values are counted as they were read, so fitting statistics or vocabularies again changes no count.
They come from the sample that ``sampling`` draws. A summary is JSON:

    {"rows": good rows, "sampled": of them, "precision": bits of a number's fraction in its bin,
     "fields": {name: {"definition": digest, "cells": read, "missing": of them, "nulls": sampled,
                       "ids": sampled, "unknown": of them, "parts": {label: counts}}}}

A part is a column of the field, or the lengths, ids or values of its lists. Its counts are
``{"kind": "numbers" or "tokens", "total": n, "keys": [...], "counts": [...]}``. A number's key is
its bin (see ``bin_start``). A token's key is a short hash, so that no text is kept; only the
commonest tokens are listed.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.digests import key_of
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.transforms.vocabulary import UNKNOWN_ID
from tensorfmt.versions.sampling import IDS, LENGTHS, STORED_IDS, VALUES, RowSample, width_of

# Up to a number of columns: the bits of a number's fraction in its bin, and the tokens listed.
_DETAIL = {64: (3, 64), 128: (1, 64), math.inf: (0, 16)}
_SHORT_TEXT = 32  # texts up to this length count as equally long, since ids grow by a digit
_FRACTION_BITS = 23  # of a float32
_KEY_BITS = 12  # a bin's key is at most a sign, 8 bits of exponent and 3 of fraction

Counts = dict[str, Any]


def bin_start(keys: Array, precision: int) -> Array:
    """The number nearest to zero in each bin. A key is a float32's leading bits, with its sign."""
    bits = np.abs(keys).astype(np.uint32) << np.uint32(_FRACTION_BITS - precision)
    return np.copysign(bits.view(np.float32), keys)


def token_key(token: bytes) -> int:
    return xxhash.xxh32_intdigest(token) >> 8


class Summarizer:
    """Give it a unit's blocks in order, then call ``finish``."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._sample, self._rows_read = recipe, RowSample(recipe), 0

    def add(
        self, read: Mapping[str, pa.Array], stored: Mapping[str, pa.Array], rows: Array | None
    ) -> None:
        """One block: each field before and after its transforms, and the good rows' positions."""
        count = len(read[self._recipe.fields[0].name])
        self._rows_read += count
        self._sample.add(read, stored, range(count) if rows is None else rows)

    def finish(self, missing: Mapping[str, int]) -> bytes:
        """The summary. ``missing`` counts the gaps that were filled in each field."""
        sample, plans = self._sample, {plan.name: plan for plan in self._recipe.fields}
        precision, listed = next(each for most, each in _DETAIL.items() if sample.width <= most)
        fields: dict[str, dict[str, Any]] = {
            plan.name: {
                "definition": self._definition(plan, plain["settings"]),
                "cells": self._rows_read * _column_count(plan),
                "missing": missing.get(plan.name, 0),
                "parts": {},
            }
            for plan, plain in zip(plans.values(), self._recipe.described["fields"], strict=True)
        }
        numbers: dict[tuple[str, str], Array] = {}  # counted together at the end, which is quicker
        for (name, part), column in sample.parts().items():
            field, nulls = fields[name], column.null_count
            column = column.drop_null() if nulls else column
            if part == STORED_IDS:
                field |= _count_unknown(column)
                continue
            field.setdefault("nulls", nulls)
            are_ids = part == IDS or (part != LENGTHS and _holds_ids(plans[name]))
            for label, values in self._by_column(plans[name], part, column) if len(column) else ():
                type_ = values.type
                if columns.is_text(type_) or (are_ids and pa.types.is_integer(type_)):
                    field["parts"][label] = _count_tokens(values, listed)
                    if label == VALUES and not are_ids:
                        sizes = np.diff(columns.text_buffers(values)[0])
                        numbers[name, "text lengths"] = np.maximum(sizes, _SHORT_TEXT)
                elif columns.fixed_layout(type_):
                    numbers[name, label] = columns.to_numpy(values).real
        counted = _count_numbers(list(numbers.values()), precision) if numbers else ()
        for (name, label), counts in zip(numbers, counted, strict=True):
            fields[name]["parts"][label] = counts
        head = {"rows": sample.rows, "sampled": len(sample), "precision": precision}
        return json.dumps(head | {"fields": fields}, separators=(",", ":")).encode() + b"\n"

    def _definition(self, plan: FieldPlan, settings: dict[str, Any]) -> str:
        """A digest of what gives the field its values, with the SQL of its derived columns."""
        rows, sql = self._recipe.rows, []
        if rows and plan.added:
            needed = rows.needed_for(plan.names or ())
            sql = [rows.derived[name].sql for name in needed if name in rows.derived]
        return key_of(settings | {"dim": None}, plan.read_as, *sql)[:8]

    def _by_column(
        self, plan: FieldPlan, label: str, column: pa.Array
    ) -> Iterator[tuple[str, pa.Array]]:
        """Each column is counted apart, or one that changed would be lost among the others."""
        width = width_of(column)
        items = column if isinstance(column, pa.NumericArray) else Nesting(column).items
        if width == 1 or label != VALUES:
            yield label, items
            return
        names = self._recipe.context(plan, {}).labels
        if isinstance(names, str) or not len(names) == len(set(names)) == width:
            names = [str(position) for position in range(width)]
        positions = np.arange(len(items)).reshape(-1, width).T
        in_order = items.take(columns.from_numpy(positions.ravel()))
        for position, name in enumerate(names):
            yield f"column {name}", in_order.slice(position * len(column), len(column))


def _column_count(plan: FieldPlan) -> int:
    return len(plan.names or ()) or sum(stop - start for start, stop in plan.positions) or 1


def _holds_ids(plan: FieldPlan) -> bool:
    """Whether integers name things, so that their order and size mean nothing."""
    for step in plan.steps:
        if step.reads != "either":
            return step.reads == "text"
    return plan.settings.slot in ("index", "sparse")


def _count_unknown(stored: pa.Array) -> dict[str, int]:
    items = Nesting(stored).items
    if not pa.types.is_integer(items.type):
        return {}
    ids = columns.to_numpy(items)
    return {"ids": int(np.count_nonzero(ids)), "unknown": int(np.count_nonzero(ids == UNKNOWN_ID))}


def _count_numbers(parts: Sequence[Array], precision: int) -> Iterator[Counts]:
    with np.errstate(all="ignore"):
        floats = np.concatenate([part.astype(np.float32, copy=False) for part in parts])
    floats[np.isnan(floats)] = np.inf  # NaN shares infinity's bin
    bins = np.abs(floats).view(np.int32) >> _FRACTION_BITS - precision
    # One sort serves all parts, since each has its own range of numbers around its zero.
    zeros = np.arange(len(parts), dtype=np.int64) << _KEY_BITS
    marked = zeros.repeat(list(map(len, parts))) + np.where(floats < 0, -bins, bins)
    distinct, repeats = np.unique(marked, return_counts=True)
    ends = distinct.searchsorted(zeros + (1 << _KEY_BITS - 1))
    keys, counts = (distinct - zeros.repeat(np.diff(ends, prepend=0))).tolist(), repeats.tolist()
    for part, run in zip(parts, map(slice, [0, *ends.tolist()], ends.tolist()), strict=True):
        yield {"kind": "numbers", "total": len(part), "keys": keys[run], "counts": counts[run]}


def _count_tokens(values: pa.Array, listed: int) -> Counts:
    tokens, counted = pc.value_counts(values).flatten()  # in the order of first appearance
    counts = columns.to_numpy(counted)
    commonest = np.argsort(-counts, kind="stable")[:listed]
    tokens = tokens.take(columns.from_numpy(commonest))
    if pa.types.is_integer(tokens.type):
        tokens = tokens.cast(pa.string())
    keys = list(map(token_key, tokens.view(pa.binary()).to_pylist()))
    return {
        "kind": "tokens",
        "total": len(values),
        "keys": keys,
        "counts": counts[commonest].tolist(),
    }
