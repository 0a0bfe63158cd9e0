"""The dialect of Paddle's Go library and its C binding.

    bytes   field
    0-3     magic, 04 03 02 01
    4-7     CRC-32 of the stored body
    8-11    compressor: 0 none, 1 Snappy in its standard framing, 2 one gzip member
    12-15   stored size of the body
    16-19   record count

A chunk closes before its records' bytes, without their prefixes, would exceed the limit.
"""

from tensorfmt.recordio.checksums import crc32
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.compression import GZIP, NONE
from tensorfmt.recordio.snappy_frames import FRAMED_SNAPPY

PADDLE = Chunked(
    "paddle",
    ("checksum", "compressor", "size", "records"),
    crc32,
    {1: FRAMED_SNAPPY, 0: NONE, 2: GZIP},
)
