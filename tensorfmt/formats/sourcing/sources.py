"""The rows of one or many files of any format, as one stream."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from tensorfmt import storage
from tensorfmt.errors import NotFoundError, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.base import Format, Rows
from tensorfmt.formats.sourcing.choosing import Cast, Choice
from tensorfmt.formats.sourcing.joining import DisagreementError, Joined, is_blank
from tensorfmt.formats.sourcing.opening import NamedFile, Opener, SourceReader
from tensorfmt.settings import Settings

Sources: TypeAlias = storage.Location | Iterable[storage.Location]


def is_data(match: storage.Match) -> bool:
    """In a folder or a glob, schemas and indexes are not data."""
    return not (match.wildcards and match.name.endswith((".schema.json", ".idx")))


def find_sources(src: Sources, **how: Any) -> list[storage.Match]:
    """The data files, in order. ``how`` is passed to ``storage.find``."""
    found = []
    for location in [src] if isinstance(src, str | os.PathLike) else src:
        if not isinstance(location, str | os.PathLike):
            cause = f"a {type(location).__name__} stands among the paths"
            raise UsageError(cause, remedy="Give paths alone")
        matches = storage.find(pattern := os.fspath(location), **how)
        data = list(filter(is_data, matches))
        if not data:
            raise NotFoundError(
                "only schemas and indexes match", path=pattern, remedy="Check the path"
            )
        found += data
    if not found:
        raise UsageError("there is no source", remedy="Name at least one file")
    return found


def _format_of(files: Sequence[storage.File], parameter: str) -> str:
    first = registry.name_for(files[0].url, parameter)
    for file in files:
        if (name := registry.name_for(file.url, parameter)) != first:
            cause = f"this is named as {name}, but {files[0].url} as {first}"
            raise UsageError(cause, path=file.url, remedy="Narrow the pattern to one format")
    return first


def read_settings(format_: Format, options: Mapping[str, Any], place: str = "read") -> Settings:
    """Checked options. A command line gives a list as text, such as ``shape=-1,28,28``."""
    given = dict(options)
    for key, field in format_.read_options.model_fields.items():
        if isinstance(text := given.get(key), str) and "tuple[" in str(field.annotation):
            given[key] = text.split(",") if text else []
            if key == "shape":
                given[key] = [
                    int(a) if re.fullmatch(r" *-?\d{1,19} *", a) else a for a in given[key]
                ]
    return format_.read_options.parse(given, place=place)


class SourceFiles:
    """Files of one format, which ``format`` states or their names tell."""

    def __init__(
        self,
        files: Sequence[NamedFile],
        format: str | None,
        options: Mapping[str, Any] | None,
        threads: int = 1,
        parameters: tuple[str, str] = ("format", "options"),  # the caller's names, for remedies
    ) -> None:
        self.files, self._threads = files, threads
        self.name = format or _format_of([file for file, _ in files], parameters[0])
        format_ = registry.load(self.name)
        settings = read_settings(format_, options or {}, parameters[1])
        self.opener = Opener(format_, settings).with_folders(files)

    def readers(self, opener: Opener, first: int = 0) -> Iterator[SourceReader]:
        files = self.files[first:]
        inputs = storage.open_inputs([file for file, _ in files])
        for source, (_, name) in zip(inputs, files, strict=True):
            yield opener.open(source, name, self._threads)

    def joined(self, choice: Choice, opened: storage.Input | None = None) -> Joined:
        """``opened`` is the only file, if the caller holds it already."""
        opener = dataclasses.replace(self.opener, as_stored=choice.keeps_types)
        opener = opener.with_shared_options(self.files)
        if opened:
            # Its target lies in the same `key=value` folders, so a key is a column only on request.
            asked = [
                *(choice.names or ()),
                *(choice.cast if isinstance(choice.cast, Mapping) else ()),
            ]
            folders = [field for field in opener.folders if field.name in asked]
            opener = dataclasses.replace(opener, folders=folders)
            reader = opener.open(opened, self.files[0][1], self._threads)
            return Joined(reader, lambda: iter(()), choice)
        try:
            return self._joined(opener, choice)
        except DisagreementError:  # only now is a further look at every file worth its cost
            return self._joined(opener.with_common_types(self.files), choice)

    def _joined(self, opener: Opener, choice: Choice) -> Joined:
        for number, (file, name) in enumerate(self.files):  # noqa: B007 - used after the loop
            first = opener.open(storage.Input(file), name, self._threads)
            if not is_blank(first):
                break
        return Joined(first, partial(self.readers, opener, number + 1), choice)


def named_files(src: Sources) -> list[NamedFile]:
    return [(match.file, match.name) for match in find_sources(src)]


def open_readers(
    src: Sources,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
    threads: int = 1,
    as_stored: bool = False,
) -> Iterator[tuple[str, SourceReader]]:
    """Each file's reader, as a build opens it, with the format's name."""
    source = SourceFiles(named_files(src), format, options, threads)
    opener = dataclasses.replace(source.opener, as_stored=as_stored)
    readers = source.readers(opener.agreeing(source.files))
    return ((source.name, reader) for reader in readers)


def open_rows(
    src: Sources,
    format: str | None = None,
    options: Mapping[str, Any] | None = None,
    threads: int = 1,
    *,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    as_stored: bool = False,
) -> Rows:
    """The rows of a file, folder, glob or list of them. The first bad row raises an error.

    With ``as_stored``, columns keep the Arrow types of their files, and nulls inside lists.
    """
    source = SourceFiles(named_files(src), format, options, threads)
    return source.joined(Choice(listed(columns), cast, None, as_stored)).rows


def listed(columns: Sequence[str | int] | None) -> Sequence[str | int] | None:
    return [columns] if isinstance(columns, str) else columns or None
