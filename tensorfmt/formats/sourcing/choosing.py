"""The columns and casts that a conversion is asked for, applied to one file."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from tensorfmt.columns import Shape, no_rows
from tensorfmt.columns.shaping import with_shape
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.arrow.normalizing import usual_type
from tensorfmt.formats.base import Block, Format, Pick
from tensorfmt.formats.casts import has_text_form, is_castable
from tensorfmt.formats.picks import Picker, positions
from tensorfmt.formats.sourcing.opening import SourceReader
from tensorfmt.formats.sourcing.row_index import is_row_index

Cast: TypeAlias = str | Mapping[str, str] | None

_SHAPED = re.compile(r"(\w+)\[((?: *-?\d{1,10} *,)* *-?\d{1,10} *)\]")


@lru_cache(256)
def _is_castable(type_: pa.DataType) -> bool:
    return is_castable(usual_type(type_))


class Choice(NamedTuple):
    names: Sequence[str | int] | None = None
    cast: Cast = None
    target: Format | None = None  # what will be written
    as_stored: bool = False  # keep the files' own Arrow types, as a target of any type does

    @property
    def keeps_types(self) -> bool:
        return self.as_stored or bool(self.target and self.target.any_type)

    def left_out(self, reader: SourceReader) -> list[str]:
        """A row index or a folder's key is no feature, so it joins vectors only on request."""
        schema, keys = reader.schema, reader.folder_keys
        if self.names or not (self.target and self.target.joins_columns and len(schema) > 1):
            return []
        asked = self.cast if isinstance(self.cast, Mapping) else ()
        return [
            name
            for at, name in enumerate(schema.names)
            if (is_row_index(name, at) or name in keys) and name not in asked
        ]

    def cast_of(self, field: pa.Field) -> tuple[str | None, Shape | None]:
        """The column's new dtype and shape."""
        cast = self.cast.get(field.name) if isinstance(self.cast, Mapping) else None
        if isinstance(self.cast, str) and _is_castable(field.type):
            cast = self.cast
        if not cast and self.target and self.target.text_cells and has_text_form(field.type):
            cast = "string"
        if shaped := _SHAPED.fullmatch(cast or ""):
            return shaped[1], tuple(map(int, shaped[2].split(",")))
        return cast, None


class Chosen:
    """One file's rows as they are wanted. ``order`` is that of the first file's columns."""

    def __init__(self, reader: SourceReader, choice: Choice, order: Sequence[str]) -> None:
        self.reader, self._choice = reader, choice
        self._picks: list[Pick] | None = None  # none if the rows are wanted as they are
        self._shapes: dict[int, Shape] = {}
        self._originals: list[pa.Field] = []
        schema, names = reader.schema, choice.names
        if names is None and order != schema.names and sorted(order) == sorted(schema.names):
            names = order
        if left_out := choice.left_out(reader):
            names = [name for name in names or schema.names if name not in left_out]
        as_text = choice.target and choice.target.text_cells
        if names is not None or choice.cast or (as_text and any(map(has_text_form, schema.types))):
            self._pick(range(len(schema)) if names is None else names)

    def _pick(self, chosen: Sequence[str | int]) -> None:
        reader, target, cast = self.reader, self._choice.target, self._choice.cast
        fields, names, url = list(reader.schema), reader.schema.names, reader.source.url
        if not reader.stated_dtype:
            fields = [*fields[: len(reader.column_names())], *reader.added]
            names = [field.name for field in fields]
        # An empty number cell is a null, unless it would be a hole in a vector.
        gaps = reader.format.text_cells and bool(target and not target.joins_columns)
        cells = [pa.string()]
        cells += [pa.list_(pa.string())] * (not reader.format.per_file(reader.options))
        # A dtype for every column is meant for the file's own, not for a folder's `dt=2024-05-01`.
        as_text = reader.folder_keys if isinstance(cast, str) and not self._choice.names else []
        whole = Pick("", (), verbatim=True, as_stored=self._choice.keeps_types)
        self._picks = []
        for number, name in enumerate(chosen):
            position = positions(Pick("columns", (name,)), names, url)[0].start
            self._originals.append(field := fields[position])
            dtype, shape = (None, None) if field.name in as_text else self._choice.cast_of(field)
            may_have_gaps = gaps and dtype not in (None, "string") and field.type in cells
            self._picks.append(
                whole._replace(
                    name=field.name,
                    columns=(position,),
                    dtype=dtype,
                    nullable=field.nullable or may_have_gaps,
                )
            )
            if shape is not None:
                self._shapes[number] = shape
        kept = [pick.name for pick in self._picks]
        for name in cast if isinstance(cast, Mapping) else ():
            if name not in kept:
                cause = f"there is no column {name!r} to cast"
                raise UsageError(cause, path=url, remedy=suggest(name, kept))

    def _picker(self, picks: Sequence[Pick]) -> Picker | None:
        """A table read as one tensor would apply picks to its cells, not to that tensor."""
        reader = self.reader
        return Picker(reader.schema, picks, reader.source.url) if reader.stated_dtype else None

    @property
    def schema(self) -> pa.Schema:
        if self._picks is None:
            return self.reader.schema
        picker = self._picker(self._picks)
        schema = picker.schema if picker else self.reader.picked_schema(self._picks)
        if self._shapes:
            schema = self._shaped(Block(no_rows(schema))).batch.schema
        return pa.schema(
            field.with_metadata({} if n in self._shapes else original.metadata or {})
            for n, (field, original) in enumerate(zip(schema, self._originals, strict=True))
        )

    def blocks(self) -> Iterator[Block]:
        if self._picks is None:
            return self.reader.blocks()
        picker = self._picker(self._picks)
        blocks = map(picker, self.reader.blocks()) if picker else self.reader.pick(self._picks)
        return map(self._shaped, blocks) if self._shapes else blocks

    def _shaped(self, block: Block) -> Block:
        batch, bad_rows = block.batch, list(block.bad_rows)
        for position, shape in self._shapes.items():
            field = batch.field(position)
            column, misfits = with_shape(batch.column(position), shape, field.name)
            batch = batch.set_column(position, field.with_type(column.type), column)
            bad_rows += misfits
        return dataclasses.replace(block, batch=batch, bad_rows=bad_rows)
