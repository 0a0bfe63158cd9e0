"""The commands that take a spec."""

from typing import Annotated

import typer

from tensorfmt.cli.options import (
    Command,
    Json,
    Output,
    SpecPath,
    Variables,
    Workers,
    pairs,
)
from tensorfmt.cli.output import print_facts, print_json, print_table

SHOWN_UNITS = 20


def plan(spec: SpecPath, output: Output = None, var: Variables = None, json: Json = False) -> None:
    """Say what a build would do, and why."""
    from tensorfmt.pipeline.forecast import forecast
    from tensorfmt.spec.loading import load_spec

    expected = forecast(load_spec(spec, output, pairs(var, "--var")))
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
    print_table([*facts.items(), *(("Why", reason) for reason in expected.reasons)])
    if wanted:
        print()
        print_table((work.action, work.unit, work.reason) for work in wanted[:SHOWN_UNITS])
    if wanted[SHOWN_UNITS:]:
        print(f"and {len(wanted) - SHOWN_UNITS:,} more; --json lists all")
    return None


def build(
    spec: SpecPath,
    output: Output = None,
    workers: Workers = None,
    var: Variables = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
    ] = None,
    no_prefect: Annotated[
        bool, typer.Option("--no-prefect", help="Build in this process, and record no run.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Publish even a version that was rolled back.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Read a finished version back, and repair damage.")
    ] = False,
    json: Json = False,
) -> None:
    """Build a dataset and publish it."""
    from tensorfmt.cli.running import run_build
    from tensorfmt.pipeline.options import BuildOptions

    options = BuildOptions(force, verify)
    summary = run_build(spec, output, pairs(var, "--var"), options, workers, dask, no_prefect)
    print_json(summary) if json else print_facts(summary.facts())


def serve(
    spec: SpecPath,
    cron: Annotated[str, typer.Option(metavar="'0 2 * * *'", help="When to build.")],
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The schedule's time zone.")
    ] = "UTC",
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The deployment's name in Prefect.")
    ] = None,
    output: Output = None,
    var: Variables = None,
) -> None:
    """Build on a schedule, until stopped."""
    from tensorfmt.cli.running import run_schedule

    run_schedule(spec, output, pairs(var, "--var"), cron, timezone, name)


COMMANDS: list[Command] = [plan, build, serve]
