"""A unit's rows as samples: fields transformed, bad rows set aside, splits assigned."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.errors import DataError, Error
from tensorfmt.pipeline import splitting
from tensorfmt.pipeline.inputs import require_unchanged
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.rows import Stretch, read_unit
from tensorfmt.pipeline.units import Unit
from tensorfmt.spec.field_plan import FieldPlan, run_field
from tensorfmt.spec.resolving import GROUP
from tensorfmt.spec.split import ONLY_SPLIT

REJECTED_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class SampleBlock:
    part: int
    lead: Stretch  # the first source's rows, which name the samples
    read: Mapping[str, pa.Array]  # each field as it was read, before its transforms
    columns: Mapping[str, tuple[pa.Array, str | None]]  # as `run_field` gives them
    chosen: Mapping[str, Array | None]  # the good rows of each split; None is all

    def batch(self, split: str, schema: pa.Schema) -> pa.RecordBatch:
        arrays = [column for column, _ in self.columns.values()]
        return self.rows(split, pa.RecordBatch.from_arrays(arrays, schema=schema))

    def rows(self, split: str, values: Any) -> Any:
        """The split's rows of a batch or a column."""
        chosen = self.chosen[split]
        return values if chosen is None else values.take(columns.from_numpy(chosen))


class UnitSamples:
    """Walk it once. It raises when its own bad rows alone are more than the spec allows."""

    def __init__(self, job: BuildJob, unit: Unit) -> None:
        self._job, self._unit, self._recipe = job, unit, job.recipe
        self.rows_read = 0
        self.missing = Counter[str]()  # the gaps filled in each field
        self.rejected: list[bytes] = []  # lines of JSON

    def __iter__(self) -> Iterator[SampleBlock]:
        try:
            for part, stretches in read_unit(self._recipe.sources, self._unit):
                self._job.lease.require_alive()
                self.rows_read += len(stretches[0])
                for name, rows in (gaps for stretch in stretches for gaps in stretch.filled):
                    self.missing[name] += len(rows)
                yield self._window(part, stretches)
        except Error:
            self._job.lease.require_alive()
            require_unchanged(self._unit.files)  # which would be the true cause
            raise
        require_unchanged(self._unit.files)

    def _window(self, part: int, stretches: Sequence[Stretch]) -> SampleBlock:
        job, recipe = self._job, self._recipe
        read = {plan.name: _cells(plan, stretches[plan.source]) for plan in recipe.all_fields}
        keys = read.pop(GROUP) if recipe.group else None
        bad_rows = [
            (n, bad_row) for n, stretch in enumerate(stretches) for bad_row in stretch.bad_rows
        ]
        results = {}
        for plan in recipe.fields:
            context = recipe.context(plan, read)
            column, unfitted = results[plan.name] = run_field(plan, context, job.states)
            if not unfitted:
                if column.type != job.schema.field(plan.name).type:
                    cause = f"its function gave {column.type}, but another type for no rows"
                    raise DataError(cause, place=f"fields.{plan.name}", remedy="Return one type")
                context.bad_rows += job.slotting.bad_rows(plan.name, column)
            bad_rows += [(plan.source, bad_row) for bad_row in context.bad_rows]
        bad = self._set_aside(bad_rows, stretches)
        return SampleBlock(part, stretches[0], read, results, self._choose(stretches[0], keys, bad))

    def _set_aside(
        self, bad_rows: list[tuple[int, BadRow]], stretches: Sequence[Stretch]
    ) -> list[int]:
        firsts = {bad_row.row: (source, bad_row) for source, bad_row in reversed(bad_rows)}
        allowed = self._recipe.spec.errors.max_rows
        for source, bad_row in (firsts[row] for row in sorted(firsts)):
            entry, row, line = stretches[source].locate(bad_row.row)
            if len(self.rejected) == allowed:
                error = bad_row_error(bad_row, entry.file.url, row, line)
                if allowed:
                    error.cause += f", and with it more than {allowed:,} rows are bad"
                error.remedy += "; or allow bad rows with [errors] max_rows"
                raise error
            place = {"file": entry.path, "line": line, "row": row + 1, "column": bad_row.column}
            what = {"text": bad_row.text[:REJECTED_TEXT_LENGTH], "reason": bad_row.cause}
            self.rejected.append(json.dumps(place | what).encode() + b"\n")
        return list(firsts)

    def _choose(
        self, lead: Stretch, keys: pa.Array | None, bad: list[int]
    ) -> dict[str, Array | None]:
        split = self._recipe.spec.split
        if split and split.ratios:
            names, places = split.names, splitting.assign(split, lead, keys)
        elif bad:
            names, places = [self._unit.split or ONLY_SPLIT], np.zeros(len(lead), np.int8)
        else:
            return {self._unit.split or ONLY_SPLIT: None}
        places[bad] = -1
        chosen = {name: np.flatnonzero(places == place) for place, name in enumerate(names)}
        return {name: rows for name, rows in chosen.items() if len(rows)}


def _cells(plan: FieldPlan, stretch: Stretch) -> pa.Array:
    if not (pattern := plan.settings.from_path):
        return stretch.batch.column(plan.name)
    texts = []
    for entry, *_ in stretch.origins:
        found = re.search(pattern, entry.name)
        if not found or found[1] is None:
            cause = f"{entry.name!r} does not match `from_path` of the field {plan.name!r}"
            raise DataError(cause, path=entry.file.url, remedy="Correct the pattern, or `paths`")
        texts.append(found[1])
    repeats = [origin.rows for origin in stretch.origins]
    return pa.array(texts, pa.string()).take(np.repeat(np.arange(len(texts)), repeats))
