"""Thin Prefect tasks over the core. Each takes and returns a small description, never data."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from tensorfmt.errors import TransientError

R = TypeVar("R")

RETRY_DELAYS = [1.0, 5.0]  # after the retries that the storage makes for each request


def _is_transient(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), TransientError)


class Arguments:
    """Hides a task's arguments from Prefect and Dask, which would walk through every input file."""

    def __init__(self, *values: Any) -> None:
        self.values = values


@functools.cache
def task_of(function: Callable[..., R]) -> Task[[Arguments], R]:
    """Safe to retry, since files appear whole; never cached, since completion records do that."""

    def run(arguments: Arguments) -> R:
        return function(*arguments.values)

    run.__name__ = run.__qualname__ = function.__name__
    return Task(
        run,
        description=function.__doc__,
        name=function.__name__.strip("_").replace("_", "-"),
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_transient,
        cache_policy=NO_CACHE,
        persist_result=False,
    )
