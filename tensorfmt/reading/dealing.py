"""Records that have been dealt to blocks, and wait for their block's turn.

They lie in the pages of one buffer, so the memory of a block that has been taken serves any other.
"""

from collections.abc import Sequence

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.kernels.intrinsics import copy
from tensorfmt.kernels.jit import bare_kernel
from tensorfmt.kernels.stretches import gather, starts_of
from tensorfmt.recordio.records import Records, adopt_records, byte_view, follow_lengths

_PAGE = 1 << 13
_FREE = -1


@bare_kernel
def _deal(data: Array, offsets: Array, piles: Array, ends: Array, pages: Array, out: Array) -> None:
    """Append record i to the pile ``piles[i]``, unless its end is -1.

    ``ends`` count bytes through ``pages``, which are the numbers of pages of ``out``.
    """
    for i in range(len(piles)):
        at, to = offsets[i], ends[piles[i]]
        while to >= 0 and at < offsets[i + 1]:
            size = min(offsets[i + 1] - at, _PAGE - to % _PAGE)
            copy(out, pages[to // _PAGE] * _PAGE + to % _PAGE, data, at, size)
            at, to = at + size, to + size
        ends[piles[i]] = to


class WaitingRecords:
    """Those of the ``wanted`` blocks. ``expected`` is about how many bytes will wait at a time."""

    def __init__(self, wanted: range, expected: int) -> None:
        self._wanted, self._dealt = wanted, 0
        self._memory = columns.empty(0)
        self._blocks, self._sizes, self._serials = np.empty((3, 0), np.int64)  # of each page
        self._grow(2 * expected // _PAGE)  # pages that are never written cost nothing

    def _grow(self, more: int) -> None:
        old, self._memory = self._memory, columns.empty(len(self._memory) + more * _PAGE)
        self._memory[: len(old)] = old
        self._blocks, self._sizes, self._serials = (
            np.append(each, np.full(more, _FREE))
            for each in (self._blocks, self._sizes, self._serials)
        )

    def _free_pages(self, count: int) -> Array:
        if (missing := count - np.count_nonzero(self._blocks == _FREE)) > 0:
            self._grow(max(int(missing), len(self._blocks) // 2))
        return np.flatnonzero(self._blocks == _FREE)[:count]

    def add(self, chunks: Sequence[Records], piles: Array, first_block: int) -> None:
        """Deal record i of the chunks to the block ``first_block + piles[i]``."""
        sizes = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        totals = np.bincount(piles, sizes).astype(np.int64)
        blocks = first_block + np.arange(len(totals))
        totals[(blocks < self._wanted.start) | (blocks >= self._wanted.stop)] = 0
        counts = -(-totals // _PAGE)
        starts = starts_of(counts)
        pages = self._free_pages(int(starts[-1]))
        self._blocks[pages], self._sizes[pages] = np.repeat(blocks, counts), _PAGE
        self._sizes[pages[starts[1:][counts > 0] - 1]] = (totals[counts > 0] - 1) % _PAGE + 1
        self._serials[pages] = self._dealt + np.arange(len(pages))
        self._dealt += len(pages)
        ends, first = np.where(counts > 0, starts[:-1] * _PAGE, -1), 0
        for chunk in chunks:
            own = piles[first : (first := first + len(chunk))]
            _deal(chunk.data, chunk.offsets, own, ends, pages, self._memory)

    def take(self, block: int, count: int) -> Records:
        """The ``count`` records of a block, in the order they were dealt."""
        pages = np.flatnonzero(self._blocks == block)
        pages = pages[np.argsort(self._serials[pages])]
        self._blocks[pages] = _FREE
        data = byte_view(gather(self._memory, pages * _PAGE, self._sizes[pages])[1])
        follow_lengths(data, offsets := columns.empty(count + 1, np.int64))
        return adopt_records(data, offsets)
