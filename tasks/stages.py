"""Makes a Prefect task of any stage in ``pipeline``."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Task

from tensorfmt import storage
from tensorfmt.pipeline.runner import call_here
from tensorfmt.tasks.base import data_task

R = TypeVar("R")


class Arguments:
    """Hides a stage's arguments from Prefect and Dask, which would walk through every input file.

    ``label`` names the input that they are about, and ``place`` calls the stage with them.
    """

    def __init__(
        self, *values: Any, label: str = "", place: Callable[..., Any] = call_here
    ) -> None:
        self.values, self.label, self.place = values, label, place
        self.stores = storage.stores_in_use()  # for a task that runs in another process


@functools.cache
def task_of(stage: Callable[..., R]) -> Task[[Arguments, object], R]:
    name = stage.__name__.strip("_").replace("_", " ")

    def run(arguments: Arguments, after: object) -> R:  # Prefect draws edges from ``after``
        with storage.using(arguments.stores):
            result: R = arguments.place(stage, *arguments.values)
            return result

    run.__name__ = run.__qualname__ = stage.__name__
    run.__doc__ = stage.__doc__
    return data_task(run, lambda parameters: f"{name} {parameters['arguments'].label}".strip())
