"""Cuts the inputs into units of work: ranges of a large input, or bundles of small ones."""

import bisect
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import xxhash

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.formats.base import START, SeekPoint, Survey
from tensorfmt.parallel import cached
from tensorfmt.pipeline.planning.inputs import InputFile

MEAN_FILES_IN_BUNDLE = 2048  # however small the files are


class Span(NamedTuple):
    """Rows of one file. Reading starts at ``seek_point``, which is at or before ``first``."""

    input: InputFile
    first: int = 0
    rows: int | None = None  # None where they have not been counted
    to_end: bool = True
    seek_point: SeekPoint = START


Surveys = dict[str, Survey]  # one source's, by URL
AlignedSpans = tuple[tuple[Span, ...], ...]  # for each source, spans that hold the same samples


class UnitState(NamedTuple):
    """The fitted state that a unit was first built with, which `carry` keeps for it."""

    key: str
    ids: Mapping[str, int]  # how many tokens each vocabulary had


@dataclass(frozen=True)
class Unit:
    pieces: tuple[AlignedSpans, ...]
    split: str | None = None  # where the files decide it
    cuts: tuple[int, ...] = ()  # the rows at which an input that cannot be entered starts a shard
    part: int = 0  # the number of its first shard
    state: UnitState | None = None

    @property
    def spans(self) -> Iterator[Span]:
        return (span for piece in self.pieces for spans in piece for span in spans)

    @property
    def files(self) -> list[storage.File]:
        return [span.input.file for span in self.spans]

    @property
    def period(self) -> str:
        return next(self.spans).input.period

    @cached
    def key(self) -> str:
        """Of the rows that it reads, and where it cuts them."""
        return key_of([(*s.input.identity, s.first, s.rows) for s in self.spans], self.cuts)

    @property
    def effort(self) -> int:
        """Its files' size in coarse steps, so that units that are much alike keep their order."""
        return sum(file.size for file in self.files) >> 24

    @property
    def label(self) -> str:
        first = next(self.spans)
        if len(self.pieces) > 1:
            return f"{first.input.path} and {len(self.pieces) - 1:,} more"
        whole = first.to_end and not first.first
        return first.input.path if whole else f"{first.input.path} from row {first.first + 1:,}"


class Group(NamedTuple):
    """A file of the first source and the other sources' rows that go with it."""

    piece: AlignedSpans
    split: str | None
    weight: float = 0  # about how many bytes its records take
    rows: int = 0  # about; exact if its spans are counted

    @property
    def lead(self) -> InputFile:
        return self.piece[0][0].input


def cut_units(
    groups: Sequence[Group], size: int, surveys: Sequence[Surveys], by_pattern: bool
) -> list[Unit]:
    """No unit spans two splits or two periods. With ``by_pattern``, nor two globs of `paths`."""

    def section(group: Group) -> tuple[str, int | None]:
        lead = group.lead
        return lead.period, lead.pattern if by_pattern and (
            lead.wildcards or lead.undated
        ) else None

    sections = [key for key, _ in itertools.groupby(groups, section)]
    if len(set(sections)) < len(sections):  # the globs' files interleave, and units would be tiny
        by_pattern = False
    units: list[Unit] = []
    for split in sorted({group.split for group in groups}, key=str):
        part, own = 0, (group for group in groups if group.split == split)
        for bundle in (
            r for _, each in itertools.groupby(own, section) for r in _bundles([*each], size)
        ):
            large = len(bundle) == 1 and bundle[0].weight > size
            pieces = tuple(group.piece for group in bundle)
            for unit in _ranges(bundle[0], size, surveys) if large else [Unit(pieces)]:
                units.append(replace(unit, split=split, part=part))
                part += len(unit.cuts) + 1
    return units


def _chance(group: Group) -> float:
    return xxhash.xxh3_64_intdigest(os.fsencode(group.lead.name)) / 2**64


def _bundles(groups: Sequence[Group], size: int) -> Iterator[Sequence[Group]]:
    """A file's own name and rough size say whether a bundle ends there, so cuts stay put."""
    start = 0
    for end, group in enumerate(groups, 1):
        rough_weight = 1 << int(group.weight).bit_length()
        if end == len(groups) or _chance(group) < max(
            rough_weight / size, 1 / MEAN_FILES_IN_BUNDLE
        ):
            yield from _capped(groups[start:end], size)
            start = end


def _capped(bundle: Sequence[Group], size: int) -> Iterator[Sequence[Group]]:
    pending = [bundle]
    while pending:
        bundle = pending.pop()
        if len(bundle) == 1 or sum(group.weight for group in bundle) <= size:
            yield bundle
        else:
            cut = 1 + min(range(len(bundle) - 1), key=lambda i: _chance(bundle[i]))
            pending += [bundle[cut:], bundle[:cut]]


def narrow(spans: Sequence[Span], start: int, end: int, surveys: Surveys) -> tuple[Span, ...]:
    """Rows ``start`` to ``end`` of counted spans that lie end to end."""
    narrowed, passed = [], 0
    for span in spans:
        rows = span.rows or 0
        low, high = max(start - passed, 0), min(end - passed, rows)
        if low < high:
            seek_points = surveys[span.input.file.url].seek_points
            seek_point = seek_points[
                bisect.bisect_right(seek_points, span.first + low, key=lambda m: m.row) - 1
            ]
            seek_point = seek_point if span.first + low else START
            to_end = span.to_end and high == rows
            narrowed.append(Span(span.input, span.first + low, high - low, to_end, seek_point))
        passed += rows
        if passed >= end:
            break
    return tuple(narrowed)


def _ranges(group: Group, size: int, surveys: Sequence[Surveys]) -> Iterator[Unit]:
    count = max(min(math.ceil(group.weight / size), group.rows), 1)
    edges = [group.rows * i // count for i in range(count + 1)]
    if count == 1 or group.piece[0][0].rows is None:
        yield Unit((group.piece,), cuts=tuple(edges[1:-1]))
        return

    def rows_between(start: int, end: int) -> AlignedSpans:
        sources = zip(group.piece, surveys, strict=True)
        return tuple(narrow(spans, start, end, found) for spans, found in sources)

    def input_bytes(piece: AlignedSpans, rows: Callable[[Span], int]) -> float:
        return sum(
            span.input.file.size * rows(span) / max(found[span.input.file.url].rows, 1)
            for spans, found in zip(piece, surveys, strict=True)
            for span in spans
        )

    share = input_bytes(group.piece, lambda span: span.rows or 0) / count

    def can_enter(row: int) -> bool:
        """True if seeking to this row would skip less than half a unit's worth of input."""
        way = input_bytes(rows_between(row, row + 1), lambda span: span.first - span.seek_point.row)
        return way <= share / 2

    entries = [0, *filter(can_enter, edges[1:-1]), group.rows]
    for start, end in itertools.pairwise(entries):
        within = edges[bisect.bisect_right(edges, start) : bisect.bisect_left(edges, end)]
        yield Unit((rows_between(start, end),), cuts=tuple(edge - start for edge in within))
