"""Applies a dataset's fitted transforms to new rows, with the results that its build had."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.base import Block, Pick
from tensorfmt.formats.picks import Picker
from tensorfmt.formats.schema import from_json
from tensorfmt.formats.sourcing.members import with_members
from tensorfmt.kernels.hashing import hash_keys
from tensorfmt.reading.arrays import Ragged, stack_batch
from tensorfmt.reading.new_rows import NEW_ROWS, as_block, as_cells, as_stored, as_type
from tensorfmt.slots.samples import ids_outside
from tensorfmt.spec.field_plan import FieldPlan, Functions, run_field, types_in
from tensorfmt.spec.framing import Framer
from tensorfmt.spec.lookups import LookupTable, entry_name
from tensorfmt.spec.recipe import source_columns
from tensorfmt.spec.row_plan import (
    BUILT_IN,
    FILE,
    RANDOM,
    RANDOM_NAME_SEED,
    ROW,
    RowPlan,
    RowTable,
    random_numbers,
)
from tensorfmt.spec.source_plan import match_picks
from tensorfmt.spec.transforms.step import Context
from tensorfmt.versions.fitted import load_state
from tensorfmt.versions.manifest import Version, open_version, read_entry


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
        self._names = source_columns(manifest.recipe)
        self._rows = RowPlan.parse(manifest.recipe["rows"]) if "rows" in manifest.recipe else None
        self._lookups = self._load_lookups(version)
        inputs = self._rows.inputs.values() if self._rows else ()
        self._states = {
            name: load_state(step, version.url, manifest.fitted[name])
            for plan in self._plans
            for name, step in plan.fitted_steps()
        }
        self._stored = {
            plan.name: {field.name: field.type for field in from_json(plan.source_schema)}
            for plan in (*self._plans, *inputs)
            if plan.source_schema
        }
        self.schema = pa.schema([version.schema.field(plan.name) for plan in self._plans])

    def __call__(self, rows: Any, ragged: Ragged = "offsets") -> dict[str, Any]:
        """The fields as NumPy values, stacked as the reader's batches are."""
        return stack_batch(self.arrow(rows), ragged)

    def arrow(self, rows: Any) -> pa.RecordBatch:
        """``rows`` has the sources' columns: Arrow data, a dict of columns, or a list of dicts or
        of lists. Cells are text as in the files, or numbers. A bad row raises an error, and
        `where` leaves none out.
        """
        block = as_block(rows)
        read, bad_rows = self._read(block)
        arrays = {}
        for plan in self._plans:
            labels = plan.labels(self._names[plan.source])
            context = Context(plan.name, plan.salts, labels, read, self._functions, bad_rows)
            arrays[plan.name], _ = run_field(plan, context, self._states)
            if plan.settings.slot in ("index", "sparse"):
                _check_ids(arrays[plan.name], plan.dim(self._states), context)
        _raise_first(bad_rows)
        if any(plan.frames for plan in self._plans):
            arrays = _frames_of(self._plans, arrays)
        for column, field in zip(arrays.values(), self.schema, strict=True):
            if column.type != field.type:
                cause = f"{field.name!r} comes out as {column.type}, not {field.type}"
                raise UsageError(cause, path=NEW_ROWS, remedy="Give its columns the source's type")
        return pa.RecordBatch.from_arrays(list(arrays.values()), schema=self.schema)

    def _load_lookups(self, version: Version) -> dict[int, LookupTable]:
        """Those that the chosen fields need."""
        if not (rows := self._rows):
            return {}
        needed = rows.needed_for(name for p in self._plans if p.added for name in p.names or ())
        tables = {}
        for number in {n for name in needed if (n := rows.lookup_of(name)) is not None}:
            stored = read_entry(version.url, version.manifest.fitted[entry_name(number)])
            batch = pa.ipc.open_file(stored).get_batch(0)
            batch.validate(full=True)  # kernels trust its offsets
            tables[number] = LookupTable(rows.lookups[number], batch)
        return tables

    def _read(self, block: Block) -> tuple[dict[str, pa.Array], list[BadRow]]:
        """Each field as its source's reader would give it."""
        picked = {plan.name: self._pick(plan, block) for plan in self._plans if not plan.added}
        bad_rows = [bad_row for each in picked.values() for bad_row in each.bad_rows]
        read = {name: each.batch.column(0) for name, each in picked.items()}
        if self._rows and (plans := [plan for plan in self._plans if plan.added]):
            column = functools.partial(self._column, self._rows, block)
            table = RowTable(self._rows, self._lookups, len(block.batch), column)
            added = table.pick(plans)
            bad_rows += [*table.bad_rows, *added.bad_rows]
            read |= {plan.name: added.batch[plan.name] for plan in plans}
        return {plan.name: read[plan.name] for plan in self._plans}, bad_rows

    def _column(self, rows: RowPlan, block: Block, name: str) -> pa.Array:
        """A column that lookups or expressions read, in the type that it had in the build."""
        if name == RANDOM and RANDOM not in block.batch.schema.names:
            files, numbers = (self._column(rows, block, part) for part in (FILE, ROW))
            return random_numbers(
                hash_keys(files, RANDOM_NAME_SEED), columns.to_numpy(numbers), rows.seed
            )
        if name in rows.inputs:
            picked, type_ = self._pick(rows.inputs[name], block), types_in(rows.input_types)[name]
        else:
            picked = Picker(block.batch.schema, [Pick(name, (name,))], NEW_ROWS)(block)
            type_ = BUILT_IN[name]
        _raise_first(picked.bad_rows)
        column = picked.batch.column(0)
        # An integer has one usual spelling; 4.0 and True have several.
        has_spellings = pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)
        if has_spellings and pa.types.is_string(type_) and column.null_count < len(column):
            wanted = (name for p in self._plans if p.added for name in p.names or ())
            if rows.uses_as_text(name, wanted):
                cause = f"an expression reads {name!r} as text, but it is given as {column.type}"
                remedy = "Give it as text, spelled as in the source"
                raise UsageError(cause, path=NEW_ROWS, remedy=remedy)
        return as_type(column, type_, name)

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
        if plan.names:
            batch = with_members(batch)
        if plan.source_schema is None:
            batch = as_cells(batch, pick.dtype, source.get("missing_values", ()))
        bad_rows, arrays = list(block.bad_rows), batch.columns
        stored = self._stored.get(plan.name, {})
        others = types_in(plan.other_types) if plan.other_types else {}
        if stored or others:
            for position, name in enumerate(batch.schema.names):
                if name in stored:
                    arrays[position] = as_stored(arrays[position], stored[name], name, bad_rows)
                elif name in others:
                    arrays[position] = as_type(arrays[position], others[name], name)
            batch = pa.record_batch(arrays, batch.schema.names)
        return Picker(batch.schema, [pick], NEW_ROWS)(Block(batch, bad_rows))


def _raise_first(bad_rows: Sequence[BadRow]) -> None:
    if bad_rows:
        first = min(bad_rows, key=lambda bad_row: bad_row.row)
        raise bad_row_error(first, NEW_ROWS, first.row, None)


def _frames_of(plans: Sequence[FieldPlan], values: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The rows count as one file's."""
    framer = Framer(plans, {name: column[:0] for name, column in values.items()})
    _raise_first(framer.bad_rows(values))
    rows = np.arange(len(values[plans[0].name]))
    cuts = [cut.columns for cut in framer.cut(values, rows, np.zeros((len(rows), 1)), rows)]
    return {
        name: pa.concat_arrays([cut[name] for cut in (framer.no_rows, *cuts)]) for name in values
    }


def _check_ids(column: pa.Array, dim: int | None, context: Context) -> None:
    items = Nesting(column).items
    if dim and pa.types.is_integer(items.type):
        ids, cause = columns.to_numpy(items), f"the id {{}} is outside dim {dim}"
        context.reject(column, ids_outside(ids, dim), cause, "Correct the value")


def open_transforms(
    location: storage.Location,
    fields: Sequence[str] | None = None,
    functions: Functions | None = None,
) -> Transforms:
    """What a dataset does to its rows. ``functions`` gives the spec's own, by their names there."""
    return Transforms(open_version(location), fields, functions or {})
