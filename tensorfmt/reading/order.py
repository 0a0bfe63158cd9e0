"""The order of an epoch's rows, and reading them in that order.

The chunks of all shards are shuffled, and cut into *groups* of about an eighth of a window. There
are as many *blocks* as groups. The rows of group g are dealt out at random to the blocks from
g - 20 to g + 20, and the epoch is the blocks in turn, each shuffled. So a batch draws on five
windows' worth of chunks, each chunk is read once, and since a row is dropped once it has been
served, two and a half windows wait in memory. The order follows from the chunks, the seed, the
epoch and the window alone.
"""

import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.reading.chunks import END, OFFSET, ROWS, Chunks
from tensorfmt.reading.dealing import WaitingRecords
from tensorfmt.reading.shuffling import shuffled
from tensorfmt.recordio.records import Records

T = TypeVar("T")

_GROUPS_IN_A_WINDOW = 8
_REACH = 20  # how many blocks before or after its own a group is dealt to
_LARGEST_UNSHUFFLED_GROUP = 8 << 20

_CHUNK_ORDER, _REMAINDERS, _DEALING, _BLOCK_ORDER = range(4)  # each has its own random stream


class Order:
    """With no ``seed`` it is the stored order. ``chunk_bytes`` is a chunk's size in memory."""

    def __init__(
        self, chunks: Chunks, chunk_bytes: int, window: int, seed: int | None, epoch: int
    ) -> None:
        self._chunks, self._seed, self._epoch = chunks, seed, epoch
        table = chunks.table()
        chunk_bytes = max(chunk_bytes, int((table[:, END] - table[:, OFFSET]).mean()))
        group_bytes = window // _GROUPS_IN_A_WINDOW
        if seed is None:
            group_bytes = min(window, _LARGEST_UNSHUFFLED_GROUP)
        else:
            table = table[shuffled(np.arange(len(table)), self._seed_of(_CHUNK_ORDER))]
        in_a_group = max(group_bytes // chunk_bytes, 1)
        self._count = -(-len(table) // in_a_group)
        self._table, self._group_bytes = table, in_a_group * chunk_bytes
        self._edges = np.arange(self._count + 1) * len(table) // self._count  # in the table
        self._group_rows = np.diff(starts_of(table[:, ROWS])[self._edges])
        # A chunk that is larger than a group should be shortens the reach, to fit the memory.
        self._reach = 0 if seed is None else _REACH * group_bytes // max(group_bytes, chunk_bytes)
        self._is_uniform = self._count <= self._reach + 1  # all of it fits in memory
        self._shares = self._count if self._is_uniform else 2 * self._reach + 1
        words = self._seed_of(_REMAINDERS).generate_state(self._count)
        self._remainders = words.astype(np.int64) % self._shares
        groups, block_rows = np.arange(self._count), np.zeros(self._count, np.int64)
        for share in range(self._shares):
            np.add.at(block_rows, *self._share(groups, np.full(self._count, share)))
        self._firsts = starts_of(block_rows)

    def _seed_of(self, purpose: int, number: int = 0) -> np.random.SeedSequence:
        return np.random.SeedSequence([self._seed or 0, self._epoch, purpose, number])

    def _share(self, group: Array | int, share: Array) -> tuple[Array, Array]:
        """The block that gets one of a group's equal shares, and the rows in that share."""
        rows, spare = self._group_rows[group], self._remainders[group]
        count = ((share + 1) * rows + spare) // self._shares - (
            share * rows + spare
        ) // self._shares
        if self._is_uniform:
            return share, count
        block = group + share - self._reach
        block = np.where(block < 0, -1 - block, block)  # mirrored at the ends, so all get as much
        return np.minimum(block, 2 * self._count - 1 - block), count

    def read(self, positions: Sequence[range]) -> Iterator[tuple[Records, Array]]:
        """The rows at these positions, as records and the numbers of those to take from them."""
        for wanted in positions:
            yield from _in_background(self._blocks(wanted, stop := threading.Event()), stop)

    def _blocks(
        self, wanted: range, stop: threading.Event
    ) -> Generator[tuple[Records, Array], None, None]:
        low, high = np.searchsorted(self._firsts, [wanted.start, wanted.stop - 1], "right") - 1
        blocks = range(low, high + 1)
        groups = range(max(low - self._reach, 0), min(high + self._reach + 1, self._count))
        table = self._table[self._edges[groups.start] : self._edges[groups.stop]]
        stored = self._chunks.read(table, stop)

        def chunks_of(group: int) -> list[Records]:
            return list(islice(stored, self._edges[group + 1] - self._edges[group]))

        expected = min(self._reach + 1, len(blocks)) * self._group_bytes * (self._shares > 1)
        waiting, dealt = WaitingRecords(blocks, expected), groups.start
        for block in blocks:
            first, end = self._firsts[block : block + 2].tolist()
            if self._shares == 1:
                records = Records.join(chunks_of(block))
            else:
                for group in range(dealt, dealt := min(block + self._reach + 1, groups.stop)):
                    waiting.add(chunks_of(group), *self._piles(group))
                records = waiting.take(block, end - first)
            rows = np.arange(end - first)
            if self._seed is not None:
                rows = shuffled(rows, self._seed_of(_BLOCK_ORDER, block))
            if len(rows):
                yield records, rows[max(wanted.start - first, 0) : wanted.stop - first]

    def _piles(self, group: int) -> tuple[Array, int]:
        """The block of each of a group's rows, counted from the first block; and that block."""
        blocks, counts = self._share(group, np.arange(self._shares))
        piles = np.repeat(blocks - blocks.min(), counts)
        return shuffled(piles, self._seed_of(_DEALING, group)), int(blocks.min())


def _in_background(items: Generator[T, None, None], stop: threading.Event) -> Iterator[T]:
    """Makes the next item on a thread while the last one is in use."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="tensorfmt")
    try:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
    finally:
        stop.set()
        pool.shutdown(wait=False)
