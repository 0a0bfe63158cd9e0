"""Checked chunks from a stream or from a range of bytes."""

import io
from collections.abc import Generator, Iterator

from tensorfmt.errors import Error
from tensorfmt.parallel import map_ahead
from tensorfmt.recordio.dialect import Chunk, Job, Readable, Source, corrupt
from tensorfmt.recordio.dialects import HEAD_BYTES, dialect_named, dialect_of_chunk

_TASK_BYTES = 1 << 18  # a thread is handed at least this many stored bytes


def read_chunks(
    stream: Readable,
    url: str,
    size: int,
    offset: int = 0,
    dialect: str | None = None,
    threads: int = 1,
) -> Generator[Chunk, None, None]:
    """The chunks between bytes ``offset`` and ``size`` of a file, from a stream at ``offset``.

    The stream is only read forward, by the calling thread. Every chunk before a damaged one is
    yielded before the error is raised.
    """
    jobs = _jobs(Source(stream, url, offset, size), dialect)
    if threads <= 1 or size - offset < 4 * _TASK_BYTES:
        for job in jobs:
            yield job.decode()
        return
    for chunks, failure in map_ahead(_run, _tasks(jobs), threads):
        yield from chunks
        if failure:
            raise failure


def decode_chunk(data: bytes, url: str, offset: int, dialect: str | None = None) -> Chunk:
    """The one chunk that ``data``, read at ``offset`` of a file, holds."""
    chunk = next(read_chunks(io.BytesIO(data), url, offset + len(data), offset, dialect), None)
    if chunk is None or chunk.size != len(data):
        raise corrupt(url, offset, f"the {len(data):,} bytes here are not one chunk")
    return chunk


def _jobs(source: Source, name: str | None) -> Iterator[Job]:
    if name is not None:
        yield from dialect_named(name).split(source)
        return
    while head := source.peek(HEAD_BYTES):
        yield dialect_of_chunk(head).read_chunk(source)


def _tasks(jobs: Iterator[Job]) -> Iterator[tuple[list[Job], Error | None]]:
    """Runs of jobs. A failure to read travels with them, so that it is raised in its turn."""
    run: list[Job] = []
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


def _run(task: tuple[list[Job], Error | None]) -> tuple[list[Chunk], Error | None]:
    jobs, failure = task
    chunks = []
    try:
        for job in jobs:
            chunks.append(job.decode())
    except Error as earlier:
        failure = earlier
    return chunks, failure
