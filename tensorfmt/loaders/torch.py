"""``Batches(dataset, 256, seed=1).load(2)``, or ``DataLoader(Batches(...), batch_size=None)``."""

from collections.abc import Iterator
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tensorfmt.loaders import handover
from tensorfmt.loaders.epochs import Batch, Loaded, LoaderEpoch, Runs, Transform, each_array

_NOT_IN_NUMPY = (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)


def _for_torch(values: Any) -> Any:
    """A loader makes tensors of NumPy's own types, but not of those from ml_dtypes."""
    if isinstance(values, np.ndarray) and values.dtype.isbuiltin == 2:
        bits = torch.from_numpy(values.view(f"i{values.itemsize}"))
        return bits.view(getattr(torch, values.dtype.name))
    return values


def _tensor(values: Any) -> Any:
    values = _for_torch(values)
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


def _array(value: Any) -> Any:
    """Whatever else a ``collate_fn`` has put in a batch travels in torch's own way."""
    plain = type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided
    shareable = plain and not value.requires_grad and value.dtype not in _NOT_IN_NUMPY
    return _Array(value.numpy(force=True)) if shareable else value


class _Array:
    def __init__(self, values: Any) -> None:
        self._values = values

    def __reduce__(self) -> tuple[Any, ...]:
        return _tensor, (self._values,)


class _Batch(dict[str, Any]):
    """Leaves a worker through ``handover``."""


ForkingPickler.register(_Batch, lambda batch: handover.send(each_array(_array, batch), dict))


class _Runs(Runs, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Any]:
        return self.of_worker(get_worker_info())


class Batches(LoaderEpoch, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        batches = map(partial(each_array, _for_torch), self.of_worker(worker))
        return map(_Batch, batches) if worker else batches

    def load(self, num_workers: int, transform: Transform | None = None, **options: Any) -> Loaded:
        """The batches through a ``DataLoader`` with these options, many to an item.

        The workers apply ``transform`` to each NumPy batch.
        """
        runs, count = _Runs(self, transform), len(self.epoch(num_workers))
        loader = DataLoader(runs, batch_size=None, num_workers=num_workers, **options)
        return Loaded(lambda: loader, num_workers, count, partial(each_array, _tensor))
