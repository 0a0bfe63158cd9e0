"""Each side of a comparison: files with their format and options, or data in memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.columns.comparing import Side
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats import registry
from tensorfmt.formats.conversion.comparing import side_of
from tensorfmt.formats.sourcing import memory
from tensorfmt.formats.sourcing.choosing import Cast, Choice
from tensorfmt.formats.sourcing.joining import Joined
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.formats.sourcing.sources import SourceFiles, Sources, listed, named_files
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.versions.manifest import Version


class Files(NamedTuple):
    files: Sequence[NamedFile]
    format: str | None
    options: Mapping[str, Any]
    is_typed: bool = False  # a dataset's shards, or data, which need no options
    data: Any = None  # in place of files

    @classmethod
    def find(cls, src: Sources, format: str | None, options: Mapping[str, Any] | None) -> "Files":
        if not memory.is_one_part(src):
            return cls(named_files(src), format, options or {})
        if format or options:
            cause = "data in memory has no format and no options for reading"
            raise UsageError(cause, remedy="Leave them out for this side")
        return cls([], "arrow", {}, is_typed=True, data=src)

    @classmethod
    def of_split(cls, version: Version, split: str) -> "Files":
        splits = version.manifest.splits
        if split not in splits:
            cause = f"there is no split {split!r}"
            raise UsageError(cause, path=version.url, remedy=suggest(split, splits))
        urls = map(version.url_of, splits[split].records)
        shards = map_ahead(storage.stat, urls, storage.requests_at_once(version.url))
        return cls([(shard, "") for shard in shards], "recordio", {}, is_typed=True)

    def format_name(self) -> str:
        return self.format or registry.name_for(self.files[0][0].url, "source_format")

    def takes(self, option: str) -> bool:
        options = registry.load(self.format_name()).read_options
        return not self.is_typed and option in options.model_fields

    def open(self, columns: Sequence[str | int] | None, cast: Cast) -> Side:
        # Read as for an Arrow file, which takes every type, so that no value is adapted first.
        choice = Choice(listed(columns), cast, registry.load("arrow"))
        if self.data is not None:
            reader = memory.reader_of(self.data, choice.keeps_types)
            return side_of(Joined(reader, lambda: iter(()), choice).rows)
        parameters = ("source_format", "read")
        source = SourceFiles(self.files, self.format, self.options, cores(), parameters)
        rows = source.joined(choice).rows
        format_, options = registry.load(source.name), source.opener.options
        gaps = ("", *getattr(options, "missing_values", ())) if format_.text_cells else ()
        side = side_of(rows, gaps)
        # A stored name counts, even if it is one that readers also make up, such as `values`.
        has_header = getattr(options, "header", False) and not getattr(options, "dtype", None)
        named = side.named or self.is_typed or format_.any_type or bool(has_header)
        return side._replace(named=named, floats_are_text=format_.floats_are_text)


def share_options(
    first: Files, second: Files, format: str | None, options: Mapping[str, Any]
) -> list[Files]:
    """Give a format to the sides whose names leave theirs open, and options to those that fit."""
    sides = [first, second]
    undecided = [n for n, side in enumerate(sides) if not side.format]
    candidates = {n: registry.candidates(sides[n].files[0][0].url) for n in undecided}
    fitting = [n for n in undecided if len(candidates[n]) != 1 or format in candidates[n]]
    for n in fitting or undecided:
        sides[n] = sides[n]._replace(format=format)
    for key in options:
        if not any(side.takes(key) for side in sides):
            formats = [registry.load(side.format_name()) for side in sides if not side.is_typed]
            known = [name for each in formats for name in each.read_options.model_fields]
            remedy = suggest(key, dict.fromkeys(known)) if known else "Leave it out"
            raise UsageError(f"neither side's format has the option {key!r}", remedy=remedy)
    return [
        side._replace(
            options={k: v for k, v in options.items() if side.takes(k)} | {**side.options}
        )
        for side in sides
    ]
