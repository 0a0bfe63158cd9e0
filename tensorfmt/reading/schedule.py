"""Which positions of an epoch's order each rank reads at each step.

The order itself does not depend on the ranks. They divide what is left of it into equal stretches,
so it can be resumed with any world size. A loader's workers divide a rank's steps likewise.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tensorfmt.errors import UsageError

Uneven = Literal["error", "drop", "pad"]


class Division(NamedTuple):
    """How the readers of an epoch divide it."""

    size: int
    world_size: int
    workers: int
    uneven: Uneven


class Schedule:
    def __init__(self, left: Sequence[range], division: Division) -> None:
        self._left, self._division = left, division
        self._total = sum(map(len, left))
        self._share, self._spare = divmod(self._total, division.world_size)
        self._padded = False
        self.steps = -(-(self._share + bool(self._spare)) // division.size)
        if self._share < self.steps:  # some rank would have a step with no sample
            if division.uneven == "error":
                raise UsageError(
                    f"{self._total:,} samples cannot give {division.world_size} ranks equally many "
                    f"batches of at most {division.size}",
                    remedy='Pass uneven="drop" to leave the last few out, or "pad" to repeat some',
                )
            self._padded = division.uneven == "pad"
            if not self._padded:
                self._spare, self.steps = 0, -(-self._share // division.size)

    def _first(self, rank: int) -> int:
        return rank * self._share + min(rank, self._spare)

    def _edge(self, rank: int, step: int) -> int:
        """Where a step starts. The last batches shrink so that every later one has a sample."""
        count = self._share + (self._padded or rank < self._spare)
        return self._first(rank) + min(step * self._division.size, count - (self.steps - step))

    def _ranges(self, start: int, end: int) -> Iterator[range]:
        for left in self._left:
            if part := left[max(start, 0) : max(end, 0)]:
                yield part
            start, end = start - len(left), end - len(left)

    def positions(self, rank: int, steps: range) -> list[range]:
        """The positions that a rank reads in these steps. Padding repeats the next rank's first."""
        start, end = self._edge(rank, steps.start), self._edge(rank, steps.stop)
        again = self._left[0][:1] if end > self._total and end > start else range(0)
        return [*self._ranges(start, end), *filter(None, [again])]

    def sizes(self, rank: int, steps: range) -> Iterator[int]:
        return (self._edge(rank, step + 1) - self._edge(rank, step) for step in steps)

    def steps_left(self, worker: int, taken: int) -> range:
        """A worker's steps, once ``taken`` batches have come from the workers in turn."""
        workers = self._division.workers
        each, spare = divmod(self.steps, workers)
        first = worker * each + min(worker, spare)
        own = range(first, first + each + (worker < spare))
        return own[(taken - worker + workers - 1) // workers :]

    def left_after(self, taken: int) -> list[range]:
        """The positions that no rank has read, once each has taken this many batches."""
        left: list[range] = []
        for rank in range(self._division.world_size):
            for worker in range(self._division.workers):
                steps = self.steps_left(worker, taken)
                end = min(self._edge(rank, steps.stop), self._first(rank + 1))
                left += self._ranges(self._edge(rank, steps.start), end) if steps else ()
        return [*left, *self._ranges(self._first(self._division.world_size), self._total)]
