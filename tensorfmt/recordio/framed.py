"""What the dialects that frame each record alone share: they are read many records at a time."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import UsageError
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.limits import MAX_CHUNK_BYTES, MAX_RECORD_BYTES
from tensorfmt.recordio.dialect import (
    READ_BYTES,
    ByteSource,
    Chunk,
    Dialect,
    PendingChunk,
    corrupt,
    cut,
)
from tensorfmt.recordio.records import adopt_records

# Why a scan stopped. A dialect numbers its own reasons from FIRST_DAMAGE.
WANTS_MORE, TOO_LONG, FIRST_DAMAGE = range(3)
_TOO_LONG = f"a record is longer than the limit of {MAX_RECORD_BYTES:,} bytes"


class Framed(Dialect):
    chunk_records = 1 << 16
    causes: Mapping[int, str]

    @abstractmethod
    def _find_records(self, block: Array, starts: Array, offsets: Array) -> tuple[int, int, int]:
        """Check the whole records that ``block`` opens with.

        Fills in where each starts, stored and as ``Records``, with the closing entries. Returns
        their count, why it stopped, and how long the block must at least be for one more.
        """

    @abstractmethod
    def _copy_records(self, block: Array, starts: Array, offsets: Array, data: Array) -> None:
        """Copy the scanned records into ``data``."""

    def split(self, source: ByteSource) -> Iterator[PendingChunk]:
        rest, size = columns.empty(0), source.first_read
        while True:
            offset = source.offset - len(rest)
            block, ended = _extended(rest, size, source)
            room = len(block) // self.header_bytes + 1
            starts, offsets = columns.empty(room, np.int64), columns.empty(room, np.int64)
            count, stop, needed = self._find_records(block, starts, offsets)
            used = int(starts[count])
            if count:
                found = (
                    read_only(starts[: count + 1].copy()),
                    read_only(offsets[: count + 1].copy()),
                )
                yield PendingChunk(
                    used, partial(self._decode, block, *found, offset, source.compression)
                )
            rest = block[used:]
            if stop != WANTS_MORE or len(rest) > 2 * MAX_CHUNK_BYTES:
                raise corrupt(source.url, offset + used, self.causes.get(stop, _TOO_LONG))
            if ended and not len(rest):
                return
            if ended or (source.end is not None and offset + needed > source.end):
                left = (source.end or source.offset) - offset - used
                detail = f"a record needs at least {needed - used:,} bytes but only {left:,} remain"
                raise cut(source.url, offset + used, detail)
            # Doubling takes memory only in step with the bytes that are really there.
            size = max(min(2 * size, READ_BYTES), source.first_read, 2 * len(rest))

    def _decode(
        self, block: Array, starts: Array, offsets: Array, offset: int, compression: str
    ) -> Chunk:
        data = columns.empty(int(offsets[-1]))
        self._copy_records(block, starts, offsets, data)
        records = adopt_records(data, offsets)
        return Chunk(offset, int(starts[-1]), self.name, compression, records, starts[:-1] + offset)


def too_few_records(count: int) -> UsageError:
    return UsageError(f"the body does not hold {count} records", remedy="Use a ChunkWriter")


def _extended(rest: Array, size: int, source: ByteSource) -> tuple[Array, bool]:
    """A block of up to ``size`` bytes that opens with ``rest``, and whether it is the last."""
    if source.end is not None:
        size = min(size, len(rest) + source.end - source.offset)
    block = columns.empty(size)
    block[: len(rest)] = rest
    filled = len(rest) + source.readinto(block.data[len(rest) :])
    return read_only(block[:filled]), filled < size or source.offset == source.end
