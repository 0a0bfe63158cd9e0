"""The shuffle: every sample gets a seeded key, and a split, or each day of it, is stored in order.

``stage`` writes a unit's records to staged files. ``mix`` makes a shard from some slices of them.
"""

import logging
import math
import os
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.digests import key_of
from tensorfmt.kernels.hashing import hash_pairs
from tensorfmt.pipeline.job import BuildJob, Staged, UnitResult
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.samples.unit_samples import SampleBlock
from tensorfmt.pipeline.shuffling.staging import (
    StagedWriter,
    StagingLost,
    keyed,
    read_staged,
    records_of,
)
from tensorfmt.pipeline.writing.reuse import Place, reuse_or
from tensorfmt.pipeline.writing.shards import SummarizedSamples, reported, store_part
from tensorfmt.recordio import Records
from tensorfmt.spec.window import day_of

STAGED_BYTES = 48 << 20  # what a unit's task holds before it writes a staged file
SLICE_BYTES = 16 << 20  # about what is sorted at a time
PORTION_BYTES = 128 << 20  # the most that one shard's task holds at a time
# It holds less if its requests are this large all the same: to a bucket, and to a local disk.
_PIECE_BYTES, _LOCAL_PIECE_BYTES = 4 << 20, 512 << 10
MOST_BUCKETS = 256  # of a unit's staged file; regrouping makes finer ones


log = logging.getLogger("tensorfmt")


class Pool(NamedTuple):
    """The records that are shuffled together."""

    split: str
    group: str
    key: str  # of its rows, however they are regrouped
    record_bytes: int
    files: Sequence[Staged]


@dataclass(frozen=True)
class Mix:
    """One shard to be made."""

    split: str
    part: int
    slices: range
    slices_at_once: int
    staged: Sequence[Staged]
    key: str
    group: str

    @property
    def label(self) -> str:
        return f"{self.split} shard {self.part}" + (f" ({self.group})" if self.group else "")


class Staging(NamedTuple):
    """One unit to be staged."""

    unit: Unit
    group: str  # the day or hour within which it is shuffled, if not within everything
    slices: int
    force_restage: bool = False  # without it, a record is trusted though its files may be gone

    @property
    def label(self) -> str:
        return self.unit.label


def plan_stagings(job: BuildJob, units: Sequence[Unit]) -> list[Staging]:
    assert job.recipe.spec.shuffle
    within = job.recipe.spec.shuffle.within
    groups = [{"day": day_of(u.period), "hour": u.period}[within] if within else "" for u in units]
    shards = Counter[str]()
    for group, unit in zip(groups, units, strict=True):
        shards[group] += len(unit.cuts) + 1
    in_shard = max(job.recipe.spec.shards.size // SLICE_BYTES, 4)
    return [
        Staging(unit, group, 1 << (in_shard * shards[group] - 1).bit_length())
        for group, unit in zip(groups, units, strict=True)
    ]


def stage_key(job: BuildJob, staging: Staging) -> str:
    assert job.recipe.spec.shuffle
    return job.unit_key(staging.unit, "shuffle", job.recipe.spec.shuffle.seed, staging.slices)


def _keys(block: SampleBlock, seed: int) -> Array:
    # Seeded apart from the split's hash, which the order would otherwise follow.
    files = block.lead.by_file(
        lambda i: xxhash.xxh3_64_intdigest(os.fsencode(i.name), 1 + i.duplicate_index)
    )
    return hash_pairs(files, block.lead.row_numbers(), seed)


def stage(job: BuildJob, staging: Staging) -> UnitResult:
    assert job.recipe.spec.shuffle
    unit, slices = staging.unit, staging.slices
    key, seed = stage_key(job, staging), job.recipe.spec.shuffle.seed

    def make() -> UnitResult:
        samples, size = SummarizedSamples(job, unit), 0
        held: dict[str, StagedWriter] = {}
        staged: list[Staged] = []

        def flush() -> None:
            for split in sorted(held):
                staged.append(held.pop(split).write(f"{key}-{len(staged)}.arrows"))

        for block in samples:
            keys = _keys(block, seed)
            for split, chosen in block.chosen.items():
                records = job.codec.encode(block.batch(split, job.schema))
                layout = Staged(split, "", slices, 0, slices, min(slices, MOST_BUCKETS))
                writer = held.setdefault(split, StagedWriter(job, layout))
                writer.add(keyed(job, keys if chosen is None else keys[chosen], records))
                size += len(records.data) + 16 * len(records)
            if size >= STAGED_BYTES:
                flush()
                size = 0
        flush()
        return samples.result(staged=staged)

    result = reuse_or(job, key, Place(unit.split, unit.part), make, staging.force_restage)
    return reported(result, unit.label, "Staged")


def pools_of(stagings: Sequence[Staging], results: Sequence[UnitResult]) -> list[Pool]:
    files = defaultdict[tuple[str, str], list[Staged]](list)
    for staging, result in zip(stagings, results, strict=True):
        for file in result.staged:
            files[file.split, staging.group].append(file)
    return [
        Pool(*place, key_of([f.name for f in own]), sum(f.record_bytes for f in own), own)
        for place, own in sorted(files.items())
    ]


def plan_mixes(job: BuildJob, pools: Sequence[Pool]) -> list[Mix]:
    mixes, parts = [], Counter[str]()
    piece_bytes = _LOCAL_PIECE_BYTES if storage.is_local(job.folder) else _PIECE_BYTES
    for pool in pools:
        slices, firsts = pool.files[0].slices, [file.first for file in pool.files]
        slice_bytes = pool.record_bytes / slices
        in_shard = max(int(job.recipe.spec.shards.size / slice_bytes), 1)
        count, width = math.ceil(slices / in_shard), pool.files[0].end - pool.files[0].first
        for number in range(count):
            own = range(slices * number // count, slices * (number + 1) // count)
            key = key_of(pool.key, own.start, own.stop, job.packing)
            files = pool.files[
                bisect_right(firsts, own.start - width) : bisect_left(firsts, own.stop)
            ]
            at_once = max(int(min(len(files) * piece_bytes, PORTION_BYTES) / slice_bytes), 1)
            mixes.append(Mix(pool.split, parts[pool.split], own, at_once, files, key, pool.group))
            parts[pool.split] += 1
    return mixes


def mix(job: BuildJob, wanted: Mix) -> UnitResult:
    def make() -> UnitResult:
        records = ((wanted.split, records) for records in _in_key_order(job, wanted))
        return UnitResult(tuple(store_part(job, wanted.part, records)))

    try:
        result = reuse_or(job, wanted.key, Place(wanted.split, wanted.part), make)
    except StagingLost:
        log.info("The staged rows of %s are gone, and are read again", wanted.label)
        return UnitResult(lacks_staging=True, label=wanted.label)
    return reported(result, wanted.label, "Shuffled")


def _in_key_order(job: BuildJob, wanted: Mix) -> Iterator[Records]:
    for start in range(0, len(wanted.slices), wanted.slices_at_once):
        portion = wanted.slices[start : start + wanted.slices_at_once]
        for held in read_staged(job, wanted.staged, portion):
            job.lease.require_alive()
            order = _stable_order(columns.to_numpy(held["key"]))
            yield records_of(held["frame"].take(columns.from_numpy(order)))


def _stable_order(keys: Array) -> Array:
    """NumPy's quick sort is several times faster, but orders equal keys by the CPU's ways."""
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else np.argsort(keys, kind="stable")
