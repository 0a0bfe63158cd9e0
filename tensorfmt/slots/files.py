"""Batch files: RecordIO whose record 0 is the slot header and each later record one batch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tensorfmt.errors import DamagedError
from tensorfmt.recordio import Chunk
from tensorfmt.slots.header import Header, decode_header
from tensorfmt.slots.scan import BadBatchError


def header_in(chunk: Chunk | None, url: str) -> Header:
    """The header, from a file's first chunk."""
    remedy = "Check that it is a file of slot batches, and is whole"
    if chunk is None:
        raise DamagedError("the file has no slot header", path=url, offset=0, remedy=remedy)
    try:
        return decode_header(chunk.records.record(0))
    except DamagedError as failure:
        raise DamagedError(failure.cause, path=url, offset=0, remedy=remedy) from None


class Opened(NamedTuple):
    header: Header
    chunks: Iterator[Chunk]  # of batches only


def split_header(chunks: Iterable[Chunk], url: str) -> Opened:
    def batches() -> Iterator[Chunk]:
        if first and len(first.records) > 1:
            yield first._replace(records=first.records[1:])
        yield from rest

    rest = iter(chunks)
    first = next(rest, None)
    return Opened(header_in(first, url), batches())


@contextmanager
def located(chunk: Chunk, url: str) -> Iterator[None]:
    """Say where in the file a bad batch of this chunk is."""
    try:
        yield
    except BadBatchError as bad:
        cause = f"{bad.cause}, at byte {bad.offset:,} of this chunk's batch {bad.batch}"
        raise DamagedError(cause, path=url, offset=chunk.offset, remedy=bad.remedy) from None
