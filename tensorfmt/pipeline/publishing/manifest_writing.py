"""Puts the manifest together from the results of a build's units."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import metadata

import pyarrow as pa

from tensorfmt.digests import strict_json
from tensorfmt.errors import DataError
from tensorfmt.formats.schema import to_json
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.planning.function_files import for_manifest
from tensorfmt.pipeline.planning.inventory import LIBRARIES
from tensorfmt.pipeline.planning.plan import Plan
from tensorfmt.pipeline.samples.joining import FILTERED
from tensorfmt.pipeline.samples.lookups import match_rates, store_lookups
from tensorfmt.spec.recipe import sql_library
from tensorfmt.versions.layout import part_path
from tensorfmt.versions.manifest import Manifest, SplitFiles, UnitEntry, WindowEntry, read_entry


def require_few_rejected(job: BuildJob, all_files: Sequence[PartFile]) -> None:
    files = [file for file in all_files if file.kind == "rejected"]
    count, allowed = sum(file.rows for file in files), job.recipe.spec.errors.max_rows
    if count > allowed:
        first = json.loads(read_entry(job.folder, files[0].entry).splitlines()[0])
        raise DataError(
            f"{first['reason']}; {count:,} rows are bad, and {allowed:,} are allowed",
            path=first["file"],
            place=f"line {first['line']}" if first["line"] else f"row {first['row']}",
            remedy="Correct them, or raise [errors] max_rows",
        )


def manifest_of(job: BuildJob, plan: Plan, results: Sequence[UnitResult]) -> Manifest:
    inventory, loaded = plan.inventory, plan.inventory.loaded
    files: list[PartFile] = [file for result in results for file in result.files]
    assert all(file.checked for file in files)
    counts = sum((Counter(result.counts) for result in results), Counter[str]())
    rates = match_rates(job.recipe, counts)
    splits = {}
    for name in job.recipe.spec.split_names:
        own = [file for file in files if file.split == name]
        records, index, batches = (
            [file.entry for file in own if file.kind in kinds]
            for kinds in (["records"], ["index"], ["slots", "multislot"])
        )
        if not records:
            remedy = "Check the inputs" + (" and [split]" if job.recipe.spec.split else "")
            remedy += f"; {counts[FILTERED]:,} rows were filtered out" if counts[FILTERED] else ""
            raise DataError(
                f"the split {name!r} has no rows", path=inventory.loaded.url, remedy=remedy
            )
        rows = sum(entry.rows for entry in records)
        splits[name] = SplitFiles(rows=rows, records=records, index=index, batches=batches)
    rejected = [file.entry for file in files if file.kind == "rejected"]
    parent = inventory.parent.manifest.version if inventory.parent else None
    window = None
    if periods := loaded.periods:
        read = {entry.period for entry in inventory.sources[0]}
        absent = [period for period in periods if period not in read]
        window = WindowEntry(first=periods[0], last=periods[-1], absent=absent)
    function_files = for_manifest(job.recipe.code, job.ledger, inventory.version)
    manifest = Manifest(
        version=inventory.version,
        schema=to_json(job.schema),
        rows_read=sum(result.rows_read for result in results),
        rows_written=sum(split.rows for split in splits.values()),
        rows_rejected=sum(entry.rows for entry in rejected),
        rows_filtered=counts[FILTERED],
        lookups=rates,
        missing={n: sum(result.missing.get(n, 0) for result in results) for n in job.schema.names},
        splits=splits,
        rejected=rejected,
        fitted=dict(sorted({**job.fitted, **store_lookups(job)}.items())),
        spec=strict_json(job.recipe.spec.resolved()),
        recipe=strict_json(job.recipe.described | function_files),
        inputs=inventory.entries(),
        key=inventory.key,
        recipe_key=job.recipe.fingerprint,
        parent=inventory.original.manifest.parent if inventory.original else parent,
        variables=dict(loaded.variables),
        date=loaded.date,
        window=window,
        libraries={
            "tensorfmt": metadata.version("tensorfmt"),
            **LIBRARIES,
            **sql_library(loaded.spec),
            "pyarrow": pa.__version__,
        },
        summaries=[file.entry for file in files if file.kind == "summary"],
        units=list(_unit_entries(plan)),
        tallies=list(plan.tallies),
        departed=list(plan.departed),
    )
    if (
        lost := manifest.rows_read
        - manifest.rows_written
        - manifest.rows_rejected
        - counts[FILTERED]
    ):
        cause = f"{lost:,} of the rows read are not written, rejected or filtered"
        raise DataError(
            cause, path=job.folder, remedy=f"Delete {inventory.layout.work()} and build again"
        )
    return manifest


def _unit_entries(plan: Plan) -> Iterator[UnitEntry]:
    inputs = (entry for files in plan.inventory.sources for entry in files)
    positions = {entry.path: position for position, entry in enumerate(inputs)}
    for unit in plan.units:
        yield UnitEntry(
            key=unit.key,
            split=unit.split,
            period=unit.period,
            inputs=sorted({positions[span.input.path] for span in unit.spans}),
            summary=part_path("summary", unit.split or "", unit.part),
            state=unit.state.key if unit.state else None,
            ids=dict(unit.state.ids) if unit.state else {},
        )
