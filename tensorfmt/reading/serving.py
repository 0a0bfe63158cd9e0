"""Applies a dataset's fitted transforms to new rows, with the results that its build had."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns, storage
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.nesting import Nesting, with_nulls
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.base import Block
from tensorfmt.formats.casts import cast_column
from tensorfmt.formats.picks import Picker
from tensorfmt.formats.schema import describe, from_json
from tensorfmt.reading.arrays import Ragged, stack_batch
from tensorfmt.slots.samples import ids_outside
from tensorfmt.spec.field_plan import FieldPlan, Functions, run_field
from tensorfmt.spec.recipe import match_picks
from tensorfmt.spec.transforms.step import Context
from tensorfmt.versions.fitted import load_state
from tensorfmt.versions.manifest import Version, open_version

NEW_ROWS = "the new rows"


class Transforms:
    """Threads can share it. Nothing that the dataset names is imported."""

    def __init__(
        self, version: Version, fields: Sequence[str] | None, functions: Functions
    ) -> None:
        manifest = version.manifest
        plans = {plan["name"]: FieldPlan.parse(plan) for plan in manifest.recipe["fields"]}
        for name in set(fields or ()) - plans.keys():
            raise UsageError(f"there is no field {name!r}", remedy=suggest(name, plans))
        self._plans = [plans[name] for name in fields or plans]
        self._functions, self._sources = functions, manifest.spec["source"]
        self._names = [
            [str(i) for i in range(names)] if isinstance(names, int) else names
            for names in manifest.recipe["columns"]
        ]
        self._states = {
            name: load_state(step, version.url, manifest.fitted[name])
            for plan in self._plans
            for name, step in plan.fitted_steps()
        }
        self._stored = {
            plan.name: {field.name: field.type for field in from_json(plan.source_schema)}
            for plan in self._plans
            if plan.source_schema
        }
        self.schema = pa.schema([version.schema.field(plan.name) for plan in self._plans])

    def __call__(self, rows: Any, ragged: Ragged = "offsets") -> dict[str, Any]:
        """The fields as NumPy values, stacked as the reader's batches are."""
        return stack_batch(self.arrow(rows), ragged)

    def arrow(self, rows: Any) -> pa.RecordBatch:
        """``rows`` has the sources' columns: Arrow data, a dict of columns, or a list of dicts or
        of lists. Cells are text as in the files, or numbers. A bad row raises an error.
        """
        block = _as_block(rows)
        read, bad_rows = {}, list[BadRow]()
        for plan in self._plans:
            picked = self._pick(plan, block)
            read[plan.name] = picked.batch.column(0)
            bad_rows += picked.bad_rows
        arrays = []
        for plan, field in zip(self._plans, self.schema, strict=True):
            labels = plan.labels(self._names[plan.source])
            context = Context(plan.name, plan.salts, labels, read, self._functions, bad_rows)
            arrays.append(run_field(plan, context, self._states)[0])
            if arrays[-1].type != field.type:
                cause = f"{plan.name!r} comes out as {arrays[-1].type}, not {field.type}"
                raise UsageError(cause, path=NEW_ROWS, remedy="Give its columns the source's type")
            if plan.settings.slot in ("index", "sparse"):
                _check_ids(arrays[-1], plan.dim(self._states), context)
        if bad_rows:
            first = min(bad_rows, key=lambda bad_row: bad_row.row)
            raise bad_row_error(first, NEW_ROWS, first.row, None)
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _pick(self, plan: FieldPlan, block: Block) -> Block:
        source, pick, batch = self._sources[plan.source], plan.pick, block.batch
        if not plan.columns:  # from the path: the rows give its text under the field's name
            pick = pick._replace(columns=(plan.name,), dtype="string")
        else:
            first, names = self._names[plan.source], batch.schema.names
            if names == [str(i) for i in range(len(first))]:
                batch = batch.rename_columns(first)
            else:
                (pick,) = match_picks([pick], first, names, NEW_ROWS)
        if source["format"] == "csv":
            batch = _as_cells(batch, pick.dtype, source.get("missing_values", ()))
        bad_rows, arrays = list(block.bad_rows), batch.columns
        if stored := self._stored.get(plan.name):
            for position, name in enumerate(batch.schema.names):
                if name in stored:
                    arrays[position] = _as_stored(arrays[position], stored[name], name, bad_rows)
            batch = pa.record_batch(arrays, batch.schema.names)
        return Picker(batch.schema, [pick], NEW_ROWS)(Block(batch, bad_rows))


def _check_ids(column: pa.Array, dim: int | None, context: Context) -> None:
    items = Nesting(column).items
    if dim and pa.types.is_integer(items.type):
        ids, cause = columns.to_numpy(items), f"the id {{}} is outside dim {dim}"
        context.reject(column, ids_outside(ids, dim), cause, "Correct the value")


def _as_block(rows: Any) -> Block:
    try:
        if isinstance(rows, np.ndarray):
            rows = dict(enumerate(np.moveaxis(rows, 1, 0)))
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
            names = dict.fromkeys(name for row in rows for name in row)
            rows = {name: [row.get(name) for row in rows] for name in names}
        elif isinstance(rows, list | tuple):
            rows = dict(enumerate(map(list, zip(*map(_listed, rows), strict=True))))
        if isinstance(rows, Mapping):
            rows = {str(name): _as_column(values) for name, values in rows.items()}
        table = pa.table(rows)
        if not table.num_columns:
            raise ValueError("there are none")
    except (AttributeError, TypeError, ValueError, pa.ArrowException) as failure:
        remedy = "Give a list of dicts or of equally long lists, a dict of columns, or Arrow data"
        raise UsageError(f"they make no table: {failure}", path=NEW_ROWS, remedy=remedy) from None
    batch = pa.record_batch([c.combine_chunks() for c in table.columns], table.column_names)
    return Normalizer(batch.schema)(batch)


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes):
        raise TypeError("a text stands where a list of cells belongs")
    return list(values)


def _as_column(values: Any) -> pa.Array:
    if getattr(values, "ndim", 1) > 1:
        return columns.from_numpy(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        column = values
    else:
        values = values if hasattr(values, "dtype") else _listed(values)
        try:
            column = pa.array(values)
        except (OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):
            # No one Arrow type holds these cells, but their text does.
            column = pa.array([str(v) if isinstance(v, Real) else v for v in values], pa.string())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _as_stored(column: pa.Array, type_: pa.DataType, name: str, bad_rows: list[BadRow]) -> pa.Array:
    """As a typed source would hold the values: Python's lists and floats say less than it does."""
    if column.type == type_:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), type_)
    wanted = Nesting(pa.nulls(0, type_))
    try:
        if pa.types.is_null(Nesting(column).items.type):
            return pa.array(column.to_pylist(), type_)
        if wanted.shape and columns.fixed_layout(type_) and pa.types.is_list(column.type):
            values = np.array(column.to_pylist())
            if values.shape[1:] != wanted.shape or values.dtype.kind not in "biuf":
                raise ValueError
            column = columns.from_numpy(values)
    except (ValueError, TypeError, pa.ArrowException):
        cause = f"the values of {name!r} do not make {describe(type_)}"
        raise UsageError(cause, path=NEW_ROWS, remedy="Give them the source's shape") from None
    layout = columns.fixed_layout(wanted.items.type)
    if layout and not is_integer(layout[0]):
        column, more = cast_column(column, columns.dtype_name(layout[0]), name)
        bad_rows += more
    return column


def _as_cells(
    batch: pa.RecordBatch, dtype: str | None, missing_values: Sequence[str]
) -> pa.RecordBatch:
    """As a table's reader sees them: gaps are null, and a cell with no dtype is text."""
    gaps, cells = pa.array(["", *missing_values]), []
    for column in batch.columns:
        if dtype is None and pa.types.is_integer(column.type):
            column = column.cast(pa.string())
        if pa.types.is_string(column.type):
            text = column if dtype in (None, "string") else pc.ascii_trim_whitespace(column)
            column = with_nulls(column, columns.to_numpy(pc.is_in(text, gaps)))
        cells.append(column)
    return pa.record_batch(cells, batch.schema.names)


def open_transforms(
    location: storage.Location,
    fields: Sequence[str] | None = None,
    functions: Functions | None = None,
) -> Transforms:
    """What a dataset does to its rows. ``functions`` gives the spec's own, by their names there."""
    return Transforms(open_version(location), fields, functions or {})
