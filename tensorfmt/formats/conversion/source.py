"""What one conversion reads: files that must stay as they are meanwhile, or data in memory."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns.bad_rows import BadRowError, bad_row_error
from tensorfmt.errors import DataError, Error, UsageError
from tensorfmt.formats.base import Rows
from tensorfmt.formats.conversion import advice
from tensorfmt.formats.sourcing import memory
from tensorfmt.formats.sourcing.choosing import Choice
from tensorfmt.formats.sourcing.joining import Joined
from tensorfmt.formats.sourcing.remedies import as_read_options, without_spec
from tensorfmt.formats.sourcing.sources import SourceFiles, Sources, named_files


class ConvertSource:
    def __init__(self, src: Any, name: str = "") -> None:
        """``name`` is that of an opened input, below its source's root."""
        self._name = name
        self.count = 0  # the rows that have been read
        self.notes: list[str] = []
        self._joined: Joined | None = None
        self._reading_failed = False
        # Whoever opens an input also makes sure that it is whole and stays the same.
        self._input = src if isinstance(src, storage.Input) else None
        self._data, locations = _data_or_locations(src)
        named = [] if locations is None else named_files(locations)
        self.files = storage.require_closed([file for file, _ in named])
        self._named = [(file, name) for file, (_, name) in zip(self.files, named, strict=True)]

    @without_spec()
    def rows(
        self,
        format: str | None,
        read: Mapping[str, Any] | None,
        choice: Choice,
        suffix: str,
        threads: int,
    ) -> Rows:
        assert choice.target
        if self.files or self._input:
            named = [(self._input.file, self._name)] if self._input else self._named
            files = SourceFiles(named, format, read, threads, ("source_format", "read"))
            self._joined = joined = files.joined(choice, self._input)
        elif format or read:
            cause = "data in memory has no format and no options for reading"
            raise UsageError(cause, remedy="Leave `source_format` and `read` out")
        else:
            reader = memory.reader_of(self._data, choice.keeps_types)
            self._joined = joined = Joined(reader, lambda: iter(()), choice)
        rows = joined.rows._replace(batches=self._watched(joined, choice))
        return choice.target.prepare(rows, storage.without_compression(suffix))

    def _watched(self, joined: Joined, choice: Choice) -> Iterator[pa.RecordBatch]:
        """It ends only once the files are seen to be unchanged, and so before a target appears."""
        try:
            for batch in joined.rows.batches:
                if not self.count:
                    self.notes = advice.notes_on(batch, joined.first, choice)
                self.count += len(batch)
                yield batch
        except Error as failure:
            self._reading_failed = True
            failure.remedy = as_read_options(failure.remedy)
            raise
        self._require_unchanged()
        if joined.empty_rows:
            self.notes.append(f"rows of only empty cells are left out: {joined.empty_rows:,}")

    def _require_unchanged(self) -> None:
        if file := storage.first_changed(self.files):
            remedy = "Convert it again once it is complete"
            raise DataError("the file changed while it was read", path=file.url, remedy=remedy)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Says a writer's refusal in the source's terms, since the target will never exist."""
        try:
            yield
        except DataError as failure:
            self._require_unchanged()  # which would be the true cause
            if self._reading_failed or self._joined is None:
                raise
            if isinstance(failure, BadRowError) and failure.bad_row.row < self.count:
                url, row = self._joined.locate(failure.bad_row.row)
                raise bad_row_error(failure.bad_row, url, row, None) from None
            failure.remedy = advice.on_refusal(failure, self._joined.rows.schema)
            raise


def _data_or_locations(src: Any) -> tuple[Any, Sources | None]:
    """One of the two. An iterable is told by its first item."""
    if memory.is_location(src):
        return None, src
    if memory.is_one_part(src) or not isinstance(src, Iterable):
        return src, None
    items = iter(src)
    for first in items:
        whole = chain([first], items)
        return (None, whole) if memory.is_location(first) else (whole, None)
    return None, []
