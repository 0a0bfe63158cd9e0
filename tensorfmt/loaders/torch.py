"""``torch.utils.data.DataLoader(Batches(dataset, 256, seed=1), batch_size=None)``."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from tensorfmt.loaders import LoaderEpoch


class Batches(LoaderEpoch, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._batches(get_worker_info())
