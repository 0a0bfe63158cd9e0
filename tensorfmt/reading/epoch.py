"""One pass over a split in batches: shuffled, prefetched, divided among ranks, and resumable.

The order is the chunks of all shards in a seeded order, cut into windows, with the rows of each
window in a seeded order. It follows from the version, the seed, the epoch and the window alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeInt, PositiveInt

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import UsageError
from tensorfmt.parallel import map_ahead
from tensorfmt.reading.arrays import Ragged, stack_batch
from tensorfmt.reading.schedule import Division, Schedule, Uneven
from tensorfmt.recordio.records import Records, adopt_records
from tensorfmt.settings import ByteSize, Settings

if TYPE_CHECKING:
    from tensorfmt.reading.dataset import Dataset

WINDOW_BYTES = 64 << 20
UNSHUFFLED_WINDOW_BYTES = 8 << 20
RUN_BYTES = 2 << 20


class Options(Settings):
    size: PositiveInt
    seed: NonNegativeInt | None = None
    epoch: NonNegativeInt = 0
    rank: NonNegativeInt = 0
    world_size: PositiveInt = 1
    uneven: Uneven = "error"
    ragged: Ragged = "offsets"
    window: ByteSize = WINDOW_BYTES
    workers: PositiveInt = 1


class _State(Settings):
    order: dict[str, str | int | None]
    # Each job so far: its size, world size, workers and `uneven`, and the batches a rank took.
    jobs: list[tuple[PositiveInt, PositiveInt, PositiveInt, Uneven, NonNegativeInt]]


class Stack(NamedTuple):
    """One batch; or several, which lie between ``edges`` in each field's array."""

    fields: dict[str, Any]
    edges: Sequence[int] = ()

    def batches(self) -> list[dict[str, Any]]:
        fields = self.fields.items()
        cut = [{name: values[a:b] for name, values in fields} for a, b in pairwise(self.edges)]
        return cut or [self.fields]


class Epoch:
    """An iterable of batches. Each iteration starts where the given state says, or at the start."""

    def __init__(
        self, dataset: "Dataset", options: Options, state: Mapping[str, Any] | None
    ) -> None:
        if options.rank >= options.world_size:
            cause = f"there is no rank {options.rank} among {options.world_size}"
            raise UsageError(cause, remedy="Count ranks from 0")
        self._dataset, self._options = dataset, options
        self._shape = Division(options.size, options.world_size, options.workers, options.uneven)
        self._order: dict[str, str | int | None] = {
            "version": dataset.version,
            "split": dataset.split,
        }
        self._order |= {"seed": options.seed, "epoch": options.epoch, "window": options.window}
        self._earlier = [] if state is None else self._jobs_of(_State.parse(state, place="state"))
        resumes = self._earlier and self._earlier[-1][:4] == self._shape
        self._skipped = self._earlier.pop()[4] if resumes else 0
        left = [range(len(dataset))]
        for *shape, taken in self._earlier:
            left = Schedule(left, Division(*shape)).left_after(taken)
        self._schedule = Schedule(left, self._shape)
        self._taken = 0

    def _jobs_of(self, state: _State) -> list[Any]:
        for key, value in self._order.items():
            if state.order.get(key) != value:
                cause = f"the state's {key} is {state.order.get(key)!r}, but here it is {value!r}"
                raise UsageError(cause, remedy="Resume with the same one, or start without a state")
        return list(state.jobs)

    def __len__(self) -> int:
        """The number of batches, which is the same on every rank."""
        return max(self._schedule.steps - self._skipped, 0)

    def state(self, batches: int | None = None) -> dict[str, Any]:
        """Plain JSON for the place after ``batches``; by default, those this process has drawn."""
        taken = self._skipped + (self._taken if batches is None else batches)
        jobs = [*map(list, self._earlier), [*self._shape, taken]]
        return {"order": dict(self._order), "jobs": jobs}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.of_worker(0)

    def of_worker(self, worker: int) -> Iterator[dict[str, Any]]:
        for stack in self.stacks(worker):
            for batch in stack.batches():
                self._taken += 1
                yield batch

    def stacks(self, worker: int) -> Iterator[Stack]:
        """A worker's batches, several to a stack where every field is one array."""
        ragged, schema = self._options.ragged, self._dataset.schema
        plain = all(columns.fixed_layout(field.type) and not field.nullable for field in schema)
        for run, edges in self._runs(worker):
            if plain:
                yield Stack(stack_batch(run), edges)
            else:
                yield from (Stack(stack_batch(run[a:b], ragged)) for a, b in pairwise(edges))

    def arrow(self) -> Iterator[pa.RecordBatch]:
        """The same batches, in Arrow."""
        for run, edges in self._runs(0):
            for start, end in pairwise(edges):
                self._taken += 1
                yield run[start:end]

    def _runs(self, worker: int) -> Iterator[tuple[pa.RecordBatch, list[int]]]:
        """Several batches decoded at once, which shares the cost of a call, and their edges."""
        rank, codec, fields = self._options.rank, self._dataset.codec, self._dataset.fields
        # A loader always asks its first worker first, so on resuming the roles rotate.
        role = (worker + self._skipped) % self._shape.workers
        steps = self._schedule.steps_left(role, self._skipped)
        self._taken = 0
        pieces = self._pieces(self._schedule.positions(rank, steps) if steps else [])
        rows, at_once = np.empty(0, np.intp), 1
        while steps:
            sizes, steps = list(self._schedule.sizes(rank, steps[:at_once])), steps[at_once:]
            parts, wanted = [], sum(sizes)
            while wanted:
                if not len(rows):
                    records, rows = next(pieces)
                    at_once = max(RUN_BYTES * len(records) // len(records.data) // sizes[0], 1)
                parts.append(codec.decode(records, self._dataset.url, fields, rows[:wanted]))
                wanted, rows = wanted - len(parts[-1]), rows[wanted:]
            run = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
            yield run, [0, *accumulate(sizes)]

    def _shuffled(self, count: int, what: int) -> Array:
        if self._options.seed is None:
            return np.arange(count)
        words = np.random.SeedSequence([self._options.seed, self._options.epoch, what])
        # Unlike Generator's, RandomState's results never change between NumPy releases.
        return np.random.RandomState(words.generate_state(4)).permutation(count)

    def _pieces(self, positions: Sequence[range]) -> Iterator[tuple[Records, Array]]:
        """Windows' records with the rows wanted from each, loaded ahead in the background."""
        chunks, options = self._dataset.chunks, self._options
        table = chunks.table()
        window = options.window
        if options.seed is None:
            window = min(window, UNSHUFFLED_WINDOW_BYTES)
        chunk_bytes = max(self._dataset.chunk_bytes, (table[:, 2] - table[:, 1]).mean())
        count = -(-len(table) // max(int(window // chunk_bytes), 1))
        windows = np.array_split(table[self._shuffled(len(table), 0)], count)
        firsts = np.cumsum([0, *(places[:, 4].sum() for places in windows)])

        def wanted() -> Iterator[tuple[int, slice]]:
            for run in positions:
                low, high = np.searchsorted(firsts, [run.start, run.stop - 1], side="right") - 1
                for number in range(low, high + 1):
                    first = firsts[number]
                    yield number, slice(max(run.start - first, 0), run.stop - first)

        def load(piece: tuple[int, slice]) -> tuple[tuple[Records, Array], Array]:
            number, part = piece
            rows = self._shuffled(firsts[number + 1] - firsts[number], number + 1)[part]
            try:
                memory = spare.pop()
            except IndexError:
                memory = columns.empty(room)
            return _gather(chunks.read(windows[number]), memory), rows

        # Fresh memory costs more than reading does, so a finished window's is used again.
        spare: list[Array] = []
        room = int(len(windows[0]) * chunk_bytes * 1.05)
        for (records, memory), rows in map_ahead(load, wanted(), 2):
            yield records, rows
            spare.append(memory)


def _gather(parts: Iterable[Records], memory: Array) -> tuple[Records, Array]:
    """The records end to end, in ``memory`` or in a larger one that replaces it."""
    offsets, size = [np.zeros(1, np.int64)], 0
    for part in parts:
        if (end := size + len(part.data)) > len(memory):
            memory, old = columns.empty(2 * end), memory
            memory[:size] = old[:size]
        memory[size:end] = part.data
        offsets.append(part.offsets[1:] + size)
        size = end
    return adopt_records(memory, np.concatenate(offsets)), memory
