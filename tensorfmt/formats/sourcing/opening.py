"""The one way to open a source's files, for builds, conversions and inspection alike.

A format's reader sees one file alone. Here it gains what follows from the file's place among the
others: columns from ``key=value`` folders, and types wide enough for every file.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow.normalizing import usual_type
from tensorfmt.formats.base import START, Block, Format, Pick, Reader, SeekPoint, Survey
from tensorfmt.formats.picks import positions
from tensorfmt.formats.schema import describe, parts_of
from tensorfmt.formats.sourcing.agreeing import common_fields
from tensorfmt.formats.sourcing.folders import folder_values, repeated
from tensorfmt.formats.sourcing.members import Member, members_of
from tensorfmt.formats.sourcing.pick_plan import Maker, PickPlan
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.settings import Settings

NamedFile: TypeAlias = tuple[storage.File, str]  # with its path below the source's root


@dataclass(frozen=True)
class Opener:
    format: Format
    options: Settings
    as_stored: bool = False  # `schema` and `blocks` keep the files' own Arrow types
    folders: Sequence[pa.Field] = ()
    common: Mapping[str, pa.Field] = dataclasses.field(default_factory=dict)

    def agreeing(self, files: Sequence[NamedFile]) -> "Opener":
        """An opener for these files. It compares their types if that is cheap."""
        opener = self.with_folders(files).with_shared_options(files)
        cheap = self.format.typed_header and not self.format.per_file(self.options)
        return opener.with_common_types(files) if cheap and files[1:] else opener

    def with_folders(self, files: Sequence[NamedFile]) -> "Opener":
        """A key is null for the files that lie outside its folders."""
        folders = dict.fromkeys(name.rpartition("/")[0] for _, name in files)
        found = [folder_values(f"{folder}/") for folder in folders]
        fields = [
            pa.field(key, pa.string(), any(values.get(key) is None for values in found))
            for key in dict.fromkeys(key for values in found for key in values)
        ]
        return dataclasses.replace(self, folders=fields)

    def with_shared_options(self, files: Sequence[NamedFile]) -> "Opener":
        if not (self.format.shared_options and files[1:]):
            return self
        inputs = storage.open_inputs([file for file, _ in files])
        return dataclasses.replace(self, options=self.format.shared_options(self.options, inputs))

    def with_common_types(self, files: Sequence[NamedFile]) -> "Opener":
        def schema_of(named: NamedFile) -> pa.Schema:
            return self.open(storage.Input(named[0])).own_schema

        schemas = map_ahead(schema_of, files, storage.requests_at_once(files[0][0].url))
        return dataclasses.replace(self, common=common_fields(schemas))

    def open(self, source: storage.Input, name: str = "", threads: int = 1) -> "SourceReader":
        return SourceReader(self, self.format.reader(source, self.options, threads), name)


class SourceReader(Reader[Any]):
    """``column_names`` are the file's own. Picks can also choose ``added``, which come next."""

    def __init__(self, opener: Opener, own: Reader[Any], name: str) -> None:
        super().__init__(own.source, own.options, own.threads)
        self.own, self.format, self._opener = own, opener.format, opener
        self.name = own.name = name or own.name
        self._values = folder_values(name) if opener.folders else {}
        self.expansion, self.disagreement = own.expansion, own.disagreement

    @property
    def splittable(self) -> bool:  # type: ignore[override]
        return self.own.splittable

    @property
    def stated_dtype(self) -> str | None:
        return self.own.stated_dtype

    def options_for(self, picks: Sequence[Pick]) -> Any:
        return self.own.options_for(self._plan(picks).asked)

    def column_names(self) -> Sequence[str]:
        return self._names

    def known_rows(self) -> int | None:
        return self.own.known_rows()

    def estimate_rows(self) -> int:
        return self.own.estimate_rows()

    def survey(self, step: int) -> Survey:
        return self.own.survey(step)

    def details(self) -> dict[str, Any]:
        return self.own.details()

    @cached
    def _names(self) -> Sequence[str]:
        return self.own.column_names()

    @property
    def own_schema(self) -> pa.Schema:
        return self.own.stored_schema if self._opener.as_stored else self.own.schema

    @cached
    def _agreed(self) -> pa.Schema:
        if not (common := self._opener.common):
            return self.own_schema
        return pa.schema(common.get(field.name, field) for field in self.own_schema)

    @cached
    def _widened(self) -> set[int]:
        if not self._opener.common:
            return set()
        pairs = enumerate(zip(self.own_schema.types, self._agreed.types, strict=True))
        return {position for position, (own, agreed) in pairs if own != agreed}

    @cached
    def _folders(self) -> list[pa.Field]:
        """Where a file also holds a folder's column, its own values count."""
        return [f for f in self._opener.folders if self._names and f.name not in self._names]

    @cached
    def _members(self) -> list[Member]:
        return [] if self.format.text_cells else members_of(self._agreed)

    @cached
    def added(self) -> pa.Schema:
        """The folders' keys, and the members of structs."""
        members = [member.field for member in self._members]
        if not self._opener.as_stored:
            members = [field.with_type(usual_type(field.type)) for field in members]
        return pa.schema([*self._folders, *members])

    @cached
    def schema(self) -> pa.Schema:
        """The file's own columns and, after those of a table, the folders' keys."""
        if self.format.tensors or not self._folders:
            return self._agreed
        return pa.schema([*self._agreed, *self._folders])

    @property
    def folder_keys(self) -> list[str]:
        """Those that are columns of ``schema``."""
        return [] if self.format.tensors else [field.name for field in self._folders]

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        as_stored, count = self._opener.as_stored, len(self._agreed)
        if self._widened:
            whole = Pick("", (), nullable=True, verbatim=True, as_stored=as_stored)
            picks = [whole._replace(name=str(n), columns=(n,)) for n in range(count)]
            blocks = self.pick(picks, start)
        else:
            blocks = self.own.stored_blocks(start) if as_stored else self.own.blocks(start)
        if self.schema is self.own_schema:
            return blocks
        values = [self._values.get(key) for key in self.schema.names[count:]]

        def completed(block: Block) -> Block:
            arrays = [*block.batch.columns, *(repeated(v, len(block.batch)) for v in values)]
            return dataclasses.replace(block, batch=pa.record_batch(arrays, schema=self.schema))

        return map(completed, blocks) if values or self._opener.common else blocks

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        plan = self._plan(picks)
        return map(plan.finish, self.own.pick(plan.asked, start))

    def picked_schema(self, picks: Sequence[Pick]) -> pa.Schema:
        plan = self._plan(picks)
        schema = self.own.picked_schema(plan.asked)
        return plan.finish(Block(columns.no_rows(schema))).batch.schema if plan.late else schema

    def _plan(self, picks: Sequence[Pick]) -> PickPlan:
        plan, count = PickPlan(self.source.url), len(self._names)
        if not (self.added.names or self._widened):
            plan.asked = list(picks)
            return plan
        names = [*self._names, *self.added.names]
        for pick in picks:
            runs = positions(pick, names, self.source.url)
            if all(run.stop <= count and self._widened.isdisjoint(run) for run in runs):
                plan.add(pick)
            else:
                parts = [(names[n], self._maker(n, pick, plan)) for run in runs for n in run]
                plan.add_late(pick, parts)
        if not plan.asked:  # the file still has to tell how many rows it has
            plan.ask(_as_stored(0), "")
        return plan

    def _maker(self, position: int, pick: Pick, plan: PickPlan) -> Maker:
        """Asks the file for what one of a pick's columns is made from."""
        count = len(self._names)
        if position >= count + len(self._folders):
            member = self._members[position - count - len(self._folders)]
            if member.column in self._widened:
                struct = self._widening(member.column, plan)
            else:
                whole = _as_stored(member.column)._replace(member=(member.path, pick.dtype))
                struct = plan.ask(whole, "")
            return lambda batch: member.of(struct(batch))
        if position >= count:
            value = self._values.get(self._folders[position - count].name)
            return lambda batch: repeated(value, len(batch))
        if position in self._widened:
            return self._widening(position, plan)
        return plan.ask(pick._replace(columns=(position,)), pick.name)

    def _widening(self, position: int, plan: PickPlan) -> Maker:
        field, own = self._agreed.field(position), self.own_schema.field(position).type
        if (form := parts_of(field.type)) and form.shape and parts_of(usual_type(own)):
            dtype = None if form.dtype == "binary" else form.dtype  # Arrow casts no tensors
            return plan.ask(Pick("", (position,), dtype, nullable=True), "")
        stored = plan.ask(_as_stored(position), "")

        def widened(batch: pa.RecordBatch) -> pa.Array:
            column = stored(batch)
            if column.null_count == len(column):
                return pa.nulls(len(column), field.type)
            try:
                return column.cast(field.type)
            except pa.ArrowException as failure:
                cause = f"other files make it {describe(field.type)}, which fails here ({failure})"
                place, remedy = f"column {field.name!r}", "Store it as one type in all files"
                raise DataError(cause, path=self.source.url, place=place, remedy=remedy) from None

        return widened


def _as_stored(position: int) -> Pick:
    return Pick("", (position,), nullable=True, verbatim=True, as_stored=True)
