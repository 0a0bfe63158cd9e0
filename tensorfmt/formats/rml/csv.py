"""rml's CSV dumps: a tensor's values as text, in row-major order, joined by commas.

    rml-csv      code,rank,size,...,value,value,...     the code is an index into TYPES
    rml-csv-raw  value,value,...

They are written as one line with no comma or newline at its end; with no values, ``rml-csv`` ends
in the header's comma. Reading also takes newlines for commas, a comma at the end of a line, blank
lines, blanks around a value, and hex floats.
"""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import pydantic

from tensorfmt import storage
from tensorfmt.columns import Array, Shape
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES, Rows, Target
from tensorfmt.formats.rml.header import SAVE_WITH_LF, header_text, read_header, type_code
from tensorfmt.formats.rml.lines import COMMA, Counts, Lines, count_piece, fits
from tensorfmt.formats.tensors.preparing import tensor_format
from tensorfmt.formats.tensors.reading import (
    RawOptions,
    StatedLayout,
    TensorOptions,
    TensorReader,
)
from tensorfmt.formats.tensors.values import Flaws, ValueBlock
from tensorfmt.formats.tensors.writing import flat_chunks, layout_of, shaped_tensor
from tensorfmt.formats.text import numbers, scan
from tensorfmt.formats.text.write import spell
from tensorfmt.limits import MAX_NUMBER_BYTES
from tensorfmt.parallel import cached, cores, map_ahead
from tensorfmt.settings import Settings

_SEPARATORS = b",\n"
_TABLE_TEXT = re.compile(rb'[\s;"#|]')
_AS_A_TABLE = (
    "Only commas and newlines separate a dump's values; "
    "read a file with titles, quotes or another delimiter as a csv table"
)
_LONGEST_CELL = 2 * MAX_NUMBER_BYTES
_SPAN_BYTES = 16 << 20  # what one thread counts at a time
_COUNTING_BYTES = 512 << 10

# Every range of a large file has its own reader, and each may need the whole file's lines.
_counted: dict[tuple[storage.File, int], Lines] = {}
_MOST_REMEMBERED = 4096


class RawReader(TensorReader):
    expansion = 4.0

    @property
    def first_line(self) -> int:
        """The line on which the values start."""
        return 1

    def most_values(self) -> int:
        return (self.source.size - self.stored.offset + 1) // 2

    def _pieces(self, start: int, size: int, end: int | None = None) -> Iterator[scan.TextBlock]:
        url = self.source.url
        # A bucket's stream would fetch far beyond the end.
        fetch = end is not None and not storage.is_local(url)
        stream = (
            io.BytesIO(self.source.read(start, end)) if fetch else self.source.open_unpacked(start)
        )
        with stream:
            for text, at in scan.read_pieces(stream, _SEPARATORS, _LONGEST_CELL, url, size):
                offset = start + at if fetch else at
                yield scan.TextBlock(text if end is None else text[: end - offset], offset)
                if end is not None and offset + len(text) >= end:
                    return

    def runs(self, offset: int, size: int) -> Iterator[ValueBlock]:
        lines = Lines(self.first_line)
        for piece in self._pieces(offset, size):
            lines.add(counts := count_piece(piece.text))
            yield ValueBlock(piece.offset, counts.values, partial(self._parse, piece))
        if offset == self.stored.offset:
            self._check(lines)

    def _parse(self, piece: scan.TextBlock, out: Array) -> Flaws | None:
        text, offset = piece
        bounds, _ = scan.find_bounds(text, COMMA)
        direct = len(bounds) - 1 == len(out)
        values, blank, bad = numbers.parse_cells(
            text, bounds, out.dtype, hex_floats=True, out=out if direct else None
        )
        if len(blank) and len(gaps := blank[text[bounds[blank + 1]] == COMMA]):
            raise DataError(
                "a value is missing before this comma",
                path=self.source.url,
                place=f"byte {offset + int(bounds[gaps[0] + 1])}",
                remedy="Fill it in, or read the file as a csv table, which can have gaps",
            )
        if not direct:
            out[:] = np.delete(values, blank)
        if not len(bad):
            return None
        indices = bad - np.searchsorted(blank, bad)

        def describe(index: int) -> tuple[str, str, str]:
            cell = bad[np.searchsorted(indices, index)]
            start = int(bounds[cell]) + 1
            token = text[start : bounds[cell + 1]].tobytes()
            cause, remedy = numbers.explain(token, out.dtype, hex_floats=True)
            remedy = _AS_A_TABLE if _TABLE_TEXT.search(token.strip()) else remedy
            remedy = SAVE_WITH_LF if b"\r" in token.strip() else remedy
            return (
                token.decode(errors="replace").strip(),
                f"(byte {offset + start}): {cause}",
                remedy,
            )

        return Flaws(indices, describe)

    def _spans(self) -> Iterator[tuple[int, int | None]]:
        """Ranges that start with a cell and cover the values."""
        start = self.stored.offset
        last = 0 if self.source.compressed else self.source.size
        for near in range(start + _SPAN_BYTES, last, _SPAN_BYTES):
            window = np.frombuffer(self.source.read(near, near + 256), np.uint8)
            if found := scan.after_last(_SEPARATORS, window):
                yield start, near + found
                start = near + found
        yield start, None

    def _count_pieces(self, size: int, lines: Lines) -> Iterator[tuple[int, int]]:
        def count_span(span: tuple[int, int | None]) -> list[tuple[int, Counts]]:
            pieces = self._pieces(span[0], min(size, _COUNTING_BYTES), span[1])
            return [(offset, count_piece(text)) for text, offset in pieces]

        threads = self.threads if self.source.size > _SPAN_BYTES else 1
        for offset, counts in chain.from_iterable(map_ahead(count_span, self._spans(), threads)):
            lines.add(counts)
            yield offset, counts.values

    def tally(self, size: int) -> Iterator[tuple[int, int]]:
        lines = Lines(self.first_line)
        yield from self._count_pieces(size, lines)
        self._check(lines)

    @cached
    def _lines(self) -> Lines:
        key = (self.source.file, self.stored.offset)
        if (lines := _counted.get(key)) is None:
            lines = Lines(self.first_line)
            deque(self._count_pieces(BLOCK_BYTES, lines), 0)
            if len(_counted) >= _MOST_REMEMBERED:
                _counted.clear()
            if self.source.size > _SPAN_BYTES:
                _counted[key] = lines
        return lines

    @cached
    def count(self) -> int:
        return self._lines.values

    def default_shape(self) -> Shape:
        width = self._matrix_width(self._lines)
        return (self.count // width, width) if width else (-1,)

    def _matrix_width(self, lines: Lines) -> int | None:
        lines.finish()
        if lines.matrix_width and lines.first and lines.odd:
            expected, (number, found) = lines.first, lines.odd
            cause = f"expected {expected.width} values as on line {expected.number}, found {found}"
            if (count := self.known_count()) not in (None, lines.values):
                cause += f"; in all, expected {count} and found {lines.values}"
            raise DataError(
                cause,
                path=self.source.url,
                place=f"line {number}",
                remedy="Make the lines equal, or end each with a comma if they are not rows",
            )
        return lines.matrix_width

    def _check(self, lines: Lines) -> None:
        width = self._matrix_width(lines)
        try:
            shape = self.shape_for(lines.values)
        except DataError as miscount:
            miscount.cause += self._likely_cause()
            raise
        if width and not fits(width, shape := self.stored.shape or shape):
            raise DataError(
                f"{lines.values // width} lines of {width} values do not fit {list(shape)}",
                path=self.source.url,
                remedy="Correct that shape, or end each line with a comma if they are not rows",
            )

    def _likely_cause(self) -> str:
        """Why the count is wrong, if the file starts with a title, a gap or another separator."""
        for piece in islice(self._pieces(self.stored.offset, _COUNTING_BYTES), 1):
            try:
                flaws = self._parse(piece, np.empty(count_piece(piece.text).values, self.dtype))
            except DataError as gap:
                return f"; also, at {gap.place} {gap.cause}"
            if flaws:
                return f"; also, a value is bad {flaws.describe(flaws.indices[0])[1]}"
        return ""


class FullReader(RawReader):
    @cached
    def _header(self) -> tuple[StatedLayout, int]:
        return read_header(self.source)

    @property
    def stored(self) -> StatedLayout:
        return self._header[0]

    @property
    def first_line(self) -> int:
        return self._header[1]


class WriteOptions(Settings):
    decimals: int | None = pydantic.Field(None, ge=0, le=100)  # rml itself writes 6


def _write_values(target: Target, chunks: Iterable[Array], options: WriteOptions) -> None:
    spell_chunk = partial(spell, separators=b",", decimals=options.decimals)
    for number, text in enumerate(map_ahead(spell_chunk, chunks, cores())):
        target.sink.write(b"," if number else b"")
        target.sink.write(text.data[:-1].data)


def write_raw(target: Target, rows: Rows, options: WriteOptions) -> None:
    _write_values(target, flat_chunks(rows), options)


def write_full(target: Target, rows: Rows, options: WriteOptions) -> None:
    code = type_code(layout_of(rows.schema)[0])
    with shaped_tensor(rows) as tensor:
        target.sink.write(header_text(code, tensor.shape))
        _write_values(target, tensor.chunks, options)


FULL = tensor_format(FullReader, TensorOptions, write_full, WriteOptions)
RAW = tensor_format(RawReader, RawOptions, write_raw, WriteOptions)
