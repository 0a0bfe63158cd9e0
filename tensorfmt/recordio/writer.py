"""Writes one file of records, whole or not at all."""

import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import UsageError
from tensorfmt.parallel import cores
from tensorfmt.recordio.chunk_writing import ChunkWriter
from tensorfmt.recordio.records import Records, as_bytes, binary_buffers

_BLOCK_BYTES = 4 << 20
_BLOCK_RECORDS = 1 << 14  # few enough to stay in the cache
_OBJECT_BYTES = _BLOCK_BYTES // _BLOCK_RECORDS  # makes one running total enforce both limits
_ARROW_RECORDS = 1 << 18


class Writer:
    """The file appears on ``close``. A failure, or dropping the writer, leaves nothing.

    None stands for the dialect's default, and for ``threads`` one a core.
    """

    def __init__(
        self,
        url: storage.Location,
        compression: str | None = None,
        dialect: str = "paddle",
        *,
        chunk_bytes: int | None = None,
        chunk_records: int | None = None,
        overwrite: bool = True,
        threads: int | None = None,
    ) -> None:
        self.url = storage.normalize(url)
        self._file = _growing_file(self.url, overwrite)
        sink = next(self._file)
        self._discard = weakref.finalize(self, self._file.close)
        self._waiting: list[bytes] = []
        self._room = _BLOCK_BYTES
        self._published = False
        with self._working():
            workers = threads or cores()
            self._chunks = ChunkWriter(
                sink, dialect, compression, chunk_bytes, workers, chunk_records=chunk_records
            )

    def write(self, record: bytes) -> None:
        """Append one record: ``bytes``, or anything else that exposes its memory."""
        if type(record) is not bytes:
            record = as_bytes(record)
        self._waiting.append(record)
        self._room -= len(record) + _OBJECT_BYTES
        if self._room < 0:
            with self._working():
                self._write_waiting()

    def write_many(self, records: Iterable[bytes] | pa.Array | pa.ChunkedArray | Records) -> None:
        with self._working():
            if not isinstance(records, list | tuple | pa.Array | pa.ChunkedArray | Records):
                for record in records:
                    self.write(record)
                return
            self._write_waiting()
            for block in _blocks(records):
                self._chunks.write(block)

    def close(self) -> None:
        """Publish the file."""
        if not self._published:
            with self._working():
                self._write_waiting()
                self._chunks.flush()
                next(self._file, None)
            self._published = True
            self._abort()

    def _abort(self) -> None:
        """Give the file up, unless it is published."""
        self._discard()
        self._room = -1  # sends the next write to the check for a closed writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self._abort()

    def _write_waiting(self) -> None:
        if self._waiting:
            self._chunks.write(Records.of(self._waiting))
        self._waiting, self._room = [], _BLOCK_BYTES

    @contextmanager
    def _working(self) -> Iterator[None]:
        """After a failure some records are missing, so the file must never appear."""
        if not self._discard.alive:
            cause = "the writer is closed" if self._published else "the file was given up"
            raise UsageError(cause, path=self.url, remedy="Open a new writer")
        try:
            yield
        except BaseException:
            self._abort()
            raise


def _growing_file(url: str, overwrite: bool) -> Generator[storage.Sink, None, None]:
    """Resuming this publishes the file, and closing it removes what was written."""
    with storage.create(url, overwrite=overwrite) as sink:
        yield sink


def _blocks(records: Sequence[bytes] | pa.Array | pa.ChunkedArray | Records) -> Iterator[Records]:
    if isinstance(records, Records):
        yield records
    elif isinstance(records, pa.ChunkedArray):
        for array in records.chunks:
            yield from _blocks(array)
    elif isinstance(records, pa.Array):
        for first in range(0, len(records) or 1, _ARROW_RECORDS):
            values, bounds = binary_buffers(records.slice(first, _ARROW_RECORDS))
            low, high = np.clip(bounds[[0, -1]], 0, len(values)).tolist()
            cuts = np.searchsorted(bounds, np.arange(low, high, _BLOCK_BYTES, dtype=bounds.dtype))
            for start, stop in pairwise(sorted({0, *cuts.tolist(), len(bounds) - 1})):
                yield Records.from_bounds(values, bounds[start : stop + 1])
    else:
        first, count = 0, 16
        while first < len(records):
            yield (block := Records.of(records[first : first + count]))
            first += count
            count = min(4 * count, _BLOCK_RECORDS, count * _BLOCK_BYTES // len(block.data) + 1)
