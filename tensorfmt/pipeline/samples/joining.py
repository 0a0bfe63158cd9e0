"""Joins lookups to a batch of rows, derives its columns, and applies the filter."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.formats.base import Block
from tensorfmt.pipeline.samples.lookups import LOOKED_UP
from tensorfmt.pipeline.samples.source_rows import SourceRows
from tensorfmt.spec import row_plan
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.lookups import LookupTable, entry_name
from tensorfmt.spec.row_plan import RowPlan, RowTable

FILTERED = "filtered"  # among a unit's counts


class JoinedRows:
    """``sources`` become the rows that pass the filter, or that are too bad for it to judge."""

    def __init__(
        self,
        plan: RowPlan,
        lookups: Mapping[int, LookupTable],
        sources: Sequence[SourceRows],
        most_explained: int,
    ) -> None:
        self._plan, self.sources, rows = plan, sources, len(sources[0])
        self._table = RowTable(plan, lookups, rows, self._column, most_explained)
        self.counts = Counter({LOOKED_UP: rows} if lookups else {})
        is_kept = self._is_kept() if row_plan.WHERE in plan.derived else None
        for number in lookups:
            self.counts[entry_name(number)] = int(
                np.count_nonzero(self._table.matches(number) >= 0)
            )
        if is_kept is not None and not is_kept.all():
            self.sources = [source.filter(is_kept) for source in sources]
            self._table.keep(np.flatnonzero(is_kept))
            self.counts[FILTERED] = rows - len(self.sources[0])

    def pick(self, plans: Sequence[FieldPlan]) -> tuple[Block | None, list[BadRow]]:
        """The columns of these fields, if there are any, and the rows that turned out bad."""
        block = self._table.pick(plans) if plans else None
        return block, [*self._table.bad_rows, *(block.bad_rows if block else ())]

    def _column(self, name: str) -> pa.Array:
        first = self.sources[0]
        if plan := self._plan.inputs.get(name):
            return self.sources[plan.source].batch[plan.name]
        if name == row_plan.FILE:
            return first.text_by_file(lambda entry: entry.name)
        if name == row_plan.ROW:
            return columns.from_numpy(first.row_numbers())
        hashes = first.name_hashes(row_plan.RANDOM_NAME_SEED)
        return row_plan.random_numbers(hashes, first.row_numbers(), self._plan.seed)

    def _is_kept(self) -> Array:
        is_kept = self._table.passes_filter()
        judged = set(self._plan.needed_for([row_plan.WHERE])) & self._plan.inputs.keys()

        def misled_filter(bad_row: BadRow) -> bool:
            """It saw a stand-in, for a broken row or for text that is not UTF-8."""
            return not bad_row.column or (bad_row.column in judged and "\ufffd" in bad_row.text)

        bad_rows = [b for source in self.sources for b in source.bad_rows if misled_filter(b)]
        is_kept[[bad_row.row for bad_row in (*bad_rows, *self._table.bad_rows)]] = True
        return is_kept
