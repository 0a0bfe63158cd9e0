"""Makes a recipe from a spec and the first file of each source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from tensorfmt import columns
from tensorfmt.errors import UsageError
from tensorfmt.spec.field import Field
from tensorfmt.spec.field_plan import FieldPlan, blamed_on
from tensorfmt.spec.field_resolving import FieldResolver, is_open_range
from tensorfmt.spec.keys import can_be_key
from tensorfmt.spec.model import Spec
from tensorfmt.spec.recipe import Recipe, SplitKey
from tensorfmt.spec.source_plan import NamedFile, SourcePlan, open_first
from tensorfmt.spec.split import Split
from tensorfmt.spec.transforms.step import Step
from tensorfmt.spec.transforms.user import GIVEN_IN_PYTHON, Function
from tensorfmt.spec.user_code import UserCode

Files = Sequence[Sequence[NamedFile]]  # of each source, or of each lookup
_SQL_BATCH_BYTES = 4 << 20  # a query takes a millisecond or two, however few its rows


def resolve(spec: Spec, files: Files, code: UserCode, lookup_files: Files = ()) -> Recipe:
    openers, readers = zip(*map(open_first, spec.source, files), strict=True)
    resolver = FieldResolver(spec, readers, lookup_files)
    fields: list[FieldPlan] = []
    for name, field in _name_callables(spec.fields or resolver.every_column()).items():
        with blamed_on(name):
            fields += resolver.plans(name, field)
    if len({plan.name for plan in fields}) < len(fields):
        cause = "`per_column` makes a name that another field has"
        raise UsageError(cause, place="fields", remedy="Rename one of them")
    numbers = {name for plan in fields if plan.reads_numbers for name in resolver.names_of(plan)}
    keys = _split_keys(spec.split, resolver, fields, numbers) if spec.split else []
    rows = resolver.rows.plan(numbers, resolver.raw_plan)
    read = [*fields, *(key.plan for key in keys), *(rows.inputs.values() if rows else ())]
    sources, types = [], dict[str, pa.DataType]()
    for number, (opener, reader) in enumerate(zip(openers, readers, strict=True)):
        own = [plan for plan in read if plan.source == number and plan.columns and not plan.added]
        if not own and any(plan.source == number for plan in read):
            own = [resolver.raw_plan(number, 0)]  # it still has to tell how many rows there are
        if not own:
            place, remedy = f"source[{number + 1}]", "Add a field for it, or remove it"
            raise UsageError("no field reads this source", place=place, remedy=remedy)
        picks = [plan.pick for plan in own]
        # Whether a row of gaps is a sample is for the fields to say, also for the added ones.
        asked = [pick._replace(nullable=False) if _needs_values(fields) else pick for pick in picks]
        opener = replace(opener, options=reader.options_for(asked))
        schema = reader.picked_schema(picks)
        types |= dict(zip(schema.names, schema.types, strict=True))
        names = resolver.names[number]
        takes_all = not spec.fields or any(
            is_open_range(column, names)
            for plan in fields
            if plan.source == number
            for column in resolver.chosen[plan.name]
        )
        format_ = spec.source[number].format
        least = _SQL_BATCH_BYTES if rows and rows.derived else None
        sources.append(SourcePlan(format_, opener, names, picks, schema, takes_all, least))
    read_types = {}
    for plan in fields:
        with blamed_on(plan.name):
            read_types[plan.name] = (
                types[plan.name] if plan.name in types else resolver.read_type(plan)
            )
    return Recipe(spec, sources, fields, read_types, keys, rows, resolver.rows.files, code)


def _needs_values(fields: Sequence[FieldPlan]) -> bool:
    return any(p.added and p.settings.missing is None and not p.settings.nullable for p in fields)


def _name_callables(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Renames different callables of one name after their steps, as serving finds them by name."""
    by_name = defaultdict[str, set[int]](set)
    for step in (step for field in fields.values() for step in field.transform or ()):
        if isinstance(step, Function) and step.given:
            by_name[step.name].add(id(step.given))

    def named(step: Step, place: str) -> Step:
        is_shared = isinstance(step, Function) and len(by_name[step.name]) > 1
        return step.model_copy(update={"name": GIVEN_IN_PYTHON + place}) if is_shared else step

    def with_names(name: str, field: Field) -> Field:
        steps = [named(step, f"{name}.{n}") for n, step in enumerate(field.transform or ())]
        return field.model_copy(update={"transform": tuple(steps) or None})

    return {name: with_names(name, field) if by_name else field for name, field in fields.items()}


def _split_keys(
    split: Split, resolver: FieldResolver, fields: Sequence[FieldPlan], numbers: set[str]
) -> list[SplitKey]:
    """``numbers`` are the names of the columns that a field reads as numbers."""
    place = "split.by" if split.column is None else "split.column"
    try:
        found = [
            (plan, name)
            for column in split.key_columns
            for plan, name in _key_plans(column, split, resolver, fields)
        ]
        stated = split.by_as or ()
        if len(stated) not in (0, 1, len(found)):
            cause = f"`by_as` has {len(stated)} entries for {len(found)} columns"
            raise UsageError(cause, remedy="Give one, or one for each")
        keys = []
        for number, (plan, name) in enumerate(found):
            type_ = resolver.read_type(plan)
            if not can_be_key(type_):
                cause = f"{name!r} holds more than one value in a row"
                raise UsageError(cause, remedy="Name columns of text or numbers")
            as_number = stated[number % len(stated)] == "number" if stated else name in numbers
            plan = plan.model_copy(update={"name": f"{place}[{number + 1}]"})
            keys.append(SplitKey(plan, name, columns.is_text(type_), as_number))
    except UsageError as wrong:
        wrong.place = place
        raise
    return keys


def _key_plans(
    column: int | str, split: Split, resolver: FieldResolver, fields: Sequence[FieldPlan]
) -> list[tuple[FieldPlan, str]]:
    """A plan for each column, with its name. A name that no column has may be a field's."""
    key = Field(columns=(column,), source=split.source, nullable=True, per_column=True)
    for plan in fields:
        if plan.name == column and not resolver.rows.has(plan.name):
            if plan.settings.from_path:
                key = Field(from_path=plan.settings.from_path, source=plan.source)
                return [(each, plan.name) for each in resolver.plans(plan.name, key)]
            own = {"columns": plan.settings.columns, "source": plan.source}
            key = key.model_copy(update=own | {"missing_values": plan.settings.missing_values})
    plans = resolver.plans("split.by", key, keep_type=True)
    return [(plan, resolver.names_of(plan)[0]) for plan in plans]
