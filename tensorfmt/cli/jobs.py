"""The command that converts a folder of files, each to one of its own."""

from typing import Annotated, Any

import typer

from tensorfmt.cli import options
from tensorfmt.cli.building import Dask, NoPrefect
from tensorfmt.cli.options import Command, casts, format_options, pairs
from tensorfmt.cli.output import print_facts, print_json, print_table, say
from tensorfmt.cli.spelling import as_flags
from tensorfmt.cli.stores import StoresFile, stores_in
from tensorfmt.errors import Error

SHOWN_FILES = 20


def convert_files(
    src: Annotated[str, typer.Argument(metavar="SRC", help="A folder or a glob.")],
    dst: Annotated[str, typer.Argument(metavar="DST", help="The folder to write to.")],
    target_format: Annotated[
        str, typer.Option("--to", metavar="FORMAT", help="The format to write.")
    ],
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    write: options.WriteOptions = None,
    column: options.Columns = None,
    cast: options.Casts = None,
    overwrite: options.Overwrite = False,
    var: options.Variables = None,
    days: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many days {date} takes, up to its own.")
    ] = 1,
    stores: StoresFile = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be converted, and write nothing.")
    ] = False,
    workers: options.Workers = None,
    dask: Dask = None,
    no_prefect: NoPrefect = False,
    json: options.Json = False,
) -> None:
    """Convert each new or changed file of a folder, and verify it."""
    from tensorfmt import storage
    from tensorfmt.cli.running import direct_runner, run_flow
    from tensorfmt.pipeline.converting.job import run_job
    from tensorfmt.pipeline.converting.planning import ConvertOptions

    how = ConvertOptions(
        target_format,
        source_format,
        format_options(read, "--read", dtype=dtype, shape=shape, header=header) or None,
        format_options(write, "--write") or None,
        column or None,
        casts(cast),
    )
    how.check()
    given: dict[str, Any] = {"source": src, "target": dst, "overwrite": overwrite, "days": days}
    given["variables"], settings = pairs(var, "--var"), stores_in(stores)
    status = 0
    try:
        if no_prefect or dry_run:
            with (
                storage.using(settings),
                direct_runner(workers, None if dry_run else dask) as runner,
            ):
                summary = run_job(options=how, runner=runner, dry_run=dry_run, **given)
            summary.require_success()
            result = summary.plain()
        else:
            parameters = given | how._asdict() | {"stores": settings}
            result = run_flow("convert_files", parameters, workers, dask)
    except Error as failure:
        if not hasattr(failure, "result"):  # the job did not come to its end
            raise
        result, status = failure.result, failure.exit_status
    _report(result, json)
    raise typer.Exit(status)


def _report(result: dict[str, Any], json: bool) -> None:
    from tensorfmt.pipeline.converting.summary import facts, headline

    for failure in result["failures"]:
        failure["reason"] = as_flags(failure["reason"])
    if json:
        print_json(result)
    else:
        print_facts(facts(result))
        listed = [
            (e["source"], f"-> {e['target']}", e["reason"]) for e in result.get("to_convert", ())
        ]
        listed += [(each["source"], "left out", each["reason"]) for each in result["left_out"]]
        if listed:
            print()
            print_table(listed[:SHOWN_FILES])
        if listed[SHOWN_FILES:]:
            print(f"and {len(listed) - SHOWN_FILES:,} more; --json lists all")
    for note in result["notes"]:
        say(f"note: {as_flags(note)}.")
    for failure in result["failures"]:
        say(f"failed: {failure['source']}: {failure['reason']}")
    if result["failures"]:
        say(f"error: {headline(result)}.")


COMMANDS: list[Command] = [convert_files]
