"""Makes a recipe from a spec and the first file of each source."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.formats.base import Pick, Reader
from tensorfmt.formats.picks import positions
from tensorfmt.formats.schema import parts_of, to_json
from tensorfmt.spec.field import Field
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.model import Spec
from tensorfmt.spec.recipe import Recipe, SourcePlan, blamed_on
from tensorfmt.spec.transforms.ids import Hash
from tensorfmt.spec.transforms.user import Code, Function

GROUP = "split.by"
_RANGE = re.compile(r"(-?\d*):(-?\d*)")


def resolve(spec: Spec, first_files: Sequence[storage.File], code: Sequence[Code]) -> Recipe:
    readers = [
        registry.load(source.format).reader(storage.Input(file), source.options)
        for source, file in zip(spec.source, first_files, strict=True)
    ]
    resolver = _Resolver(spec, readers)
    fields = []
    for name, field in (spec.fields or resolver.every_column()).items():
        with blamed_on(name):
            fields += resolver.plans(name, field)
    if len({plan.name for plan in fields}) < len(fields):
        cause = "`per_column` makes a name that another field has"
        raise UsageError(cause, place="fields", remedy="Rename one of them")
    group = resolver.group(fields)
    sources = []
    for number, (source, reader) in enumerate(zip(spec.source, readers, strict=True)):
        picks = [p.pick for p in (*fields, group) if p and p.source == number and p.columns]
        if not picks:
            place, remedy = f"source[{number + 1}]", "Add a field for it, or remove it"
            raise UsageError("no field reads this source", place=place, remedy=remedy)
        names, schema = resolver.names[number], reader.picked_schema(picks)
        sources.append(SourcePlan(source.format, reader.options, names, picks, schema))
    return Recipe(spec, sources, fields, group, code)


class _Resolver:
    def __init__(self, spec: Spec, readers: Sequence[Reader[Any]]) -> None:
        self.spec, self.readers = spec, readers
        self.names = [reader.column_names() for reader in readers]
        for reader, names in zip(readers, self.names, strict=True):
            if not names:
                raise DataError("it holds no rows", path=reader.source.url, remedy="Check the path")

    def every_column(self) -> dict[str, Field]:
        return {
            name: Field(nullable=reader.schema.field(name).nullable)
            for reader, names in zip(self.readers, self.names, strict=True)
            for name in names
        }

    def plans(self, name: str, field: Field) -> list[FieldPlan]:
        chosen = () if field.from_path else field.columns or (name,)
        source = self._source_of(field.source, chosen)
        names, reader = self.names[source], self.readers[source]
        picked = tuple(_selector(column, names) for column in chosen)
        runs = positions(Pick(name, picked), names, reader.source.url)
        if field.per_column:
            alone = {"per_column": False, "source": source}
            return [
                self.plans(
                    f"{name}_{names[i]}", field.model_copy(update=alone | {"columns": (i,)})
                )[0]
                for run in runs
                for i in run
            ]
        first = pa.string()
        if runs:
            first = reader.picked_schema([Pick(name, (runs[0].start,))]).types[0]
        hashed = any(isinstance(step, Hash) for step in field.transform or ())
        plan = FieldPlan(
            name=name,
            source=source,
            columns=tuple((c.start, c.stop) if isinstance(c, range) else c for c in picked),
            positions=tuple((run.start, run.stop) for run in runs),
            salts=(*(i for run in runs or [range(1)] for i in run),) if hashed else (),
            read_as=_read_as(field, first, getattr(reader.options, "dtype", None)),
            source_schema=self._stored_types(source, runs),
            settings=field,
        )
        return [plan]

    def _stored_types(self, source: int, runs: Sequence[range]) -> list[dict[str, Any]] | None:
        if self.spec.source[source].format == "csv" or not runs:
            return None
        stored = self.readers[source].schema
        fields = {stored.field(i).name: stored.field(i).type for run in runs for i in run}
        return to_json(pa.schema({name: t for name, t in fields.items() if parts_of(t)}))

    def group(self, fields: Sequence[FieldPlan]) -> FieldPlan | None:
        """``by`` names a column or else a field; either way the key is the cell's text."""
        split = self.spec.split
        if split is None or split.by is None:
            return None
        key = Field(columns=(split.by,), source=split.source, dtype="string", missing="")
        if not any(split.by in names for names in self.names):
            for plan in fields:
                if plan.name == split.by:
                    place = {"columns": plan.settings.columns, "from_path": plan.settings.from_path}
                    key = key.model_copy(update=place | {"source": plan.source})
        try:
            (plan,) = self.plans(GROUP, key)
            reader = self.readers[plan.source]
            if plan.columns and reader.picked_schema([plan.pick]).types != [pa.string()]:
                raise UsageError("a key is one text or integer", remedy="Name such a column")
        except UsageError as wrong:
            wrong.place = GROUP
            raise
        return plan

    def _source_of(self, stated: int | str | None, chosen: Sequence[int | str]) -> int:
        given = [source.name for source in self.spec.source]
        if isinstance(stated, int) and 0 <= stated < len(given):
            return stated
        if isinstance(stated, str) and given.count(stated) == 1:
            return given.index(stated)
        remedy = "Set `source` to a source's `name`, or to its position from 0"
        if stated is not None:
            raise UsageError(f"{stated!r} is not one of the sources", remedy=remedy)
        if len(given) == 1 or not chosen:
            return 0
        if isinstance(first := chosen[0], str) and not _RANGE.fullmatch(first):
            fitting = [number for number, names in enumerate(self.names) if first in names]
            if not fitting:
                known = [name for names in self.names for name in names]
                raise UsageError(f"no source has a column {first!r}", remedy=suggest(first, known))
        else:
            fitting = [n for n, r in enumerate(self.readers) if not hasattr(r.options, "per_file")]
        if len(fitting) != 1:
            raise UsageError(f"more than one source could give column {first!r}", remedy=remedy)
        return fitting[0]


def _selector(column: int | str, names: Sequence[str]) -> int | str | range:
    """Positions may count from the end, and a range may leave either end open."""

    def from_start(position: int) -> int:
        if position < -len(names):
            cause = f"there is no column {position} among {len(names)}"
            raise UsageError(cause, remedy="Check the delimiter and `columns`")
        return position + len(names) if position < 0 else position

    if isinstance(column, int):
        return from_start(column)
    if not (ends := _RANGE.fullmatch(column)) or column in names:
        return column
    run = range(from_start(int(ends[1] or 0)), from_start(int(ends[2] or len(names))))
    if not run:
        raise UsageError(f"the range {column!r} is empty", remedy="Its end is not included")
    return run


def _read_as(field: Field, first: pa.DataType, source_dtype: str | None) -> str | None:
    nesting = Nesting(pa.nulls(0, first))
    items = nesting.items.type
    for step in field.transform or ():
        if isinstance(step, Function):
            return step.input
        if step.reads == "numbers":
            return "float64"
        if step.reads == "text":
            # As text, integers can stand beside words, and a gap's stand-in need not be a number.
            mixed = field.missing is not None or len(field.columns or ()) > 1
            fits = pa.types.is_integer(items) or pa.types.is_string(items)
            return "string" if mixed and fits and not nesting.levels else None
    if field.dtype or not columns.is_text(items) or field.slot == "string":
        return field.dtype
    if (source_dtype and not field.from_path) or field.slot is None:
        return None if field.from_path else source_dtype
    if field.slot in ("index", "sparse"):
        return "int64"
    raise UsageError(
        "text has no type, and none is guessed", remedy='Give the field a dtype, such as "float32"'
    )
