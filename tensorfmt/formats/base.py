"""What a format provides: a reader from a file to Arrow batches, and a writer back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns.bad_rows import bad_row_error
from tensorfmt.errors import DataError
from tensorfmt.formats.blocks import Block as Block
from tensorfmt.formats.blocks import Pick as Pick
from tensorfmt.formats.picks import Picker
from tensorfmt.settings import Settings

BLOCK_BYTES = 2 << 20  # readers work in blocks of about this size, which stay in the CPU's cache

OptionsT = TypeVar("OptionsT", bound=Settings)


class SeekPoint(NamedTuple):
    """A place where reading can start. Only ``row`` means anything outside the format."""

    row: int = 0  # how many rows lie before it
    offset: int = 0
    extra: int = 0  # such as a line number, or values to skip


START = SeekPoint()


class Survey(NamedTuple):
    rows: int
    seek_points: Sequence[SeekPoint] = (START,)  # rising, from START


def survey_of(parts: Iterable[tuple[int, int, int]], step: int) -> Survey:
    """Seek points between a file's parts. Each part is given as its offset, rows and bytes."""
    seek_points, total, unmarked = [START], 0, 0
    for offset, rows, size in parts:
        if unmarked >= step and rows and total > seek_points[-1].row:
            seek_points.append(SeekPoint(total, offset))
            unmarked = 0
        total, unmarked = total + rows, unmarked + size
    return Survey(total, seek_points)


class Reader(ABC, Generic[OptionsT]):
    """One file. Making it is cheap, and it holds nothing open between calls."""

    # Whether `survey` gives seek points within a file that is not compressed.
    splittable: bool = False
    # The most that a file's values are expected to grow when they are stored unpacked.
    expansion: float = 1.0
    # The remedy for files that differ in their columns, where an option can make them agree.
    disagreement: str = ""

    def __init__(self, source: storage.Input, options: OptionsT, threads: int = 1) -> None:
        self.source, self.options, self.threads = source, options, threads
        self.name = source.url.rpartition("/")[2]  # an opener makes it the path below the root

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """In the types of ``tensorfmt.columns``, and never guessed from some of the rows."""

    @abstractmethod
    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        """The rows from ``start`` on. Damage raises a ``DataError``; it is never an end."""

    @property
    def stated_dtype(self) -> str | None:
        """The dtype that the options give to all of a text table's cells.

        With one, ``schema`` is a single tensor of them, while picks still choose among the cells.
        """
        return None

    @property
    def stored_schema(self) -> pa.Schema:
        """Where a file holds other Arrow types than those of ``schema``, those."""
        return self.schema

    def stored_blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        """The rows in the types of ``stored_schema``."""
        return self.blocks(start)

    def options_for(self, picks: Sequence[Pick]) -> OptionsT:
        """The options, after filling in those whose default depends on the picks."""
        return self.options

    def column_names(self) -> Sequence[str]:
        """The names that picks choose from."""
        return list(self.schema.names)

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        """Like ``blocks``, with one column for each pick. Text tables parse only those."""
        return map(Picker(self.stored_schema, picks, self.source.url), self.stored_blocks(start))

    def picked_schema(self, picks: Sequence[Pick]) -> pa.Schema:
        return Picker(self.stored_schema, picks, self.source.url).schema

    def known_rows(self) -> int | None:
        """The row count, where the file states it."""
        return None

    def estimate_rows(self) -> int:
        """A rough row count that follows from the content alone. Worth making cheap."""
        rows = self.known_rows()
        return self.survey(self.source.size).rows if rows is None else rows

    def survey(self, step: int) -> Survey:
        """The exact row count, bad rows included, and seek points ``step`` bytes apart."""
        rows = self.known_rows()
        return Survey(sum(len(block.batch) for block in self.blocks()) if rows is None else rows)

    def details(self) -> dict[str, Any]:
        """What ``inspect`` shows beside the schema and the row count, as plain JSON."""
        return {}

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All rows, stopping with an error at the first bad one."""
        return good_batches(self.blocks(), self.source.url)


def good_batches(blocks: Iterable[Block], url: str) -> Iterator[pa.RecordBatch]:
    """The batches of a file's blocks, stopping with an error at the first bad row."""
    rows = 0
    for block in blocks:
        if block.bad_rows:
            bad_row = min(block.bad_rows)
            line = None if block.lines is None else int(block.lines[bad_row.row])
            raise bad_row_error(bad_row, url, rows + bad_row.row, line)
        rows += len(block.batch)
        yield block.batch


class NoFeaturesError(DataError):
    """No record of a file names a column, so its content tells no schema."""


class Rows(NamedTuple):
    """What a writer is given. ``batches`` can be walked once."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    count: int | None = None  # type: ignore[assignment]  # where it is known in advance


class Target:
    """Where a writer writes. Its files appear together, once the writer has returned.

    If ``url`` ends in a suffix such as ``.gz``, what is written to ``sink`` is stored compressed,
    unless it is ``packed`` already.
    """

    def __init__(self, url: str, files: ExitStack, overwrite: bool, packed: bool = False) -> None:
        self.url, self._files, self._overwrite = url, files, overwrite
        self.stored: list[storage.Sink] = []  # every file, the main one first
        self.sink = self.beside(url)
        if storage.compression_suffix(url) and not packed:
            self.sink = files.enter_context(storage.compressing(self.sink))

    def beside(self, url: str) -> storage.Sink:
        """A companion file, such as an index. It appears just before the main one."""
        sink = self._files.enter_context(storage.create(url, overwrite=self._overwrite))
        self.stored.append(sink)
        return sink

    def without(self, url: str) -> None:
        """A companion that the new file lacks: one left from an earlier file must go."""
        if self._overwrite:
            self._files.push(lambda failure, *_: None if failure else storage.remove(url))
        else:
            storage.refuse_existing(url, False)


def _never(options: Any) -> bool:
    return False


def _unchanged(rows: Rows, suffix: str) -> Rows:
    return rows


@dataclass(frozen=True)
class Format:
    """A reader, a writer, and all that shared code needs to know about them."""

    reader: type[Reader[Any]]
    read_options: type[Settings] = Settings
    # Refuses a schema that it cannot hold before it writes, and never changes a value.
    writer: Callable[[Target, Rows, Any], None] | None = None
    write_options: type[Settings] = Settings

    # How files are named; the first is written. The registry lists these two for its own formats.
    suffixes: tuple[str, ...] = ()
    compressible: bool = False  # a file can be compressed as a whole, as in `a.csv.gz`

    # Cells are text with no stored type, and an empty one is a gap.
    text_cells: bool = False
    # Floats are stored as text with no dtype, and read as float64 unless one is stated.
    floats_are_text: bool = False
    # Files hold tensors, not a table. Among several sources, positions do not refer to it.
    tensors: bool = False
    # Whether, with these read options, each file is one row.
    per_file: Callable[[Any], bool] = _never
    # A file's types are cheap to read, so a build compares those of all files before it starts.
    typed_header: bool = False
    # Where columns follow from the rows: gives options under which all these files have the same.
    shared_options: Callable[[Any, Iterable[storage.Input]], Settings] | None = None

    # The writer takes every Arrow type, so it is given columns as their source stores them.
    any_type: bool = False
    # The writer joins columns into vectors or slots, where a row index would pass for data.
    joins_columns: bool = False
    # Brings rows into the form that the writer takes, given the name that its files end in.
    prepare: Callable[[Rows, str], Rows] = _unchanged

    # Change it when the same file comes to give other rows: builds then redo their work.
    revision: str = ""
