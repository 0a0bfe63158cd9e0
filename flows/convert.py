"""Converts each file of a folder or glob, in parallel, skipping what is done."""

from collections import Counter
from pathlib import Path
from typing import Any

from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.stages import Stages
from tensorfmt.pipeline import converting
from tensorfmt.spec.loading import fill


@data_flow
def convert_files(
    source: str | Path,
    target: str | Path,
    target_format: str,
    source_format: str | None = None,
    read: dict[str, Any] | None = None,
    write: dict[str, Any] | None = None,
    columns: list[str | int] | None = None,
    cast: str | dict[str, str] | None = None,
    overwrite: bool = False,
    variables: dict[str, str] | None = None,
) -> dict[str, int]:
    """Convert each file to one of the same name in another folder.

    Args:
        source: A folder or a glob.
        target: The folder to write to.
        target_format: The format to write.
        source_format: The format to read, if the files' names do not tell it.
        read: Options of the source format.
        write: Options of the target format.
        columns: The columns to keep.
        cast: A dtype for all columns or for some: the consent to round.
        overwrite: Replace files that this flow did not write.
        variables: Values for `{name}` in paths. `{date}` is the run's scheduled day.
    """
    source, target = (fill(str(path), with_date(variables)) for path in (source, target))
    how = converting.ConvertOptions(target_format, source_format, read, write, columns, cast)
    shares = converting.plan(source, target, how, overwrite)
    stages, totals = Stages(), Counter(converted=0, skipped=0, rows=0, bytes=0)
    for counts in stages.map("Converting", converting.convert_some, None, shares):
        totals.update(counts)
    stages.finish()
    facts = {name.capitalize(): f"{count:,}" for name, count in totals.items()}
    show_summary("tensorfmt-convert", "Conversion", {"Target": target, **facts})
    return dict(totals)
