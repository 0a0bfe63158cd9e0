"""Reads the records of one or more files, in order or by number."""

import os
import re
import threading
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from operator import index as as_index
from typing import NamedTuple, Self, overload

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import NotFoundError, TransientError, UsageError
from tensorfmt.parallel import cores
from tensorfmt.recordio.chunk_reading import decode_chunk, read_chunks
from tensorfmt.recordio.dialect import Chunk
from tensorfmt.recordio.dialects import dialect_named
from tensorfmt.recordio.records import Records


class _ChunkPlace(NamedTuple):
    """Where a chunk that has been checked lies."""

    file: int
    offset: int
    size: int
    dialect: str
    inflated: bool  # its file is compressed as a whole, and can only be read from the start
    first: int  # its records' numbers among those of all the files
    stop: int


_START = _ChunkPlace(0, 0, 0, "", False, 0, 0)


def find_files(paths: storage.Location | Iterable[storage.Location]) -> list[storage.File]:
    """A string is globs with commas between them, as Paddle's C binding takes them."""
    if isinstance(paths, str):
        paths = paths.split(",")
    pieces = [paths] if isinstance(paths, os.PathLike) else list(paths)
    if not pieces or "" in pieces:
        raise NotFoundError("a path in the list is empty", remedy="Remove the stray comma")
    globs = [re.sub(r"\\([*?[])", r"[\1]", p) if isinstance(p, str) else str(p) for p in pieces]
    return [match.file for glob in globs for match in storage.find(glob, negations="^")]


class Reader:
    """Iteration always starts at the first record. ``read`` has a position of its own.

    No checksum covers a chunk's record count, so a record's number is known only once the chunks
    before it are checked: ``len`` reads everything, and ``[i]`` up to ``i``, the first time.
    """

    def __init__(
        self,
        paths: storage.Location | Iterable[storage.Location],
        dialect: str | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        self._dialect = None if dialect is None else dialect_named(dialect).name
        self._threads = threads or cores()
        self.files = find_files(paths)
        self._places = [_START]
        self._counted = False
        self._lock = threading.Lock()
        self._held = 0, Records.of([])  # the chunk last used by number, after its first number
        self._position = 0  # of the first record that is not yet in _unread
        self._unread: Iterator[bytes] = iter(())
        self._cursor: Generator[Records, None, None] | None = None
        self._closed = False

    def __iter__(self) -> Iterator[bytes]:
        return self.records()

    def records(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """A range of the records, with bounds as in a slice."""
        return chain.from_iterable(map(Records.to_list, self._by_chunk(start, stop)))

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[pa.Array]:
        """A range of the records as binary arrays, one a chunk."""
        return map(Records.to_arrow, self._by_chunk(start, stop))

    def read_arrow(self, start: int = 0, stop: int | None = None) -> pa.ChunkedArray:
        return pa.chunked_array(list(self.batches(start, stop)), pa.binary())

    def read(self) -> bytes | None:
        """The next record. None means the true end: after damage, every call raises."""
        for record in self._unread:
            return record
        cursor, self._cursor = self._cursor or self._by_chunk(self._position, None), None
        records = next(cursor, None)
        self._cursor = cursor  # not after a failure, when it would pass for the end
        if records is None:
            return None
        self._unread = iter(records.to_list())
        self._position += len(records)
        return next(self._unread)

    def __len__(self) -> int:
        self._locate(None)
        return self._places[-1].stop

    def __bool__(self) -> bool:
        return self._locate(0) is not None

    @overload
    def __getitem__(self, which: int) -> bytes: ...

    @overload
    def __getitem__(self, which: slice) -> list[bytes]: ...

    def __getitem__(self, which: int | slice) -> bytes | list[bytes]:
        if isinstance(which, slice):
            if which.step is not None and which.step < 1:
                return [self[number] for number in range(len(self))[which]]
            return list(islice(self.records(which.start or 0, which.stop), 0, None, which.step))
        number = as_index(which)
        number += len(self) if number < 0 else 0
        first, records = self._held
        if not 0 <= number - first < len(records):
            if number < 0 or (place := self._locate(number)) is None:
                raise IndexError(f"there is no record {which} among {len(self):,}")
            first, records = self._held = place.first, self._load(place)
        return records.record(number - first).tobytes()

    def close(self) -> None:
        if self._cursor:
            self._cursor.close()
        self._cursor, self._unread, self._held = None, iter(()), (0, Records.of([]))
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        """A copy keeps the chunks' places, and its ``read`` starts again."""
        return {**vars(self), "_lock": None, "_cursor": None, "_unread": iter(()), "_position": 0}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())
        self._places = list(self._places)

    def _by_chunk(self, start: int, stop: int | None) -> Generator[Records, None, None]:
        if start < 0 or (stop or 0) < 0:
            start, stop, _ = slice(start, stop).indices(len(self))
        if stop is not None and stop <= start:
            return
        if (place := self._locate(start) if start else _START) is None:
            return
        number = place.first
        with closing(self._chunks(place, place.offset, self._threads)) as chunks:
            for _, chunk in chunks:
                end = None if stop is None else stop - number
                if records := chunk.records[max(start - number, 0) : end]:
                    yield records
                number += len(chunk.records)
                if stop is not None and number >= stop:
                    return

    def _chunks(
        self, place: _ChunkPlace, offset: int, threads: int
    ) -> Generator[tuple[int, Chunk], None, None]:
        """Each chunk with its file's number, from ``offset`` in the file of ``place`` on."""
        self._check_open()
        start = 0 if place.inflated else offset
        for number, file in enumerate(storage.open_inputs(self.files[place.file :]), place.file):
            with file.open(start) as stream:
                for chunk in read_chunks(
                    stream, file.url, file.size, start, self._dialect, threads
                ):
                    if chunk.offset >= offset:
                        yield number, chunk
            start = offset = 0

    def _locate(self, number: int | None) -> _ChunkPlace | None:
        """The chunk that holds a record, checking chunks as far as that, or all for None."""
        last = self._places[-1]
        if not self._counted and (number is None or number >= last.stop):
            last = self._check_up_to(number)
        if number is None or number >= last.stop:
            return None
        return self._places[bisect_right(self._places, number, key=lambda place: place.stop)]

    def _check_up_to(self, number: int | None) -> _ChunkPlace:
        with self._lock:
            last = self._places[-1]
            threads = self._threads if number is None else 1
            with closing(self._chunks(last, last.offset + last.size, threads)) as chunks:
                for file, chunk in chunks:
                    inflated = chunk.starts is not None and chunk.compression != "none"
                    numbers = last.stop, last.stop + len(chunk.records)
                    last = _ChunkPlace(
                        file, chunk.offset, chunk.size, chunk.dialect, inflated, *numbers
                    )
                    self._places.append(last)
                    if number is not None and number < last.stop:
                        return last
            self._counted = True
            return last

    def _load(self, place: _ChunkPlace) -> Records:
        self._check_open()
        file = storage.Input(self.files[place.file])
        if place.inflated:
            with closing(self._chunks(place, place.offset, 1)) as chunks:
                records = next((chunk.records for _, chunk in chunks), Records.of([]))
        else:
            data = file.read(place.offset, place.offset + place.size)
            records = decode_chunk(data, file.url, place.offset, place.dialect).records
        if len(records) != place.stop - place.first:
            raise TransientError("the file changed", path=file.url, remedy="Open it again")
        return records

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("the reader is closed", remedy="Open a new reader")
