"""Keeps a large shuffle's requests in proportion to its size.

Each shard needs a piece of every staged file. Where those pieces would be many and small, the files
are first regrouped: a task reads one range of keys from some of them, and writes it as one file.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.digests import key_of
from tensorfmt.pipeline.job import BuildJob, Staged, UnitResult
from tensorfmt.pipeline.shuffling.staging import StagedWriter, StagingLost, read_staged
from tensorfmt.pipeline.writing.reuse import Place, reuse_or

HELD_BYTES = 64 << 20  # what one task sorts into buckets at a time
LEAST_PIECE_BYTES = 1 << 20  # a request for less costs more than its bytes do
LEAST_LOCAL_PIECE_BYTES = 128 << 10  # the same, for a read from a local disk
FEW_FILES = 4
MOST_FILES = 1024  # that one task reads


class Regrouping(NamedTuple):
    files: Sequence[Staged]
    slices: range
    redo: bool

    @property
    def label(self) -> str:
        return f"{len(self.files):,} staged files of {self.files[0].split}"


def _power_of_two(least: float) -> int:
    return 1 << (max(math.ceil(least), 1) - 1).bit_length()


def plan_regroupings(job: BuildJob, files: Sequence[Staged], redo: bool) -> list[Regrouping]:
    """One round for the files of one split and day. None if shards can be made from them."""
    ranges = [[*own] for _, own in itertools.groupby(files, lambda file: file.first)]
    size = job.recipe.spec.shards.size
    least = LEAST_LOCAL_PIECE_BYTES if storage.is_local(job.folder) else LEAST_PIECE_BYTES
    if all(_is_ready(own, size, least) for own in ranges):
        return []
    total = sum(file.bytes for file in files)
    needed, affordable = total / len(ranges) / HELD_BYTES, total / len(files) / LEAST_PIECE_BYTES
    # The same for all ranges, so that they stay equally wide.
    parts = min(_power_of_two(min(needed, affordable)), files[0].buckets)
    return [regrouping for own in ranges for regrouping in _regroupings(own, parts, redo)]


def _is_ready(files: Sequence[Staged], shard_bytes: int, least_piece: int) -> bool:
    if any(file.buckets < file.end - file.first for file in files):
        return False
    total = sum(file.record_bytes for file in files)
    is_one_shard = files[0].buckets == 1 or (total <= shard_bytes and len(files) <= MOST_FILES)
    piece = min(total, shard_bytes) / len(files)
    return is_one_shard or len(files) <= FEW_FILES or piece >= least_piece


def _regroupings(files: Sequence[Staged], parts: int, redo: bool) -> Iterator[Regrouping]:
    first = files[0]
    passed = itertools.accumulate(max(f.bytes / parts, HELD_BYTES / MOST_FILES) for f in files)
    shares = itertools.groupby(zip(files, passed, strict=True), lambda f: (f[1] - 1) // HELD_BYTES)
    groups = [[file for file, _ in share] for _, share in shares]
    step = (first.end - first.first) // parts
    for start in range(first.first, first.end, step):
        yield from (Regrouping(group, range(start, start + step), redo) for group in groups)


def regroup(job: BuildJob, wanted: Regrouping) -> UnitResult:
    first, slices = wanted.files[0], wanted.slices
    key = key_of([file.name for file in wanted.files], slices.start, slices.stop)

    def make() -> UnitResult:
        layout = Staged(first.split, "", first.slices, slices.start, slices.stop, len(slices))
        writer, rows = StagedWriter(job, layout), 0
        for batch in read_staged(job, wanted.files, slices):
            writer.add(batch)
            rows += len(batch)
        return UnitResult(staged=(writer.write(f"{key}.arrows"),) if rows else ())

    try:
        return reuse_or(job, key, Place(first.split, 0), make, wanted.redo)
    except StagingLost:
        return UnitResult(lacks_staging=True)
