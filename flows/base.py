"""What the flows share: a server, a name, a day, and a way to be cancelled."""

import datetime
import functools
import inspect
import json
import sys
import zoneinfo
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow, get_client
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from tensorfmt import storage
from tensorfmt.errors import Error, UsageError
from tensorfmt.flows.alerts import run_failure_command
from tensorfmt.flows.server import server
from tensorfmt.pipeline.runner import cancellation_check
from tensorfmt.spec.loading import check_spec
from tensorfmt.spec.variables import fill
from tensorfmt.tasks.base import log

P = ParamSpec("P")
R = TypeVar("R")

_AT_ONCE = datetime.timedelta(minutes=1)


class DataFlow(Flow[P, R]):
    """Starts a server when it is called without one, and lets no credential into a parameter."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        with server():
            return super().__call__(*args, **options)

    def with_options(self, **options: Any) -> "DataFlow[P, R]":
        changed: Any = super().with_options(**options)
        changed.__class__ = DataFlow
        return changed  # type: ignore[no-any-return]

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        if "spec" in parameters:
            parameters = parameters | {"spec": without_data(parameters["spec"])}
        refuse_credentials(parameters)
        with suppress(TypeError, ValueError):  # Prefect's own way imports FastAPI, which is slow
            return dict(json.loads(json.dumps(parameters, allow_nan=False)))
        return super().serialize_parameters(parameters)


def without_data(spec: Any) -> Any:
    """A spec with a stand-in for each table in memory, which is neither read nor stored."""
    if not isinstance(spec, Mapping):
        return spec

    def stand_in(table: Any) -> Any:
        if isinstance(table, list | tuple):
            return list(map(stand_in, table))
        if not isinstance(table, Mapping) or "data" not in table:
            return table
        others = {key: value for key, value in table.items() if key != "data"}
        return others | {"paths": "<data>", "format": "arrow"}

    return {**spec, **{key: stand_in(spec[key]) for key in ("source", "lookup") if key in spec}}


def refuse_credentials(parameters: Mapping[str, Any]) -> None:
    """Prefect stores parameters as clear text before the flow has looked at them."""
    if isinstance(parameters.get("spec"), Mapping):
        check_spec(parameters["spec"])
    storage.check_stores(parameters.get("stores"))
    pending = list(parameters.values())
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping | list | tuple):
            pending += value.values() if isinstance(value, Mapping) else value
        elif isinstance(value, str):
            storage.normalize(value)


class _CancelAsked(Exception):
    """Unwinds a flow that someone has cancelled."""


@contextmanager
def _watching_for_cancel() -> Iterator[None]:
    """Prefect stops only the runs that a worker started, so a run also watches its own state."""
    context, check_outer_flow = FlowRunContext.get(), cancellation_check.get()
    assert context and context.flow_run
    client, run_id = context.client, context.flow_run.id

    def check() -> None:
        check_outer_flow()
        with suppress(httpx.HTTPError):  # a server that is restarting need not stop the work
            try:
                state: Any = client.read_flow_run(run_id).state  # type: ignore[union-attr]
            except ObjectNotFound:
                raise _CancelAsked("the run was deleted") from None
            if state.is_cancelling() or state.is_cancelled():
                raise _CancelAsked("the run was cancelled")

    if not context.flow_run.deployment_id:  # the UI then shows no Cancel
        log.info("To stop this run, delete it, or run: prefect flow-run cancel %s", run_id)
    token = cancellation_check.set(check)
    try:
        yield
    finally:
        cancellation_check.reset(token)


def _cancellable(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def run(*args: P.args, **options: P.kwargs) -> Any:
        with suppress(_CancelAsked, CancelledRun), _watching_for_cancel():  # or a subflow was
            return function(*args, **options)
        return Cancelled(message="Cancelled. Finished work is kept for the next run.")

    return run


def short_name(url: str) -> str:
    """The last two names of a path, since the last alone is often just ``out``."""
    return "/".join(url.rstrip("/").split("/")[-2:]).lstrip("/")


def _first_path_and_day(parameters: dict[str, Any]) -> str:
    variables = with_date(parameters["variables"], parameters.get("timezone", "UTC"))
    url = storage.normalize(fill(str(next(iter(parameters.values()))), variables))
    return f"{short_name(url)} {variables['date']}"


def data_flow(
    function: Callable[P, R], run_name: Callable[[dict[str, Any]], str] = _first_path_and_day
) -> DataFlow[P, R]:
    """``run_name`` names a run from its parameters."""

    def name() -> str:
        given = inspect.signature(function).bind(**flow_run.parameters)
        given.apply_defaults()
        with suppress(Error), storage.using(given.arguments.get("stores")):
            return run_name(given.arguments)
        return f"{function.__name__} {scheduled_time():%Y-%m-%d}"  # the flow says what is wrong

    threads: Any = ThreadPoolTaskRunner(max_workers=sys.maxsize)  # `PrefectRunner` limits them
    return DataFlow(
        _cancellable(function),
        flow_run_name=name,
        task_runner=threads,
        persist_result=False,
        on_failure=[run_failure_command],
        on_crashed=[run_failure_command],
    )


def scheduled_time(timezone: str = "UTC") -> datetime.datetime:
    """When the run was due, rather than when it began: a late run still builds its own day.

    A subflow is due when it is called, so it goes by the scheduled run that it is a part of.
    """
    try:
        zone = zoneinfo.ZoneInfo(timezone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        remedy = "Name one such as UTC or Europe/Paris"
        raise UsageError(f"{timezone!r} is not a time zone", remedy=remedy) from None
    due: datetime.datetime = flow_run.scheduled_start_time
    if flow_run.parent_flow_run_id:
        with get_client(sync_client=True) as client:
            root = client.read_flow_run(flow_run.root_flow_run_id)
        # A run that was started at once may be a loop that calls the flow day after day.
        planned, made = root.expected_start_time, root.created
        if planned and made and (root.auto_scheduled or abs(planned - made) > _AT_ONCE):
            due = planned
    return due.astimezone(zone)


def with_date(variables: Mapping[str, str] | None, timezone: str = "UTC") -> dict[str, str]:
    return {"date": scheduled_time(timezone).date().isoformat(), **(variables or {})}
