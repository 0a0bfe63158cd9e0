"""The step that cuts a series into overlapping samples."""

from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.spec.transforms.lists import Length
from tensorfmt.spec.transforms.step import Context, Step


class Frames(Step):
    """It makes more samples or fewer than there are rows, so ``spec.framing`` does its work."""

    reads: ClassVar = "either"

    length: Length
    stride: Length = 1

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        return column

    def dim(self, before: int | None, fitted: Any) -> int | None:
        return before

    def cut(self, steps: pa.Array, lasts: columns.Array) -> pa.Array:
        """The frames that end at these positions of a series."""
        if not columns.fixed_layout(steps.type):
            raise self.misfit(steps, "a series of numbers", "Give the field a dtype or an id step")
        return columns.from_numpy(
            columns.to_numpy(steps)[lasts[:, None] + np.arange(1 - self.length, 1)]
        )
