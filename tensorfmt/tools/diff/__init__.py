"""``tensorfmt diff``: whether two files or datasets hold the same values.

``sides`` opens what is compared, and ``changes`` says what else differs between two versions.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorfmt.columns.comparing import SHOWN_DIFFERENCES, Comparison
from tensorfmt.errors import UsageError, suggest
from tensorfmt.formats.conversion.comparing import compare_rows
from tensorfmt.formats.sourcing import memory
from tensorfmt.formats.sourcing.choosing import Cast
from tensorfmt.formats.sourcing.remedies import without_spec
from tensorfmt.formats.sourcing.sources import Sources
from tensorfmt.reading.dataset import dataset_at
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.tools.diff.changes import Changes, changes_between, version_before
from tensorfmt.tools.diff.sides import Files, share_options
from tensorfmt.versions.manifest import Version


@dataclass(frozen=True)
class Diff:
    equal: bool  # whether the values are; `changes` has no say in it
    a: str
    b: str
    values: dict[str, Comparison]  # for each split that was compared; for files alone, under ""
    changes: Changes | None = None  # between two versions


@without_spec()
def diff(
    a: Sources | Any,
    b: Sources | Any = None,
    *,
    split: str | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    format_a: str | None = None,
    read_a: Mapping[str, Any] | None = None,
    format_b: str | None = None,
    read_b: Mapping[str, Any] | None = None,
    show: int = SHOWN_DIFFERENCES,
) -> Diff:
    """Compare files, folders, globs, datasets or versions by value, in the order of their rows.

    A side can also be data in memory: anything with an Arrow stream, or a dict of arrays.
    Without ``b``, the version before ``a`` is compared with ``a``. ``source_format`` and ``read``
    go to each side that they fit; ``format_a``, ``read_a`` and their like go to one side.
    """
    old, new = _versions(a, b)

    def compare(split: str | None) -> Comparison:
        first = Files.of_split(old, split or ONLY_SPLIT) if old else Files.find(a, format_a, read_a)
        second = (
            Files.of_split(new, split or ONLY_SPLIT) if new else Files.find(b, format_b, read_b)
        )
        sides = share_options(first, second, source_format, read or {})
        first_rows, second_rows = (side.open(columns, cast) for side in sides)
        # Two nights' versions differ in nearly every row, and counting those would tell nothing.
        return compare_rows(first_rows, second_rows, show, stop_early=bool(old and new))

    if not (old and new):
        if split and not (old or new):
            raise UsageError("neither side is a dataset", remedy="Name no split")
        found = compare(split)
        name = (split or ONLY_SPLIT) if old or new else ""
        return Diff(found.equal, _name(old or a), _name(new or b), {name: found})
    names = list(old.manifest.splits | new.manifest.splits)
    if split and split not in names:
        raise UsageError(f"there is no split {split!r}", remedy=suggest(split, names))
    values = {}
    for name in [split] if split else names:
        rows = [getattr(each.manifest.splits.get(name), "rows", 0) for each in (old, new)]
        values[name] = compare(name) if all(rows) else Comparison()
        values[name].first_rows, values[name].second_rows = rows
    equal = all(each.equal for each in values.values())
    return Diff(equal, old.url, new.url, values, changes_between(old, new))


def _versions(a: Sources, b: Sources | None) -> tuple[Version | None, Version | None]:
    """The version that each side names, if it names one."""
    first = _version_at(a)
    if b is not None:
        return first, _version_at(b)
    if not first:
        remedy = "Name a second file or dataset to compare it with"
        raise UsageError("this is not a dataset", path=_name(a), remedy=remedy)
    if not (before := version_before(first)):
        remedy = "Name a second version, dataset or file to compare it with"
        raise UsageError("no version before this one is kept", path=first.url, remedy=remedy)
    return before, first


def _version_at(side: Sources) -> Version | None:
    return dataset_at(os.fspath(side)) if isinstance(side, str | os.PathLike) else None


def _name(side: Sources | Version) -> str:
    if isinstance(side, Version):
        return side.url
    if memory.is_one_part(side):
        return memory.NAME
    return os.fspath(side) if isinstance(side, str | os.PathLike) else "the listed files"
