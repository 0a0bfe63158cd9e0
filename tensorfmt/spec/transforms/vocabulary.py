"""The step that numbers tokens by how often they occur."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.spec.transforms.ids import tokens_of
from tensorfmt.spec.transforms.step import Context, FittedStep
from tensorfmt.spec.transforms.tokens import TokenTable

UNKNOWN_ID = 1

FIRST_TOKEN_ID = 2  # 0 is padding


class Vocab(FittedStep):
    """Numbers the tokens from the most frequent down; equal counts go in byte order."""

    reads: ClassVar = "text"

    name: str | None = None
    min_count: pydantic.PositiveInt | None = None
    max_size: pydantic.PositiveInt | None = None

    def state_name(self, field_name: str, position: int) -> str:
        return f"vocab:{self.name}" if self.name else super().state_name(field_name, position)

    def observe(self, column: pa.Array) -> pa.Table:
        counted = pc.value_counts(tokens_of(self, Nesting(column.drop_null())))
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
        positions = context.fitted.find(tokens_of(self, nesting))
        positions += FIRST_TOKEN_ID  # not found is -1, which becomes UNKNOWN_ID
        return nesting.rebuild(columns.from_numpy(positions))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(fitted) + FIRST_TOKEN_ID
