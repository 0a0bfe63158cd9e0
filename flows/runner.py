"""Runs each call of a stage as a Prefect task, with edges between them and a progress artifact."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.objects import State, StateDetails
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, wait
from prefect.states import Completed
from prefect.task_runners import ThreadPoolTaskRunner

from tensorfmt.flows import internals
from tensorfmt.pipeline.runner import Pending, Progress, Runner, require_not_cancelled
from tensorfmt.tasks.stages import Arguments, task_of

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

ARTIFACT_SECONDS = 5
CLUSTER_TASKS = 256  # unfinished tasks, where the task runner does not tell its size
MOST_EDGES = 500  # between two stages; the UI cannot draw many more

listener: ContextVar[Progress | None] = ContextVar("listener", default=None)


def _edges_from(task_runs: Sequence[UUID]) -> list[State[Any]]:
    """Unlike futures, these make no cluster send results around."""
    return [Completed(data=True, state_details=StateDetails(task_run_id=id)) for id in task_runs]


class PrefectRunner(Runner):
    def __init__(self, workers: int | None = None) -> None:
        context = FlowRunContext.get()
        assert context
        pool = internals.most_workers(context.task_runner) or CLUSTER_TASKS
        if workers is None and pool != sys.maxsize:
            workers = pool
        super().__init__(workers, self._report)
        self._has_threads = isinstance(context.task_runner, ThreadPoolTaskRunner)
        self._running: set[PrefectFuture[Any]] = set()
        self._before: list[UUID] = []  # the last task of each item in the stage before
        self._last: dict[UUID, str] = {}  # the same, with labels, for the stage that is running
        self._artifact: UUID | None = None
        self._reported = time.monotonic()

    def spread(  # type: ignore[override]
        self, processes: int, urls: Iterable[str]
    ) -> AbstractContextManager[None]:
        """A cluster or a pool of processes has spread the tasks already."""
        return super().spread(processes if self._has_threads else 1, urls)

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        require_not_cancelled()
        edges = _edges_from(self._before[:MOST_EDGES])
        state: Any = task_of(stage)(Arguments(*arguments), edges, return_state=True)
        self._before = [state.state_details.task_run_id]
        result: R = state.result()
        return result

    def map(
        self,
        doing: str,
        stage: Callable[[C, T], R],
        context: C,
        items: Sequence[T],
        then: Sequence[Callable[[C, R], R]] = (),
    ) -> list[R]:
        if items:
            self._before, self._last = self._before[: max(MOST_EDGES // len(items), 1)], {}
        results = super().map(doing, stage, context, items, then)
        if items:
            self._before, self._running = list(self._last), set()
        return results

    def submit(self, stage: Callable[[C, T], R], context: C, item: T, after: Any) -> Pending:
        if after:
            label, upstream = self._last.pop(after.task_run_id), [after.task_run_id]
            self._running.remove(after)
        else:
            label, upstream = getattr(item, "label", ""), self._before
        arguments = Arguments(context, item, label=label, place=self._place)
        future: Any = task_of(stage).submit(arguments, _edges_from(upstream))
        self._running.add(future)
        self._last[future.task_run_id] = label
        return future  # type: ignore[no-any-return]

    def settle(self, seconds: float) -> bool:
        return not self._running or not wait(list(self._running), seconds).not_done

    def finish(self) -> None:
        self._publish(100, "Done")

    def _report(self, doing: str, ended: int, total: int) -> None:
        if tell := listener.get():
            tell(doing, ended, total)
        if time.monotonic() - self._reported > ARTIFACT_SECONDS:
            description = f"{doing}: {ended:,} of {total:,} tasks"
            self._publish(100 * ended / max(total, 1), description)

    def _publish(self, percent: float, description: str) -> None:
        if self._artifact is None:
            self._artifact = create_progress_artifact(percent, description=description)  # type: ignore[assignment]
        else:
            update_progress_artifact(self._artifact, percent, description=description)
        self._reported = time.monotonic()
