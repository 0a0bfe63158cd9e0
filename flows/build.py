"""The flows that build: one dataset, or one for each of a range of days."""

import dataclasses
import datetime
import logging
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from prefect.context import FlowRunContext
from prefect.runtime import deployment

from tensorfmt import storage
from tensorfmt.errors import CheckError
from tensorfmt.flows.alerts import announce
from tensorfmt.flows.artifacts import show_summary, show_table
from tensorfmt.flows.base import data_flow, scheduled_time, short_name, without_data
from tensorfmt.flows.runner import PrefectRunner
from tensorfmt.pipeline.backfill import days_from, naming_day
from tensorfmt.pipeline.options import BuildOptions, load_for
from tensorfmt.pipeline.planning.plan import Draft
from tensorfmt.pipeline.stages import run_build
from tensorfmt.pipeline.summary import Summary
from tensorfmt.spec.loading import LoadedSpec, load_spec
from tensorfmt.tasks.base import log
from tensorfmt.versions.drift import FieldDrift


class Prepared(NamedTuple):
    """What the command worked out while Prefect was starting, so that the flow need not."""

    loaded: LoadedSpec
    draft: Draft | Summary
    logged: Sequence[logging.LogRecord]


prepared: ContextVar[Prepared | None] = ContextVar("prepared", default=None)


def _prepared_ahead() -> Prepared | None:
    """A flow's function is pickled with the globals that it names, and a ContextVar cannot be."""
    return prepared.get()


def _prepare(ahead: Prepared) -> Draft | Summary:
    """List the inputs, and plan the work."""
    for record in ahead.logged:
        log.handle(record)
    return ahead.draft


def _build_name(given: dict[str, Any]) -> str:
    now, ahead = scheduled_time(given["timezone"]), prepared.get()
    place = without_data(given["spec"]), given["output"], given["variables"]
    loaded = ahead.loaded if ahead else load_spec(*place, now)
    day = (given["variables"] or {}).get("date", now.date())
    return f"{short_name(loaded.output)} {day}"


@partial(data_flow, run_name=_build_name)
def build_dataset(
    spec: str | Path | dict[str, Any],
    output: str | Path | None = None,
    variables: dict[str, str] | None = None,
    force: bool = False,
    verify: bool = False,
    workers: int | None = None,
    refit: bool = False,
    like: str | Path | None = None,
    wait: float | None = None,
    timezone: str = "UTC",
    stores: dict[str, dict[str, Any]] | None = None,
) -> Summary:
    """Build a dataset from a spec and publish it.

    Args:
        spec: The spec's path or URL, or the spec itself.
        output: Replaces the spec's `output`.
        variables: Values for `{name}` in paths. `{date}` is the run's scheduled day.
        force: Publish despite a rollback, a newer day, or rows or ids that would move.
        verify: Read a finished version's files even if nothing seems to have touched them.
        workers: How many units to build at a time. The default is one for each core.
        refit: With `[fit] carry`, fit afresh.
        like: A version to build again from its recorded inputs, variables and fitted state.
        wait: Seconds to wait for a late day. A deployment's default is the spec's `[window] wait`.
        timezone: The zone in which `{date}` is counted.
        stores: Settings of their own for some buckets, as in a spec's `[stores]`.
    """
    if wait is None and not deployment.id:
        wait = 0
    options = BuildOptions(force, verify, refit, None if like is None else str(like), wait)
    with storage.using(stores):
        ahead, now = _prepared_ahead(), scheduled_time(timezone)
        loaded = ahead.loaded if ahead else load_for(spec, output, variables, options, now)
        return _build(loaded, options, PrefectRunner(workers), ahead)


def _build(
    loaded: LoadedSpec, options: BuildOptions, runner: PrefectRunner, ahead: Prepared | None
) -> Summary:
    name = short_name(loaded.output)
    try:
        draft = runner.call(_prepare, ahead) if ahead else None
        summary = draft if isinstance(draft, Summary) else run_build(loaded, runner, options, draft)
    except CheckError as failure:
        announce("check failed", loaded.output, name, {"message": str(failure)})
        raise
    announce(summary.status, loaded.output, name, dataclasses.asdict(summary))
    log.info("%s", "\n".join(f"{key}: {fact}" for key, fact in summary.facts().items()))
    runner.finish()
    show_summary("tensorfmt-build", "Build", summary.facts())
    show_table("tensorfmt-drift", "Drift", [_drift_row(field) for field in summary.drift])
    return summary


def _drift_row(drift: FieldDrift) -> dict[str, str]:
    def rates(before: float | None, after: float | None) -> str:
        return "" if after is None else f"{before or 0:.1%} to {after:.1%}"

    return {
        "Field": drift.field,
        "Change": f"{drift.change:.2f}",
        "Distance": f"{drift.distance:.2f}",
        "Missing": rates(drift.missing_before, drift.missing_after),
        "Unknown": rates(drift.unknown_before, drift.unknown_after),
        "Note": drift.note,
    }


def _backfill_name(given: dict[str, Any]) -> str:
    variables = {**(given["variables"] or {}), "date": str(given["start"])}
    output = load_spec(without_data(given["spec"]), given["output"], variables).output
    return f"{short_name(output)} {given['start']} to {given['end']}"


@partial(data_flow, run_name=_backfill_name)
def backfill(
    spec: str | Path | dict[str, Any],
    start: datetime.date,
    end: datetime.date,
    output: str | Path | None = None,
    variables: dict[str, str] | None = None,
    workers: int | None = None,
    force: bool = False,
    stores: dict[str, dict[str, Any]] | None = None,
) -> list[Summary]:
    """Build each day in order, as a subflow. The first day that fails ends the run.

    Args:
        spec: The spec's path or URL, or the spec itself.
        start: The first value of `{date}`.
        end: The last value of `{date}`.
        output: Replaces the spec's `output`.
        variables: Values for the other `{name}` in paths.
        workers: How many units to build at a time. The default is one for each core.
        force: Publish despite a rollback, a newer day, or rows or ids that would move.
        stores: Settings of their own for some buckets, as in a spec's `[stores]`.
    """
    context = FlowRunContext.get()
    assert context and context.flow
    build = build_dataset.with_options(task_runner=context.flow.task_runner)
    summaries: list[Summary] = []
    for dated in days_from(start, end, variables):
        settings = {"workers": workers, "wait": 0, "stores": stores}
        with naming_day(dated):
            summaries.append(build(spec, output, dated, force, **settings, wait_for=summaries[-1:]))
        log.info("%s: %s", dated["date"], summaries[-1].status)
    return summaries
