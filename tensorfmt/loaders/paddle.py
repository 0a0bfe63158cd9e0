"""``Batches(dataset, 256, seed=1).load(2)``, or ``DataLoader(Batches(...), batch_size=None)``."""

import mmap
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle.io import DataLoader, IterableDataset, get_worker_info

from tensorfmt.columns.casts import cast
from tensorfmt.errors import DataError, UsageError
from tensorfmt.loaders.epochs import SHARED, BaseBatches, Batch, Transform, each_array, transformed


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


class _Transformed(IterableDataset):  # type: ignore[misc]
    def __init__(self, source: BaseBatches, transform: Transform | None) -> None:
        self._source, self._transform = source, transform

    def __iter__(self) -> Iterator[Batch]:
        batches = transformed(self._source._arrays(), self._transform)
        return map(partial(_each_field, _for_paddle), batches)


class Batches(BaseBatches, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Batch]:
        return iter(_Transformed(self, None))

    def _shared_memory(self) -> Any:
        return np.frombuffer(mmap.mmap(-1, SHARED.itemsize), np.uint8)  # its workers are forked

    def _worker(self) -> Any:
        return get_worker_info()

    def _tensors(self, batch: Batch) -> Batch:
        return _each_field(_tensor, batch)

    def _data_loader(self, transform: Transform | None, **options: Any) -> Iterable[Batch]:
        if options.get("persistent_workers"):
            cause = "Paddle's persistent workers hang on an iterable dataset"
            raise UsageError(cause, remedy="Leave persistent_workers out")
        # Paddle's shared memory fails on an array with no values.
        options = {"use_shared_memory": False, "places": paddle.CPUPlace()} | options
        return DataLoader(_Transformed(self, transform), **options)  # type: ignore[no-any-return]
