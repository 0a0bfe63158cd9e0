"""A table's text, in runs of whole rows, and the places where reading can start."""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES, START, SeekPoint, Survey
from tensorfmt.formats.csv.splitting import Punctuation, count_rows, whole_rows
from tensorfmt.formats.text.scan import read_pieces
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.parallel import map_ahead

_SURVEY_BYTES = 32 << 20  # the most that one thread counts in one go
_PROBE_BYTES = 4096


class _Recoded(io.RawIOBase):
    """A stream in another encoding, as UTF-8."""

    def __init__(self, stream: BinaryIO, encoding: str, url: str) -> None:
        self._inner = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        self._url, self._position = url, 0

    def readinto(self, buffer: Any) -> int:
        try:
            count = int(self._inner.readinto(buffer))
        except UnicodeError as failure:
            cause = f"the text is not in the stated encoding ({failure})"
            raise DataError(cause, path=self._url, remedy="Correct `encoding`") from None
        self._position += count
        return count

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._inner.close()
        super().close()


def open_text(source: storage.Input, encoding: str, offset: int = 0) -> BinaryIO:
    """The file as UTF-8, from a byte of that text on."""
    if encoding == "utf-8":
        return source.open_unpacked(offset)
    stream = io.BufferedReader(_Recoded(source.open_unpacked(), encoding, source.url))
    stream.read(offset)
    return stream


def _vacant(dialect: Punctuation) -> bytes:
    return b" \t\r\n%c" % dialect.delimiter


def _before_vacant_lines(text: Array, vacant: bytes) -> int:
    """Where the last line ends that holds more than delimiters and blanks."""
    window = 256
    while True:
        tail = text[-window:].tobytes()
        if content := len(tail.rstrip(vacant)):
            return len(text) - len(tail) + tail.index(b"\n", content) + 1
        if window >= len(text):
            return 0
        window *= 16


def joined(parts: list[Array]) -> Array:
    """A read-only copy in memory of its own."""
    return read_only(np.concatenate(parts, out=columns.empty(sum(map(len, parts)))))


def row_runs(
    stream: BinaryIO,
    dialect: Punctuation,
    source: storage.Input,
    end: int | None = None,
    size: int = BLOCK_BYTES,
) -> Iterator[Array]:
    """Texts of whole rows. Vacant lines at the end are no rows."""
    held: list[Array] = []  # lines whose meaning depends on what follows them
    waiting = retry_at = 0
    vacant, longest = _vacant(dialect), limits.MAX_LINE_BYTES
    size = size if source.compressed else min(size, source.size + 1)
    for text, offset in read_pieces(stream, b"\n", longest, source.url, size):
        last = end is not None and offset + len(text) >= end
        text = text if end is None else text[: end - offset]
        waiting += len(text)
        if waiting < retry_at:
            held.append(joined([text]))
        else:
            text = joined([*held, text]) if held else text
            cut = whole_rows(text[: _before_vacant_lines(text, vacant)], dialect)
            waiting = len(text) - cut
            held, retry_at = [joined([text[cut:]])] if waiting else [], waiting + waiting // 2
            if waiting > 2 * longest:
                cause = f"more than {longest:,} bytes of lines hold no value"
                remedy = "Remove the empty lines"
                raise DataError(cause, path=source.url, place=f"byte {offset}", remedy=remedy)
            if cut:
                yield text[:cut]
        if last:
            break
    if held and (cut := _before_vacant_lines(text := joined(held), vacant)):
        yield text[:cut]


def count(runs: Iterator[Array], dialect: Punctuation) -> tuple[int, int]:
    """The rows and the lines in all the runs."""
    counts = [count_rows(text, dialect) for text in runs]
    return sum(rows for rows, _ in counts), sum(lines for _, lines in counts)


def _cuts(source: storage.Input, dialect: Punctuation, offset: int, step: int) -> Iterator[int]:
    """Line starts at least ``step`` apart, none after a vacant line, and then the file's size."""
    vacant = _vacant(dialect)
    while offset < source.size:
        yield offset
        offset += step
        content, window = False, _PROBE_BYTES
        while probe := source.read(offset, offset + window):
            skipped = 0 if content else len(probe) - len(probe.lstrip(vacant))
            content = skipped < len(probe)
            if (found := probe.find(b"\n", skipped)) >= 0:
                offset += found + 1
                break
            offset, window = offset + len(probe), min(4 * window, BLOCK_BYTES)
    yield source.size


def survey(
    source: storage.Input, dialect: Punctuation, first: SeekPoint, step: int, threads: int
) -> Survey:
    """Count the rows of a splittable file, in stretches that do not depend on ``threads``."""

    def count_between(span: tuple[int, int]) -> tuple[int, int, int]:
        start, end = span
        if storage.is_local(source.url):
            with source.open(start) as stream:
                runs = row_runs(stream, dialect, source, end if end < source.size else None)
                return start, *count(runs, dialect)
        # A stream from a bucket would fetch far past the end.
        before = min(start, 1)  # only at the file's own start is a byte order mark dropped
        part = io.BytesIO(source.read(start - before, end))
        part.seek(before)
        return start, *count(row_runs(part, dialect, source), dialect)

    step = max(step, 1)
    stretches = -(-step // _SURVEY_BYTES)  # from one mark to the next
    spans = pairwise(_cuts(source, dialect, first.offset, -(-step // stretches)))
    counts = map_ahead(count_between, spans, threads if source.size > BLOCK_BYTES else 1)
    seek_points, row, line = [START], 0, first.extra
    for index, (offset, rows, lines) in enumerate(counts):
        if index and index % stretches == 0 and rows:
            seek_points.append(SeekPoint(row, offset, line))
        row, line = row + rows, line + lines
    return Survey(row, seek_points)
