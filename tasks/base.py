"""What all tasks share: when they are retried, and where their log lines go."""

import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import MissingContextError

from tensorfmt.errors import TransientError
from tensorfmt.pipeline.runner import RETRY_DELAYS

P = ParamSpec("P")
R = TypeVar("R")

_FOR_RUNS = logging.INFO - 1  # lets INFO through, and differs from any level that a user would set


def _is_transient(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), TransientError)


def data_task(
    function: Callable[P, R],
    run_name: Callable[[dict[str, Any]], str],
    kind: type[Task[Any, Any]] = Task,
) -> Task[P, R]:
    """Safe to retry, since files appear whole. Never cached, since a URL's content can change."""
    return kind(
        function,
        name=function.__name__.strip("_").replace("_", "-"),
        task_run_name=run_name,  # type: ignore[arg-type]
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_transient,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


class _ToRunLog(logging.Handler):
    """Gives the library's log lines to the task or flow that is running, if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            get_run_logger().log(record.levelno, "%s", record.getMessage())
        except MissingContextError:
            if log.level != _FOR_RUNS or logging.root.isEnabledFor(record.levelno):
                logging.root.handle(record)


# On import, so that it also happens in the processes of a cluster.
log = logging.getLogger("tensorfmt")
log.addHandler(_ToRunLog())
log.setLevel(log.level or _FOR_RUNS)
log.propagate = False
