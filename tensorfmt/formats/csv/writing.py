"""Batches to CSV that reads back to the same values, and that a spreadsheet does not run."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns, limits, parallel
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow, bad_row_error
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.columns.rebatching import numbered, rebatched
from tensorfmt.errors import DataError, UsageError, excerpt
from tensorfmt.formats.base import BLOCK_BYTES, Rows, Target
from tensorfmt.formats.csv.joining import Part, join_lines
from tensorfmt.formats.csv.options import CsvWriteOptions
from tensorfmt.formats.text.numbers import count_numbers, parse_strings
from tensorfmt.formats.text.write import spell, to_strings

_MOST_CELLS = limits.MAX_LINE_BYTES // 32  # no number is longer, so such a row can be read
_ROWS_WORTH_A_CALL = 8192
_FORMULA_STARTS = np.isin(np.arange(256), list(b"=+-@\t\r"))

_Refusal = Callable[[int, str, str], DataError]  # the error for a cell, a cause and a remedy


def _no_numbers(texts: pa.Array) -> Array:
    parsed = parse_strings(texts, np.dtype(np.float64))
    return np.concatenate([parsed.bad, parsed.empty])


class _Lines:
    """Spells the rows of one schema."""

    def __init__(self, schema: pa.Schema, options: CsvWriteOptions, url: str) -> None:
        self._options, self._url = options, url
        self._delimiter = options.delimiter_for(url)
        self._schema = schema
        self._counts = [self._count_cells(field) for field in schema]
        self.width = sum(1 if count is None else count for count in self._counts)
        if not self.width or self.width > _MOST_CELLS or 0 in self._counts:
            cause = f"CSV holds 1 to {_MOST_CELLS:,} values a row, and some of every column"
            raise UsageError(cause, path=url, remedy="Choose a binary format")
        missing = options.missing
        if missing != missing.strip() or set(missing) & set(f'"\r\n{self._delimiter}'):
            cause = "`missing` holds a quote, a delimiter or a blank"
            raise UsageError(cause, path=url, remedy='Choose a word such as "NA"')
        if count_numbers([missing.encode()]):
            cause = "`missing` would be read as a number"
            raise UsageError(cause, path=url, remedy='Choose a word such as "NA"')

    def _count_cells(self, field: pa.Field) -> int | None:
        """How many numbered columns the field becomes; None if it is one cell."""
        nesting, place = Nesting(pa.nulls(0, field.type)), f"column {field.name}"
        layout = columns.fixed_layout(nesting.items.type)
        held = layout[0].kind != "c" if layout else pa.types.is_string(nesting.items.type)
        flat_list = pa.types.is_list(field.type) and field.type.value_type == nesting.items.type
        if not held or (nesting.levels and not flat_list):
            remedy = "Choose another format, such as arrow"
            cause = f"CSV cannot hold {field.type} values"
            raise UsageError(cause, path=self._url, place=place, remedy=remedy)
        if nesting.levels and not self._options.separator:
            cause = "a list needs a separator to go between its items"
            remedy = 'Set `separator`, such as " "'
            raise UsageError(cause, path=self._url, place=place, remedy=remedy)
        return nesting.width if nesting.shape else None

    def header(self) -> Array:
        names: list[str] = []
        for name, count in zip(self._schema.names, self._counts, strict=True):
            names += [name] if count is None else [f"{name}_{i}" for i in range(count)]
        for name, times in Counter(names).items():
            if times > 1 or name != name.strip():
                flaw = "would name several columns" if times > 1 else "has blanks around it"
                remedy = "Rename the column, or set `header = false`"
                raise UsageError(f"{excerpt(name)} {flaw}", path=self._url, remedy=remedy)

        def refusal(cell: int, cause: str, remedy: str) -> DataError:
            return DataError(cause, path=self._url, place="header", remedy=remedy)

        texts = self._harmless(columns.text_array(names), refusal)
        return join_lines([Part(texts, self.width)], 1, self.width, self._delimiter)

    def __call__(self, piece: tuple[int, pa.RecordBatch]) -> tuple[Array, set[int], set[int]]:
        """The lines, the columns that hold nulls, and those that hold the text for a null."""
        first, batch = piece
        only = batch.column(0)
        if batch.num_columns == 1 and columns.fixed_layout(only.type) and not only.null_count:
            ends = self._delimiter.encode() * (self.width - 1) + b"\n"  # nothing is left to join
            return spell(columns.to_numpy(only), ends).data, set(), set()
        parts, with_nulls, with_lookalikes = [], set(), set()
        for position, column in enumerate(batch.columns):
            field, count = self._schema.field(position), self._counts[position] or 1
            filler = self._options.missing
            if columns.fixed_layout(field.type):
                data, offsets = spell(columns.to_numpy(column), self._delimiter.encode())
                part = Part(columns.from_text_buffers(offsets[::count], data, pa.string()), 0)
                filler = (filler + self._delimiter) * (count if column.null_count else 0)
            else:
                part = Part(self._texts(column, count, first, field.name), count)
                if field.nullable and pc.any(pc.equal(part.texts, filler)).as_py():
                    with_lookalikes.add(position)
                if column.null_count:
                    with_nulls.add(position)
            if column.null_count:
                null = columns.from_numpy(nulls_of(column).repeat(part.cells or 1))
                part = part._replace(texts=pc.if_else(null, filler, part.texts))
            parts.append(part)
        lines = join_lines(parts, len(batch), self.width, self._delimiter)
        return lines, with_nulls, with_lookalikes

    def _texts(self, column: pa.Array, count: int, first: int, name: str) -> pa.Array:
        """The cells of a column of strings or lists, null where their row is."""

        def refusal(cell: int, cause: str, remedy: str) -> DataError:
            bad_row = BadRow(cell // count, name, "", cause, remedy)
            return bad_row_error(bad_row, self._url, first + bad_row.row, None)

        if column.null_count:  # taking rows leaves nothing under the null ones
            column = column.take(pa.array(np.arange(len(column)), mask=nulls_of(column)))
        nesting = Nesting(column)
        items, separator = nesting.items, self._options.separator
        if not nesting.levels:
            return self._harmless(items, refusal)
        numbers = not pa.types.is_string(items.type)
        items = to_strings(columns.to_numpy(items)) if numbers else items
        lost = pc.or_(pc.match_substring(items, separator), pc.equal(items, ""))
        if (index := pc.index(lost, True).as_py()) >= 0:
            raise refusal(
                int(nesting.rows(np.array([index]))[0]),
                f"the item {excerpt(items[index].as_py())} is empty or holds the separator",
                "Choose another `separator`, or another format",
            )
        texts = pc.binary_join(nesting.rebuild(items), separator)
        return texts if numbers else self._harmless(texts, refusal)

    def _harmless(self, texts: pa.Array, refusal: _Refusal) -> pa.Array:
        offsets, data = columns.text_buffers(texts)
        if self._options.formulas == "keep" or not len(data):
            return texts
        starts = offsets[:-1]
        found = np.flatnonzero(_FORMULA_STARTS.take(data.take(starts, mode="clip")))
        if len(found):
            found = found[offsets[found + 1] > starts[found]]
            found = found[_no_numbers(texts.take(found))]
        if not len(found):
            return texts
        if self._options.formulas == "refuse":
            index = int(found.min())
            raise refusal(
                index,
                f"a spreadsheet would run {excerpt(texts[index].as_py())} as a formula",
                'Set `formulas = "escape"` to put \' before such text, or "keep"',
            )
        escape = np.zeros(len(texts), bool)
        escape[found] = True
        return pc.if_else(escape, pc.binary_join_element_wise("'", texts, ""), texts)


def write(target: Target, rows: Rows, options: CsvWriteOptions) -> None:
    spell_rows = _Lines(rows.schema, options, target.url)
    if options.header:
        target.sink.write(spell_rows.header())
    with_nulls: set[int] = set()
    with_lookalikes: set[int] = set()
    # Batches that fit the cache, unless so many columns would then cost more in calls.
    size = min(max(BLOCK_BYTES // 4, 4 * _ROWS_WORTH_A_CALL * len(rows.schema)), 8 * BLOCK_BYTES)
    pieces = numbered(rebatched(rows.batches, size, copy=False))
    for lines, nulls, lookalikes in parallel.map_ahead(spell_rows, pieces, parallel.cores()):
        with_nulls |= nulls
        with_lookalikes |= lookalikes
        if both := with_nulls & with_lookalikes:
            raise DataError(
                f"nulls and the value {options.missing!r} would be written alike",
                path=target.url,
                place=f"column {rows.schema.names[min(both)]}",
                remedy='Set `missing` to a word that the column lacks, such as "NULL"',
            )
        target.sink.write(lines)
