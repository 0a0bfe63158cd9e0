"""How a source's files are opened, and which of their columns are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError, suggest
from tensorfmt.formats import registry
from tensorfmt.formats.base import Pick, Reader
from tensorfmt.formats.sourcing.opening import Opener, SourceReader
from tensorfmt.settings import Settings
from tensorfmt.spec.source import Source


class NamedFile(Protocol):
    @property
    def file(self) -> storage.File: ...

    @property
    def name(self) -> str:
        """Below its source's root."""

    @property
    def identity(self) -> Any:
        """Plain JSON that changes when its content does."""


def open_first(source: Source, files: Sequence[NamedFile]) -> tuple[Opener, SourceReader]:
    """The opener of all these files, and a reader of the first one that has columns."""
    opener = Opener(registry.load(source.format), source.options)
    opener = opener.agreeing([(entry.file, entry.name) for entry in files])
    for entry in [entry for entry in files if entry.file.size] or files[:1]:
        reader = opener.open(storage.Input(entry.file), entry.name)
        if reader.column_names():
            return opener, reader
    raise DataError("it holds no rows", path=files[0].file.url, remedy="Check the path")


def are_positions(names: Sequence[str]) -> bool:
    """Whether these are the names that a table with no header gives its columns."""
    return bool(names) and (names[0], names[-1]) == ("0", str(len(names) - 1))


def match_picks(
    picks: Sequence[Pick], first: Sequence[str], names: Sequence[str], url: str
) -> Sequence[Pick]:
    """Picks made against the ``first`` file's column names, for a file that has ``names``."""
    if names == first:
        return picks
    places = {name: position for position, name in enumerate(names)}

    def moved(position: int) -> int:
        name = first[position]
        if name not in places:
            cause = f"it lacks the column {name!r} of its source's first file"
            raise DataError(cause, path=url, remedy=suggest(name, names))
        if len(places) < len(names) and (names.count(name), first.count(name)) != (1, 1):
            raise DataError(f"several columns are named {name!r}", path=url, remedy="Rename one")
        return places[name]

    def match(column: str | int | range) -> Sequence[str | int | range]:
        if isinstance(column, range):
            return [range(moved(position), moved(position) + 1) for position in column]
        return [column if isinstance(column, str) else moved(column)]

    return [p._replace(columns=tuple(m for c in p.columns for m in match(c))) for p in picks]


@dataclass(frozen=True)
class SourcePlan:
    format: str
    opener: Opener
    names: Sequence[str]  # the first file's columns
    picks: Sequence[Pick]
    schema: pa.Schema  # of what is picked
    takes_all: bool  # the spec asks for every column, or for all from some position on
    least_batch_bytes: int | None = None  # for later steps that cost much for each batch
    threads: int = 1  # that read each file

    @property
    def options(self) -> Settings:
        return self.opener.options

    @property
    def per_file(self) -> bool:
        return self.opener.format.per_file(self.options)

    @property
    def reader(self) -> type[Reader[Any]]:
        return self.opener.format.reader

    def open(self, source: storage.Input, threads: int = 1, name: str = "") -> SourceReader:
        """The file's ``name`` is needed to pick from it, and not to count its rows."""
        return self.opener.open(source, name, threads)

    def picks_for(self, names: Sequence[str], url: str) -> Sequence[Pick]:
        """The picks for a file that has these columns."""
        if are_positions(names) and are_positions(self.names) and len(names) != len(self.names):
            cause = (
                f"it has {len(names)} columns, but its source's first file has {len(self.names)}"
            )
            remedy = "Check its delimiter, or leave it out of `paths`"
            raise DataError(cause, path=url, remedy=remedy)
        picks = match_picks(self.picks, self.names, names, url)
        if self.takes_all and len(names) != len(self.names):
            known = set(self.names)
            extra = next((name for name in names if name not in known), None)
            if extra is not None:
                raise DataError(
                    f"its column {extra!r} would be lost, since its source's first file lacks it",
                    path=url,
                    remedy="Give every file the column, or say in [fields] which columns to take, "
                    'by name or by a range with both ends, such as "1:785"',
                )
        return picks
