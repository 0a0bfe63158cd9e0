"""Runs a stage over many items. ``flows`` has a subclass that makes each call a Prefect task."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from tensorfmt import storage
from tensorfmt.errors import TransientError, UsageError
from tensorfmt.formats.registry import Registrations
from tensorfmt.parallel import cores
from tensorfmt.versions import leases

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

# Told what is being done, how many calls have ended, and how many there are.
Progress = Callable[[str, int, int], None]

CHECK_SECONDS = 2.0
RETRY_DELAYS = [1.0, 5.0]  # after the retries that the storage makes for each request

# Raises if someone has cancelled the run. A scheduler that can tell sets it.
cancellation_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def require_not_cancelled() -> None:
    if leases.abandoned.is_set():
        raise leases.Stopped("the run has stopped")
    cancellation_check.get()()


def call_here(stage: Callable[..., R], *arguments: Any) -> R:
    return stage(*arguments)


def pause(seconds: float) -> None:
    """Sleep, but no longer than until the run is cancelled."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, CHECK_SECONDS))
        require_not_cancelled()


def retrying(stage: Callable[..., R], *arguments: Any) -> R:
    """Call a stage, and again after a storage failure that may pass."""
    for delay in RETRY_DELAYS:
        with suppress(TransientError):
            return stage(*arguments)
        pause(delay)
    return stage(*arguments)


class Pending(Protocol):
    def result(self) -> Any: ...

    def add_done_callback(self, fn: Callable[[Any], None]) -> None: ...


class Runner:
    """Runs stages in threads of this process, and while it is ``spread`` in helper processes."""

    def __init__(self, workers: int | None = None, progress: Progress | None = None) -> None:
        if workers is not None and workers < 1:
            raise UsageError(f"{workers} workers cannot do any work", remedy="Ask for at least 1")
        self.workers = workers or cores()
        self._progress = progress or (lambda doing, ended, total: None)
        self._pool = ThreadPoolExecutor(self.workers, thread_name_prefix="tensorfmt")
        self._unfinished: set[Future[Any]] = set()
        self._place: Callable[..., Any] = call_here

    @contextmanager
    def spread(self, processes: int, urls: Iterable[str]) -> Iterator[None]:
        """Within the block, the workers are dealt out to so many processes, this one among them.

        That needs ``urls`` and formats that a new process can find.
        """
        processes = min(processes, self.workers)
        if processes < 2 or Registrations() or not all(map(storage.is_shared, urls)):
            yield
            return
        from tensorfmt.pipeline.processes import seats

        with seats(self.workers, processes) as free:
            self._place = free.call
            try:
                yield
            finally:
                self._place = call_here

    def call(self, stage: Callable[..., R], *arguments: Any) -> R:
        """Run one stage in this process."""
        return retrying(stage, *arguments)

    def submit(self, stage: Callable[[C, T], R], context: C, item: T, after: Any) -> Pending:
        """Start one call. ``after`` is the finished call whose result ``item`` is, or None."""
        future = self._pool.submit(copy_context().run, retrying, self._place, stage, context, item)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def map(
        self,
        doing: str,
        stage: Callable[[C, T], R],
        context: C,
        items: Sequence[T],
        then: Sequence[Callable[[C, R], R]] = (),
    ) -> list[R]:
        """``stage(context, item)`` for each item, with its result passed through ``then``.

        A free worker never waits for a slow one, and items with more ``effort`` start first, so
        that no large one runs alone at the end. Of several errors, the earliest item's is raised.
        """
        stages: list[Callable[[C, Any], Any]] = [stage, *then]
        values: list[Any] = list(items)
        order = sorted(range(len(items)), key=lambda n: -getattr(items[n], "effort", 0))
        ready = deque((position, 0) for position in order)
        ended = SimpleQueue[tuple[int, int, Pending]]()
        errors: dict[int, Exception] = {}
        latest: list[Pending | None] = [None] * len(items)
        running = finished = 0
        checked = time.monotonic()

        def start(position: int, step: int) -> None:
            pending = self.submit(stages[step], context, values[position], latest[position])
            latest[position] = pending
            pending.add_done_callback(lambda _: ended.put((position, step, pending)))

        while ready or running:
            self._progress(doing, finished, len(items) * len(stages))
            if time.monotonic() - checked >= CHECK_SECONDS:
                require_not_cancelled()
                checked = time.monotonic()
            if ready and running < self.workers:
                position, step = ready.popleft()
                if position < min(errors, default=len(items)):
                    start(position, step)
                    running += 1
                continue
            try:
                position, step, pending = ended.get(timeout=CHECK_SECONDS)
            except Empty:
                continue
            running, finished = running - 1, finished + 1
            try:
                values[position] = pending.result()
            except Exception as failure:
                errors[position] = failure
            else:
                if step + 1 < len(stages):  # first, while the item's files are still in memory
                    ready.appendleft((position, step + 1))
        if errors:
            raise errors[min(errors)]
        return values

    def settle(self, seconds: float) -> bool:
        """Wait for calls that an interruption left running, and say whether all have ended."""
        return not wait(self._unfinished.copy(), seconds).not_done
