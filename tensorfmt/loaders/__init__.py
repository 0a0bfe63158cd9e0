"""Iterable datasets for frameworks' data loaders. Only the module for a framework imports it."""

from collections.abc import Iterator, Mapping
from typing import Any

from tensorfmt.dataset.epoch import Epoch, Options
from tensorfmt.dataset.reader import Dataset
from tensorfmt.errors import UsageError
from tensorfmt.formats.schema import form_of


class LoaderEpoch:
    """One epoch of whole batches, for a loader made with ``batch_size=None``.

    It takes the options of ``Dataset.batches``. Make a new one, and a new loader, for each epoch.
    """

    def __init__(
        self, dataset: Dataset, size: int, *, state: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        for field in dataset.schema:
            if (form := form_of(field.type)) and form.dtype in ("string", "binary", "longdouble"):
                cause = f"a tensor cannot hold the {form.dtype} field {field.name!r}"
                raise UsageError(cause, remedy="Choose the others with open_dataset(fields=...)")
        self._dataset, self._state = dataset, state
        self._options = Options.parse({"size": size, **options})
        self._epoch(1)  # a wrong option or state fails here, not in a worker

    def _epoch(self, workers: int) -> Epoch:
        options = self._options.model_copy(update={"workers": max(workers, 1)})
        return Epoch(self._dataset, options, self._state)

    def _batches(self, worker: Any) -> Iterator[dict[str, Any]]:
        """``worker`` is what the framework's ``get_worker_info`` gives."""
        return (
            self._epoch(worker.num_workers).of_worker(worker.id) if worker else iter(self._epoch(1))
        )

    def state(self, batches: int, num_workers: int) -> dict[str, Any]:
        """The place after the trainer has taken ``batches`` from a loader with ``num_workers``."""
        return self._epoch(num_workers).state(batches)
