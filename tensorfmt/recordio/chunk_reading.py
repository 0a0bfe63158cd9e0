"""Checked chunks from a stream or from a range of bytes."""

from collections.abc import Generator, Iterator

from tensorfmt.errors import DamagedError, Error
from tensorfmt.parallel import map_ahead
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.dialect import (
    HEAD_BYTES,
    READ_BYTES,
    REMEDY,
    ByteSource,
    Chunk,
    Dialect,
    HeldSource,
    PendingChunk,
    Readable,
    corrupt,
    cut,
)
from tensorfmt.recordio.dialects import (
    detect,
    dialect_named,
    dialect_of_chunk,
    whole_file_compression,
)
from tensorfmt.recordio.inflating import inflated
from tensorfmt.recordio.records import as_bytes
from tensorfmt.recordio.tfrecord import TFRECORD

_SMALL_CHUNK = 1 << 14  # below this the work is mostly Python's, which threads only slow down
_GROUP_BYTES = 1 << 18  # a thread is handed at least this many stored bytes


def read_chunks(
    stream: Readable,
    url: str,
    size: int,
    offset: int = 0,
    dialect: str | None = None,
    threads: int = 1,
    read_bytes: int = READ_BYTES,
) -> Generator[Chunk, None, None]:
    """The chunks between bytes ``offset`` and ``size`` of a file, from a stream at ``offset``.

    The stream is only read forward, by the calling thread. Every chunk before a damaged one is
    yielded before the error is raised. Where records are framed alone, a chunk holds about
    ``read_bytes`` of them.
    """
    pending = _pending_chunks(ByteSource(stream, url, offset, size, first_read=read_bytes), dialect)
    threaded = threads > 1 and size - offset >= 4 * _GROUP_BYTES
    for chunk in pending:
        yield chunk.decode()
        if threaded and chunk.size >= _SMALL_CHUNK:
            break
    else:
        return
    for chunks, failure in map_ahead(_decode_group, _groups(pending), threads):
        yield from chunks
        if failure:
            raise failure


def decode_chunk(data: bytes, url: str, offset: int, dialect: str | None = None) -> Chunk:
    """The one chunk in ``data``, which was read at ``offset``."""
    pending = list(
        _pending_chunks(
            HeldSource(data if type(data) is bytes else as_bytes(data), url, offset), dialect
        )
    )
    if len(pending) != 1:
        raise corrupt(url, offset, f"the {len(data):,} bytes here are not one chunk")
    return pending[0].decode()


def split(source: ByteSource, dialect: Dialect, detected: bool) -> Iterator[PendingChunk]:
    """The chunks of a plain stream. Joined files can mix the dialects that share a magic."""
    if not (detected and isinstance(dialect, Chunked)):
        yield from dialect.split(source)
        return
    while head := source.peek(HEAD_BYTES):
        yield dialect_of_chunk(head).read_chunk(source)


def _pending_chunks(source: ByteSource, name: str | None) -> Iterator[PendingChunk]:
    dialect = None if name is None else dialect_named(name)
    if not (head := source.peek(HEAD_BYTES)):
        return
    dialect = dialect or detect(head, source.url)
    if dialect is None and len(head) < TFRECORD.header_bytes:
        raise cut(source.url, source.offset, f"{len(head)} bytes are too few for a header")
    if dialect is None:
        cause = f"no RecordIO or TFRecord dialect starts with {head[:12].hex(' ', -4)}"
        remedy = f"Check that this is the right file. {REMEDY}"
        raise DamagedError(cause, path=source.url, offset=source.offset, remedy=remedy)
    if source.offset == 0 and (compression := whole_file_compression(dialect, head)) != "none":
        source = inflated(source, compression)
    yield from split(source, dialect, detected=name is None)


def _groups(pending: Iterator[PendingChunk]) -> Iterator[tuple[list[PendingChunk], Error | None]]:
    """Enough chunks for a thread. A failure to read goes with them, to be raised in its turn."""
    group: list[PendingChunk] = []
    size = 0
    try:
        for chunk in pending:
            group.append(chunk)
            size += chunk.size
            if size >= _GROUP_BYTES:
                yield group, None
                group, size = [], 0
    except Error as failure:
        yield group, failure
    else:
        yield group, None


def _decode_group(
    group: tuple[list[PendingChunk], Error | None],
) -> tuple[list[Chunk], Error | None]:
    pending, failure = group
    chunks = []
    try:
        for chunk in pending:
            chunks.append(chunk.decode())
    except Error as earlier:
        failure = earlier
    return chunks, failure
