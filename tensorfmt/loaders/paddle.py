"""``Batches(dataset, 256, seed=1).load(2)``, or ``DataLoader(Batches(...), batch_size=None)``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle.io import DataLoader, IterableDataset, get_worker_info

from tensorfmt.columns.casts import cast
from tensorfmt.errors import DataError, UsageError
from tensorfmt.loaders.epochs import Batch, Loaded, LoaderEpoch, Runs, Transform, each_array


def _for_paddle(field: str, values: Any) -> Any:
    """Paddle takes uint16 for bfloat16 without a word, and has no wider unsigned type."""
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype.kind == "u" and values.itemsize > 1:
        values, bad = cast(values, np.dtype(np.int32 if values.itemsize == 2 else np.int64))
        if bad is not None:
            cause = f"the field {field!r} holds values that Paddle's int64 cannot"
            raise DataError(cause, remedy="Build it with `hash`, or leave it out with `fields`")
    return values.view(np.uint16) if values.dtype.type.__name__ == "bfloat16" else values


def _tensor(field: str, values: Any) -> Any:
    if not isinstance(values := _for_paddle(field, values), np.ndarray):
        return values
    if values.dtype == np.uint16:
        return paddle.from_dlpack(values.view(np.int16)).view(paddle.bfloat16)
    return paddle.from_dlpack(values)


def _each_field(convert: Any, batch: Batch) -> Batch:
    return {name: each_array(partial(convert, name), value) for name, value in batch.items()}


class _Runs(Runs, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Any]:
        # The loader needs an array in every item.
        return ([np.zeros(1), run] for run in self.of_worker(get_worker_info()))


class Batches(LoaderEpoch, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Batch]:
        return map(partial(_each_field, _for_paddle), self.of_worker(get_worker_info()))

    def load(self, num_workers: int, transform: Transform | None = None, **options: Any) -> Loaded:
        """The batches through a ``DataLoader`` with these options, many to an item.

        The workers apply ``transform`` to each NumPy batch. The tensors are on the CPU.
        """
        if options.get("persistent_workers"):
            cause = "Paddle's persistent workers hang on an iterable dataset"
            raise UsageError(cause, remedy="Leave persistent_workers out")
        runs, count = _Runs(self, transform), len(self.epoch(num_workers))
        loader = DataLoader(runs, batch_size=None, num_workers=num_workers, **options)
        tensors = partial(_each_field, _tensor)
        return Loaded(lambda: (run for _, run in loader), num_workers, count, tensors)
