"""The dialect of ElasticDL's ``pyrecordio`` 0.0.2.

    bytes   field
    0-3     magic, 04 03 02 01
    4-7     record count
    8-11    CRC-32C of the stored body, not masked
    12-15   compressor: 1 none, 2 one raw Snappy block, 3 one gzip member
    16-19   stored size of the body

Chunks close as in the paddle dialect.
"""

from tensorfmt.recordio.checksums import crc32c
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.compression import GZIP, NONE, RAW_SNAPPY

ELASTICDL = Chunked(
    "elasticdl",
    ("records", "checksum", "compressor", "size"),
    crc32c,
    {2: RAW_SNAPPY, 1: NONE, 3: GZIP},
)
