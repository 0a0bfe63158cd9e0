"""``paddle.io.DataLoader(Batches(dataset, 256, seed=1), batch_size=None)``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from paddle.io import IterableDataset, get_worker_info

from tensorfmt.errors import DataError
from tensorfmt.formats.casts import cast
from tensorfmt.loaders import LoaderEpoch


def _for_paddle(value: Any, field: str) -> Any:
    """Paddle takes uint16 for bfloat16 without a word, and has no wider unsigned type."""
    if isinstance(value, dict):
        return {name: _for_paddle(part, field or name) for name, part in value.items()}
    if value.dtype.kind == "u" and value.itemsize > 1:
        value, bad = cast(value, np.dtype(np.int32 if value.itemsize == 2 else np.int64))
        if bad is not None:
            cause = f"the field {field!r} holds values that Paddle's int64 cannot"
            raise DataError(cause, remedy="Build it with `hash`, or leave it out with `fields`")
    return value


class Batches(LoaderEpoch, IterableDataset):  # type: ignore[misc]
    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (_for_paddle(batch, "") for batch in self._batches(get_worker_info()))
