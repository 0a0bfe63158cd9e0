"""A table's text, in blocks of whole rows, and the places where reading can start."""

import io
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES, START, SeekPoint, Survey
from tensorfmt.formats.csv.punctuation import Punctuation
from tensorfmt.formats.csv.splitting import Counts, count_rows, whole_rows
from tensorfmt.formats.text import scan
from tensorfmt.formats.text.lines import after_last_cr_or_lf
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.parallel import map_ahead

_SURVEY_BYTES = 32 << 20  # the most that one thread counts in one go
_PROBE_BYTES = 4096
_BLANKS = b" \t\r\n"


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


def _joined(parts: list[Array]) -> Array:
    """A read-only copy in memory of its own."""
    return read_only(np.concatenate(parts, out=columns.empty(sum(map(len, parts)))))


class RowTexts:
    """Cuts a stream into texts of whole rows.

    Blank lines at the end of the file are not rows. Nor are lines of delimiters there, unless
    ``keep_gaps``; ``empty_rows`` counts those once the stream has ended.
    """

    def __init__(self, source: storage.Input, punctuation: Punctuation, keep_gaps: bool) -> None:
        self.source, self.punctuation, self._keep_gaps = source, punctuation, keep_gaps
        self.empty_rows = 0

    def read(
        self, stream: BinaryIO, size: int, end: int | None = None, whole_quotes: bool = True
    ) -> Iterator[Array]:
        """Texts of about ``size`` bytes. With ``whole_quotes``, none ends within a quoted cell."""
        held: list[Array] = []  # lines whose meaning depends on what follows them
        waiting = retry_at = 0
        source, longest = self.source, limits.MAX_LINE_BYTES
        size = size if source.compressed else min(size, source.size + 1)
        if self.punctuation.cr_ends_lines:
            pieces = scan.cut_pieces(stream, after_last_cr_or_lf, "line", longest, source.url, size)
        else:
            pieces = scan.read_pieces(stream, b"\n", longest, source.url, size)
        for text, offset in pieces:
            last = end is not None and offset + len(text) >= end
            text = text if end is None else text[: end - offset]
            waiting += len(text)
            if waiting < retry_at:
                held.append(_joined([text]))
            else:
                text = _joined([*held, text]) if held else text
                cut = self._end_of_rows(text)
                cut = whole_rows(text[:cut], self.punctuation) if whole_quotes else cut
                waiting = len(text) - cut
                held, retry_at = [_joined([text[cut:]])] if waiting else [], waiting + waiting // 2
                if waiting > 2 * longest:
                    cause = f"more than {longest:,} bytes of lines hold no value"
                    remedy = "Remove the empty lines"
                    raise DataError(cause, path=source.url, place=f"byte {offset}", remedy=remedy)
                if cut:
                    yield text[:cut]
            if last:
                break
        if held:
            cut = self._end_of_rows(text := _joined(held))
            if cut:
                yield text[:cut]
            if delimiter := self.punctuation.delimiter:
                lines = text[cut:].tobytes().splitlines()
                is_one_column = self.punctuation.width == 1
                self.empty_rows = sum(is_one_column or delimiter in line for line in lines)

    def _end_of_rows(self, text: Array) -> int:
        """Where the last line ends that is a row, even if the file ends with this text."""
        delimiter, window = self.punctuation.delimiter, 256
        while True:
            tail = text[-window:].tobytes()
            content = len(tail.replace(delimiter, b" " * len(delimiter)).rstrip(_BLANKS))
            if content > len(delimiter) or window >= len(text):
                break
            window *= 16
        ending = self.punctuation.line_ending.search(tail, content)
        end = (ending.end() if ending else len(tail)) if content else 0
        if self._keep_gaps and delimiter and self.punctuation.width > 1:
            passed = end
            for line in tail[end:].splitlines(keepends=True):
                passed += len(line)
                is_whole = line.endswith(b"\n") or self.punctuation.cr_ends_lines
                if is_whole and line.count(delimiter) == self.punctuation.width - 1:
                    end = passed
        return len(text) - len(tail) + end


def count(texts: Iterable[Array], punctuation: Punctuation) -> Counts:
    total = Counts(0, 0, None)
    for text in texts:
        rows, lines, in_quote = count_rows(text, punctuation)
        in_quote = total.ends_in_quote if in_quote is None else in_quote
        total = Counts(total.rows + rows, total.lines + lines, in_quote)
    return total


def _cuts(source: storage.Input, punctuation: Punctuation, offset: int, step: int) -> Iterator[int]:
    """Line starts at least ``step`` apart, each after a line with a value, then the file's size."""
    vacant = _BLANKS + punctuation.delimiter
    while offset < source.size:
        yield offset
        offset += step
        content, window = False, _PROBE_BYTES
        while probe := source.read(offset, offset + window):
            skipped = 0 if content else len(probe) - len(probe.lstrip(vacant))
            content = skipped < len(probe)
            if found := punctuation.line_ending.search(probe, skipped):
                offset += found.end()
                break
            # A CR that ends the probe is looked at again, together with the byte after it.
            offset += len(probe) - (len(probe) > 1 and probe.endswith(b"\r"))
            window = min(4 * window, BLOCK_BYTES)
    yield source.size


def survey(texts: RowTexts, first: SeekPoint, step: int, threads: int) -> Survey:
    """Count the rows of a splittable file, in spans that do not depend on ``threads``."""
    source, punctuation = texts.source, texts.punctuation

    def count_between(span: tuple[int, int]) -> tuple[int, int, Counts]:
        start, end = span
        stream: BinaryIO
        if storage.is_local(source.url):
            stream, stop = source.open(start), end if end < source.size else None
        else:  # a stream from a bucket would fetch far past the end
            before = min(start, 1)  # only at the file's own start is a byte order mark dropped
            stream, stop = io.BytesIO(source.read(start - before, end)), None
            stream.seek(before)
        with stream:
            return start, end, count(texts.read(stream, BLOCK_BYTES, stop, False), punctuation)

    step = max(step, 1)
    spans_apart = -(-step // _SURVEY_BYTES)  # from one seek point to the next
    spans = pairwise(_cuts(source, punctuation, first.offset, -(-step // spans_apart)))
    counts = map_ahead(count_between, spans, threads if source.size > BLOCK_BYTES else 1)
    seek_points, row, line = [START], 0, first.extra
    quoted_until = 0  # a reader that starts within a quoted cell would take its lines for rows
    for index, (start, end, (rows, lines, ends_in_quote)) in enumerate(counts):
        if index and index % spans_apart == 0 and rows and start >= quoted_until:
            seek_points.append(SeekPoint(row, start, line))
        if ends_in_quote is not None:
            quoted_until = end + 2 * punctuation.reach if ends_in_quote else 0
        row, line = row + rows, line + lines
    return Survey(row, seek_points)
