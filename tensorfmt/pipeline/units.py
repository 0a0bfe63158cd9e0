"""Cuts the inputs into units of work: ranges of a large input, or runs of small ones."""

import bisect
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import xxhash

from tensorfmt import storage
from tensorfmt.formats.base import START, SeekPoint, Survey
from tensorfmt.pipeline.inputs import InputFile

MEAN_FILES_IN_RUN = 2048  # however small the files are


class Span(NamedTuple):
    """Rows of one file. Reading starts at ``seek_point``, which is at or before ``first``."""

    input: InputFile
    first: int = 0
    rows: int | None = None  # None where they have not been counted
    to_end: bool = True
    seek_point: SeekPoint = START


Surveys = dict[str, Survey]  # one source's, by URL
AlignedSpans = tuple[tuple[Span, ...], ...]  # for each source, spans that hold the same samples


@dataclass(frozen=True)
class Unit:
    pieces: tuple[AlignedSpans, ...]
    split: str | None = None  # where the files decide it
    cuts: tuple[int, ...] = ()  # the rows at which an input that cannot be entered starts a shard
    part: int = 0  # the number of its first shard

    @property
    def spans(self) -> Iterator[Span]:
        return (span for piece in self.pieces for spans in piece for span in spans)

    @property
    def files(self) -> list[storage.File]:
        return [span.input.file for span in self.spans]

    @property
    def identity(self) -> list[Any]:
        """What its output follows from, which leaves out its number."""
        spans = [(*span.input.identity, span.first, span.rows) for span in self.spans]
        return [spans, self.split, self.cuts]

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


def cut_units(groups: Sequence[Group], size: int, surveys: Sequence[Surveys]) -> list[Unit]:
    units: list[Unit] = []
    for split in sorted({group.split for group in groups}, key=str):
        part = 0
        for run in _runs([group for group in groups if group.split == split], size):
            large = len(run) == 1 and run[0].weight > size
            pieces = tuple(group.piece for group in run)
            for unit in _ranges(run[0], size, surveys) if large else [Unit(pieces)]:
                units.append(replace(unit, split=split, part=part))
                part += len(unit.cuts) + 1
    return units


def _chance(group: Group) -> float:
    return xxhash.xxh3_64_intdigest(os.fsencode(group.lead.name)) / 2**64


def _runs(groups: Sequence[Group], size: int) -> Iterator[Sequence[Group]]:
    """A file's own name and rough size say whether a run ends there, so no cut moves far away."""
    start = 0
    for end, group in enumerate(groups, 1):
        rough_weight = 1 << int(group.weight).bit_length()
        if end == len(groups) or _chance(group) < max(rough_weight / size, 1 / MEAN_FILES_IN_RUN):
            yield from _capped(groups[start:end], size)
            start = end


def _capped(run: Sequence[Group], size: int) -> Iterator[Sequence[Group]]:
    pending = [run]
    while pending:
        run = pending.pop()
        if len(run) == 1 or sum(group.weight for group in run) <= size:
            yield run
        else:
            cut = 1 + min(range(len(run) - 1), key=lambda i: _chance(run[i]))
            pending += [run[cut:], run[:cut]]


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
        """Whether the way from the nearest marks costs little beside a unit's own rows."""
        way = input_bytes(rows_between(row, row + 1), lambda span: span.first - span.seek_point.row)
        return way <= share / 2

    entries = [0, *filter(can_enter, edges[1:-1]), group.rows]
    for start, end in itertools.pairwise(entries):
        within = edges[bisect.bisect_right(edges, start) : bisect.bisect_left(edges, end)]
        yield Unit((rows_between(start, end),), cuts=tuple(edge - start for edge in within))
