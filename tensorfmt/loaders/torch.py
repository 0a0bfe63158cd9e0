"""``Batches(dataset, 256, seed=1).load(2)``, or ``DataLoader(Batches(...), batch_size=None)``."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tensorfmt.loaders.epochs import SHARED, BaseBatches, Batch, Transform, each_array, transformed


def _for_torch(values: Any) -> Any:
    """A loader makes tensors of NumPy's own types, but not of those from ml_dtypes."""
    if isinstance(values, np.ndarray) and values.dtype.isbuiltin == 2:
        bits = torch.from_numpy(values.view(f"i{values.itemsize}"))
        return bits.view(getattr(torch, values.dtype.name))
    return values


def _tensor(values: Any) -> Any:
    values = _for_torch(values)
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


class _Transformed(IterableDataset):  # type: ignore[misc]
    def __init__(self, source: BaseBatches, transform: Transform | None) -> None:
        self._source, self._transform = source, transform

    def __iter__(self) -> Iterator[Batch]:
        batches = transformed(self._source._arrays(), self._transform)
        return map(partial(each_array, _for_torch), batches)


class Batches(BaseBatches, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Batch]:
        return iter(_Transformed(self, None))

    def _shared_memory(self) -> Any:
        return torch.zeros(SHARED.itemsize, dtype=torch.uint8, device="cpu").share_memory_()

    def _worker(self) -> Any:
        return get_worker_info()

    def _tensors(self, batch: Batch) -> Batch:
        return {name: each_array(_tensor, values) for name, values in batch.items()}

    def _data_loader(self, transform: Transform | None, **options: Any) -> Iterable[Batch]:
        return DataLoader(_Transformed(self, transform), **options)  # type: ignore[no-any-return]
