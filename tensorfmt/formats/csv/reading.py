"""Delimited text tables, as in RFC 4180.

    [byte order mark] [`skip` lines] [header] row*      each line ends in LF, CRLF or CR
    row  = cell (delimiter cell)*                       as many cells as the first line has
    cell = text without delimiter, quote, CR and LF
         | blanks quote (text without quote | quote quote)* quote blanks

A quoted cell holds a line break only with ``multiline``. The last line needs no ending. Comments
are not rows, and nor are blank lines, except in a table of one delimited column. Cells have no type
until a pick gives them one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import Array, no_rows, wide_step_bytes
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import DataError, suggest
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
from tensorfmt.formats.csv.columns import (
    BadCell,
    PickedColumn,
    all_strings,
    make_columns,
    schema_for,
)
from tensorfmt.formats.csv.head import Head
from tensorfmt.formats.csv.options import CsvOptions, CsvWriteOptions
from tensorfmt.formats.csv.per_file import as_one_row, listed
from tensorfmt.formats.csv.splitting import Grid, split
from tensorfmt.formats.csv.writing import write
from tensorfmt.formats.picks import is_scalar
from tensorfmt.parallel import cached, map_ahead

TENSOR_COLUMN = "values"
_SAMPLE_BYTES = 256 << 10

_Columns = tuple[Sequence[pa.Array], Sequence[BadCell], dict[str, Array]]
_Convert = Callable[[Grid], _Columns]


def _takes_gaps(pick: Pick) -> bool:
    as_written = pick.verbatim and pick.dtype in (None, "string")
    return as_written or pick.nullable or pick.missing is not None


class CsvReader(Reader[CsvOptions]):
    expansion = 4.0

    def __init__(self, source: storage.Input, options: CsvOptions, threads: int = 1) -> None:
        super().__init__(source, options, threads)
        self.splittable = options.encoding == "utf-8" and not (
            options.multiline or options.per_file
        )

    @cached
    def _head(self) -> Head:
        head = Head(self.source, self.options)
        if self.options.per_file and not head.names:
            cause = "the file is empty, yet `per_file` makes a row of each file"
            raise DataError(cause, path=self.source.url, remedy="Remove it, or write it again")
        return head

    @property
    def stated_dtype(self) -> str | None:
        return self.options.dtype

    def column_names(self) -> list[str]:
        """The header's names, or "0", "1", ... without one. An empty file has none."""
        return self._head.names

    @cached
    def _own_picks(self) -> list[Pick] | None:
        """What ``blocks`` gives, where that is not simply every column as text."""
        names = self._head.names
        if self.options.dtype and names:
            return [Pick(TENSOR_COLUMN, (range(len(names)),), self.options.dtype, verbatim=True)]
        self._head.refuse_title()
        if not self.options.lists:
            return None
        return [Pick(name, (position,), verbatim=True) for position, name in enumerate(names)]

    @cached
    def _text_schema(self) -> pa.Schema:
        return pa.schema([pa.field(name, pa.string(), False) for name in self._head.names])

    @cached
    def schema(self) -> pa.Schema:
        if self._own_picks:
            return self.picked_schema(self._own_picks)
        return listed(self._text_schema) if self.options.per_file else self._text_schema

    def picked_schema(self, picks: Sequence[Pick]) -> pa.Schema:
        schema = self._columns(picks)[1]
        return listed(schema) if self.options.per_file else schema

    def options_for(self, picks: Sequence[Pick]) -> CsvOptions:
        return self.options.model_copy(update={"keep_trailing_gaps": self._keeps_gaps(picks)})

    def _keeps_gaps(self, picks: Sequence[Pick] | None) -> bool:
        """Lines of delimiters at the end are rows if every pick can take a gap.

        Otherwise they could never be values, and are the padding that spreadsheets leave.
        """
        if self.options.keep_trailing_gaps is not None:
            return self.options.keep_trailing_gaps
        return not self.options.dtype if picks is None else all(map(_takes_gaps, picks))

    def details(self) -> dict[str, Any]:
        head = self._head
        return {"columns": head.width} | ({"row_names": "left out"} if head.hidden else {})

    def known_rows(self) -> int | None:
        return 1 if self.options.per_file else None

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        if self._own_picks:
            return self.pick(self._own_picks, start)
        width, hidden = self._head.punctuation.width, self._head.hidden

        def convert(grid: Grid) -> _Columns:
            arrays, bad_cells = all_strings(grid, width)
            return arrays[hidden:], [cell for cell in bad_cells if cell.position >= hidden], {}

        return self._read(convert, self._text_schema, start, self._keeps_gaps(None))

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        makers, schema = self._columns(picks)

        def convert(grid: Grid) -> _Columns:
            made = make_columns(makers, grid, self._head.punctuation.width)
            filled = {
                p.name: rows for p, (_, _, rows) in zip(picks, made, strict=True) if len(rows)
            }
            return [each[0] for each in made], [cell for each in made for cell in each[1]], filled

        return self._read(convert, schema, start, self._keeps_gaps(picks))

    def _columns(self, picks: Sequence[Pick]) -> tuple[list[PickedColumn], pa.Schema]:
        """What makes each pick's column from a grid, and the schema of those columns."""
        head, lists = self._head, self.options.lists or ()
        if not head.width:  # an empty file has no rows to lack a column
            return [], schema_for(tuple(picks), ())
        for name in lists:
            if name not in head.names:
                cause = f"`lists` has the column {name!r}, and there is none"
                raise DataError(cause, path=self.source.url, remedy=suggest(name, head.names))
        makers, list_picks = [], []
        for pick, runs in zip(picks, head.locate(picks), strict=True):
            is_list = bool(lists) and is_scalar(pick) and head.names[runs[0].start] in lists
            list_picks += [pick.name] * is_list
            in_row = [range(run.start + head.hidden, run.stop + head.hidden) for run in runs]
            markers = self.options.missing_values
            makers.append(PickedColumn(pick, in_row, head.punctuation.width, markers, is_list))
        return makers, schema_for(tuple(picks), tuple(list_picks))

    def _row_texts(self, keep_gaps: bool) -> csv_text.RowTexts:
        return csv_text.RowTexts(self.source, self._head.punctuation, keep_gaps)

    def _texts(self, rows: csv_text.RowTexts, start: SeekPoint, size: int) -> Iterator[Array]:
        if self._head.width:
            with csv_text.open_text(self.source, self.options.encoding, start.offset) as stream:
                yield from rows.read(stream, size)

    def _read(
        self, convert: _Convert, schema: pa.Schema, start: SeekPoint, keep_gaps: bool
    ) -> Iterator[Block]:
        blocks = self._table_blocks(convert, schema, start, self._row_texts(keep_gaps))
        if self.options.per_file:
            yield as_one_row(blocks, schema, self.source.url)
        else:
            yield from blocks

    def _table_blocks(
        self, convert: _Convert, schema: pa.Schema, start: SeekPoint, rows: csv_text.RowTexts
    ) -> Iterator[Block]:
        def parse(text: Array, quoted_bytes: int = 0) -> tuple[Array, Grid, _Columns]:
            grid = split(text, rows.punctuation, quoted_bytes)
            return text[grid.used_bytes :], grid, convert(grid) if len(grid.lines) else ((), (), {})

        start = self._head.start if start == START else start
        threads = self.threads if self.source.size > _SAMPLE_BYTES else 1
        texts = self._texts(rows, start, max(wide_step_bytes(len(schema)), BLOCK_BYTES))
        line = start.extra + 1
        for rest, grid, (arrays, bad_cells, filled) in map_ahead(parse, texts, threads):
            while True:
                if len(lines := grid.lines + line):
                    batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
                    yield Block(batch, self._bad_rows(grid, bad_cells, lines), lines, filled)
                line += grid.used_lines
                if not len(rest):
                    break
                rest, grid, (arrays, bad_cells, filled) = parse(rest, grid.quoted_bytes)
        if rows.empty_rows:
            yield Block(no_rows(schema), empty_rows=rows.empty_rows)

    def _bad_rows(self, grid: Grid, bad_cells: Sequence[BadCell], lines: Array) -> list[BadRow]:
        head, bad_rows = self._head, []
        for row, problem, text in grid.malformed:
            cause, remedy = head.advisor.on_row(problem, text, int(lines[row]))
            bad_rows.append(BadRow(row, "", text.decode(errors="replace"), cause, remedy))
        unsplit = {bad_row.row for bad_row in bad_rows}
        for kind, row, position, text, cause, remedy in bad_cells:
            if row in unsplit:
                continue
            position -= head.hidden
            if kind == "gap":
                remedy = head.advisor.on_gap(position, int(lines[row])) or remedy
            elif kind == "number":
                remedy = head.advisor.on_number(text, position, int(lines[row])) or remedy
            name = head.names[position] or str(position)
            bad_rows.append(BadRow(row, name, text.decode(errors="replace"), cause, remedy))
        return sorted(bad_rows, key=lambda bad_row: bad_row.row)

    def survey(self, step: int) -> Survey:
        head, rows = self._head, self._row_texts(self._keeps_gaps(None))
        if self.options.per_file or not head.width:
            return Survey(int(self.options.per_file))
        if self.splittable and not self.source.compressed:
            return csv_text.survey(rows, head.start, step, self.threads)
        texts = self._texts(rows, head.start, BLOCK_BYTES)
        return Survey(csv_text.count(texts, head.punctuation).rows)

    def estimate_rows(self) -> int:
        head, size = self._head, self.source.size
        if size <= _SAMPLE_BYTES or self.options.per_file:
            return self.survey(size).rows
        sample = b""
        with (
            suppress(DataError),  # damage is left for reading to report
            csv_text.open_text(self.source, self.options.encoding, head.start.offset) as text,
        ):
            sample = text.read(_SAMPLE_BYTES)
        delimiter = head.punctuation.delimiter
        rows: float = max(sample.count(b"\n"), sample.count(b"\r") * head.punctuation.cr_ends_lines)
        if rows < 16:  # with rows this long, cells measure them better
            cells = rows + sample.count(delimiter) if delimiter else len(sample.split())
            rows = cells / head.punctuation.width
        rest = self.source.estimate_unpacked_size() - head.start.offset
        return max(round(rows * rest / max(len(sample), 1)), 1)


FORMAT = Format(
    CsvReader, CsvOptions, write, CsvWriteOptions, text_cells=True, per_file=attrgetter("per_file")
)
