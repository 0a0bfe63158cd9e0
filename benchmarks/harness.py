"""Times contenders side by side: the median of at least five alternating runs."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

RUNS = 5
LEAST_SECONDS = 1.5  # quick contenders run more often, as one slow page fault can double a time


class Result(NamedTuple):
    """One row of the table. Each benchmark module has ``run(folder) -> Iterator[Result]``."""

    work: str
    ours: float  # seconds
    peer: str
    theirs: float
    target: float | None = None  # the least ratio that is good enough

    def __str__(self) -> str:
        target = f"{self.target:g}x" if self.target else ""
        times = f"{self.ours:.3g} s | {self.peer} | {self.theirs:.3g} s"
        return f"| {self.work} | {times} | {self.theirs / self.ours:.2f}x | {target} |"


class Figure(NamedTuple):
    """A row with no peer."""

    work: str
    value: float
    unit: str
    limit: float | None = None

    def __str__(self) -> str:
        limit = f"at most {self.limit:g} {self.unit}" if self.limit else ""
        return f"| {self.work} | {float(f'{self.value:.3g}'):g} {self.unit} | | | | {limit} |"


def medians(
    contenders: Mapping[str, Callable[[], object]],
    before: Callable[[], object] = lambda: None,
    runs: int = RUNS,
    warm_up: bool = True,
    least_seconds: float = LEAST_SECONDS,
) -> dict[str, float]:
    """Each contender's seconds, by default after a warm-up run. ``before`` is not timed.

    A flow's summary gives its own time. Before a flow starts, a server on SQLite may spend seconds
    recording the run before.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    rounds, began = 0, time.perf_counter()
    while (rounds := rounds + 1) <= runs + warm_up or time.perf_counter() < began + least_seconds:
        for name, contender in contenders.items():
            before()
            start = time.perf_counter()
            result = contender()
            seconds[name].append(getattr(result, "seconds", time.perf_counter() - start))
    return {name: statistics.median(times[warm_up:]) for name, times in seconds.items()}


def compare(
    work: str,
    ours: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    target: float | None = None,
    before: Callable[[], object] = lambda: None,
    least_seconds: float = LEAST_SECONDS,
) -> Result:
    """Time tensorfmt against the fastest of ``peers``."""
    seconds = medians({"tensorfmt": ours, **peers}, before, least_seconds=least_seconds)
    fastest = min(peers, key=seconds.__getitem__)
    return Result(work, seconds["tensorfmt"], fastest, seconds[fastest], target)
