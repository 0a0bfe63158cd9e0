"""Steps that turn text into ids. An integer counts as its decimal text."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from tensorfmt import columns
from tensorfmt.dataset.hashing import hash_cells
from tensorfmt.dataset.transforms.step import Context, FittedStep, Step
from tensorfmt.dataset.transforms.tokens import TokenTable
from tensorfmt.formats.nesting import Nesting

UNKNOWN_ID = 1
FIRST_TOKEN_ID = 2  # 0 is padding


def _tokens(step: Step, nesting: Nesting) -> pa.Array:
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
        ids = hash_cells(_tokens(self, nesting), salts, self.size)
        signed = ids.view(np.int32) if self.size <= 1 << 31 else ids.astype(np.int64)
        return nesting.rebuild(columns.from_numpy(signed))

    def dim(self, before: int | None, fitted: Any) -> int:
        return self.size


class Vocab(FittedStep):
    """Numbers the tokens from the most frequent down; equal counts go in byte order."""

    reads: ClassVar = "text"

    name: str | None = None
    min_count: pydantic.PositiveInt | None = None
    max_size: pydantic.PositiveInt | None = None

    def state_name(self, field_name: str, position: int) -> str:
        return f"vocab:{self.name}" if self.name else super().state_name(field_name, position)

    def observe(self, column: pa.Array) -> pa.Table:
        counted = pc.value_counts(_tokens(self, Nesting(column.drop_null())))
        tokens = counted.field("values").cast(pa.binary())
        return pa.table({"token": tokens, "count": counted.field("counts")})

    def merge(self, observed: Sequence[pa.Table]) -> pa.Table:
        groups = pa.concat_tables(observed).group_by("token", use_threads=False)
        summed = groups.aggregate([("count", "sum")])
        return pa.table({"token": summed["token"], "count": summed["count_sum"]})

    def finish(self, observed: pa.Table) -> pa.Table:
        common = observed.filter(pc.field("count") >= (self.min_count or 1))
        return common.sort_by([("count", "descending"), ("token", "ascending")])[: self.max_size]

    def load(self, state: pa.Table) -> TokenTable:
        return TokenTable(state["token"].combine_chunks())

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        positions = context.fitted.find(_tokens(self, nesting))
        positions += FIRST_TOKEN_ID  # not found is -1, which becomes UNKNOWN_ID
        return nesting.rebuild(columns.from_numpy(positions))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(fitted) + FIRST_TOKEN_ID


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
        ids = _class_table(self.names).find(_tokens(self, nesting))
        remedy = "Add it to `classes`, or correct the value"
        context.reject(column, ids < 0, "'{}' is not one of the classes", remedy)
        return nesting.rebuild(columns.from_numpy(np.maximum(ids, 0)))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(self.names)


@functools.lru_cache(maxsize=16)
def _class_table(names: tuple[int | str, ...]) -> TokenTable:
    return TokenTable(pa.array(map(str, names), pa.string()))
