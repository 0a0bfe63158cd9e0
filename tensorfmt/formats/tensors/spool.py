"""Where values wait for a format that must state their count first."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.storage.failures import explained


class Spool:
    """A temporary file of arrays."""

    def __enter__(self) -> Self:
        with explained(tempfile.gettempdir(), "write"):
            self.file = tempfile.TemporaryFile(prefix="tensorfmt-")
        return self

    def __exit__(self, *failure: object) -> None:
        self.file.close()

    def add(self, values: Array) -> tuple[int, int]:
        with explained(tempfile.gettempdir(), "write"):
            extent = self.file.tell(), self.file.write(values.view(np.uint8).data)
            self.file.flush()
        return extent

    def replay(self, extents: Iterable[tuple[int, int]]) -> Iterator[Array]:
        for offset, size in extents:
            self.file.seek(offset)
            self.file.readinto((data := columns.empty(size)).data)
            yield data
