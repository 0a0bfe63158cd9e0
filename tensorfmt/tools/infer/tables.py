"""Reads a text table to its end, to find its columns and how its quotes are meant."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.errors import DataError
from tensorfmt.formats.base import Pick, good_batches
from tensorfmt.formats.csv.options import WHITESPACE_NAME
from tensorfmt.formats.sourcing.opening import NamedFile, SourceReader
from tensorfmt.formats.sourcing.row_index import is_row_index
from tensorfmt.formats.sourcing.sources import SourceFiles
from tensorfmt.parallel import cores
from tensorfmt.tools.infer.cells import CellTally, judge
from tensorfmt.tools.infer.draft import Key, guess, values_of
from tensorfmt.tools.infer.findings import Column, Kind, Table
from tensorfmt.tools.infer.labels import require_no_label

_TOTAL = re.compile(r"(grand )?totals?:?", re.I)
_ONE_LAYOUT = "Name only files of one layout, with a glob"
_PLAIN = guess("quote", "", "some quotes do not enclose a cell, so all are read as plain text")
_MULTILINE = guess("multiline", True, "some quoted cells hold line breaks")


class _Cells:
    """The files' cells as text, matched to the first file's columns by name."""

    def __init__(self, files: Sequence[NamedFile], options: Mapping[str, Any]) -> None:
        as_rows = {"per_file": False, "keep_trailing_gaps": False, "lists": None}
        self._source = SourceFiles(files, "csv", {**options, **as_rows}, cores())
        self.first = next((r for r in self.readers() if r.column_names()), next(self.readers()))
        self.names = list(self.first.column_names())

    def readers(self) -> Iterator[SourceReader]:
        return self._source.readers(self._source.opener)

    def of(self, reader: SourceReader, position: int | None = None) -> Iterator[pa.Array]:
        """Of one column, or of all, row after row."""
        names, url = list(reader.column_names()), reader.source.url
        wanted = range(len(self.names)) if position is None else range(position, position + 1)
        if names and len(names) != len(self.names) and not reader.options.header:
            cause = (
                f"it has {len(names)} columns, but {self.first.source.url} has {len(self.names)}"
            )
            raise DataError(cause, path=url, remedy=_ONE_LAYOUT)
        if lacking := names and set(self.names).difference(names):
            cause = f"it lacks the column {min(lacking)!r} of {self.first.source.url}"
            raise DataError(cause, path=url, remedy=_ONE_LAYOUT)
        chosen = (wanted,) if names == self.names else tuple(self.names[n] for n in wanted)
        for batch in good_batches(reader.pick([Pick("cells", chosen, "string", "")]), url):
            yield (
                columns.cells(batch[0]) if pa.types.is_fixed_size_list(batch[0].type) else batch[0]
            )

    def column(self, position: int | None = None) -> Iterator[pa.Array]:
        return (cells for reader in self.readers() for cells in self.of(reader, position))


def read_table(
    files: Sequence[NamedFile], keys: list[Key], stated: Collection[str], text: Collection[str]
) -> Table:
    """Adds to ``keys`` what the quotes turn out to need, unless the user ``stated`` that."""
    try:
        return _table(_Cells(files, values_of(keys)), text)
    except DataError as failure:
        if 'quote = ""' not in failure.remedy or "quote" in stated or "multiline" in stated:
            raise
        keys.append(_meaning_of_quotes(files, keys, failure))
    return _table(_Cells(files, values_of(keys)), text)


def _meaning_of_quotes(files: Sequence[NamedFile], keys: list[Key], failure: DataError) -> Key:
    """Two stray quotes read as one cell of several lines would swallow the rows between them."""
    options = values_of(keys)

    def count(option: Key, pattern: str) -> int | None:
        """How many cells match. None if the files cannot be read this way."""
        try:
            cells = _Cells(files, options | {option.name: option.value})
            found = sum(pc.match_substring_regex(c, pattern).true_count for c in cells.column())
            return found + sum(name.startswith('"') for name in cells.names) * (option is _PLAIN)
        except DataError:
            return None

    enclosed = count(_PLAIN, r'^"[^"]*"$')
    is_tabbed = options.get("delimiter") == "\t"
    if enclosed is not None and is_tabbed:
        return _PLAIN
    # A cell that has swallowed rows holds whole lines with all their delimiters.
    width = len(_Cells(files, options | {"multiline": True}).names)
    mark = "".join(f"\\x{{{ord(c):x}}}" for c in options.get("delimiter", ",")[:1])
    row = rf"(?:[^\n]*{mark}){{{min(width - 1, 100)}}}[^\n]*"
    swallowed = count(_MULTILINE, rf"{mark}\s*[-\d.]+\r?\n{row}\n" if width > 1 else "$^")
    if enclosed is None and swallowed == 0:
        return _MULTILINE
    if enclosed == 0 and swallowed is None:
        return _PLAIN
    raise failure


def _table(cells: _Cells, text: Collection[str]) -> Table:
    url, options = cells.first.source.url, cells.first.options
    tally, file_rows, extra = CellTally(max(len(cells.names), 1)), set(), dict[str, str]()
    for reader in cells.readers():
        before = tally.rows + tally.empty_rows
        last = ""
        for block in cells.of(reader):
            tally.add(block, skip_empty_rows=True)
            last = block[-tally.width].as_py() if len(block) else last
        if _TOTAL.fullmatch(last) and tally.numbers.any() and not {cells.names[0], "0"} & {*text}:
            raise _total_row(last, cells.names[0], reader)
        file_rows.add(tally.rows + tally.empty_rows - before)
        if reader.column_names() != cells.names:
            extra |= dict.fromkeys(set(reader.column_names()) - set(cells.names), reader.source.url)
    if not tally.rows:
        raise DataError("it holds no rows", path=url, remedy="Name a table with data in it")
    is_named, found = bool(options.header or options.names), []
    for position, name in enumerate(cells.names):
        found.append(column := Column(name, position, partial(cells.column, position)))
        if is_named and is_row_index(name, position) and cells.names[1:]:
            column.leave_out("it is the row index that pandas or R wrote")
        else:
            judge(column, tally, position, url, name in text or str(position) in text)
    found += folder_keys(cells.readers, text)
    for name, path in sorted(extra.items()):
        require_no_label(name, url)
        reason = f"{path} has it, but the first file does not"
        found.append(Column(name, None, tuple, Kind.LEFT_OUT, reason))
    if cells.first.details().get("row_names"):
        reason = "it only names the rows; `read={'row_names': 'NAME'}` keeps it"
        found.append(Column("row.names", None, tuple, Kind.LEFT_OUT, reason))
    rows_in_each = file_rows.pop() if len(file_rows) == 1 else None
    return Table(found, tally.rows, True, is_named, tally.empty_rows, rows_in_each)


def _total_row(word: str, column: str, reader: SourceReader) -> DataError:
    delimiter = reader.options.delimiter_for(reader.source.url)
    read = {"comment": word + delimiter.replace(WHITESPACE_NAME, " ").replace("\t", r"\t")}
    return DataError(
        f"its last row starts with {word!r}, and so may be no sample",
        path=reader.source.url,
        remedy=f"Pass `read={read}` to leave it out, or `text={[column]}` to keep it",
    )


def folder_keys(
    readers: Callable[[], Iterable[SourceReader]], text: Collection[str]
) -> list[Column]:
    """The columns that ``key=value`` folders add."""

    def values(name: str) -> Iterator[pa.Array]:
        pick = Pick("key", (name,), "string", "")
        return (block.batch[0] for reader in readers() for block in reader.pick([pick]))

    first, found = next(reader for reader in readers() if reader.column_names()), []
    for name in first.added.names:
        found.append(column := Column(name, None, partial(values, name)))
        tally = CellTally(1)
        for cells in column.read():
            tally.add(cells)
        judge(column, tally, 0, first.source.url, name in text)
    return found
