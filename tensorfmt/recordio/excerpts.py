"""A few records of a ``paddle`` chunk, read and checked without the rest of it.

Snappy's frames have checksums of their own. Where a chunk's frames are stored uncompressed, as
those of floats mostly are, and its records have one size, a record's frames can be computed.
"""

from typing import NamedTuple

import numpy as np

from tensorfmt.errors import DataError
from tensorfmt.recordio.chunked import HEADER
from tensorfmt.recordio.compression import BadBodyError
from tensorfmt.recordio.records import PREFIX, Records, adopt_records, byte_view, follow_lengths
from tensorfmt.recordio.snappy_frames import FRAME_BYTES, FRAME_HEADER, FRAMED_SNAPPY, OPENING


class Excerpt(NamedTuple):
    start: int  # the bytes to read, counted from the chunk's start
    end: int
    rows: range  # the records that lie wholly in them
    skip: int  # the plain bytes before the first of those
    stride: int  # a record's bytes, with its prefix

    def decode(self, frames: bytes) -> Records:
        offsets = np.arange(len(self.rows) + 1) * self.stride
        try:
            body = FRAMED_SNAPPY.unpack(byte_view(OPENING + frames))[self.skip :]
        except BadBodyError as failure:
            raise DataError(str(failure)) from None
        found = np.full_like(offsets, -1)
        follow_lengths(body := byte_view(body), found)
        if (found != offsets).any():
            raise DataError("the frames do not hold the records that were expected")
        return adopt_records(body, offsets)


def excerpt_of(chunk_bytes: int, count: int, record_bytes: int, rows: range) -> Excerpt | None:
    """Where ``rows`` lie among a chunk's ``count`` records.

    None if the chunk's size shows another layout, or if over half of it would have to be read.
    """
    stride = PREFIX + record_bytes

    def stored(plain: int) -> int:
        """Where the frames that hold the first ``plain`` bytes end."""
        return HEADER.size + len(OPENING) + plain + -(-plain // FRAME_BYTES) * FRAME_HEADER

    low = rows.start * stride // FRAME_BYTES * FRAME_BYTES
    high = min(-(-rows.stop * stride // FRAME_BYTES) * FRAME_BYTES, count * stride)
    if stored(count * stride) != chunk_bytes or high - low > chunk_bytes // 2:
        return None
    whole = range(-(-low // stride), high // stride)
    return Excerpt(stored(low), stored(high), whole, whole.start * stride - low, stride)
