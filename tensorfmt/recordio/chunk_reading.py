"""Checked chunks from a stream or from a range of bytes."""

from collections.abc import Generator, Iterator

from tensorfmt.errors import DamagedError, Error
from tensorfmt.parallel import map_ahead
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.dialect import (
    HEAD_BYTES,
    REMEDY,
    RUN_BYTES,
    Chunk,
    Dialect,
    HeldSource,
    PendingChunk,
    Readable,
    Source,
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
from tensorfmt.recordio.tfrecord import TFRECORD

_SMALL_CHUNK = 1 << 14  # below this the work is mostly Python's, which threads only slow down
_TASK_BYTES = 1 << 18  # a thread is handed at least this many stored bytes


def read_chunks(
    stream: Readable,
    url: str,
    size: int,
    offset: int = 0,
    dialect: str | None = None,
    threads: int = 1,
    run_bytes: int = RUN_BYTES,
) -> Generator[Chunk, None, None]:
    """The chunks between bytes ``offset`` and ``size`` of a file, from a stream at ``offset``.

    The stream is only read forward, by the calling thread. Every chunk before a damaged one is
    yielded before the error is raised. ``run_bytes`` asks for longer runs of records framed alone.
    """
    jobs = _jobs(Source(stream, url, offset, size, first_read=run_bytes), dialect)
    threaded = threads > 1 and size - offset >= 4 * _TASK_BYTES
    for job in jobs:
        yield job.decode()
        if threaded and job.size >= _SMALL_CHUNK:
            break
    else:
        return
    for chunks, failure in map_ahead(_run, _tasks(jobs), threads):
        yield from chunks
        if failure:
            raise failure


def decode_chunk(data: bytes, url: str, offset: int, dialect: str | None = None) -> Chunk:
    """The one chunk, or run of whole records, that ``data``, read at ``offset``, holds."""
    jobs = list(_jobs(HeldSource(data, url, offset), dialect))
    if len(jobs) != 1:
        raise corrupt(url, offset, f"the {len(data):,} bytes here are not one chunk")
    return jobs[0].decode()


def split(source: Source, dialect: Dialect, detected: bool) -> Iterator[PendingChunk]:
    """The jobs of a plain stream. Joined files can mix the dialects that share a magic."""
    if not (detected and isinstance(dialect, Chunked)):
        yield from dialect.split(source)
        return
    while head := source.peek(HEAD_BYTES):
        yield dialect_of_chunk(head).read_chunk(source)


def _jobs(source: Source, name: str | None) -> Iterator[PendingChunk]:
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


def _tasks(jobs: Iterator[PendingChunk]) -> Iterator[tuple[list[PendingChunk], Error | None]]:
    """Runs of jobs. A failure to read travels with them, so that it is raised in its turn."""
    run: list[PendingChunk] = []
    size = 0
    try:
        for job in jobs:
            run.append(job)
            size += job.size
            if size >= _TASK_BYTES:
                yield run, None
                run, size = [], 0
    except Error as failure:
        yield run, failure
    else:
        yield run, None


def _run(task: tuple[list[PendingChunk], Error | None]) -> tuple[list[Chunk], Error | None]:
    jobs, failure = task
    chunks = []
    try:
        for job in jobs:
            chunks.append(job.decode())
    except Error as earlier:
        failure = earlier
    return chunks, failure
