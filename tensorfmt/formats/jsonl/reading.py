"""Reads JSON Lines. Each key of the lines' objects is a column; blank lines are not rows.

A file is passed twice: once for its keys and types, which follow from all of its rows, and once
for the values.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pydantic

from tensorfmt import columns, limits, parallel, storage
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.base import (
    BLOCK_BYTES,
    START,
    Block,
    Format,
    Pick,
    Reader,
    SeekPoint,
    Survey,
)
from tensorfmt.formats.glancing import GLANCE_BYTES, BeyondGlanceError, is_glancing
from tensorfmt.formats.jsonl.arrays import Arrays
from tensorfmt.formats.jsonl.scalars import BAD
from tensorfmt.formats.jsonl.shapes import KeyShape
from tensorfmt.formats.jsonl.tokens import Tokens, too_many_keys
from tensorfmt.formats.jsonl.writing import write
from tensorfmt.formats.picks import Picker, is_scalar, positions
from tensorfmt.formats.text import scan
from tensorfmt.formats.text.lines import LineBlocks
from tensorfmt.parallel import cached, map_ahead
from tensorfmt.settings import Settings

_MOST_CELLS = 1 << 23  # short lines with rare keys must not make a block of many long columns
_MOST_REMEMBERED = 1024

_Use = tuple[tuple[int, ...], str | None]  # a path among struct members, and the dtype wanted there


class JsonlOptions(Settings):
    as_text: tuple[str, ...] = ()
    _shape: KeyShape | None = pydantic.PrivateAttr(None)  # of all of a source's files together


class _Outline(NamedTuple):
    """What a first pass over a file finds."""

    shape: KeyShape
    rows: int
    starts: list[SeekPoint]  # of the blocks that have rows; `extra` counts the lines before each


@lru_cache(_MOST_REMEMBERED)
def _remembered(file: storage.File) -> list[_Outline]:
    """Each range of a file gets a reader of its own, and all need the whole file's outline."""
    return []


forget_outlines = _remembered.cache_clear


def _retyped(type_: pa.DataType, dtype: str) -> pa.DataType:
    """The type in which numbers reach ``dtype`` straight from their text, and so round once."""
    if pa.types.is_list(type_):
        return pa.list_(_retyped(type_.value_type, dtype))
    if not (pa.types.is_integer(type_) or pa.types.is_floating(type_)):
        return type_
    wanted = pa.string() if dtype == "string" else columns.type_of(columns.dtype_named(dtype))
    return wanted if pa.types.is_primitive(wanted) else pa.string()


def _for_uses(field: pa.Field, uses: set[_Use]) -> pa.Field:
    """The field in the type that serves all uses of it, or of its members."""
    if pa.types.is_struct(field.type) and all(path for path, _ in uses):
        members = [
            _for_uses(member, {(path[1:], dtype) for path, dtype in uses if path[0] == position})
            for position, member in enumerate(field.type)
        ]
        return field.with_type(pa.struct(members))
    dtypes = [dtype for _, dtype in uses if dtype and not dtype.startswith("complex")]
    if not uses or len(dtypes) < len(uses):
        return field
    return field.with_type(_retyped(field.type, "string" if dtypes[1:] else dtypes[0]))


def _with_bad_rows(block: Block, own: Block) -> Block:
    """Only the first cause for each row: a malformed line would also be bad for its nulls."""
    found: dict[int, BadRow] = {}
    for bad_row in (*own.bad_rows, *block.bad_rows):
        found.setdefault(bad_row.row, bad_row)
    return dataclasses.replace(block, bad_rows=sorted(found.values()), lines=own.lines)


class JsonlReader(Reader[JsonlOptions]):
    splittable = True
    expansion = 4.0

    @cached
    def _lines(self) -> LineBlocks:
        return LineBlocks(self.source)

    @property
    def _useful_threads(self) -> int:
        return self.threads if self.source.size > BLOCK_BYTES // 8 else 1

    def _scan(self, size: int) -> _Outline:
        url = self.source.url

        def tokenize(block: scan.TextBlock) -> tuple[int, Tokens]:
            return block.offset, Tokens(block.text, url)

        shape, starts, rows, lines = KeyShape(), [], 0, 0
        for offset, tokens in map_ahead(tokenize, self._lines.read(0, size), self._useful_threads):
            if is_glancing.get() and offset >= GLANCE_BYTES + BLOCK_BYTES:
                break  # every block that starts within the glance has been seen
            shape.add_tokens(tokens)
            if shape.paths() > limits.MAX_FEATURES:
                raise too_many_keys(url)
            starts += [SeekPoint(rows, offset, lines)] * bool(len(tokens.lines))
            rows, lines = rows + len(tokens.lines), lines + tokens.line_count
        return _Outline(shape, rows, starts)

    @cached
    def outline(self) -> _Outline:
        known = _remembered(self.source.file) if self.source.file.fingerprint else []
        if not known and is_glancing.get():
            return self._scan(BLOCK_BYTES)
        if not known:
            known.append(self._scan(BLOCK_BYTES))
        return known[0]

    @cached
    def stored_schema(self) -> pa.Schema:
        shape = self.options._shape or self.outline.shape
        schema = shape.schema(self.options.as_text)
        if not len(schema) and self.outline.rows:
            raise self._no_columns()
        return schema

    def _no_columns(self) -> DataError:
        url = self.source.url
        first = next(self._lines.read(self.outline.starts[0].offset, BLOCK_BYTES)).text
        if compression := storage.compression_of(first[:10].tobytes()):
            name, suffix = compression
            return DataError(f"this is {name} data", path=url, remedy=f"Add {suffix} to its name")
        tokens = Tokens(first, url)
        for row, _, _, cause, remedy in Arrays(tokens, ()).bad_rows:
            line = self.outline.starts[0].extra + int(tokens.lines[row]) + 1
            return DataError(cause, path=url, place=f"line {line}", remedy=remedy)
        return DataError("no line has a key", path=url, remedy="Check the file")

    @cached
    def _normalizer(self) -> Normalizer:
        return Normalizer(self.stored_schema)

    @property
    def schema(self) -> pa.Schema:
        return self._normalizer.schema

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        for block in self.stored_blocks(start):
            yield _with_bad_rows(self._normalizer(block.batch), block)

    def stored_blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        return (_with_bad_rows(block, block) for block in self._read(self.stored_schema, start))

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        schema, picker = self._picker(picks)
        return (_with_bad_rows(picker(block), block) for block in self._read(schema, start))

    def picked_schema(self, picks: Sequence[Pick]) -> pa.Schema:
        return self._picker(picks)[1].schema

    def _picker(self, picks: Sequence[Pick]) -> tuple[pa.Schema, Picker]:
        """The columns to make, and what turns them into the picks."""
        stored, url = self.stored_schema, self.source.url
        names, uses, narrowed = stored.names, dict[int, set[_Use]](), []
        for pick in picks:
            chosen = [position for run in positions(pick, names, url) for position in run]
            for position in chosen:
                uses.setdefault(position, set()).add(pick.member or ((), pick.dtype))
            narrowed.append((pick, chosen))
        places = {position: place for place, position in enumerate(uses)}
        fields = [_for_uses(stored.field(position), each) for position, each in uses.items()]
        moved = [
            pick._replace(
                columns=tuple(
                    places[p] if is_scalar(pick) else range(places[p], places[p] + 1)
                    for p in chosen
                )
            )
            for pick, chosen in narrowed
        ]
        schema = pa.schema(fields)
        return schema, Picker(schema, moved, url)

    def _read(self, schema: pa.Schema, start: SeekPoint) -> Iterator[Block]:
        fields, shape = list(schema), self.options._shape or self.outline.shape

        is_partial = is_glancing.get()

        def parse(block: scan.TextBlock) -> tuple[Block, Tokens]:
            if is_partial and block.offset >= GLANCE_BYTES:
                raise BeyondGlanceError("the types of these rows are not known")
            tokens = Tokens(block.text, self.source.url, is_utf8=not shape.counts[BAD])
            arrays = Arrays(tokens, self.options.as_text)
            made = [arrays.member(0, field.name, field.type, field.name) for field in fields]
            batch = pa.RecordBatch.from_arrays(made, schema=schema)
            return Block(batch, arrays.bad_rows), tokens

        # A row takes at least 8 bytes, unless it is empty or bad.
        size = min(8 * _MOST_CELLS // max(shape.paths(), 1), BLOCK_BYTES)
        texts = self._lines.read(start.offset, size)
        line = start.extra + 1
        for block, tokens in map_ahead(parse, texts, self._useful_threads):
            if len(block.batch):
                yield dataclasses.replace(block, lines=tokens.lines + line)
            line += tokens.line_count

    def survey(self, step: int) -> Survey:
        outline = self.outline if step >= BLOCK_BYTES else self._scan(max(step, 1))
        seek_points = [START]
        for start in () if self.source.compressed else outline.starts:
            if start.row and start.offset - seek_points[-1].offset >= step:
                seek_points.append(start)
        return Survey(outline.rows, seek_points)

    def estimate_rows(self) -> int:
        return self.outline.rows

    def details(self) -> dict[str, Any]:
        return {"columns": len(self.stored_schema)}


def shared_options(options: JsonlOptions, sources: Iterable[storage.Input]) -> JsonlOptions:
    """Options under which every file has the keys and types of all of them together."""
    if options._shape:
        return options
    shared, shape = options.model_copy(), KeyShape()
    for source in sources:
        shape.add(JsonlReader(source, options, parallel.cores()).outline.shape)
        if shape.paths() > limits.MAX_FEATURES:
            raise too_many_keys(source.url)
    shared._shape = shape
    return shared


FORMAT = Format(
    JsonlReader,
    JsonlOptions,
    write,
    any_type=True,
    shared_options=shared_options,
    floats_are_text=True,
)
