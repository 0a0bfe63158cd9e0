"""Byte records in containers, one module a dialect."""

from tensorfmt.recordio.chunk_reading import decode_chunk, read_chunks
from tensorfmt.recordio.chunk_writing import ChunkWriter
from tensorfmt.recordio.dialect import Chunk
from tensorfmt.recordio.records import Records

__all__ = ["Chunk", "ChunkWriter", "Records", "decode_chunk", "read_chunks"]
