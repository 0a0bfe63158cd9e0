"""Finds where a file is sound again after damage, in time linear in the file's size.

A record can itself hold a RecordIO file, whose chunks pass every check. So the damaged header is
asked first where its own chunk ends. Only if that fails is the next intact chunk searched for,
passing over those that lie in a record.
"""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorfmt.errors import DamagedError
from tensorfmt.recordio.chunk_reading import split
from tensorfmt.recordio.chunked import Chunked
from tensorfmt.recordio.dialect import HEAD_BYTES, READ_BYTES, ByteSource, Chunk, Claim, Dialect
from tensorfmt.recordio.dialects import DIALECTS, dialect_of_chunk
from tensorfmt.recordio.fluid import FLUID
from tensorfmt.recordio.paddle import PADDLE
from tensorfmt.recordio.tfrecord import TFRecord

_FIRST_READ = 1 << 12
_PASSES = 16  # false leads, and guesses, may each cost this many readings of the file
_ALWAYS_TRIED = 1 << 16  # a chunk this small is checked even when they have
_LONGEST_GUESS = 64 << 20  # twice the chunk limit of Paddle's C binding


class Gap(NamedTuple):
    end: int
    records: int | None


class DamagedFile:
    def __init__(
        self, stream: BinaryIO, url: str, size: int, dialect: Dialect, detected: bool
    ) -> None:
        self.size, self.dialect = size, dialect
        self._stream, self._url, self._detected = stream, url, detected
        self._usual = dialect  # that of the last intact chunk
        self._wasted = self._guessed = 0

    def read(self, at: int, size: int) -> bytes:
        self._stream.seek(at)
        return self._stream.read(max(min(size, self.size - at), 0))

    def blocks(self, at: int, end: int) -> Iterator[bytes]:
        for start in range(at, end, READ_BYTES):
            yield self.read(start, min(READ_BYTES, end - start))

    def chunks(self, at: int) -> Iterator[Chunk]:
        """Yields intact chunks from ``at`` on, and raises at damage. It moves the stream."""
        while at < self.size:
            start, allowed = at, _PASSES * (self.size + at) - self._wasted
            end = min(self.size, at + max(allowed, _ALWAYS_TRIED))
            self._stream.seek(at)
            source = ByteSource(self._stream, self._url, at, end, first_read=_FIRST_READ)
            try:
                for pending in split(source, self.dialect, self._detected):
                    chunk = pending.decode()
                    self._usual = DIALECTS[chunk.dialect]
                    yield chunk
                    at += chunk.size
            except DamagedError:
                self._wasted += source.offset - at
                if end == self.size or at == start:
                    raise

    def next_intact(self, at: int, end: int) -> int:
        """The first intact chunk or record that starts in a range, or the range's end."""
        return next(filter(self._is_intact, self._headers(at, end)), end)

    def gap(self, at: int) -> Gap:
        """What is lost with the damaged chunk or record at ``at``."""
        claim, lands = self._claim(at), self.lands(at)
        reach = at + claim.size if claim else at
        if found := self._end_by_checksum(at, reach if lands else at):
            return found
        if not self.dialect.checksummed:  # nothing vouches for the size, so it may hide records
            end = self.next_intact(at + 1, self.size)
            known = claim and (end == reach or end == self.size < reach)
            return Gap(end, claim.records if claim and known else None)
        if claim and lands:
            return Gap(reach, claim.records)
        if not self.dialect.is_header(self.read(at, HEAD_BYTES)):
            claim, reach = None, at  # noise, most likely, and so is the size
        resume = at + 1
        for start in self._headers(at + 1, self.size):
            if start >= resume and self._is_intact(start):
                resume = self._end_of_nested(start, reach)
                if resume == start:
                    return Gap(resume, None)
        return Gap(self.size, claim.records if claim and reach > self.size else None)

    def lands(self, at: int) -> bool:
        """Whether the size in the header at ``at`` leads to another header, or the file's end."""
        return self._lands(at, self._claim(at))

    def _lands(self, at: int, claim: Claim | None) -> bool:
        if claim is None or (end := at + claim.size) > self.size:
            return False
        head = self.read(end, HEAD_BYTES)
        return self.dialect.is_header(head) or self.dialect.magic.startswith(head)  # or a cut one

    def _claim(self, at: int) -> Claim | None:
        if len(head := self.read(at, HEAD_BYTES)) < self.dialect.header_bytes:
            return None
        return self._layout(at, head).claim(head)

    def _layout(self, at: int, head: bytes) -> Dialect:
        """Guesses a damaged header's dialect, whose identifying word may be the damaged one."""
        usual = self._usual
        if not (self._detected and isinstance(usual, Chunked)):
            return self.dialect
        for dialect in (usual, dialect_of_chunk(head)):
            if dialect.unpack_header(head).compressor in dialect.codecs:
                return dialect
        return next((d for d in (usual, PADDLE, FLUID) if self._lands(at, d.claim(head))), usual)

    def _is_intact(self, at: int) -> bool:
        try:
            next(self.chunks(at))
        except DamagedError:
            return False
        # Without a checksum, a magic alone proves too little.
        return self.dialect.checksummed or self.lands(at)

    def _headers(self, at: int, end: int) -> Iterator[int]:
        size = _FIRST_READ
        while at < end:
            size = min(2 * size, READ_BYTES, end - at)
            block, found = self.read(at, size + HEAD_BYTES), -1
            while 0 <= (found := self.dialect.find_header(block, found + 1)) < size:
                yield at + found
            at += size

    def _may_guess(self, passes: int = _PASSES) -> bool:
        return self._guessed <= passes * self.size

    def _end_by_checksum(self, at: int, landing: int) -> Gap | None:
        """If only the header is damaged, its checksum tells the true size.

        ``landing`` is where the size in the header leads, if anywhere, and else ``at``.
        """
        if len(head := self.read(at, HEAD_BYTES)) < self.dialect.header_bytes:
            return None
        dialect = self._layout(at, head)
        if isinstance(dialect, TFRecord):
            size = dialect.size_by_checksum(head)
            return Gap(at + size, 1) if self._lands(at, Claim(size, 1)) else None
        if not isinstance(dialect, Chunked):
            return None
        header, start, checksum = dialect.unpack_header(head), at + dialect.header_bytes, 0
        # Looking past a landing seldom pays, so it must leave most of the allowance to others.
        far = self._may_guess(_PASSES // 4 if landing > at else _PASSES)
        limit = max(landing, min(self.size, start + _LONGEST_GUESS) if far else start)
        for end in chain(self._headers(start + 1, limit), [limit]):
            self._guessed += end - start if end > landing else 0
            for block in self.blocks(start, end):
                checksum = dialect.checksum(np.frombuffer(block, np.uint8), checksum)
            if checksum == header.checksum and end > start:
                return Gap(end, header.records)
            start = end
        return None

    def _end_of_nested(self, at: int, reach: int) -> int:
        """Where the file that starts at ``at`` ends if it lies in a record, else ``at``.

        ``reach`` is where the damaged header before it says that its chunk ends.
        """
        before = self.read(max(at - HEAD_BYTES, 0), min(at, HEAD_BYTES))
        record_end = at + self.dialect.size_before(before)
        if self.size < record_end <= reach:
            return self.size  # the record that was cut off
        if at < record_end <= self.size and self._follow(at, record_end) == record_end:
            return record_end
        # Chunks that were moved up by a hole or a join lead out of the damaged one.
        end = self._follow(at, reach)
        return end if end is not None and end < reach and end != self.size else at

    def _follow(self, at: int, goal: int) -> int | None:
        """Where walking whole chunks from ``at`` towards ``goal`` stops; None if too costly."""
        while at < goal and self.dialect.is_header(self.read(at, HEAD_BYTES)):
            self._guessed += self.dialect.header_bytes
            if not self._may_guess():
                return None
            if (claim := self._claim(at)) is None or at + claim.size > self.size:
                break
            at += claim.size
        return at
