"""The commands that plan, run and schedule builds."""

import dataclasses
import datetime
import time
from typing import Annotated

import typer

from tensorfmt.cli.options import Command, Json, Output, SpecPath, Variables, Workers, pairs
from tensorfmt.cli.output import print_facts, print_json, print_table, say
from tensorfmt.cli.spelling import as_flags

SHOWN_LINES = 20

# The interpreter has only computed until now, so its CPU time tells when the command began.
_STARTED = time.monotonic() - time.process_time()

Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
]
NoPrefect = Annotated[
    bool, typer.Option("--no-prefect", help="Work in this process, and record no run.")
]
Force = Annotated[
    bool,
    typer.Option(
        "--force", help="Publish despite a rollback, a newer day, or rows or ids that would move."
    ),
]
Refit = Annotated[bool, typer.Option("--refit", help="With [fit] carry, fit afresh.")]


def _print_some(rows: list[tuple[str, ...]]) -> None:
    if rows:
        print()
        print_table(rows[:SHOWN_LINES])
    if rows[SHOWN_LINES:]:
        print(f"and {len(rows) - SHOWN_LINES:,} more; --json lists all")


def plan(
    spec: SpecPath,
    output: Output = None,
    var: Variables = None,
    force: Force = False,
    refit: Refit = False,
    json: Json = False,
) -> None:
    """Say what a build would do, and why."""
    from tensorfmt.pipeline.options import BuildOptions, load_for
    from tensorfmt.pipeline.planning.forecast import forecast

    options = BuildOptions(force=force, refit=refit)
    expected = forecast(load_for(spec, output, pairs(var, "--var"), options), options)
    if json:
        return print_json(vars(expected) | {"units": [work._asdict() for work in expected.units]})
    wanted = [work for work in expected.units if work.action != "reuse"]
    facts = {
        "Version": expected.version,
        "Inputs": f"{expected.inputs:,}",
        "To do": expected.action,
    }
    if expected.units:
        facts["To do"] += f" {len(wanted):,} of {len(expected.units):,} units"
    print_table([*facts.items(), *(("Why", as_flags(reason)) for reason in expected.reasons)])
    _print_some([(work.action, work.unit, work.reason) for work in wanted])
    return _print_some([("left out", url, reason) for url, reason in expected.left_out.items()])


def build(
    spec: SpecPath,
    output: Output = None,
    workers: Workers = None,
    var: Variables = None,
    dask: Dask = None,
    no_prefect: NoPrefect = False,
    force: Force = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read a finished version back, and repair damage.")
    ] = False,
    refit: Refit = False,
    like: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Build this version again, into another --output."),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a late day.")
    ] = 0,
    json: Json = False,
) -> None:
    """Build a dataset and publish it."""
    from tensorfmt.cli.builds import build_as_flow, build_directly

    place = {"spec": spec, "output": output, "variables": pairs(var, "--var")}
    flags = {"force": force, "verify": verify, "refit": refit, "like": like, "wait": wait}
    summary = (build_directly if no_prefect else build_as_flow)(place, flags, workers, dask)
    summary = dataclasses.replace(summary, seconds=time.monotonic() - _STARTED)
    if json:
        return print_json(summary)
    facts = {name: as_flags(fact) for name, fact in summary.facts().items()}
    return print_facts(facts if summary.units else facts | {"Time": f"{summary.seconds:.1f} s"})


def _day(flag: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(flag, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)  # type: ignore[no-any-return]


def backfill(
    spec: SpecPath,
    start: Annotated[datetime.datetime, _day("--from", "The first value of {date}.")],
    end: Annotated[datetime.datetime, _day("--to", "The last value of {date}.")],
    output: Output = None,
    workers: Workers = None,
    var: Variables = None,
    dask: Dask = None,
    no_prefect: NoPrefect = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Build each day in order. An older day never replaces a newer one as current."""
    from tensorfmt.cli.builds import build_directly
    from tensorfmt.cli.running import run_flow
    from tensorfmt.pipeline.backfill import days_from, naming_day

    variables = pairs(var, "--var")
    place = {"spec": spec, "output": output, "variables": variables}
    days = days_from(start.date(), end.date(), variables)
    if no_prefect:
        summaries = []
        for day in days:
            with naming_day(day):
                dated = place | {"variables": day}
                summaries.append(build_directly(dated, {"force": force}, workers, dask))
    else:
        parameters = place | {"start": start.date(), "end": end.date(), "force": force}
        summaries = run_flow("backfill", parameters, workers, dask)
    built = {day["date"]: summary for day, summary in zip(days, summaries, strict=True)}
    if json:
        return print_json([{"date": date, **vars(summary)} for date, summary in built.items()])
    rows = [(date, each.version, f"{each.rows:,}", each.status) for date, each in built.items()]
    return print_table([("Date", "Version", "Rows", "Status"), *rows])


def serve(
    spec: SpecPath,
    cron: Annotated[str, typer.Option(metavar="'0 2 * * *'", help="When to build.")],
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The time zone of the schedule and of {date}.")
    ] = "UTC",
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The deployment's name in Prefect.")
    ] = None,
    output: Output = None,
    var: Variables = None,
    workers: Workers = None,
    on_failure: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="A shell command to run when a build fails. It can read $TENSORFMT_RUN and "
            "$TENSORFMT_ERROR.",
        ),
    ] = None,
) -> None:
    """Build on a schedule, until stopped."""
    from tensorfmt.cli.scheduling import run_schedule

    run_schedule(spec, output, pairs(var, "--var"), cron, timezone, name, workers, on_failure)


def compile() -> None:
    """Compile the kernels now, so that a fresh container's first build need not."""
    from tensorfmt.tools.compiling import compile_kernels

    compile_kernels(lambda part: say(f"Compiling for {part}"))


COMMANDS: list[Command] = [plan, build, backfill, serve, compile]
