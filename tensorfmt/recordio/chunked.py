"""What the dialects with magic ``0x01020304`` share.

A file is zero or more chunks, so files can be joined end to end. A chunk is the magic, four more
little-endian ``u32`` words in the dialect's order, and a body. The plain body is a ``u32`` length
and the bytes of each record. The checksum covers the body as stored and none of the header, so
the record count is checked against the body. No writer emits a chunk without records.
"""

import struct
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.errors import DamagedError
from tensorfmt.limits import MAX_CHUNK_BYTES
from tensorfmt.recordio.compression import BadBodyError, Codec
from tensorfmt.recordio.dialect import (
    REMEDY,
    ByteSource,
    Chunk,
    Claim,
    Dialect,
    Encoded,
    PendingChunk,
    Scratch,
    corrupt,
    cut,
)
from tensorfmt.recordio.records import PREFIX, adopt_records, byte_view, follow_lengths

MAGIC = b"\x04\x03\x02\x01"
HEADER = struct.Struct("<4s4I")


class ChunkHeader(NamedTuple):
    checksum: int
    compressor: int
    size: int
    records: int


class MiscountError(DamagedError):
    """A sound body under a header with the wrong count."""

    def __init__(self, url: str, offset: int, declared: int, held: int) -> None:
        cause = f"the file is corrupt: a chunk declares {declared:,} records but holds {held:,}"
        super().__init__(cause, path=url, offset=offset, remedy=REMEDY)
        self.held = held


class Chunked(Dialect):
    magic = MAGIC
    header_bytes = HEADER.size

    def __init__(
        self,
        name: str,
        words: tuple[str, str, str, str],
        checksum: Callable[[Array, int], int],
        codecs: Mapping[int, Codec],
        chunk_records: int | None = None,
    ) -> None:
        self.name, self.checksum, self.codecs = name, checksum, codecs
        self._words = words
        self._places = [1 + words.index(field) for field in ChunkHeader._fields]
        self._compressors = {codec.name: number for number, codec in codecs.items()}
        self.compressions = tuple(self._compressors)
        if chunk_records:
            self.chunk_bytes, self.chunk_records = None, chunk_records

    def encode(self, body: Array, count: int, compression: str, scratch: Scratch) -> Encoded:
        compressor = self._compressors[compression]
        stored = self.codecs[compressor].pack(body, scratch)
        header = ChunkHeader(self.checksum(stored, 0), compressor, len(stored), count)
        return Encoded((memoryview(self.pack_header(header)), stored.data))

    def split(self, source: ByteSource) -> Iterator[PendingChunk]:
        while source.offset != source.end:
            yield self.read_chunk(source)

    def read_chunk(self, source: ByteSource) -> PendingChunk:
        assert source.end is not None
        offset = source.offset
        header = self.parse_header(source.read(HEADER.size), source.url, offset)
        if header.size > (left := source.end - source.offset):
            detail = f"a chunk declares {header.size:,} bytes but only {left:,} remain"
            raise cut(source.url, offset, detail)
        stored = source.take(header.size)
        return PendingChunk(
            header.size, partial(self.decode, header, byte_view(stored), source.url, offset)
        )

    def claim(self, head: bytes) -> Claim | None:
        header = self.unpack_header(head)
        sensible = 0 < header.size <= MAX_CHUNK_BYTES
        return Claim(HEADER.size + header.size, header.records) if sensible else None

    def size_before(self, before: bytes) -> int:
        return int.from_bytes(before[-PREFIX:], "little")

    def pack_header(self, header: ChunkHeader) -> bytes:
        return HEADER.pack(MAGIC, *[getattr(header, word) for word in self._words])

    def unpack_header(self, head: bytes) -> ChunkHeader:
        words = HEADER.unpack_from(head)
        return ChunkHeader(*[words[place] for place in self._places])

    def parse_header(self, head: bytes, url: str, offset: int) -> ChunkHeader:
        if not MAGIC.startswith(head[:4]):
            raise corrupt(url, offset, f"a chunk starts with {head[:4].hex()}, not {MAGIC.hex()}")
        if len(head) < HEADER.size:
            raise cut(url, offset, f"a chunk header has {len(head)} of its {HEADER.size} bytes")
        header = self.unpack_header(head)
        if header.compressor not in self.codecs:
            detail = f"the {self.name} dialect has no compressor {header.compressor}"
        elif header.size > MAX_CHUNK_BYTES:
            detail = f"a chunk of {header.size:,} bytes is over the limit of {MAX_CHUNK_BYTES:,}"
        elif not header.size:
            detail = "a chunk declares that it is empty"
        else:
            return header
        raise corrupt(url, offset, detail)

    def decode(self, header: ChunkHeader, stored: Array, url: str, offset: int) -> Chunk:
        if (computed := self.checksum(stored, 0)) != header.checksum:
            detail = f"a chunk's checksum is {computed:08x} but {header.checksum:08x} is stored"
            raise corrupt(url, offset, detail)
        codec = self.codecs[header.compressor]
        try:
            body = byte_view(codec.unpack(stored))
        except BadBodyError as failure:
            raise corrupt(url, offset, f"a {codec.name} chunk is unreadable ({failure})") from None
        offsets = columns.empty(min(header.records, len(body) // PREFIX) + 1, np.int64)
        count, end = follow_lengths(body, offsets)
        if end != len(body):
            raise corrupt(url, offset, f"record {count} of a chunk runs past the chunk's end")
        if not count:
            raise corrupt(url, offset, "a chunk holds no records")
        if count != header.records:
            raise MiscountError(url, offset, header.records, count)
        size = HEADER.size + header.size
        return Chunk(offset, size, self.name, codec.name, adopt_records(body, offsets))
