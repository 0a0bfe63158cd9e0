"""Works out what each name in ``[[lookup]]``, ``[derive]`` and ``[rows]`` means, and its type."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from tensorfmt.errors import Error, UsageError, suggest
from tensorfmt.formats.base import Pick
from tensorfmt.formats.sourcing.opening import Opener, SourceReader
from tensorfmt.spec import expressions
from tensorfmt.spec.comparisons import compared_by_value
from tensorfmt.spec.field_plan import FieldPlan, schema_text
from tensorfmt.spec.keys import can_be_key, is_number
from tensorfmt.spec.lookups import LookupFiles, LookupPlan
from tensorfmt.spec.model import Spec
from tensorfmt.spec.row_plan import BUILT_IN, WHERE, Expression, RowPlan
from tensorfmt.spec.source_plan import NamedFile, open_first


@contextmanager
def placed_at(place: str) -> Iterator[None]:
    """Gives an error that has no place yet this one."""
    try:
        yield
    except Error as wrong:
        wrong.place = wrong.place or place
        raise


def _raw_type(reader: SourceReader, column: str, as_stored: bool = False) -> pa.DataType:
    return reader.picked_schema(
        [Pick(column, (column,), nullable=True, as_stored=as_stored)]
    ).types[0]


class RowResolver:
    def __init__(
        self,
        spec: Spec,
        readers: Sequence[SourceReader],
        lookup_files: Sequence[Sequence[NamedFile]],
    ) -> None:
        self._spec, self._readers = spec, readers
        self._lookups, self._sql = spec.lookup or (), dict(spec.derive or {})
        self._sources_of: dict[str, list[int]] = {}
        for number, reader in enumerate(readers):
            for name in (*reader.column_names(), *reader.added.names):
                self._sources_of.setdefault(name, []).append(number)
        self.files, self._lookup_readers = list[LookupFiles](), list[SourceReader]()
        self._looked_up: dict[str, list[tuple[int, str]]] = {}  # the lookups' numbers and names
        for lookup, files in zip(self._lookups, lookup_files, strict=True):
            self._add_lookup(*open_first(lookup, files), files)
        self._types: dict[str, pa.DataType] = {}
        self._inputs: dict[str, int] = {}  # each one's source
        self._derived: dict[str, Expression] = {}
        self._deriving: list[str] = []
        for name in self._sql:
            if name in (*self._sources_of, *self._looked_up, *BUILT_IN, WHERE):
                cause = "the rows already have a column of this name"
                remedy = "Give it another, and choose that in the field's `columns`"
                raise UsageError(cause, place=f"derive.{name}", remedy=remedy)
        for name in self._sql:
            self.type_of(name)
        if spec.rows and spec.rows.where:
            self._add_filter(spec.rows.where)

    def _add_lookup(self, opener: Opener, reader: SourceReader, files: Sequence[NamedFile]) -> None:
        number = len(self.files)
        lookup, names = self._lookups[number], [*reader.column_names(), *reader.added.names]
        for key in lookup.on:
            for where, known in (("it has", names), ("the rows have", self._names())):
                if key not in known:
                    cause = f"{where} no column {key!r} to match on"
                    remedy = (
                        f"{suggest(key, known)}. If the two sides name it differently, write the "
                        "lookup's name in `on`, and give the rows that column with [derive]"
                    )
                    raise UsageError(cause, place=f"lookup[{number + 1}].on", remedy=remedy)
        for column in (name for name in names if name not in lookup.on):
            spellings = [f"{lookup.name}.{column}"] if lookup.name else []
            if not lookup.name or column not in (*self._sources_of, *self._looked_up):
                spellings.append(column)
            for name in spellings:
                self._looked_up.setdefault(name, []).append((number, column))
        self.files.append(LookupFiles(opener, files))
        self._lookup_readers.append(reader)

    def _add_filter(self, sql: str) -> None:
        self._sql[WHERE] = sql
        if not pa.types.is_boolean(type_ := self.type_of(WHERE)):
            cause = f"it gives {type_}, not true or false"
            raise UsageError(cause, place=WHERE, remedy="Compare it with something")

    def _names(self) -> list[str]:
        return [*self._sources_of, *self._looked_up, *(self._spec.derive or ()), *BUILT_IN]

    def adds(self, name: str) -> bool:
        """Whether this is a lookup's, a derived or a built-in column."""
        if name in self._looked_up and len(self._looked_up[name]) + (name in self._sources_of) > 1:
            number, column = self._looked_up[name][-1]
            remedy = (
                f'Give it name = "side": its column is then "side.{column}", '
                f"and {column!r} is the other"
            )
            raise UsageError(f"lookup {number + 1} has a second column {name!r}", remedy=remedy)
        return name not in self._sources_of and self.has(name)

    def has(self, name: str) -> bool:
        return any(
            name in names for names in (self._sources_of, self._looked_up, self._sql, BUILT_IN)
        )

    def suggest(self, name: str) -> str:
        return suggest(name, self._names())

    def type_of(self, name: str) -> pa.DataType:
        """A column's type. Asking for it makes the column part of the plan."""
        if name not in self._types:
            if name in self._sql:
                with placed_at(name if name == WHERE else f"derive.{name}"):
                    self._types[name] = self._derive(name)
            elif not self.adds(name):
                self._types[name] = self._add_input(name)
            elif name in self._looked_up:
                number, column = self._looked_up[name][0]
                for key in self._lookups[number].on:  # a derived key may lead back to this column
                    if key in self._sql:
                        self.type_of(key)
                self._types[name] = _raw_type(self._lookup_readers[number], column)
            else:
                self._types[name] = BUILT_IN[name]
        return self._types[name]

    def _add_input(self, name: str) -> pa.DataType:
        source, *others = self._sources_of[name]
        if others:
            raise UsageError(f"several columns are named {name!r}", remedy="Rename one")
        self._inputs[name] = source
        type_ = _raw_type(self._readers[source], name)
        return _raw_type(self._readers[source], name, as_stored=True) if type_.num_fields else type_

    def _derive(self, name: str) -> pa.DataType:
        if name in self._deriving:
            circle = " from ".join([*self._deriving[self._deriving.index(name) :], name])
            raise UsageError(f"it is derived from itself: {circle}", remedy="Correct one of them")
        self._deriving.append(name)
        sql = self._sql[name]
        reads = tuple(dict.fromkeys(map(self._spelled, expressions.columns_named(sql))))
        no_rows = {read: pa.nulls(0, self.type_of(read)) for read in reads}
        together = {*reads, *(read for each in self._derived.values() for read in each.reads)}
        if len({read.lower() for read in together}) < len(together):
            cause = "SQL cannot tell apart two columns whose names differ only in case"
            raise UsageError(cause, remedy="Rename one")
        if pa.types.is_null(type_ := expressions.result_type(sql, no_rows)):
            raise UsageError("it gives NULL of no type", remedy="Cast it, as in NULL::INT")
        exact = compared_by_value(sql, no_rows)
        self._derived[self._deriving.pop()] = Expression(sql=exact, reads=reads)
        return type_

    def _spelled(self, name: str) -> str:
        """As the rows spell it. SQL ignores case."""
        names = self._names()
        alike = [name] if name in names else [n for n in names if n.lower() == name.lower()]
        if len(alike) == 1:
            return alike[0]
        if name.lower() in expressions.CLOCK_WORDS:
            raise UsageError(f"{name} differs between runs", remedy="Write the date out")
        remedy = (
            f"{self.suggest(name)}. Text goes in 'single' quotes, and a name in \"double\" ones"
        )
        if "->" in self._sql[self._deriving[-1]]:
            remedy += ". A lambda is written as in lambda x: x + 1"
        raise UsageError(f"there is no column {name!r}", remedy=remedy)

    def plan(
        self, numbers: Collection[str], raw_plan: Callable[[int, str], FieldPlan]
    ) -> RowPlan | None:
        """Once the fields have asked for their columns. None if nothing is added to the rows.

        ``numbers`` are the columns that a field reads as numbers.
        """
        as_numbers = [
            tuple(self._is_number_key(number, key) or key in numbers for key in lookup.on)
            for number, lookup in enumerate(self._lookups)
        ]
        if not self._types:
            return None
        used = [(n, *self._looked_up[n][0]) for n in self._types if n in self._looked_up]
        return RowPlan(
            inputs={name: raw_plan(source, name) for name, source in self._inputs.items()},
            input_types=schema_text({name: self._types[name] for name in self._inputs}),
            lookups=tuple(
                LookupPlan(
                    on=lookup.on,
                    as_numbers=as_numbers[number],
                    columns={name: column for name, owner, column in used if owner == number},
                )
                for number, lookup in enumerate(self._lookups)
            ),
            derived=self._derived,
            seed=self._spec.rows.seed if self._spec.rows else 0,
        )

    def _is_number_key(self, number: int, key: str) -> bool:
        with placed_at(f"lookup[{number + 1}].on"):
            types = [self.type_of(key), _raw_type(self._lookup_readers[number], key)]
            if not all(map(can_be_key, types)):
                cause = f"{key!r} holds more than one value in a row"
                raise UsageError(cause, remedy="Match on a column of text or numbers")
        return any(map(is_number, types))
