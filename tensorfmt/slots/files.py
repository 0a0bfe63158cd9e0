"""Batch files: RecordIO whose record 0 is the slot header and each later record one batch."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import no_rows
from tensorfmt.errors import DamagedError
from tensorfmt.parallel import cached
from tensorfmt.recordio import Chunk, decode_chunk, read_chunks
from tensorfmt.slots.header import Header, decode_header
from tensorfmt.slots.scan import BadBatchError, count_rows
from tensorfmt.slots.unpacking import nested_slots, schema_of, unpack


def _header_in(chunk: Chunk | None, url: str) -> Header:
    """The header, from a file's first chunk."""
    remedy = "Check that it is a file of slot batches, and is whole"
    if chunk is None:
        raise DamagedError("the file has no slot header", path=url, offset=0, remedy=remedy)
    try:
        return decode_header(chunk.records.record(0))
    except DamagedError as failure:
        raise DamagedError(failure.cause, path=url, offset=0, remedy=remedy) from None


class HeaderAndChunks(NamedTuple):
    header: Header
    chunks: Iterator[Chunk]  # of batches only


def split_header(chunks: Iterable[Chunk], url: str) -> HeaderAndChunks:
    def batches() -> Iterator[Chunk]:
        if first and len(first.records) > 1:
            yield first._replace(records=first.records[1:])
        yield from rest

    rest = iter(chunks)
    first = next(rest, None)
    return HeaderAndChunks(_header_in(first, url), batches())


@contextmanager
def located(chunk: Chunk, url: str) -> Iterator[None]:
    """Say where in the file a bad batch of this chunk is."""
    try:
        yield
    except BadBatchError as bad:
        cause = f"{bad.cause}, at byte {bad.offset:,} of this chunk's batch {bad.batch}"
        raise DamagedError(cause, path=url, offset=chunk.offset, remedy=bad.remedy) from None


class Outline(NamedTuple):
    """What a file's start tells. The header does not say which slots have sub-sequences."""

    header: Header
    nested: list[bool] | None = None  # None, like the rest, if the file has no rows
    size: int | None = None  # the rows of the first batch
    compression: str | None = None

    @property
    def schema(self) -> pa.Schema:
        return schema_of(self.header, self.nested or [False] * len(self.header.slots))


class BatchFile:
    """One file, of which nothing is held open."""

    def __init__(self, source: storage.Input) -> None:
        self.source, self.url = source, source.url

    def _all_chunks(self, offset: int, threads: int) -> Generator[Chunk, None, None]:
        with self.source.open(offset) as stream:
            yield from read_chunks(stream, self.url, self.source.size, offset, threads=threads)

    @cached
    def outline(self) -> Outline:
        with closing(self._all_chunks(0, 1)) as everything:
            header, chunks = split_header(everything, self.url)
            for chunk in chunks:
                with located(chunk, self.url):
                    if count_rows(header, chunk.records):
                        nested = nested_slots(header, chunk.records)
                        size = count_rows(header, chunk.records[:1])
                        return Outline(header, nested, size, chunk.compression)
        return Outline(header)

    def chunks(self, offset: int = 0, threads: int = 1) -> Iterator[Chunk]:
        """The chunks of batches, from the one at ``offset`` on."""
        chunks = self._all_chunks(offset, threads)
        return chunks if offset else split_header(chunks, self.url).chunks

    def chunk_at(self, offset: int, size: int) -> Chunk:
        chunk = decode_chunk(self.source.read(offset, offset + size), self.url, offset)
        return chunk if offset else chunk._replace(records=chunk.records[1:])

    def count(self, chunk: Chunk) -> int:
        with located(chunk, self.url):
            return count_rows(self.outline.header, chunk.records)

    def rows(self, chunk: Chunk, schema: pa.Schema) -> pa.RecordBatch:
        header, nested = self.outline.header, self.outline.nested
        if nested is None:
            return no_rows(schema)
        with located(chunk, self.url):
            return pa.RecordBatch.from_arrays(unpack(header, chunk.records, nested), schema=schema)
