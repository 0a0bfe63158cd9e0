"""A split's chunks by number, fetched with ranged reads and checked against their checksums."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tensorfmt import storage
from tensorfmt.columns import Array
from tensorfmt.errors import DamagedError, TransientError
from tensorfmt.parallel import map_ahead
from tensorfmt.recordio import Records, decode_chunk
from tensorfmt.versions.audit import read_index
from tensorfmt.versions.manifest import RESTORE, SplitFiles


class Place(NamedTuple):
    """Where a chunk lies."""

    shard: int
    offset: int
    end: int
    first: int  # its first row, counted through the split
    rows: int


class Chunks:
    def __init__(self, folder: str, files: SplitFiles) -> None:
        self._folder, self._files = folder, files
        self._firsts = np.cumsum([0, *(entry.rows for entry in files.records)])
        self._tables: dict[int, Array] = {}
        self.requests = storage.requests_at_once(folder)

    def _of_shard(self, shard: int) -> Array:
        if shard not in self._tables:
            offsets, rows = np.array(read_index(self._folder, self._files.index[shard])).T
            ends = np.append(offsets[1:], self._files.records[shard].bytes)
            firsts = self._firsts[shard] + np.cumsum(rows) - rows
            self._tables[shard] = np.column_stack(
                [np.full(len(rows), shard), offsets, ends, firsts, rows]
            )
        return self._tables[shard]

    def table(self, positions: Array | None = None) -> Array:
        """A row like a ``Place`` for each chunk, of all shards or those that hold ``positions``."""
        shards: Iterable[int] = range(len(self._files.records))
        if positions is not None:
            shards = np.unique(np.searchsorted(self._firsts, positions, side="right") - 1).tolist()
        return np.concatenate(list(map_ahead(self._of_shard, shards, self.requests)))

    def read(self, table: Array) -> Iterator[Records]:
        places = itertools.starmap(Place, table.tolist())
        return map_ahead(self._read, places, min(self.requests, len(table)))

    def _read(self, place: Place) -> Records:
        entry = self._files.records[place.shard]
        url = storage.join(self._folder, entry.path)
        try:
            data = storage.Input(storage.File(url, entry.bytes, "")).read(place.offset, place.end)
        except TransientError:
            if (size := storage.stat(url).size) == entry.bytes:
                raise
            cause = f"the file ends here, but should have {entry.bytes:,} bytes"
            raise DamagedError(cause, path=url, offset=size, remedy=RESTORE) from None
        records = decode_chunk(data, url, place.offset, "paddle").records
        if len(records) != place.rows:
            cause = f"the chunk has {len(records)} records, and its index says {place.rows}"
            raise DamagedError(cause, path=url, offset=place.offset, remedy=RESTORE)
        return records
