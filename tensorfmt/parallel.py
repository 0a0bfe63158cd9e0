"""Threads for work that releases the GIL."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

T = TypeVar("T")
R = TypeVar("R")

TINY_BYTES = 32 << 10
_turn = threading.Lock()


class cached(cached_property[T]):
    """``cached_property`` without Python 3.11's lock, which all instances and threads share."""

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


def _cpu_quotas(root: Path) -> Iterator[float]:
    """The limits, in cores, of this process's control groups and of those above them."""
    with suppress(OSError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            # Version 2 names no controllers. A container sees its own group at the top.
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            for level in (Path(group), *Path(group).parents):
                folder = root / "sys/fs/cgroup" / controllers / level.relative_to("/")
                with suppress(OSError, ValueError):  # no such file, or "max"
                    text = " ".join((folder / name).read_text() for name in names)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield quota / period


@cache
def _cpu_limit(root: Path = Path("/")) -> int:
    return min(map(math.ceil, _cpu_quotas(root)), default=sys.maxsize)


def cores() -> int:
    """How many cores this process may use, within its container's CPU quota."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(present or 1, _cpu_limit())


def taking_turns(size: int) -> AbstractContextManager[object]:
    """For work on a file in memory. A tiny one is nearly all Python with a few short kernels.

    Threads that work on such files at once pass the GIL back and forth at each kernel, which takes
    longer than the work.
    """
    return _turn if size <= TINY_BYTES else nullcontext()


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[R, None, None]:
    """``map`` in order, working a bounded number of items ahead; inline for one thread."""
    if threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="tensorfmt")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def meanwhile(function: Callable[[], R], threads: int) -> Callable[[], R]:
    """Starts ``function`` in another thread, and gives what waits for it; inline for one thread."""
    if threads <= 1:
        return function
    pool = ThreadPoolExecutor(1, thread_name_prefix="tensorfmt")
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future.result


def prefetched(items: Iterable[T], threads: int) -> Iterator[T]:
    """The items, made in another thread while the last two are used; inline for one thread."""
    if threads <= 1:
        yield from items
        return
    iterator = iter(items)
    pool = ThreadPoolExecutor(1, thread_name_prefix="tensorfmt")
    try:
        pending = deque(pool.submit(list, islice(iterator, 1)) for _ in range(2))
        while taken := pending.popleft().result():
            pending.append(pool.submit(list, islice(iterator, 1)))
            yield taken[0]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
