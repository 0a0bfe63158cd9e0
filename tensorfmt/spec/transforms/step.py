"""What a transform is given, and what it promises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_rows_in
from tensorfmt.errors import UsageError
from tensorfmt.formats.schema import describe
from tensorfmt.settings import Settings


@dataclass
class Context:
    """One field on its way through one batch."""

    name: str
    salts: Sequence[int | str]  # its columns' positions; names, for columns that have none
    labels: str | Sequence[str]  # its columns' names
    read: Mapping[str, pa.Array]  # every field, as it was read
    functions: Mapping[str, Callable[[pa.RecordBatch], Any]]
    bad_rows: list[BadRow] = field(default_factory=list)
    fitted: Any = None  # what `FittedStep.load` gave for the current step

    def reject(self, column: pa.Array, bad: Array | None, cause: str, remedy: str) -> None:
        """Make bad rows of those that hold a masked item; ``{}`` in ``cause`` is the item."""
        if bad is not None and bad.any():
            self.bad_rows += bad_rows_in(
                column, bad, self.labels, lambda text: (cause.replace("{}", text), remedy)
            )

    def reject_rows(self, rows: Array, cause: str, remedy: str) -> None:
        label = self.labels if isinstance(self.labels, str) else self.name
        self.bad_rows += [BadRow(int(row), label, "", cause, remedy) for row in rows]


class Step(Settings):
    """A transform and its settings. Its first setting may be written without its key."""

    # How a text source's cells are read when this is the first step that looks at values.
    reads: ClassVar[Literal["numbers", "text", "either"]] = "numbers"

    @classmethod
    def key(cls) -> str:
        return cls.__name__.lower()

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        raise NotImplementedError

    def dim(self, before: int | None, fitted: Any) -> int | None:
        """One more than the largest id that comes out, if ids do."""
        return None

    def for_column(self, index: int, count: int) -> "Step":
        """The step for one of the ``count`` fields that `per_column` makes."""
        return self

    def misfit(self, column: pa.Array, needs: str, remedy: str) -> UsageError:
        cause = f"{self.key()} needs {needs}, but gets {describe(column.type)}"
        return UsageError(cause, remedy=remedy)


class FittedStep(Step):
    """A step that first learns from the train split. All it learns is held in Arrow tables."""

    def state_name(self, field_name: str, position: int) -> str:
        """Steps that give the same name learn together."""
        return f"{self.key()}:{field_name}:{position}"

    def observe(self, column: pa.Array) -> pa.Table:
        raise NotImplementedError

    def merge(self, observed: Sequence[pa.Table]) -> pa.Table:
        """Join observations in the order given, into one of the same kind."""
        raise NotImplementedError

    def finish(self, observed: pa.Table) -> pa.Table:
        """The state that is stored with the dataset."""
        return observed

    def load(self, state: pa.Table) -> Any:
        raise NotImplementedError
