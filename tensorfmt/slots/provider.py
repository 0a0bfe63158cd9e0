"""Paddle's data provider protocol, served from batch files."""

from collections.abc import Iterator
from operator import index

import numpy as np
import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array, no_rows
from tensorfmt.errors import DataError, UsageError
from tensorfmt.parallel import cached
from tensorfmt.slots.batch import END_MARKER
from tensorfmt.slots.files import BatchFile
from tensorfmt.slots.header import Header, encode_header
from tensorfmt.slots.packing import pack


class SlotProvider:
    """Serves the rows of batch files, each given as a path, folder or glob, in batches of any size.

    A shuffled pass takes the chunks of all files in a random order, and mixes the rows of each
    ``window`` bytes of them. ``seed`` is for callers, such as Paddle, that give ``shuffle`` none.
    """

    _held: pa.RecordBatch  # rows that were read but not yet served
    _unread: Iterator[pa.RecordBatch] | None

    def __init__(
        self, *batch_files: storage.Location, seed: int | None = None, window: int = 64 << 20
    ) -> None:
        if not batch_files:
            raise UsageError("a provider needs batch files", remedy="Name at least one")
        found = [match.file for path in batch_files for match in storage.find(str(path))]
        self._files = [BatchFile(storage.Input(file)) for file in found]
        model = next((f for f in self._files if f.outline.nested is not None), self._files[0])
        self._header, self._schema = model.outline.header, model.outline.schema
        for file in self._files:
            header, nested, *_ = file.outline
            if header != self.header or nested not in (None, model.outline.nested):
                cause = f"its slots differ from those of {model.url}"
                raise DataError(cause, path=file.url, remedy="Serve files of one dataset together")
        self._seed, self._window = seed, window
        self._pass: int | None = None  # how many shuffles came before this one, with this seed
        self.reset()

    @property
    def header(self) -> Header:
        return self._header

    def getHeader(self) -> bytes:
        return encode_header(self.header)

    def getNextBatch(self, size: int) -> bytes:
        """The next ``size`` rows, fewer only at the end, and after that the end marker."""
        if (size := index(size)) < 1:
            raise UsageError(f"a batch cannot have {size} rows", remedy="Ask for 1 or more")
        if self._unread is None:
            raise UsageError("an earlier call failed", remedy="Call reset() to start again")
        unread, self._unread = self._unread, None  # a failed generator would pass for the end
        held = [self._held]
        count = len(self._held)
        while count < size and (more := next(unread, None)) is not None:
            held.append(more)
            count += len(more)
        count = min(count, size)
        from_last = count - sum(map(len, held[:-1]))
        rows, self._held = held[-1].slice(0, from_last), held[-1].slice(from_last)
        if count > from_last:
            rows = pa.concat_batches([*held[:-1], rows])
        batch = pack(self.header, rows, len(rows)).record(0).tobytes() if count else END_MARKER
        self._unread = unread
        return batch

    def shuffle(self, seed: int | None = None) -> None:
        """Start again in the order that ``seed`` fixes; without one, in the last seed's next."""
        if seed is not None:
            self._seed, self._pass = seed, None
        if self._seed is None or self._seed < 0:
            remedy = "Give one to shuffle() or to SlotProvider()"
            raise UsageError("shuffling needs a seed of 0 or more", remedy=remedy)
        self._pass = 0 if self._pass is None else self._pass + 1
        self.reset()

    def reset(self) -> None:
        """Start again, in the same order."""
        self._held = no_rows(self._schema)
        if self._seed is None or self._pass is None:
            self._unread = (
                f.rows(chunk, self._schema) for f in self._files for chunk in f.chunks()
            )
        else:
            self._unread = self._shuffled(np.random.PCG64([self._pass, self._seed]))

    @cached
    def _places(self) -> list[tuple[BatchFile, int, int]]:
        return [(file, chunk.offset, chunk.size) for file in self._files for chunk in file.chunks()]

    def _shuffled(self, random: np.random.PCG64) -> Iterator[pa.RecordBatch]:
        def order(count: int) -> Array:
            # NumPy fixes the raw stream across its releases, but not what `permutation` gives.
            return np.argsort(random.random_raw(count), kind="stable")

        pool, pooled = [], 0
        for taken, number in enumerate(order(len(self._places)), 1):
            file, offset, size = self._places[number]
            chunk = file.chunk_at(offset, size)
            pool.append(file.rows(chunk, self._schema))
            pooled += len(chunk.records.data)
            if pooled >= self._window or taken == len(self._places):
                rows, pool, pooled = pa.concat_batches(pool), [], 0
                yield rows.take(order(len(rows)))
