"""Delimited text tables, as in RFC 4180.

    [byte order mark] [`skip` lines] [header] row*      each line ends in LF or CRLF
    row  = cell (delimiter cell)*                       as many cells as the first line has
    cell = text without delimiter, quote, CR and LF
         | blanks quote (text without quote | quote quote)* quote blanks

A quoted cell holds an LF only with ``multiline``. The last line needs no ending. Blank lines are
not rows, except in a table of one column; nor are lines of delimiters and blanks at the very end.
Cells have no type until a pick gives them one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array, step_bytes
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError
from tensorfmt.formats.base import (
    BLOCK_BYTES,
    START,
    Block,
    Format,
    Pick,
    Reader,
    SeekPoint,
    Survey,
)
from tensorfmt.formats.csv import lines as csv_text
from tensorfmt.formats.csv.columns import BadCell, PickedColumn, all_strings, schema_for
from tensorfmt.formats.csv.head import Head
from tensorfmt.formats.csv.options import CsvOptions, CsvWriteOptions
from tensorfmt.formats.csv.splitting import Grid, split
from tensorfmt.formats.csv.writing import write
from tensorfmt.parallel import cached, map_ahead

TENSOR_COLUMN = "values"
_SAMPLE_BYTES = 256 << 10

_Columns = tuple[Sequence[pa.Array], Sequence[BadCell], dict[str, Array]]


class CsvReader(Reader[CsvOptions]):
    expansion = 4.0

    def __init__(self, source: storage.Input, options: CsvOptions, threads: int = 1) -> None:
        super().__init__(source, options, threads)
        self.splittable = not options.multiline and options.encoding == "utf-8"

    @cached
    def _head(self) -> Head:
        return Head(self.source, self.options)

    @property
    def _tensor(self) -> list[Pick]:
        return [Pick(TENSOR_COLUMN, (range(self._head.width),), self.options.dtype)]

    def column_names(self) -> list[str]:
        """The header's names, or "0", "1", ... without one."""
        return self._head.names

    @cached
    def schema(self) -> pa.Schema:
        if self.options.dtype:
            return self.picked_schema(self._tensor)
        self._head.refuse_title()
        return pa.schema([pa.field(name, pa.string(), False) for name in self._head.names])

    def picked_schema(self, picks: Sequence[Pick]) -> pa.Schema:
        self._columns(picks)
        return schema_for(tuple(picks))

    def details(self) -> dict[str, Any]:
        return {"columns": self._head.width}

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        if self.options.dtype:
            return self.pick(self._tensor, start)
        width = self._head.width
        return self._read(lambda grid: (*all_strings(grid, width), {}), self.schema, start)

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        makers = self._columns(picks)

        def convert(grid: Grid) -> _Columns:
            made = [make(grid) for make in makers]
            filled = {
                p.name: rows for p, (_, _, rows) in zip(picks, made, strict=True) if len(rows)
            }
            return [each[0] for each in made], [cell for each in made for cell in each[1]], filled

        return self._read(convert, schema_for(tuple(picks)), start)

    def _columns(self, picks: Sequence[Pick]) -> list[PickedColumn]:
        head, markers = self._head, self.options.missing_values
        if not head.width:  # an empty file has no rows to lack a column
            return []
        located = zip(picks, head.locate(picks), strict=True)
        return [PickedColumn(pick, runs, head.width, markers) for pick, runs in located]

    def _texts(self, start: SeekPoint, size: int = BLOCK_BYTES) -> Iterator[Array]:
        with csv_text.open_text(self.source, self.options.encoding, start.offset) as stream:
            yield from csv_text.row_runs(stream, self._head.dialect, self.source, size=size)

    def _read(
        self, convert: Callable[[Grid], _Columns], schema: pa.Schema, start: SeekPoint
    ) -> Iterator[Block]:
        dialect = self._head.dialect

        def parse(text: Array) -> tuple[Array, Grid, _Columns]:
            grid = split(text, dialect)
            return text[grid.used_bytes :], grid, convert(grid) if len(grid.lines) else ((), (), {})

        start = self._head.start if start == START else start
        threads = self.threads if self.source.size > _SAMPLE_BYTES else 1
        texts, line = self._texts(start, step_bytes(len(schema), BLOCK_BYTES)), start.extra + 1
        for rest, grid, (arrays, bad_cells, filled) in map_ahead(parse, texts, threads):
            while True:
                if len(lines := grid.lines + line):
                    batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
                    yield Block(batch, self._bad_rows(grid, bad_cells, lines), lines, filled)
                line += grid.used_lines
                if not len(rest):
                    break
                rest, grid, (arrays, bad_cells, filled) = parse(rest)

    def _bad_rows(self, grid: Grid, bad_cells: Sequence[BadCell], lines: Array) -> list[BadRow]:
        head, bad_rows = self._head, []
        for row, problem, text in grid.malformed:
            cause, remedy = head.explain(problem, text, int(lines[row]))
            bad_rows.append(BadRow(row, "", text.decode(errors="replace"), cause, remedy))
        unsplit = {bad_row.row for bad_row in bad_rows}
        for kind, row, position, text, cause, remedy in bad_cells:
            if row in unsplit:
                continue
            if kind == "gap":
                remedy = head.advise_on_gap(position, int(lines[row]))
            elif kind == "number":
                remedy = head.advise_on_number(text, int(lines[row])) or remedy
            name = head.names[position] or str(position)
            bad_rows.append(BadRow(row, name, text.decode(errors="replace"), cause, remedy))
        return sorted(bad_rows, key=lambda bad_row: bad_row.row)

    def survey(self, step: int) -> Survey:
        head = self._head
        if self.splittable and not self.source.compressed:
            return csv_text.survey(self.source, head.dialect, head.start, step, self.threads)
        return Survey(csv_text.count(self._texts(head.start), head.dialect)[0])

    def estimate_rows(self) -> int:
        head, size = self._head, self.source.size
        if size <= _SAMPLE_BYTES:
            return self.survey(size).rows
        sample = b""
        with (
            suppress(DataError),  # damage is left for reading to report
            csv_text.open_text(self.source, self.options.encoding, head.start.offset) as text,
        ):
            sample = text.read(_SAMPLE_BYTES)
        rows: float = sample.count(b"\n")
        if rows < 16:  # with rows this long, cells measure them better
            rows = (rows + sample.count(head.dialect.delimiter)) / head.dialect.width
        rest = self.source.estimate_unpacked_size() - head.start.offset
        return max(round(rows * rest / max(len(sample), 1)), 1)


FORMAT = Format(CsvReader, CsvOptions, write, CsvWriteOptions)
