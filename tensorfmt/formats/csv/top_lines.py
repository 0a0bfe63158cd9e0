"""Reads the lines at the top of a table one by one, and finds out how they end."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from tensorfmt import limits, storage
from tensorfmt.errors import DataError
from tensorfmt.formats.csv.punctuation import Punctuation
from tensorfmt.formats.text.lines import end_in_cr

_SAMPLE_LINES, _SAMPLE_BYTES = 100, 64 << 10


def _pieces(stream: BinaryIO) -> Iterator[bytes]:
    """The text, cut after each LF and each lone CR."""
    held: list[bytes] = []
    size = 0
    while size <= limits.MAX_LINE_BYTES and (chunk := stream.readline(_SAMPLE_BYTES)):
        held.append(chunk)
        size += len(chunk)
        if chunk.endswith(b"\n"):
            yield from b"".join(held).splitlines(keepends=True)
            held, size = [], 0
        elif b"\r" in chunk:  # the last piece may go on, be it only with an LF
            *whole, last = b"".join(held).splitlines(keepends=True)
            yield from whole
            held, size = [last], len(last)
    yield from b"".join(held).splitlines(keepends=True)


class TopLines:
    """An iterator of lines, each with its ending."""

    def __init__(self, stream: BinaryIO, punctuation: Punctuation, url: str) -> None:
        self._url = url
        self.count = self.offset = 0  # the lines and the bytes given so far
        pieces = _pieces(stream)
        sample = [next(pieces, b"")]
        self._refuse_other_than_text(sample[0], punctuation)
        if sample[0].endswith(b"\r"):
            for piece in pieces:
                sample.append(piece)
                if len(sample) >= _SAMPLE_LINES or sum(map(len, sample)) > _SAMPLE_BYTES:
                    break
        # NumPy takes any mixture of endings between whitespace. Elsewhere, a CR among lines that
        # end in LF is more likely a stray one, and cutting there would make up rows.
        if not punctuation.delimiter or end_in_cr(b"".join(sample), punctuation.quote):
            punctuation = punctuation._replace(cr_ends_lines=True)
        self.punctuation = punctuation
        self._pieces: Iterator[bytes] = chain(sample, pieces)

    def _error(self, cause: str, remedy: str) -> DataError:
        return DataError(cause, path=self._url, place=f"line {self.count + 1}", remedy=remedy)

    def _refuse_other_than_text(self, start: bytes, punctuation: Punctuation) -> None:
        if compression := storage.compression_of(start[:10]):
            name, suffix = compression
            raise self._error(f"this is {name} data", f"Add {suffix} to the file's name")
        if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise self._error("the text is UTF-16", 'Set `encoding = "utf-16"`')
        if 0 in start[:8] and 0 not in punctuation.delimiter:
            remedy = 'Save it as CSV, or set `encoding`, such as "utf-16-le"'
            raise self._error("the file is binary, or text in UTF-16", remedy)

    def __iter__(self) -> "TopLines":
        return self

    def __next__(self) -> bytes:
        line, endings = bytearray(), (b"\n", b"\r") if self.punctuation.cr_ends_lines else b"\n"
        for piece in self._pieces:
            line += piece
            if len(line) > limits.MAX_LINE_BYTES:
                cause = f"a line is longer than {limits.MAX_LINE_BYTES:,} bytes"
                raise self._error(cause, "Check the format and the line endings")
            if piece.endswith(endings):
                break
        self.offset += len(line)
        if not (line := line if self.count else line.removeprefix(BOM_UTF8)):
            raise StopIteration
        self.count += 1
        return bytes(line)
