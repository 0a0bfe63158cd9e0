"""Works out which columns each field reads, and as what."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import Pick
from tensorfmt.formats.casts import default_dtype
from tensorfmt.formats.picks import positions
from tensorfmt.formats.schema import parts_of, to_json
from tensorfmt.formats.sourcing.opening import SourceReader
from tensorfmt.spec.field import Field
from tensorfmt.spec.field_plan import FieldPlan, schema_text
from tensorfmt.spec.model import Spec
from tensorfmt.spec.row_plan import pick_added
from tensorfmt.spec.row_resolving import RowResolver
from tensorfmt.spec.source_plan import NamedFile
from tensorfmt.spec.transforms.frames import Frames
from tensorfmt.spec.transforms.ids import Hash
from tensorfmt.spec.transforms.user import Function

_RANGE = re.compile(r"(-?\d*):(-?\d*)")


def is_open_range(column: int | str, names: Sequence[str]) -> bool:
    """Whether it is a range that would take in a further column."""
    ends = _RANGE.fullmatch(str(column))
    return bool(ends and column not in names and int(ends[2] or -1) < 0)


class FieldResolver:
    def __init__(
        self,
        spec: Spec,
        readers: Sequence[SourceReader],
        lookup_files: Sequence[Sequence[NamedFile]],
    ) -> None:
        self._spec, self._readers = spec, readers
        self.names = [reader.column_names() for reader in readers]
        # Folder keys and struct members come after a source's own columns, and go by name alone.
        self._all_names = [[*reader.column_names(), *reader.added.names] for reader in readers]
        self.chosen: dict[str, Sequence[int | str]] = {}  # by each plan's field, as it is written
        self.rows = RowResolver(spec, readers, lookup_files)

    def every_column(self) -> dict[str, Field]:
        fields = {}
        for reader, names in zip(self._readers, self.names, strict=True):
            stored = {field.name: field.nullable for field in reader.schema}
            for name in (*names, *(key for key in reader.added.names if key in stored)):
                fields[name] = Field(nullable=stored.get(name, False))
        return fields

    def names_of(self, plan: FieldPlan) -> list[str]:
        return plan.column_names(self.names[plan.source])

    def raw_plan(self, source: int, column: int | str) -> FieldPlan:
        """A source's column as it is stored or written, with nulls for its gaps."""
        field = Field(columns=(column,), source=source, nullable=True)
        plan = self._plan(f"rows.{column}", field, source, (column,), keep_type=True)
        is_nested = self.read_type(plan).num_fields > 0
        return plan.model_copy(update={"as_stored": True}) if is_nested else plan

    def plans(self, name: str, field: Field, keep_type: bool = False) -> list[FieldPlan]:
        chosen = () if field.from_path else field.columns or (name,)
        own = [column for column in chosen if not self._is_added(column)]
        source = self._source_of(field.source, own)
        picked = tuple(_selector(column, self.names[source]) for column in chosen)
        if field.per_column:
            each = self._expand_columns(name, source, picked)
            plans = [
                self._plan(
                    f"{name}_{label}",
                    _field_for_column(field, source, n, each),
                    source,
                    (c,),
                    keep_type,
                )
                for n, (c, label) in enumerate(each)
            ]
        else:
            plans = [self._plan(name, field, source, picked, keep_type)]
        self.chosen |= {plan.name: chosen for plan in plans}
        return plans

    def read_type(self, plan: FieldPlan) -> pa.DataType:
        return self._picked_type(plan.pick, plan.source, bool(plan.added))

    def _picked_type(self, pick: Pick, source: int, added: bool) -> pa.DataType:
        if not pick.columns:
            return pa.string()
        if not added:
            return self._readers[source].picked_schema([pick]).types[0]
        no_rows = {str(name): pa.nulls(0, self.rows.type_of(str(name))) for name in pick.columns}
        return pick_added(no_rows, [pick]).batch.schema.types[0]

    def _is_added(self, column: int | str | range) -> bool:
        return isinstance(column, str) and self.rows.adds(column)

    def _expand_columns(
        self, name: str, source: int, picked: Sequence[int | str | range]
    ) -> list[tuple[int | str, str]]:
        """Each column's position, or its name if it has none, and its name."""
        names, url = self._all_names[source], self._readers[source].source.url
        each: list[tuple[int | str, str]] = []
        for is_added, group in itertools.groupby(picked, self._is_added):
            if is_added:
                each += [(str(column), str(column)) for column in group]
                continue
            pick, own = Pick(name, tuple(group)), len(self.names[source])
            numbered = tuple(column for column in pick.columns if not isinstance(column, str))
            positions(pick._replace(columns=numbered), self.names[source], url)  # or it raises
            for n in (n for run in positions(pick, names, url) for n in run):
                each.append((n if n < own else names[n], names[n]))
        return each

    def _plan(
        self,
        name: str,
        field: Field,
        source: int,
        picked: Sequence[int | str | range],
        keep_type: bool,
    ) -> FieldPlan:
        reader, steps = self._readers[source], field.transform or ()
        each = self._expand_columns(name, source, picked)
        added = any(self._is_added(column) for column in picked)
        places, names = [place for place, _ in each], tuple(label for _, label in each)
        own = tuple(place for place in places if isinstance(place, int))
        runs = positions(Pick(name, own), self.names[source], reader.source.url)
        first = self._picked_type(Pick(name, (names if added else (*places,))[:1]), source, added)
        source_dtype = reader.stated_dtype if own else None
        framed = any(isinstance(step, Frames) for step in steps)
        chosen = [(c.start, c.stop) if isinstance(c, range) else c for c in picked]
        for column in names if added else ():
            self.rows.type_of(column)
        source_schema, other_types = _stored_types(reader, () if added else places)
        return FieldPlan(
            name=name,
            source=source,
            columns=names if added else tuple(chosen),
            positions=tuple((run.start, run.stop) for run in runs),
            salts=tuple(places or [0]) if any(isinstance(step, Hash) for step in steps) else (),
            read_as=None if keep_type else _read_as(field, first, source_dtype),
            source_schema=source_schema,
            other_types=other_types,
            settings=field,
            names=names if len(own) < len(each) else None,
            added=added or None,
            per_file=(framed and reader.format.per_file(reader.options)) or None,
        )

    def _source_of(self, stated: int | str | None, chosen: Sequence[int | str]) -> int:
        given = [source.name for source in self._spec.source]
        if isinstance(stated, int) and 0 <= stated < len(given):
            return stated
        if isinstance(stated, str) and given.count(stated) == 1:
            return given.index(stated)
        remedy = "Set `source` to a source's `name`, or to its position from 0"
        if stated is not None:
            raise UsageError(f"{stated!r} is not one of the sources", remedy=remedy)
        if not chosen:
            return 0
        if isinstance(first := chosen[0], str) and not _RANGE.fullmatch(first):
            fitting = [number for number, names in enumerate(self._all_names) if first in names]
            if not fitting and (given[1:] or self._spec.lookup or self._spec.derive):
                raise UsageError(
                    f"no source has a column {first!r}", remedy=self.rows.suggest(first)
                )
        else:
            fitting = [n for n, reader in enumerate(self._readers) if not reader.format.tensors]
        if len(given) == 1:
            return 0
        if len(fitting) != 1:
            raise UsageError(f"more than one source could give column {first!r}", remedy=remedy)
        return fitting[0]


def _field_for_column(
    field: Field, source: int, index: int, each: Sequence[tuple[int | str, str]]
) -> Field:
    """One of the fields that `per_column` makes."""
    steps = tuple(step.for_column(index, len(each)) for step in field.transform or ())
    own = {"columns": (each[index][0],), "transform": steps or None}
    return field.model_copy(update=own | {"per_column": False, "source": source})


def _stored_types(
    reader: SourceReader, places: Sequence[int | str]
) -> tuple[list[dict[str, Any]] | None, str | None]:
    """For serving: the types that samples can have, and the others. None for cells of text."""
    if reader.format.text_cells or not places:
        return None, None
    stored = [(reader.schema if isinstance(p, int) else reader.added).field(p) for p in places]
    usual = {field.name: field.type for field in stored if parts_of(field.type)}
    others = {field.name: field.type for field in stored if field.name not in usual}
    return to_json(pa.schema(usual)) if usual else [], schema_text(others) if others else None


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
    """The dtype that a field's values have when its steps begin. None keeps their own type."""
    nesting = Nesting(pa.nulls(0, first))
    items = nesting.items.type
    for step in field.transform or ():
        if isinstance(step, Function):
            return step.input
        if step.reads == "numbers":
            return default_dtype(items, "numbers") or "float64"
        if step.reads == "text":
            # As text, integers can stand beside words, and a gap's stand-in need not be a number.
            mixed = field.missing is not None or len(field.columns or ()) > 1
            fits = pa.types.is_integer(items) or pa.types.is_string(items)
            return (
                "string" if mixed and fits and not nesting.levels else default_dtype(items, "text")
            )
    if field.dtype or not columns.is_text(items) or field.slot == "string":
        return field.dtype or default_dtype(items, None)
    if source_dtype or field.slot is None:
        return source_dtype
    if field.slot in ("index", "sparse"):
        return "int64"
    raise UsageError(
        "text has no type, and none is guessed", remedy='Give the field a dtype, such as "float32"'
    )
