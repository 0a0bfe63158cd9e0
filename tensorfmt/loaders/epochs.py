"""An epoch as a loader's workers see it: batch by batch, or in runs of batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from multiprocessing.reduction import ForkingPickler
from typing import Any

from tensorfmt.errors import Error, UsageError
from tensorfmt.formats.schema import parts_of
from tensorfmt.loaders import handover
from tensorfmt.reading.dataset import Dataset
from tensorfmt.reading.epoch import Epoch, Options, Stack

RUN_BYTES = 8 << 20
_LONGEST_RUN = 256

Batch = dict[str, Any]
Transform = Callable[[Batch], Batch]


def each_array(convert: Callable[[Any], Any], batch: Any) -> Any:
    """``convert`` applied to what a batch's dicts hold."""
    if isinstance(batch, dict):
        return {name: each_array(convert, part) for name, part in batch.items()}
    return convert(batch)


def _place(worker: Any) -> tuple[int, int]:
    return (worker.num_workers, worker.id) if worker else (1, 0)


class LoaderEpoch:
    """One epoch of whole batches, for a loader made with ``batch_size=None``.

    It takes the options of ``Dataset.batches``. Make a new one, and a new loader, for each epoch.
    """

    def __init__(
        self, dataset: Dataset, size: int, *, state: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        for field in dataset.schema:
            if (form := parts_of(field.type)) and form.dtype in ("string", "binary", "longdouble"):
                cause = f"a tensor cannot hold the {form.dtype} field {field.name!r}"
                raise UsageError(cause, remedy="Choose the others with open_dataset(fields=...)")
        self._dataset, self._state = dataset, state
        self._options = Options.parse({"size": size, **options})
        self.batch_bytes = self._options.size * dataset.sample_bytes
        self.epoch(1)  # a wrong option or state fails here, not in a worker

    def epoch(self, workers: int) -> Epoch:
        options = self._options.model_copy(update={"workers": max(workers, 1)})
        return Epoch(self._dataset, options, self._state)

    def of_worker(self, worker: Any) -> Iterator[Batch]:
        """``worker`` is what the framework's ``get_worker_info`` gives."""
        workers, number = _place(worker)
        return self.epoch(workers).of_worker(number)

    def state(self, batches: int, num_workers: int) -> dict[str, Any]:
        """The place after the trainer has taken ``batches`` from a loader with ``num_workers``."""
        return self.epoch(num_workers).state(batches)


class _Run:
    """Not a list or a dict, which loaders would take apart and copy."""

    def __init__(self, content: tuple[int, list[Stack]]) -> None:
        self.worker, self.stacks = content


ForkingPickler.register(_Run, lambda run: handover.send((run.worker, run.stacks), _Run))


class Runs:
    """Many batches to an item, as a loader spends longer on one than the reader on a batch."""

    def __init__(self, source: LoaderEpoch, transform: Transform | None) -> None:
        self._source, self._transform = source, transform
        self._length = min(max(RUN_BYTES // source.batch_bytes, 1), _LONGEST_RUN)

    def of_worker(self, worker: Any) -> Iterator[_Run]:
        workers, number = _place(worker)
        stacks = self._source.epoch(workers).stacks(number)
        if change := self._transform:
            # It may give the same buffer each time, or a view that runs backwards.
            stacks = (Stack(deepcopy(change(b))) for stack in stacks for b in stack.batches())
        run, count = [], 0
        for stack in stacks:
            run.append(stack)
            if (count := count + max(len(stack.edges) - 1, 1)) >= self._length:
                yield _Run((number, run))
                run, count = [], 0
        if run:
            yield _Run((number, run))


class Loaded:
    """A loader's runs as batches of tensors. Like the loader, it can be walked again."""

    def __init__(
        self, runs: Callable[[], Iterable[_Run]], workers: int, count: int, tensors: Transform
    ) -> None:
        self._runs, self._workers, self._count, self._tensors = runs, workers, count, tensors

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Batch]:
        """From the workers in turn, as the loader would give them one by one."""
        waiting, taken = [deque[Batch]() for _ in range(max(self._workers, 1))], 0
        for run in self._runs():
            for stack in run.stacks:
                waiting[run.worker] += stack.batches()
            while turn := waiting[taken % len(waiting)]:
                yield self._tensors(turn.popleft())
                taken += 1
        if taken != self._count:
            cause = f"the loader ended after {taken:,} of {self._count:,} batches"
            raise Error(cause, remedy="See what its workers printed")
