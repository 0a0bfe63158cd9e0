"""Loads a build's lookups, counts their matches, and stores them with the version."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns.bad_rows import bad_row_error
from tensorfmt.digests import key_of
from tensorfmt.errors import DataError, excerpt
from tensorfmt.limits import MAX_LOOKUP_BYTES
from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.inputs import require_unchanged
from tensorfmt.pipeline.samples.source_rows import Origin, SourceRows, join
from tensorfmt.spec.lookups import LookupFiles, LookupPlan, LookupTable, entry_name
from tensorfmt.spec.recipe import Recipe
from tensorfmt.versions.fitted import to_bytes
from tensorfmt.versions.manifest import Entry

LOOKED_UP = "looked up"  # among a unit's counts, beside each lookup's matches under its entry name

_loading = threading.Lock()
_loaded: dict[str, LookupTable] = {}  # those of the last build that had any


def tables_of(recipe: Recipe) -> dict[int, LookupTable]:
    """Read once in a process, however many units and threads ask."""
    if not (recipe.rows and recipe.lookups):
        return {}
    pairs = zip(recipe.rows.lookups, recipe.lookups, strict=True)
    wanted = [(key_of(plan.model_dump(), files.key), plan, files) for plan, files in pairs]
    with _loading:
        for stale in _loaded.keys() - {key for key, _, _ in wanted}:
            del _loaded[stale]
        for key, plan, files in wanted:
            if key not in _loaded:
                _loaded[key] = _load(plan, files)
        return {number: _loaded[key] for number, (key, _, _) in enumerate(wanted)}


def _load(plan: LookupPlan, lookup: LookupFiles) -> LookupTable:
    files = [entry.file for entry in lookup.files]
    _require_small(sum(file.size for file in files), files[0].url)
    try:
        rows = _read(plan, lookup)
    finally:
        require_unchanged(files)
    if any(rows.batch[key].null_count for key in plan.on):  # a gap matches nothing
        rows = rows.filter(np.all([columns.to_numpy(rows.batch[k].is_valid()) for k in plan.on], 0))
    table = LookupTable(plan, rows.batch)
    if repeat := table.first_repeat():
        (entry, row, line), (first, first_row, first_line) = map(rows.locate, repeat)
        key = ", ".join(excerpt(str(rows.batch[name][repeat[0]])) for name in plan.on)
        earlier = f"line {first_line}" if first_line else f"row {first_row + 1}"
        raise DataError(
            f"the key {key} is also in {earlier}" + (f" of {first.path}" if first != entry else ""),
            path=entry.file.url,
            place=f"line {line}" if line else f"row {row + 1}",
            remedy="Keep one row for each key, or add the columns that tell them apart to `on`",
        )
    return table


def _read(plan: LookupPlan, lookup: LookupFiles) -> SourceRows:
    parts, size = list[SourceRows](), 0
    for entry in lookup.files:
        reader, row = lookup.opener.open(storage.Input(entry.file), entry.name), 0
        for block in reader.pick(plan.picks) if reader.column_names() else ():
            origin = Origin(entry, row, len(block.batch), block.lines)  # type: ignore[arg-type]
            parts.append(SourceRows(block.batch, (), [origin], ()))
            if block.bad_rows:
                _, number, line = parts[-1].locate(min(block.bad_rows).row)
                raise bad_row_error(min(block.bad_rows), entry.file.url, number, line)
            if block.batch.schema != parts[0].batch.schema:
                cause = "its columns have other types than those of the lookup's first file"
                raise DataError(cause, path=entry.file.url, remedy="Store them alike")
            row, size = row + len(block.batch), size + block.batch.nbytes
            _require_small(size, entry.file.url)
    if not sum(map(len, parts)):
        raise DataError("it holds no rows", path=lookup.files[0].file.url, remedy="Check the path")
    return join(parts)


def _require_small(size: int, url: str) -> None:
    if size > MAX_LOOKUP_BYTES:
        cause = f"a lookup is held in memory, and takes at most {MAX_LOOKUP_BYTES >> 20:,} MiB"
        raise DataError(cause, path=url, remedy="Join it in a task before the build")


def match_rates(recipe: Recipe, counts: Mapping[str, int]) -> list[dict[str, Any]]:
    """For the manifest, from the counts of all units. A lookup that matches nothing is an error."""
    rates, rows = [], counts.get(LOOKED_UP, 0)
    for number, lookup in enumerate(recipe.spec.lookup or ()):
        if rows and not counts.get(entry_name(number)):
            raise DataError(
                f"none of the {rows:,} rows has one of its keys",
                path=recipe.lookups[number].files[0].file.url,
                place=f"lookup[{number + 1}]",
                remedy=f"Check that {' and '.join(lookup.on)} is spelled alike on both sides. "
                "To match 7 with 7.0, add a field that reads the key with a number's `dtype`",
            )
        name = lookup.name or ", ".join(lookup.paths)
        rates.append({"name": name, "rows": rows, "matched": counts.get(entry_name(number), 0)})
    return rates


def store_lookups(job: BuildJob) -> dict[str, Entry]:
    """For the manifest's ``fitted``: the keys and the used columns, which serving needs."""
    entries = {}
    for number, table in tables_of(job.recipe).items():
        part = 2 * len(job.recipe.fitted_steps) + number  # after the states and their counts
        content = to_bytes(pa.Table.from_batches([table.rows]))
        stored = job.store("fitted", "", part, len(table.rows), content)
        entries[entry_name(number)] = stored.entry
    return entries
