"""Runs tasks over units of work, in order and a bounded way ahead, and reports the progress."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, wait
from prefect.task_runners import ThreadPoolTaskRunner

from tensorfmt.pipeline.runner import Pending, Runner
from tensorfmt.tasks import Arguments, task_of

R = TypeVar("R")

ARTIFACT_SECONDS = 5
MOST_AHEAD = 256

# Told what is being done, how many tasks have ended, and how many there are.
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


class Stages(Runner):
    def __init__(self) -> None:
        context = FlowRunContext.get()
        runner = context.task_runner if context else None
        threads = runner._max_workers if isinstance(runner, ThreadPoolTaskRunner) else MOST_AHEAD
        super().__init__(min(threads, MOST_AHEAD), self._report)
        self._running: set[PrefectFuture[Any]] = set()
        self._artifact: UUID | None = None
        self._reported = time.monotonic()

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        result: R = task_of(stage)(Arguments(*arguments))
        return result

    def submit(self, stage: Callable[..., Any], context: Any, item: Any, after: Any) -> Pending:
        future = task_of(stage).submit(Arguments(context, item))
        self._running.add(future)
        return future

    def settle(self, seconds: float) -> bool:
        """Wait for the tasks that a failure left running, and say whether all have ended."""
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
