"""Thin Prefect tasks over the core. Each takes and returns a small description, never data."""

from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from tensorfmt.dataset import audit, mirror
from tensorfmt.dataset.build import batches, fit, readback, shards, shuffle
from tensorfmt.dataset.build import plan as planning
from tensorfmt.dataset.build import publish as publishing
from tensorfmt.errors import TransientError

R = TypeVar("R")

RETRY_DELAYS = [1.0, 5.0]  # after the retries that the storage makes for each request


def _is_transient(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), TransientError)


class Arguments:
    """Hides a task's arguments from Prefect and Dask, which would walk through every input file."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _task(name: str, function: Callable[..., R]) -> Task[[Arguments], R]:
    """Safe to retry, since files appear whole; never cached, since completion records do that."""

    def run(arguments: Arguments) -> R:
        return function(*arguments.values)

    run.__name__ = run.__qualname__ = function.__name__
    return Task(
        run,
        description=function.__doc__,
        name=name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_transient,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


plan = _task("plan", planning.begin)
count_rows = _task("count-rows", planning.survey)
observe = _task("observe", fit.observe)
merge_fit = _task("fit", fit.merge)
write_shards = _task("write-shards", shards.write_shards)
stage = _task("stage", shuffle.stage)
mix = _task("write-shuffled-shard", shuffle.mix)
write_batches = _task("write-batches", batches.write_batches)
validate = _task("validate", readback.validate)
publish = _task("publish", publishing.publish)
convert = _task("convert", mirror.convert_some)
audit_file = _task("audit", audit.damage_in)
