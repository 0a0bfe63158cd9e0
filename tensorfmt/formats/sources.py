"""The rows of one or many files of any format, as one stream."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError, UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.formats.base import Block, Format, Pick, Reader, Rows, good_batches
from tensorfmt.formats.picks import Picker, positions
from tensorfmt.formats.schema import describe, parts_of
from tensorfmt.settings import Settings

Sources: TypeAlias = storage.Location | Iterable[storage.Location]
Cast: TypeAlias = str | Mapping[str, str] | None


def is_data(match: storage.Match) -> bool:
    """In a folder or a glob, schemas and indexes are not data."""
    return not (match.wildcards and match.name.endswith((".schema.json", ".idx")))


def find_sources(src: Sources) -> list[storage.Match]:
    """The data files, in order."""
    found = []
    for location in [src] if isinstance(src, str | os.PathLike) else src:
        matches = storage.find(pattern := os.fspath(location))
        data = list(filter(is_data, matches))
        if not data:
            raise NotFoundError(
                "only schemas and indexes match", path=pattern, remedy="Check the path"
            )
        found += data
    if not found:
        raise UsageError("there is no source", remedy="Name at least one file")
    return found


def _format_of(files: Sequence[storage.File]) -> str:
    first = registry.name_for(files[0].url, "--from")
    for file in files:
        if (name := registry.name_for(file.url, "--from")) != first:
            cause = f"this is named as {name}, but {files[0].url} as {first}"
            raise UsageError(cause, path=file.url, remedy="Narrow the pattern to one format")
    return first


def read_settings(format_: Format, options: Mapping[str, Any]) -> Settings:
    """Checked options. A command line gives a list as text, such as ``shape=-1,28,28``."""
    given = dict(options)
    for key, field in format_.read_options.model_fields.items():
        if isinstance(text := given.get(key), str) and "tuple[" in str(field.annotation):
            given[key] = text.split(",") if text else []
            if key == "shape":
                given[key] = [
                    int(a) if re.fullmatch(r" *-?\d{1,19} *", a) else a for a in given[key]
                ]
    return format_.read_options.parse(given, place="read")


class _Choice(NamedTuple):
    """The columns that the user wants, and their dtypes."""

    names: Sequence[str | int] | None
    cast: Cast

    def picks(self, reader: Reader[Any], order: Sequence[str] | None) -> list[Pick] | None:
        """None if the file's columns are wanted as they are. ``order`` is the first file's."""
        schema, url = reader.schema, reader.source.url
        names = self.names
        if names is None and order not in (None, schema.names):
            names = order if sorted(order or ()) == sorted(schema.names) else None
        if names is None and not self.cast:
            return None
        picks, all_names = [], schema.names
        for name in range(len(schema)) if names is None else names:
            position = positions(Pick("--column", (name,)), all_names, url)[0].start
            field = schema.field(position)
            dtype, nullable = self._dtype(field), field.nullable
            picks.append(Pick(field.name, (position,), dtype, nullable=nullable, verbatim=True))
        chosen = [pick.name for pick in picks]
        for name in self.cast if isinstance(self.cast, Mapping) else ():
            if name not in chosen:
                cause = f"there is no column {name!r} to cast"
                raise UsageError(cause, path=url, remedy=suggest(name, chosen))
        return picks

    def _dtype(self, field: pa.Field) -> str | None:
        if isinstance(self.cast, Mapping):
            return self.cast.get(field.name)
        form = parts_of(field.type)
        return self.cast if form and form.dtype != "binary" else None


def _picker(reader: Reader[Any], picks: list[Pick]) -> Picker | None:
    """A table read as one tensor would apply picks to its cells, not to that tensor."""
    if getattr(reader.options, "dtype", None):
        return Picker(reader.schema, picks, reader.source.url)
    return None


def _blocks_of(reader: Reader[Any], picks: list[Pick] | None) -> Iterator[Block]:
    if picks is None:
        return reader.blocks()
    picker = _picker(reader, picks)
    return map(picker, reader.blocks()) if picker else reader.pick(picks)


def _schema_of(reader: Reader[Any], picks: list[Pick] | None) -> pa.Schema:
    if picks is None:
        return reader.schema
    picker = _picker(reader, picks)
    fields = zip(picker.schema if picker else reader.picked_schema(picks), picks, strict=True)
    originals: Any = list(reader.schema)
    return pa.schema(f.with_metadata(originals[p.columns[0]].metadata or {}) for f, p in fields)


def _agreed(schema: pa.Schema, other: pa.Schema, first_url: str, reader: Reader[Any]) -> pa.Schema:
    """The schema that holds both files' rows: a column is nullable if it is in either."""
    if schema.equals(other):
        return schema
    for ours, theirs in zip_longest(schema, other):
        if not (ours and theirs and ours.name == theirs.name and ours.type == theirs.type):
            here, there = (
                "no more columns" if f is None else f"{f.name!r} of {describe(f.type)}"
                for f in (theirs, ours)
            )
            raise DataError(
                f"it has {here} where {first_url} has {there}",
                path=reader.source.url,
                remedy=reader.disagreement
                or "Convert the files apart, or make them agree with --column and --cast",
            )
    pairs = zip(schema, other, strict=True)
    return pa.schema(ours.with_nullable(ours.nullable or theirs.nullable) for ours, theirs in pairs)


def _is_blank(reader: Reader[Any]) -> bool:
    """Where columns follow from the rows, a file of no rows has none, and agrees with any other."""
    return not len(reader.schema) and not reader.survey(reader.source.size + 1).rows


def rows_of(
    files: Sequence[storage.File],
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
    threads: int = 1,
    *,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
) -> Rows:
    """The files' rows end to end. Their schemas are compared before any row is read."""
    format_ = registry.load(format or _format_of(files))
    settings = read_settings(format_, options or {})
    choice = _Choice([columns] if isinstance(columns, str) else columns or None, cast)
    for number, file in enumerate(files):
        first, rest = format_.reader(storage.Input(file), settings, threads), files[number + 1 :]
        if not _is_blank(first):
            break

    def readers() -> Iterator[tuple[Reader[Any], list[Pick] | None]]:
        yield first, choice.picks(first, None)
        for source in storage.open_inputs(rest):
            if not _is_blank(reader := format_.reader(source, settings, threads)):
                yield reader, choice.picks(reader, first.schema.names)

    schema, counts = _schema_of(first, choice.picks(first, None)), []
    for reader, picks in readers():
        schema = _agreed(schema, _schema_of(reader, picks), first.source.url, reader)
        counts.append(reader.known_rows())

    def batches() -> Iterator[pa.RecordBatch]:
        for (reader, picks), stated in zip(readers(), counts, strict=True):
            url, rows = reader.source.url, 0
            for batch in good_batches(_blocks_of(reader, picks), url):
                rows += len(batch)
                same = batch.schema.equals(schema, check_metadata=True)
                yield batch if same else pa.RecordBatch.from_arrays(batch.columns, schema=schema)
            if stated not in (None, rows):
                cause = f"the file states {stated} rows but holds {rows}"
                raise DataError(cause, path=url, remedy="Copy the file again")

    return Rows(schema, batches(), None if None in counts else sum(filter(None, counts)))


def open_rows(
    src: Sources,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
    threads: int = 1,
    *,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
) -> Rows:
    """The rows of a file, folder, glob or list of them. The first bad row raises an error."""
    files = [match.file for match in find_sources(src)]
    return rows_of(files, format, options, threads, columns=columns, cast=cast)
