"""Staged files, in which records wait for the shuffle.

The range of 64-bit keys is cut into equal slices, a power of two of them. A staged file holds the
records of some neighbouring slices, as an Arrow IPC stream with one batch for each bucket: one
slice, or several where there are very many. After the stream comes a table of each batch's offset,
size and xxh3_64 (u64 each), so that any range of buckets takes two requests.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import NotFoundError, TransientError
from tensorfmt.parallel import map_ahead
from tensorfmt.pipeline.job import BuildJob, Staged
from tensorfmt.recordio.records import PREFIX, Records, adopt_records

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_TABLE_ROW_BYTES = 24


class StagingLost(Exception):
    """A staged file is gone or damaged."""


def _schema(job: BuildJob) -> pa.Schema:
    size = job.codec.record_bytes
    frame = pa.large_binary() if size is None else pa.binary(PREFIX + size)
    return columns.schema_of({"key": pa.uint64(), "frame": frame})


def keyed(job: BuildJob, keys: Array, records: Records) -> pa.RecordBatch:
    schema, data = _schema(job), pa.py_buffer(records.data)
    offsets = [pa.py_buffer(records.offsets)] if job.codec.record_bytes is None else []
    frames = pa.Array.from_buffers(schema.types[1], len(records), [None, *offsets, data])
    return pa.RecordBatch.from_arrays([columns.from_numpy(keys), frames], schema=schema)


def records_of(frames: pa.Array) -> Records:
    """``frames`` must start at the start of its buffers."""
    if pa.types.is_fixed_size_binary(frames.type):
        offsets = np.arange(len(frames) + 1) * frames.type.byte_width
    else:
        offsets = np.frombuffer(frames.buffers()[1], np.int64, len(frames) + 1)
    return adopt_records(np.frombuffer(frames.buffers()[-1], np.uint8, offsets[-1]), offsets)


class StagedWriter:
    """Holds rows, sorted into buckets as they come, until they are written as one file."""

    def __init__(self, job: BuildJob, layout: Staged) -> None:
        self._job, self._layout, self._record_bytes = job, layout, 0
        self._buckets = defaultdict[int, list[pa.RecordBatch]](list)

    def add(self, rows: pa.RecordBatch) -> None:
        file, frames = self._layout, rows["frame"]
        bucket_slices = (file.end - file.first) // file.buckets
        slices = columns.to_numpy(rows["key"]) >> np.uint64(65 - file.slices.bit_length())
        buckets = (slices - np.uint64(file.first)) >> np.uint64(bucket_slices.bit_length() - 1)
        buckets = buckets.astype(np.min_scalar_type(file.buckets - 1))
        counts = np.bincount(buckets)
        ordered, start = rows.take(columns.from_numpy(np.argsort(buckets, kind="stable"))), 0
        for bucket in counts.nonzero()[0].tolist():
            self._buckets[bucket].append(ordered.slice(start, counts[bucket]))
            start += counts[bucket]
        is_fixed = self._job.codec.record_bytes is not None
        self._record_bytes += (
            len(frames) * frames.type.byte_width if is_fixed else frames.total_values_length
        )

    def write(self, name: str) -> Staged:
        lease, table = self._job.lease, np.zeros((self._layout.buckets, 3), "<u8")
        url = lease.layout.work("staging", name)
        with storage.create(url, scratch=lease.scratch, durable=False) as sink:
            sink.write(_schema(self._job).serialize())
            for bucket in sorted(self._buckets):
                message = pa.concat_batches(self._buckets.pop(bucket)).serialize()
                table[bucket] = sink.size, len(message), xxhash.xxh3_64_intdigest(message)
                sink.write(message)
            sink.write(_END_OF_STREAM)
            sink.write(table.view(np.uint8))
        return self._layout._replace(name=name, record_bytes=self._record_bytes, bytes=sink.size)


def read_staged(job: BuildJob, files: Sequence[Staged], wanted: range) -> Iterator[pa.RecordBatch]:
    """The rows of these slices: one batch for each bucket that has any, in the files' order."""
    schema, by_slice = _schema(job), dict[int, list[pa.RecordBatch]]()

    def read(file: Staged) -> dict[int, pa.RecordBatch]:
        bucket_slices = (file.end - file.first) // file.buckets
        low, high = (
            (edge - file.first) // bucket_slices
            for edge in (max(wanted.start, file.first), min(wanted.stop, file.end))
        )
        return {
            file.first + bucket * bucket_slices: pa.ipc.read_record_batch(message, schema)
            for bucket, message in _messages(job, file, low, high)
        }

    overlapping = [file for file in files if file.first < wanted.stop and wanted.start < file.end]
    for batches in map_ahead(read, overlapping, storage.requests_at_once(job.folder)):
        job.lease.require_alive()
        for first, batch in batches.items():
            by_slice.setdefault(first, []).append(batch)
    return (pa.concat_batches(by_slice.pop(first)) for first in sorted(by_slice))


def _messages(job: BuildJob, file: Staged, low: int, high: int) -> Iterator[tuple[int, pa.Buffer]]:
    source = storage.Input(
        storage.File(job.lease.layout.work("staging", file.name), file.bytes, "")
    )
    at = file.bytes - (file.buckets - low) * _TABLE_ROW_BYTES
    try:
        table = np.empty((high - low) * _TABLE_ROW_BYTES, np.uint8)
        source.read_into(table.data, at)
        listed = table.view("<u8").reshape(-1, 3).tolist()
        rows = {low + n: row for n, row in enumerate(listed) if any(row)}
        start = min((offset for offset, _, _ in rows.values()), default=0)
        end = max((offset + size for offset, size, _ in rows.values()), default=0)
        if end > file.bytes:
            raise StagingLost
        source.read_into(content := columns.empty(end - start).data, start)
    except NotFoundError:
        raise StagingLost from None
    except TransientError:
        if storage.stat(source.url).size == file.bytes:
            raise
        raise StagingLost from None
    for bucket, (offset, size, digest) in rows.items():
        message = content[offset - start : offset - start + size]
        if xxhash.xxh3_64_intdigest(message) != digest:
            raise StagingLost
        yield bucket, pa.py_buffer(message)
