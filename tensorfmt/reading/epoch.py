"""One pass over a split in batches: shuffled, read ahead, divided among ranks, and resumable."""

from collections.abc import Iterator, Mapping, Sized
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import UsageError
from tensorfmt.reading.arrays import Ragged, stack_batch
from tensorfmt.reading.chunks import Chunks
from tensorfmt.reading.order import Order
from tensorfmt.reading.schedule import Division, Schedule, Uneven
from tensorfmt.recordio import Records
from tensorfmt.settings import ByteSize, Settings

WINDOW_BYTES = 64 << 20
_DECODED_BYTES = 2 << 20  # small batches are decoded together, which shares the cost of a call
_SHUFFLE = 2  # raised whenever a seed comes to give another order


class EpochOptions(Settings):
    size: PositiveInt
    seed: NonNegativeInt | None = None
    epoch: NonNegativeInt = 0
    rank: NonNegativeInt = 0
    world_size: PositiveInt = 1
    uneven: Uneven = "error"
    ragged: Ragged = "offsets"
    window: ByteSize = WINDOW_BYTES
    workers: PositiveInt = 1


class EpochState(Settings):
    order: dict[str, str | int | None]
    shuffle: int = 1
    # Each `Division` that the epoch has been read with so far, and the batches that a rank took.
    divisions: list[tuple[PositiveInt, PositiveInt, PositiveInt, Uneven, NonNegativeInt]] = Field(
        alias="jobs"
    )


class SplitReader(Sized, Protocol):
    """What an epoch needs of a dataset."""

    version: str
    split: str
    schema: pa.Schema
    chunks: Chunks
    chunk_bytes: int

    def decode(self, records: Records, rows: Array | None = None) -> pa.RecordBatch: ...


class Epoch:
    """An iterable of batches. Each iteration starts where the given state says, or at the start."""

    def __init__(
        self, dataset: SplitReader, options: EpochOptions, state: Mapping[str, Any] | None
    ) -> None:
        if options.rank >= options.world_size:
            cause = f"there is no rank {options.rank} among {options.world_size}"
            raise UsageError(cause, remedy="Count ranks from 0")
        self._dataset, self._options = dataset, options
        self._division = Division(options.size, options.world_size, options.workers, options.uneven)
        self._order = {"version": dataset.version, "split": dataset.split}
        self._order |= options.model_dump(include={"seed", "epoch", "window"})
        self._earlier = [] if state is None else self._divisions_in(state)
        resumes = self._earlier and self._earlier[-1][:4] == self._division
        self._skipped = self._earlier.pop()[4] if resumes else 0
        left = [range(len(dataset))]
        for *division, taken in self._earlier:
            left = Schedule(left, Division(*division)).left_after(taken)
        self._schedule = Schedule(left, self._division)
        self._taken = 0

    def _divisions_in(self, given: Mapping[str, Any]) -> list[Any]:
        state = EpochState.parse(given, place="state")
        for key, value in self._order.items():
            if state.order.get(key) != value:
                cause = f"the state's {key} is {state.order.get(key)!r}, but here it is {value!r}"
                raise UsageError(cause, remedy="Resume with the same one, or start without a state")
        if self._options.seed is not None and state.shuffle != _SHUFFLE:
            raise UsageError(
                "the state was saved by a release of tensorfmt that shuffles in another order",
                remedy="Finish the epoch with that release, or start it again without a state",
            )
        return list(state.divisions)

    def __len__(self) -> int:
        """The number of batches, which is the same on every rank."""
        return max(self._schedule.steps - self._skipped, 0)

    def state(self, batches: int | None = None) -> dict[str, Any]:
        """Plain JSON for the place after ``batches``; by default, those this process has drawn."""
        taken = self._skipped + (self._taken if batches is None else batches)
        divisions = [*map(list, self._earlier), [*self._division, taken]]
        return {"order": dict(self._order), "shuffle": _SHUFFLE, "jobs": divisions}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.of_worker(0)

    def of_worker(self, worker: int, skip: int = 0) -> Iterator[dict[str, Any]]:
        """One worker's batches, but for its first ``skip``."""
        ragged, schema = self._options.ragged, self._dataset.schema
        is_plain = all(columns.fixed_layout(field.type) and not field.nullable for field in schema)
        for rows, edges in self._decoded(worker, skip):
            arrays = stack_batch(rows).items() if is_plain else None
            for start, end in pairwise(edges):
                self._taken += 1
                if arrays is None:
                    yield stack_batch(rows[start:end], ragged)
                else:
                    yield {name: values[start:end] for name, values in arrays}

    def arrow(self) -> Iterator[pa.RecordBatch]:
        """The same batches, in Arrow."""
        for rows, edges in self._decoded(0, 0):
            for start, end in pairwise(edges):
                self._taken += 1
                yield rows[start:end]

    def _decoded(self, worker: int, skip: int) -> Iterator[tuple[pa.RecordBatch, list[int]]]:
        """The rows of several batches at a time, and the edges between those batches."""
        dataset, options = self._dataset, self._options
        # A loader always asks its first worker first, so on resuming the roles rotate.
        role = (worker + self._skipped) % self._division.workers
        steps = self._schedule.steps_left(role, self._skipped)[skip:]
        self._taken = 0
        if not steps:
            return
        order = Order(
            dataset.chunks, dataset.chunk_bytes, options.window, options.seed, options.epoch
        )
        blocks = order.read(self._schedule.positions(options.rank, steps))
        rows, at_once = np.empty(0, np.intp), 1
        while steps:
            sizes, steps = (
                list(self._schedule.sizes(options.rank, steps[:at_once])),
                steps[at_once:],
            )
            parts, wanted = [], sum(sizes)
            while wanted:
                if not len(rows):
                    records, rows = next(blocks)
                    at_once = max(_DECODED_BYTES * len(records) // len(records.data) // sizes[0], 1)
                parts.append(dataset.decode(records, rows[:wanted]))
                wanted, rows = wanted - len(parts[-1]), rows[wanted:]
            yield parts[0] if len(parts) == 1 else pa.concat_batches(parts), [0, *accumulate(sizes)]
