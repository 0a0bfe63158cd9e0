"""The shuffle: every sample gets a seeded key, and a split, or each day of it, is stored in order.

``stage`` writes each unit's records as an Arrow IPC stream with one batch for each equal slice of
the key range. After the stream comes a table of each batch's offset, size and xxh3_64 (u64 each).
``mix`` makes a shard from neighbouring slices, holding one slice of all units at a time.
"""

import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.digests import key_of
from tensorfmt.errors import NotFoundError
from tensorfmt.kernels.hashing import hash_pairs
from tensorfmt.parallel import map_ahead
from tensorfmt.pipeline.job import BuildJob, Staged, UnitResult
from tensorfmt.pipeline.reuse import Place, reuse_or
from tensorfmt.pipeline.samples import SampleBlock
from tensorfmt.pipeline.shards import SummarizedSamples, reported, store_part
from tensorfmt.pipeline.units import Unit
from tensorfmt.recordio import Records
from tensorfmt.recordio.records import adopt_records
from tensorfmt.spec.window import day_of

HELD_BYTES = 64 << 20  # what one unit sorts at a time
SLICE_BYTES = 16 << 20  # about what one shard's task holds at a time
_SCHEMA = columns.schema_of({"key": pa.uint64(), "frame": pa.large_binary()})
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_TABLE_ROW_BYTES = 24


log = logging.getLogger("tensorfmt")


class _StagingLost(Exception):
    pass


@dataclass(frozen=True)
class Mix:
    """One shard to be made."""

    split: str
    part: int
    slices: range
    slice_count: int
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


def _batch(keys: Array, records: Records) -> pa.RecordBatch:
    buffers = [None, pa.py_buffer(records.offsets), pa.py_buffer(records.data)]
    frames = pa.Array.from_buffers(pa.large_binary(), len(records), buffers)
    return pa.RecordBatch.from_arrays([columns.from_numpy(keys), frames], schema=_SCHEMA)


def _store(job: BuildJob, split: str, name: str, held: pa.RecordBatch, slices: int) -> Staged:
    places = columns.to_numpy(held["key"]) >> np.uint64(65 - slices.bit_length())
    places = places.astype(np.min_scalar_type(slices))
    order = np.argsort(places, kind="stable")
    table = np.zeros((slices, 3), "<u8")
    with storage.create(job.lease.layout.work("staging", name), scratch=job.lease.scratch) as sink:
        sink.write(_SCHEMA.serialize())
        ends = np.cumsum(np.bincount(places, minlength=slices))
        for row, chosen in zip(table, np.split(order, ends[:-1]), strict=True):
            if len(chosen):
                message = held.take(columns.from_numpy(chosen)).serialize()
                row[:] = sink.size, len(message), xxhash.xxh3_64_intdigest(message)
                sink.write(message)
        sink.write(_END_OF_STREAM)
        sink.write(table.view(np.uint8))
    return Staged(split, name, held["frame"].total_values_length, sink.size)


def stage(job: BuildJob, staging: Staging) -> UnitResult:
    assert job.recipe.spec.shuffle
    unit, slices = staging.unit, staging.slices
    key, seed = stage_key(job, staging), job.recipe.spec.shuffle.seed

    def make() -> UnitResult:
        samples, size = SummarizedSamples(job, unit), 0
        held: dict[str, list[pa.RecordBatch]] = {}
        staged: list[Staged] = []

        def flush() -> None:
            for split in sorted(held):
                name = f"{key}-{len(staged)}.arrows"
                staged.append(_store(job, split, name, pa.concat_batches(held.pop(split)), slices))

        for block in samples:
            keys = _keys(block, seed)
            for split, chosen in block.chosen.items():
                records = job.codec.encode(block.batch(split, job.schema))
                held.setdefault(split, []).append(
                    _batch(keys if chosen is None else keys[chosen], records)
                )
                size += len(records.data) + 16 * len(records)
            if size >= HELD_BYTES:
                flush()
                size = 0
        flush()
        return samples.result(staged=staged)

    result = reuse_or(job, key, Place(unit.split, unit.part), make, staging.force_restage)
    return reported(result, unit.label, "Staged")


def plan_mixes(
    job: BuildJob, stagings: Sequence[Staging], results: Sequence[UnitResult]
) -> list[Mix]:
    files = defaultdict[tuple[str, str, int], list[Staged]](list)
    for staging, result in zip(stagings, results, strict=True):
        for file in result.staged:
            files[file.split, staging.group, staging.slices].append(file)
    mixes, parts = [], Counter[str]()
    for (split, group, slices), staged in sorted(files.items()):
        slice_bytes = sum(file.record_bytes for file in staged) / slices
        in_shard = max(int(job.recipe.spec.shards.size / max(slice_bytes, 1e-9)), 1)
        count, sources = math.ceil(slices / in_shard), key_of([file.name for file in staged])
        for number in range(count):
            own = range(slices * number // count, slices * (number + 1) // count)
            key = key_of(sources, own.start, own.stop, job.packing)
            mixes.append(Mix(split, parts[split], own, slices, staged, key, group))
            parts[split] += 1
    return mixes


def mix(job: BuildJob, wanted: Mix) -> UnitResult:
    def make() -> UnitResult:
        records = ((wanted.split, records) for records in _in_key_order(job, wanted))
        return UnitResult(tuple(store_part(job, wanted.part, records)))

    try:
        result = reuse_or(job, wanted.key, Place(wanted.split, wanted.part), make)
    except _StagingLost:
        log.info("The staged rows of %s are gone, and are read again", wanted.label)
        return UnitResult(lacks_staging=True, label=wanted.label)
    return reported(result, wanted.label, "Shuffled")


def _in_key_order(job: BuildJob, wanted: Mix) -> Iterator[Records]:
    layout = job.lease.layout
    threads = storage.requests_at_once(layout.root)

    def open_staged(file: Staged) -> tuple[storage.Input, Array]:
        try:
            source = storage.open_input(layout.work("staging", file.name))
        except NotFoundError:
            raise _StagingLost from None
        if source.size != file.bytes:
            raise _StagingLost
        start = file.bytes - (wanted.slice_count - wanted.slices.start) * _TABLE_ROW_BYTES
        table = source.read(start, start + len(wanted.slices) * _TABLE_ROW_BYTES)
        return source, np.frombuffer(table, "<u8").reshape(-1, 3)

    def read_batch(place: tuple[storage.Input, Array]) -> pa.RecordBatch:
        offset, size, digest = place[1].tolist()
        message = place[0].read(offset, offset + size)
        if xxhash.xxh3_64_intdigest(message) != digest:
            raise _StagingLost
        return pa.ipc.read_record_batch(pa.py_buffer(message), _SCHEMA)

    opened = list(map_ahead(open_staged, wanted.staged, threads))
    for number in range(len(wanted.slices)):
        job.lease.require_alive()
        if not (places := [(source, t[number]) for source, t in opened if t[number].any()]):
            continue
        held = pa.concat_batches(list(map_ahead(read_batch, places, threads)))
        order = _stable_order(columns.to_numpy(held["key"]))
        _, offsets, data = (frames := held["frame"].take(columns.from_numpy(order))).buffers()
        ends = np.frombuffer(offsets, np.int64, len(frames) + 1)
        yield adopt_records(np.frombuffer(data, np.uint8, ends[-1]), ends)


def _stable_order(keys: Array) -> Array:
    """NumPy's quick sort is several times faster, but orders equal keys by the CPU's ways."""
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else np.argsort(keys, kind="stable")
