"""``torch.utils.data.DataLoader(Batches(dataset, 256, seed=1), batch_size=None)``."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import IterableDataset, get_worker_info

from tensorfmt.loaders import LoaderEpoch

SMALL_BYTES = 1 << 20


class _Batch(dict[str, Any]):
    """Leaves a worker with its small tensors copied: sharing each one's memory costs far more."""

    def __copy__(self) -> "_Batch":
        return _Batch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (_depart(self),)


class _Copied(NamedTuple):
    values: Any


def _depart(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _depart(part) for name, part in value.items()}
    small = torch.is_tensor(value) and value.nbytes < SMALL_BYTES and value.dtype != torch.bfloat16
    return _Copied(value.numpy()) if small else value


def _arrive(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _arrive(part) for name, part in value.items()}
    return torch.from_numpy(value.values) if isinstance(value, _Copied) else value


class Batches(LoaderEpoch, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = get_worker_info()
        return map(_Batch if worker else dict, self._batches(worker))
