"""What the three flows share."""

import datetime
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from tensorfmt import storage
from tensorfmt.flows.server import server
from tensorfmt.parallel import cores
from tensorfmt.spec.loading import check_spec

P = ParamSpec("P")
R = TypeVar("R")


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
        refuse_credentials(parameters)
        return super().serialize_parameters(parameters)


def refuse_credentials(parameters: Mapping[str, Any]) -> None:
    """Prefect stores parameters as clear text before the flow has looked at them."""
    if isinstance(parameters.get("spec"), Mapping):
        check_spec(parameters["spec"])
    pending = list(parameters.values())
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping | list | tuple):
            pending += value.values() if isinstance(value, Mapping) else value
        elif isinstance(value, str):
            storage.normalize(value)


def data_flow(function: Callable[P, R]) -> DataFlow[P, R]:
    runner: Any = ThreadPoolTaskRunner(max_workers=cores())
    return DataFlow(function, task_runner=runner, persist_result=False)


def with_date(variables: Mapping[str, str] | None) -> dict[str, str]:
    """``{date}`` is the day in UTC for which the run was scheduled, so backfills work."""
    scheduled = flow_run.scheduled_start_time.astimezone(datetime.UTC)
    return {"date": scheduled.date().isoformat(), **(variables or {})}
