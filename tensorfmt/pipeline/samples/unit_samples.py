"""A unit's rows as samples: fields transformed, bad rows set aside, splits assigned."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.errors import DataError, Error
from tensorfmt.parallel import cached, cores
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.function_files import note_files
from tensorfmt.pipeline.planning.inputs import InputFile, require_unchanged
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.samples import lookups, splitting
from tensorfmt.pipeline.samples.joining import FILTERED, JoinedRows
from tensorfmt.pipeline.samples.rows import read_unit
from tensorfmt.pipeline.samples.source_rows import SourceRows
from tensorfmt.spec.field_plan import FieldPlan, run_field
from tensorfmt.spec.framing import Framer
from tensorfmt.spec.keys import key_text
from tensorfmt.spec.source_plan import SourcePlan
from tensorfmt.spec.split import ONLY_SPLIT

REJECTED_TEXT_LENGTH = 1000
QUERY_BYTES = 8 << 20  # DuckDB takes over a millisecond to start on a block, however small

_BadRows = list[tuple[int, BadRow]]  # each with the number of the source that is blamed
_Results = Mapping[str, tuple[pa.Array, str | None]]


@dataclass(frozen=True)
class SampleBlock:
    part: int
    lead: SourceRows  # the first source's rows, which name the samples
    read: Mapping[str, pa.Array]  # each field as it was read; empty for frames
    columns: _Results  # as `run_field` gives them
    chosen: Mapping[str, Array | None]  # the good rows of each split; None is all

    def batch(self, split: str, schema: pa.Schema) -> pa.RecordBatch:
        arrays = [column for column, _ in self.columns.values()]
        return self.rows(split, pa.RecordBatch.from_arrays(arrays, schema=schema))

    def rows(self, split: str, values: Any) -> Any:
        """The split's rows of a batch or a column."""
        chosen = self.chosen[split]
        return values if chosen is None else values.take(columns.from_numpy(chosen))


class UnitSamples:
    """Walk it once. It raises when its own bad rows alone are more than the spec allows.

    A ``preview`` needs no lease and writes nothing. ``on_rows`` is shown each block before it is
    cut into frames.
    """

    def __init__(
        self,
        job: BuildJob,
        unit: Unit,
        preview: bool = False,
        on_rows: Callable[[SampleBlock], None] = lambda block: None,
    ) -> None:
        self._on_rows = on_rows
        self._job, self._unit, self._recipe, self._preview = job, unit, job.recipe, preview
        self.missing = Counter[str]()  # the gaps filled in each field
        self.counts = Counter[str]()  # the rows filtered out, and those that lookups matched
        self.rejected: list[bytes] = []  # lines of JSON
        self._samples = 0
        split = self._recipe.spec.split
        self._splits = split.names if split and unit.split is None else [unit.split or ONLY_SPLIT]

    @property
    def rows_read(self) -> int:
        """With `frames`, the frames count in place of the rows that they are cut from."""
        return self._samples + len(self.rejected) + self.counts[FILTERED]

    def __iter__(self) -> Iterator[SampleBlock]:
        # Until all steps are fitted, the samples are only observed, and are left uncut.
        framer = self._recipe.framer(self._job.states) if self._job.is_fitted else None
        try:
            self._lookups = lookups.tables_of(self._recipe)
            for part, sources in read_unit(self._sources(), self._unit):
                self._require_lease()
                self.counts[FILTERED] += sources[0].empty_rows
                if len(sources[0]):
                    yield from self._blocks(part, sources, framer)
        except Error:
            self._require_lease()
            require_unchanged(self._unit.files)  # which would be the true cause
            raise
        self.counts[FILTERED] += framer.rows_in_no_frame if framer else 0
        require_unchanged(self._unit.files)

    def _sources(self) -> Sequence[SourcePlan]:
        """Many fields, or queries, take larger blocks; but not to fit, where sums would show it."""
        job, recipe = self._job, self._recipe
        encodes = job.is_fitted and not self._preview
        queried = QUERY_BYTES if recipe.rows and recipe.rows.derived else 0
        least = max(columns.wide_step_bytes(len(recipe.fields)), queried) if encodes else 0
        return [
            replace(
                source,
                least_batch_bytes=max(source.least_batch_bytes or 0, least),
                threads=min(job.threads, cores()),
            )
            for source in recipe.sources
        ]

    def _require_lease(self) -> None:
        if not self._preview:
            self._job.lease.require_alive()

    def _blocks(
        self, part: int, sources: Sequence[SourceRows], framer: Framer | None
    ) -> Iterator[SampleBlock]:
        sources, read, bad_rows = self._read(sources)
        if not len(lead := sources[0]):
            return
        keys = self._split_keys(read)
        results = self._transform(read, bad_rows)
        values = {name: column for name, (column, _) in results.items()}
        if framer:
            bad_rows += [(0, bad_row) for bad_row in framer.bad_rows(values)]
        places, hashes = self._places(lead, keys, bad_rows)
        places[self._set_aside(bad_rows, sources)] = -1
        self._on_rows(block := SampleBlock(part, lead, read, results, self._choose(places)))
        if not framer:
            self._samples += int(np.count_nonzero(places >= 0))
            yield block
            return
        files = lead.by_file(id)
        series = np.stack([files, places.astype(np.uint64), hashes], axis=1)
        for cut in framer.cut(values, np.flatnonzero(places >= 0), series, lead.row_numbers()):
            framed = {name: (column, None) for name, column in cut.columns.items()}
            self._samples += len(cut.rows)
            origins = lead.of_frames(cut.rows, cut.numbers)
            yield SampleBlock(part, origins, {}, framed, self._choose(places[cut.rows]))

    def _read(
        self, sources: Sequence[SourceRows]
    ) -> tuple[Sequence[SourceRows], dict[str, pa.Array], _BadRows]:
        """The rows that pass the filter, and in them each field and each split key as read."""
        recipe, added, late = self._recipe, None, list[BadRow]()
        plans = [*recipe.fields, *(key.plan for key in recipe.split_keys)]
        if recipe.rows:
            joined = JoinedRows(
                recipe.rows, self._lookups, sources, recipe.spec.errors.max_rows + 1
            )
            sources = joined.sources
            self.counts.update(joined.counts)
            added, late = joined.pick([plan for plan in plans if plan.added])
        filled = [gaps for source in sources for gaps in source.filled]
        for name, rows in (*filled, *(added.filled.items() if added else ())):
            self.missing[name] += len(rows)
        read = {
            plan.name: added.batch[plan.name]
            if added and plan.added
            else cells_of(plan, sources[plan.source])
            for plan in plans
        }
        bad_rows = [(n, bad_row) for n, source in enumerate(sources) for bad_row in source.bad_rows]
        return sources, read, bad_rows + [(0, bad_row) for bad_row in late]

    def _split_keys(self, read: dict[str, pa.Array]) -> pa.Array | None:
        """Takes them out of ``read``."""
        if not (keys := self._recipe.split_keys):
            return None
        return key_text([read.pop(key.plan.name) for key in keys], [key.as_number for key in keys])

    def _transform(self, read: Mapping[str, pa.Array], bad_rows: _BadRows) -> _Results:
        job, results = self._job, {}
        for plan in self._recipe.fields:
            context = self._recipe.context(plan, read)
            column, unfitted = results[plan.name] = run_field(plan, context, job.states)
            if not unfitted:
                if column.type != self._types[plan.name]:
                    cause = f"its function gave {column.type}, but another type for no rows"
                    raise DataError(cause, place=f"fields.{plan.name}", remedy="Return one type")
                context.bad_rows += job.slotting.bad_rows(plan.name, column)
            bad_rows += [(plan.source, bad_row) for bad_row in context.bad_rows]
        if not self._preview:
            note_files(self._recipe.code, job.ledger)
        return results

    @cached
    def _types(self) -> dict[str, pa.DataType]:
        """Of the fields, before any are cut into frames."""
        if not any(plan.frames for plan in self._recipe.fields):
            return {field.name: field.type for field in self._job.schema}
        return {name: c.type for name, (c, _) in self._recipe.run_empty(self._job.states).items()}

    def _places(
        self, lead: SourceRows, keys: pa.Array | None, bad_rows: _BadRows
    ) -> tuple[Array, Array]:
        """Each row's position among the splits, and the hash that decided it."""
        split, no_hashes = self._recipe.spec.split, np.zeros(len(lead), np.uint64)
        if split and split.ratios:
            hashes = splitting.row_hashes(split, lead, keys, self._splits_whole_files)
            return splitting.by_ratios(split, hashes), hashes
        if split and keys is not None:
            places, unknown = splitting.by_column(split, keys, self._recipe.split_keys[0].column)
            bad_rows += [(0, bad_row) for bad_row in unknown]
            return places, no_hashes
        return np.zeros(len(lead), np.int8), no_hashes

    @cached
    def _splits_whole_files(self) -> bool:
        """Frames of a table share rows, so that they must not be split up."""
        if not self._recipe.needs_whole_files:
            return False
        framer = self._recipe.framer(self._recipe.blank_states())
        return bool(framer and not framer.within_rows)

    def _set_aside(self, bad_rows: _BadRows, sources: Sequence[SourceRows]) -> list[int]:
        firsts = {bad_row.row: (source, bad_row) for source, bad_row in reversed(bad_rows)}
        allowed = self._recipe.spec.errors.max_rows
        for source, bad_row in (firsts[row] for row in sorted(firsts)):
            entry, row, line = sources[source].locate(bad_row.row)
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

    def _choose(self, places: Array) -> dict[str, Array | None]:
        if len(self._splits) == 1 and places.min() == 0:
            return {self._splits[0]: None}
        chosen = {name: np.flatnonzero(places == place) for place, name in enumerate(self._splits)}
        return {name: rows for name, rows in chosen.items() if len(rows)}


def cells_of(plan: FieldPlan, rows: SourceRows) -> pa.Array:
    if not plan.settings.from_path:
        return rows.batch.column(plan.name)
    return rows.text_by_file(lambda entry: text_in_path(plan, entry))


def text_in_path(plan: FieldPlan, entry: InputFile) -> str:
    found = re.search(plan.settings.from_path or "", entry.name)
    if not found or found[1] is None:
        cause = f"{entry.name!r} does not match `from_path` of the field {plan.name!r}"
        raise DataError(cause, path=entry.file.url, remedy="Correct the pattern, `paths` or `root`")
    return found[1]
