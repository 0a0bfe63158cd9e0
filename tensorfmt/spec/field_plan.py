"""Takes a field from its cells to its stored form. Builds and serving share this."""

import base64
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.nesting import Nesting
from tensorfmt.columns.shaping import with_shape
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import Pick
from tensorfmt.formats.casts import cast_column
from tensorfmt.formats.text.lists import split_cells
from tensorfmt.settings import Settings
from tensorfmt.spec.field import Field
from tensorfmt.spec.transforms import cells
from tensorfmt.spec.transforms.frames import Frames
from tensorfmt.spec.transforms.numbers import Arithmetic
from tensorfmt.spec.transforms.step import Context, FittedStep, Step

Functions = Mapping[str, Callable[[pa.RecordBatch], Any]]
States = Mapping[str, Any]  # what each fitted step loaded, by its state's name


@contextmanager
def blamed_on(field: str) -> Iterator[None]:
    """Makes a spec error the field's."""
    try:
        yield
    except UsageError as wrong:
        wrong.place = f"fields.{field}"
        raise


def schema_text(types: Mapping[str, pa.DataType]) -> str:
    """Any Arrow types, as text for a manifest."""
    return base64.b64encode(pa.schema(dict(types)).serialize()).decode()


@functools.lru_cache(maxsize=256)
def types_in(text: str) -> dict[str, pa.DataType]:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
    return {field.name: field.type for field in schema}


class FieldPlan(Settings):
    """A field of the spec, resolved against its source's first file."""

    name: str
    source: int
    columns: tuple[str | int | tuple[int, int], ...]  # none, for a field taken from the path
    positions: tuple[tuple[int, int], ...]  # the same as runs
    salts: tuple[int | str, ...] = ()  # for `hash`, one for each column
    read_as: str | None = None  # the dtype that the values have when the steps begin
    source_schema: list[dict[str, Any]] | None = None  # its columns, if the source stores types
    other_types: str | None = None  # of columns such as timestamps, by `schema_text`
    settings: Field
    names: tuple[str, ...] | None = None  # of its columns, if one of them has no position
    added: bool | None = None  # it takes a lookup's, a derived or a built-in column
    as_stored: bool | None = None  # for expressions: nulls inside its lists stay
    per_file: bool | None = None  # for `frames`: each row is a file

    @property
    def steps(self) -> Sequence[Step]:
        return self.settings.transform or ()

    @property
    def pick(self) -> Pick:
        chosen = tuple(range(*c) if isinstance(c, tuple) else c for c in self.columns)
        dtype = None if self.settings.separator else self.read_as
        pick = Pick(self.name, chosen, dtype, self.settings.missing, self.settings.nullable)
        return pick._replace(
            missing_values=self.settings.missing_values or (), as_stored=bool(self.as_stored)
        )

    @property
    def frames(self) -> Frames | None:
        return next((step for step in self.steps if isinstance(step, Frames)), None)

    @property
    def reads_numbers(self) -> bool:
        """Whether each of its cells is read as one number."""
        return self.read_as not in (None, "string") and not self.settings.separator

    def labels(self, names: Sequence[str]) -> str | list[str]:
        """The name of the field's one column, or the names of its several."""
        own = self.column_names(names)
        return own if len(own) > 1 else own[0]

    def column_names(self, names: Sequence[str]) -> list[str]:
        """``names`` are those of its source's columns. Text from the path goes by the field's."""
        own = self.names or [names[position] for run in self.positions for position in range(*run)]
        return list(own) or [self.name]

    def fitted_steps(self) -> Iterator[tuple[str, FittedStep]]:
        for position, step in enumerate(self.steps):
            if isinstance(step, FittedStep):
                yield step.state_name(self.name, position), step

    def dim(self, states: States) -> int | None:
        dim = None
        for position, step in enumerate(self.steps):
            dim = step.dim(dim, _state(self, position, states))
        return self.settings.dim or dim


def _state(plan: FieldPlan, position: int, states: States) -> Any:
    step = plan.steps[position]
    return (
        states.get(step.state_name(plan.name, position)) if isinstance(step, FittedStep) else None
    )


def run_field(plan: FieldPlan, context: Context, states: States) -> tuple[pa.Array, str | None]:
    """The stored column. Or, if a step is not fitted yet, that step's input and state name."""
    column = _values(plan, context.read[plan.name], context)
    for position, step in enumerate(plan.steps):
        context.fitted = _state(plan, position, states)
        if isinstance(step, FittedStep) and context.fitted is None:
            return column, step.state_name(plan.name, position)
        column = step.apply(column, context)
    if plan.settings.slot == "sparse-value" and columns.fixed_layout(column.type):
        column = cells.nonzeros(column)
    if plan.settings.dtype and plan.steps:
        column = _round(plan, plan.settings.dtype, column, context)
    if plan.settings.shape is not None and not plan.frames:
        label = context.labels if isinstance(context.labels, str) else plan.name
        column, bad_rows = with_shape(column, plan.settings.shape, label)
        context.bad_rows += bad_rows
    return column, None


def _values(plan: FieldPlan, column: pa.Array, context: Context) -> pa.Array:
    settings = plan.settings
    if not (settings.separator or settings.from_path):
        return column
    column = split_cells(column, settings.separator or (), plan.read_as not in (None, "string"))
    if settings.slot == "sparse-value" and settings.separator:
        return cells.parse_sparse(
            column, settings.value_separator, plan.read_as or "float64", context
        )
    if plan.read_as:
        column, bad_rows = cast_column(column, plan.read_as, context.labels)
        context.bad_rows += bad_rows
    return column


def _round(plan: FieldPlan, dtype: str, column: pa.Array, context: Context) -> pa.Array:
    computed = any(isinstance(step, Arithmetic) for step in plan.steps)
    if computed and dtype != "string" and is_integer(columns.dtype_named(dtype)):
        rounded = np.abs(columns.to_numpy(Nesting(column).items)) >= 2.0**53
        cause = "{} is past 2^53, where float64 arithmetic loses an integer's last digits"
        context.reject(column, rounded, cause, "Remove the arithmetic, or state a float dtype")
    column, bad_rows = cast_column(column, dtype, context.labels)
    context.bad_rows += bad_rows
    return column
