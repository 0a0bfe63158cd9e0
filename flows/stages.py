"""Runs tasks over units of work, in order and a bounded way ahead, and reports the progress."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from prefect import Task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, wait
from prefect.task_runners import ThreadPoolTaskRunner

from tensorfmt.tasks import Arguments

R = TypeVar("R")

ARTIFACT_SECONDS = 5
MOST_AHEAD = 256

# Told what is being done, how many tasks have ended, and how many there are.
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def call(task: Task[..., R], *arguments: Any) -> R:
    """Run one task in this process."""
    return task(Arguments(*arguments))


class Stages:
    def __init__(self) -> None:
        context = FlowRunContext.get()
        runner = context.task_runner if context else None
        threads = runner._max_workers if isinstance(runner, ThreadPoolTaskRunner) else MOST_AHEAD
        self._ahead = min(threads, MOST_AHEAD)
        self._running: set[PrefectFuture[Any]] = set()
        self._doing, self._ended, self._total = "", 0, 0
        self._artifact: UUID | None = None
        self._reported = time.monotonic()

    def begin(self, doing: str, tasks: int) -> None:
        self._doing, self._ended, self._total = doing, 0, tasks
        self._report()

    def map(self, task: Task[..., R], calls: Iterable[tuple[Any, ...]]) -> Iterator[R]:
        """Lazy, so chained stages overlap, and the earliest unit's error is the one raised."""
        pending: deque[PrefectFuture[R]] = deque()
        for arguments in calls:
            pending.append(task.submit(Arguments(*arguments)))
            self._running.add(pending[-1])
            if len(pending) > self._ahead:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _result(self, future: PrefectFuture[R]) -> R:
        result = future.result()
        self._running.remove(future)
        self._ended += 1
        self._report()
        return result

    def settle(self, seconds: float) -> bool:
        """Wait for the tasks that a failure left running, and say whether all have ended."""
        return not self._running or not wait(list(self._running), seconds).not_done

    def finish(self) -> None:
        self._publish(100, "Done")

    def _report(self) -> None:
        if tell := listener.get():
            tell(self._doing, self._ended, self._total)
        if time.monotonic() - self._reported > ARTIFACT_SECONDS:
            description = f"{self._doing}: {self._ended:,} of {self._total:,} tasks"
            self._publish(100 * self._ended / max(self._total, 1), description)

    def _publish(self, percent: float, description: str) -> None:
        if self._artifact is None:
            self._artifact = create_progress_artifact(percent, description=description)  # type: ignore[assignment]
        else:
            update_progress_artifact(self._artifact, percent, description=description)
        self._reported = time.monotonic()
