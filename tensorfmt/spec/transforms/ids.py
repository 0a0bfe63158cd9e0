"""Steps that turn text into ids. An integer counts as its decimal text."""

import functools
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.kernels.hashing import hash_cells
from tensorfmt.spec.transforms.step import Context, Step
from tensorfmt.spec.transforms.tokens import TokenTable


def tokens_of(step: Step, nesting: Nesting) -> pa.Array:
    if columns.is_text(nesting.items.type):
        return nesting.items
    if pa.types.is_integer(nesting.items.type):
        return nesting.items.cast(pa.string())
    raise step.misfit(nesting.column, "text or integers", "Use `bucketize` for other numbers")


class Hash(Step):
    """``xxh32(column position in decimal + text) mod size``."""

    reads: ClassVar = "text"

    size: Annotated[int, pydantic.Field(gt=0, le=1 << 32)]
    salt: bool = True

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        salts = [b"%d" % position for position in context.salts] if self.salt else [b""]
        ids = hash_cells(tokens_of(self, nesting), salts, self.size)
        signed = ids.view(np.int32) if self.size <= 1 << 31 else ids.astype(np.int64)
        return nesting.rebuild(columns.from_numpy(signed))

    def dim(self, before: int | None, fitted: Any) -> int:
        return self.size


class Classes(Step):
    """A label's id is its position in a stated list; any other label is a bad row."""

    reads: ClassVar = "text"

    names: Annotated[tuple[pydantic.StrictInt | str, ...], pydantic.Field(min_length=1)]

    @pydantic.field_validator("names")
    @classmethod
    def _distinct(cls, names: tuple[int | str, ...]) -> tuple[int | str, ...]:
        if len(set(map(str, names))) < len(names):
            raise ValueError("a class is listed twice. List each once")
        return names

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        ids = _class_table(self.names).find(tokens_of(self, nesting))
        remedy = "Add it to `classes`, or correct the value"
        context.reject(column, ids < 0, "'{}' is not one of the classes", remedy)
        return nesting.rebuild(columns.from_numpy(np.maximum(ids, 0)))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(self.names)


@functools.lru_cache(maxsize=16)
def _class_table(names: tuple[int | str, ...]) -> TokenTable:
    return TokenTable(pa.array(map(str, names), pa.string()))
