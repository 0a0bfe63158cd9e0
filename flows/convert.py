"""Converts each file of a folder or glob, in parallel, skipping what is done."""

from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact

from tensorfmt import storage
from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.runner import PrefectRunner
from tensorfmt.pipeline.converting.job import run_job
from tensorfmt.pipeline.converting.planning import ConvertOptions
from tensorfmt.pipeline.converting.summary import facts, headline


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
    days: int = 1,
    stores: dict[str, dict[str, Any]] | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    timezone: str = "UTC",
) -> dict[str, Any]:
    """Convert each file to one of the same name in another folder, and compare the two by value.

    A file that fails stops no other. The run lists all failures, and then fails.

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
        days: How many days `{date}` takes. 2 also converts what arrived late yesterday.
        stores: For a bucket's URL, its `endpoint_url`, `profile` or credentials `block`.
        dry_run: Only say what would be converted.
        workers: How many tasks to run at a time. The default is one for each core.
        timezone: Where the scheduled time is turned into `{date}`.
    """
    options = ConvertOptions(target_format, source_format, read, write, columns, cast)
    runner = PrefectRunner(workers)
    with storage.using(stores):
        summary = run_job(
            str(source),
            str(target),
            options,
            runner,
            variables=with_date(variables, timezone),
            days=days,
            overwrite=overwrite,
            dry_run=dry_run,
        )
    runner.finish()
    result = summary.plain()
    for note in summary.notes:
        get_run_logger().info("%s", note)
    notes = {"Note": "; ".join(summary.notes)} if summary.notes else {}
    show_summary("tensorfmt-convert", "Conversion", {"Target": target, **facts(result), **notes})
    if summary.failures:
        create_table_artifact(result["failures"], "tensorfmt-convert-failures", headline(result))
    summary.require_success()
    return result
