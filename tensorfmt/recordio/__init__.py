"""Byte records in containers, one module a dialect."""

from tensorfmt.recordio.chunk_reading import decode_chunk, read_chunks
from tensorfmt.recordio.chunk_writing import ChunkWriter
from tensorfmt.recordio.dialect import HEAD_BYTES, Chunk
from tensorfmt.recordio.dialects import DIALECTS, detect
from tensorfmt.recordio.pickles import load_sample
from tensorfmt.recordio.reader import Reader
from tensorfmt.recordio.records import Records
from tensorfmt.recordio.salvaging import Loss, SalvageReport, salvage
from tensorfmt.recordio.writer import Writer

__all__ = [
    "DIALECTS",
    "HEAD_BYTES",
    "Chunk",
    "ChunkWriter",
    "Loss",
    "Reader",
    "Records",
    "SalvageReport",
    "Writer",
    "decode_chunk",
    "detect",
    "load_sample",
    "read_chunks",
    "salvage",
]
