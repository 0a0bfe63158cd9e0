"""A split's chunks by number: fetched with ranged reads, checked, cached, and waited for."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tensorfmt import storage
from tensorfmt.columns import Array
from tensorfmt.digests import digest_of
from tensorfmt.errors import DamagedError, DataError, StorageError, TransientError
from tensorfmt.parallel import map_ahead
from tensorfmt.reading.cache import DiskCache
from tensorfmt.recordio import Records, decode_chunk
from tensorfmt.recordio.excerpts import Excerpt, excerpt_of
from tensorfmt.versions.audit import encode_index, read_index
from tensorfmt.versions.manifest import RESTORE, Entry

T = TypeVar("T")
R = TypeVar("R")

SHARD, OFFSET, END, FIRST, ROWS = range(5)  # the columns of a table of chunks
_LONGEST_PAUSE = 5

_log = logging.getLogger("tensorfmt")


class Shard(NamedTuple):
    folder: str  # its version's
    records: Entry
    chunk_index: Entry

    @property
    def url(self) -> str:
        return storage.join(self.folder, self.records.path)


class ChunkPlace(NamedTuple):
    """A row of a table of chunks."""

    shard: int
    offset: int
    end: int
    first: int  # its first row, counted through the split
    rows: int


class Chunks:
    """``patience`` is how many seconds a store may be out of reach before a read fails."""

    def __init__(
        self,
        shards: Sequence[Shard],
        cache: DiskCache | None,
        patience: float,
        stores: storage.KeptStores,
    ) -> None:
        self.shards, self._cache, self._patience, self._stores = shards, cache, patience, stores
        self._firsts = np.cumsum([0, *(shard.records.rows for shard in shards)])
        self._tables: dict[int, Array] = {}
        self._excerpts = Counter[ChunkPlace]()  # how many have been downloaded from each chunk
        self._quiet_until = 0.0  # one warning speaks for all threads
        folders = {shard.folder for shard in shards}
        self._threads = 2 * max(map(storage.requests_at_once, folders), default=1)

    def without_patience(self) -> "Chunks":
        return Chunks(self.shards, self._cache, 0, self._stores)

    def table(self, positions: Array | None = None) -> Array:
        """A ``ChunkPlace`` for each chunk, of all shards or those that hold ``positions``."""
        shards: Sequence[int] = range(len(self.shards))
        if positions is not None:
            shards = np.unique(np.searchsorted(self._firsts, positions, side="right") - 1).tolist()
        unread = [shard for shard in shards if shard not in self._tables]
        self._tables |= zip(unread, list(self._each(self._table_of, unread)), strict=True)
        return np.concatenate([np.empty((0, 5), np.int64), *map(self._tables.__getitem__, shards)])

    def read(
        self, table: Array, stop: threading.Event | None = None
    ) -> Generator[Records, None, None]:
        """These chunks in order, read ahead. Setting ``stop`` ends any wait for the store."""
        return self._each(self._chunk, list(map(ChunkPlace._make, table.tolist())), stop)

    def read_rows(
        self, table: Array, positions: Iterable[range], record_bytes: int | None
    ) -> Generator[tuple[int, Records], None, None]:
        """From each chunk, records that include its ``positions``, after the first one's.

        ``record_bytes`` is the size of every record, if they have one. It allows smaller requests.
        """

        def read(wanted: tuple[ChunkPlace, range]) -> tuple[int, Records]:
            place, span = wanted
            rows = range(span.start - place.first, span.stop - place.first)
            if record_bytes is not None and not storage.is_local(self.shards[place.shard].folder):
                excerpt = excerpt_of(place.end - place.offset, place.rows, record_bytes, rows)
                if excerpt and (records := self._excerpt(place, excerpt)):
                    return place.first + excerpt.rows.start, records
            return place.first, self._chunk(place)

        places = map(ChunkPlace._make, table.tolist())
        return self._each(read, list(zip(places, positions, strict=True)))

    def _each(
        self, fetch: Callable[[T], R], items: Sequence[T], stop: threading.Event | None = None
    ) -> Generator[R, None, None]:
        stop = stop or threading.Event()
        threads = min(self._threads, len(items))
        try:
            yield from map_ahead(partial(self._patiently, fetch, stop), items, threads)
        finally:
            stop.set()

    def _patiently(self, fetch: Callable[[T], R], stop: threading.Event, item: T) -> R:
        deadline, pause = time.monotonic() + self._patience, 0.25
        while True:
            try:
                with self._stores.in_use():
                    return fetch(item)
            except TransientError as failure:
                if (left := deadline - time.monotonic()) <= 0 or stop.is_set():
                    raise
                if time.monotonic() >= self._quiet_until:
                    self._quiet_until = time.monotonic() + 30
                    cause = f"{failure.path}: {failure.cause}"
                    _log.warning("%s. Trying again for up to %.0f s.", cause, left)
                if stop.wait(min(pause := min(2 * pause, _LONGEST_PAUSE), left)):
                    raise

    def _table_of(self, number: int) -> Array:
        folder, records, index = self.shards[number]

        def parse(cached: bytes) -> list[tuple[int, int]]:
            if digest_of(cached) != index.digest:
                raise DataError("the copy differs from the index")
            plain = json.loads(cached)
            return list(zip(plain["offsets"], plain["rows"], strict=True))

        if not (chunks := self._cache and self._cache.get(records.digest, "index", parse)):
            chunks = read_index(folder, index)
            if self._cache:
                self._cache.put(records.digest, "index", encode_index(chunks))
        offsets, rows = np.array(chunks).T
        ends = np.append(offsets[1:], records.bytes)
        firsts = self._firsts[number] + np.cumsum(rows) - rows
        return np.column_stack([np.full(len(rows), number), offsets, ends, firsts, rows])

    def _chunk(self, place: ChunkPlace) -> Records:
        where = self.shards[place.shard], place.offset, place.end, partial(self._decode, place)
        return self._cached(*where) or self._download(*where)

    def _decode(self, place: ChunkPlace, data: bytes) -> Records:
        url = self.shards[place.shard].url
        records = decode_chunk(data, url, place.offset, "paddle").records
        if len(records) != place.rows:
            cause = f"the chunk has {len(records)} records, and its index says {place.rows}"
            raise DamagedError(cause, path=url, offset=place.offset, remedy=RESTORE)
        return records

    def _excerpt(self, place: ChunkPlace, excerpt: Excerpt) -> Records | None:
        """None if the whole chunk is the better thing to read."""
        shard = self.shards[place.shard]
        where = shard, place.offset + excerpt.start, place.offset + excerpt.end, excerpt.decode
        if records := self._cached(*where):
            return records
        if self._cache and self._cache.has(shard.records.digest, f"{place.offset}-{place.end}"):
            return None
        if not self._cache:  # then only reading neighbours in turn repays a whole chunk
            self._excerpts = Counter({place: self._excerpts[place]})
        self._excerpts[place] += 1
        try:
            return self._download(*where) if self._excerpts[place] <= 2 else None
        except DataError:  # reading the chunk will say what is wrong, if anything is
            return None

    def _cached(
        self, shard: Shard, start: int, end: int, decode: Callable[[bytes], Records]
    ) -> Records | None:
        cache = self._cache
        return cache.get(shard.records.digest, f"{start}-{end}", decode) if cache else None

    def _download(
        self, shard: Shard, start: int, end: int, decode: Callable[[bytes], Records]
    ) -> Records:
        url, expected = shard.url, shard.records.bytes
        try:
            data = storage.Input(storage.File(url, expected, "")).read(start, end)
        except StorageError as failure:
            if not failure.place and isinstance(failure, TransientError):
                raise
            if (size := storage.stat(url).size) == expected:
                raise
            cause = f"the file ends here, but should have {expected:,} bytes"
            raise DamagedError(cause, path=url, offset=size, remedy=RESTORE) from None
        records = decode(data)
        if self._cache:
            self._cache.put(shard.records.digest, f"{start}-{end}", data)
        return records
