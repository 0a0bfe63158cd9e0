"""What the frameworks' ``Batches`` share: which epoch comes next, and how far it has got.

A loader's workers hold copies of a ``Batches``, and persistent ones outlive an epoch. So what
``set_epoch`` and ``load_state_dict`` choose is kept in memory that all the copies share.
"""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.errors import Error, UsageError
from tensorfmt.formats.schema import parts_of
from tensorfmt.reading.dataset import Dataset
from tensorfmt.reading.epoch import Epoch, EpochOptions, EpochState

Batch = dict[str, Any]
Transform = Callable[[Batch], Batch]

SHARED = np.dtype(
    [
        ("start", "S65536"),  # a `_Start` as JSON
        ("workers", "i8"),  # of the latest pass; 0 if it has none
        ("passes", "i8", 1024),  # how many each worker has begun since `start` was written
    ]
)


class _Start(NamedTuple):
    epoch: int
    state: Mapping[str, Any] | None = None
    once: bool = False  # only the next pass starts from the state


class _Pass:
    """One walk through an epoch, as far as this process knows it."""

    def __init__(self, epoch: Epoch, number: int, taken: int = 0) -> None:
        self.epoch, self.number, self.taken = epoch, number, taken
        self.thread = threading.current_thread()

    def counted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.taken += 1
            self.thread = threading.current_thread()
            yield batch


def each_array(convert: Callable[[Any], Any], batch: Any) -> Any:
    """``convert`` applied to what a batch's dicts hold."""
    if isinstance(batch, dict):
        return {name: each_array(convert, part) for name, part in batch.items()}
    return convert(batch)


def transformed(batches: Iterator[Batch], transform: Transform | None) -> Iterator[Batch]:
    # A copy, as it may give the same buffer each time, or a view that runs backwards.
    return (deepcopy(transform(batch)) for batch in batches) if transform else batches


class BaseBatches(ABC):
    """Whole batches, for a loader with ``batch_size=None``. Options are as in ``batches``."""

    def __init__(
        self, dataset: Dataset, size: int, *, state: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        for field in dataset.schema:
            if (held := parts_of(field.type)) and held.dtype in ("string", "binary", "longdouble"):
                cause = f"a tensor cannot hold the {held.dtype} field {field.name!r}"
                raise UsageError(cause, remedy="Choose the others with open_dataset(fields=...)")
        self._dataset, self._options = dataset, EpochOptions.parse({"size": size, **options})
        self._memory = self._shared_memory()
        self._pass: _Pass | None = None
        self._worker_state: Mapping[str, Any] | None = None
        self._choose(_Start(self._options.epoch, state))

    @abstractmethod
    def _shared_memory(self) -> Any:
        """``SHARED.itemsize`` zero bytes that a loader's workers will share."""

    @abstractmethod
    def _worker(self) -> Any:
        """The framework's ``get_worker_info()``."""

    @abstractmethod
    def _tensors(self, batch: Batch) -> Batch: ...

    @abstractmethod
    def _data_loader(self, transform: Transform | None, **options: Any) -> Iterable[Batch]: ...

    @property
    def _shared(self) -> Array:
        return np.asarray(self._memory).view(SHARED)[0]  # type: ignore[no-any-return]

    @property
    def _start(self) -> _Start:
        return _Start(*json.loads(self._shared["start"]))  # type: ignore[arg-type]

    def _choose(self, start: _Start) -> None:
        # A wrong option or state fails here, and not in a worker.
        self._epoch(start.epoch, start.state, 0)
        state = start.state and EpochState.parse(start.state).model_dump(by_alias=True)
        self._shared["start"] = json.dumps(start._replace(state=state)).encode()
        self._shared["passes"], self._shared["workers"], self._pass = 0, 0, None

    def _epoch(self, epoch: int, state: Mapping[str, Any] | None, workers: int) -> Epoch:
        options = self._options.model_dump() | {"epoch": epoch, "workers": max(workers, 1)}
        return Epoch(self._dataset, EpochOptions.parse(options), state)

    def _epoch_of_pass(self, number: int, workers: int) -> Epoch:
        """Passes count from 1."""
        epoch, state, once = self._start
        return self._epoch(epoch, None if once and number > 1 else state, workers)

    @property
    def _passes(self) -> int:
        return int(self._shared["passes"][0])

    def _begin(self, workers: int, worker: int = 0) -> _Pass:
        passes = self._shared["passes"]
        passes[worker] += 1
        if not worker:
            passes[max(workers, 1) :] = passes[0]  # for a later pass with more workers
            self._shared["workers"] = workers
        number = int(passes[worker])
        if saved := self._worker_state:
            if saved["worker"][:2] != [workers, worker]:
                cause = f"the state is that of one of {saved['worker'][0]} workers"
                raise UsageError(cause, remedy="Resume with as many")
            state, self._worker_state = saved["start"], None
            epoch = self._epoch(state["order"]["epoch"], state, workers)
            self._pass = _Pass(epoch, number, saved["worker"][2])
        else:
            self._pass = _Pass(self._epoch_of_pass(number, workers), number)
        return self._pass

    def _arrays(self) -> Iterator[Batch]:
        """This process's batches, in NumPy."""
        worker = self._worker()
        workers, number = (worker.num_workers, worker.id) if worker else (0, 0)
        begun = self._begin(workers, number)
        return begun.counted(begun.epoch.of_worker(number, begun.taken))

    def _length(self, workers: int) -> int:
        """As in torch, ``load_state_dict`` does not shorten an epoch's stated length."""
        return len(self._epoch_of_pass(2, workers))

    def __len__(self) -> int:
        return self._length(int(self._shared["workers"]))

    @property
    def epoch(self) -> int:
        return self._start.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow. A state of this same epoch stays in force."""
        start = self._start
        if epoch != start.epoch:
            self._choose(_Start(EpochOptions.parse({"size": 1, "epoch": epoch}).epoch))
        elif self._passes:
            self._choose(_Start(start.epoch) if start.once else start)

    def state(self, batches: int, num_workers: int) -> dict[str, Any]:
        """The place after the trainer has taken ``batches`` from a loader with ``num_workers``."""
        return self._epoch_of_pass(self._passes, num_workers).state(batches)

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON for the place after the batches that have been drawn."""
        own = self._pass
        if worker := self._worker():  # torchdata's StatefulDataLoader asks each worker
            if own is None:
                start = self._epoch_of_pass(self._passes + 1, worker.num_workers).state(0)
                return dict(self._worker_state or {"start": start, "worker": _place(worker, 0)})
            return {"start": own.epoch.state(0), "worker": _place(worker, own.taken)}
        if not self._passes and own is None:
            return dict(self._start.state or self.state(0, 0))
        if own and own.number >= self._passes and own.thread is threading.current_thread():
            return own.epoch.state(own.taken)
        workers = int(self._shared["workers"])
        raise UsageError(
            "a DataLoader reads ahead, so only the trainer knows how many batches it has taken",
            remedy=f"Save state(taken, num_workers={workers}), or iterate over load({workers})",
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Move to the state's epoch, and start the next pass from its place."""
        if "worker" in state and self._worker():
            self._worker_state = state
        else:
            epoch = EpochState.parse(state, place="state").order.get("epoch")
            self._choose(_Start(epoch, state, once=True))  # type: ignore[arg-type]

    def load(
        self, num_workers: int, transform: Transform | None = None, **options: Any
    ) -> "Loader":
        """The batches that a ``DataLoader`` with these workers would give, as tensors on the CPU.

        With a ``transform`` of each NumPy batch, or options, they do come from such a loader.
        Otherwise threads read them, which is faster.
        """
        if not (options or (transform and num_workers)):
            return Loader(self, num_workers, transform, None)
        loader = self._data_loader(transform, batch_size=None, num_workers=num_workers, **options)
        return Loader(self, num_workers, transform, loader)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pass": None}


def _place(worker: Any, taken: int) -> list[int]:
    return [worker.num_workers, worker.id, taken]


class Loader:
    """What ``load`` gives. It can be walked again, and always knows its place."""

    def __init__(
        self,
        source: BaseBatches,
        workers: int,
        transform: Transform | None,
        data_loader: Iterable[Batch] | None,
    ) -> None:
        self.dataset, self._workers = source, workers
        self._transform, self._data_loader = transform, data_loader
        self.set_epoch, self.load_state_dict = source.set_epoch, source.load_state_dict
        self.state_dict = source.state_dict

    def __len__(self) -> int:
        return self.dataset._length(self._workers)

    def __iter__(self) -> Iterator[Batch]:
        source, workers = self.dataset, self._workers
        if self._data_loader is None:
            begun = source._begin(workers)
            each = [begun.epoch.of_worker(worker) for worker in range(max(workers, 1))]
            in_turn = (batch for turn in zip_longest(*each) for batch in turn if batch is not None)
            yield from begun.counted(map(source._tensors, transformed(in_turn, self._transform)))
            return
        begun = _Pass(source._epoch_of_pass(source._passes + 1, workers), source._passes + 1)
        for batch in begun.counted(self._data_loader):
            source._pass = begun  # in place of one that the loader began in this process
            yield batch
        if begun.taken != len(begun.epoch):
            cause = f"the loader ended after {begun.taken:,} of {len(begun.epoch):,} batches"
            raise Error(cause, remedy="See what its workers printed")
