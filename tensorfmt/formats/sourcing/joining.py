"""Several files' rows end to end, under one schema."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from tensorfmt.errors import DataError
from tensorfmt.formats.base import Block, Reader, Rows, good_batches
from tensorfmt.formats.schema import describe
from tensorfmt.formats.sourcing.choosing import Choice, Chosen
from tensorfmt.formats.sourcing.opening import SourceReader


class DisagreementError(DataError):
    """Files whose columns differ."""


class Joined:
    """Compares the files' schemas before any row is read, so it calls ``rest`` twice."""

    def __init__(
        self, first: SourceReader, rest: Callable[[], Iterator[SourceReader]], choice: Choice
    ) -> None:
        if is_blank(first):  # and so are all others; there is no column to choose or to cast
            choice = choice._replace(names=None, cast=None)
        self.first, self._rest, self._choice = first, rest, choice
        self._first_chosen = Chosen(first, choice, first.schema.names)
        self._firsts: list[int] = []  # for each file that has been begun, the rows before it
        self._urls: list[str] = []
        self.empty_rows = 0  # those of nothing but gaps, which readers have left out so far
        self._counts, schema = [], None
        for chosen in self._files():
            own = chosen.schema
            schema = own if schema is None else _agreed(schema, own, first, chosen.reader)
            self._counts.append(chosen.reader.known_rows())
        count = None if None in self._counts else sum(filter(None, self._counts))
        self.rows = Rows(schema, self._batches(schema), count)

    def locate(self, row: int) -> tuple[str, int]:
        """The file of a row that has been read, and its number there."""
        file = bisect_right(self._firsts, row) - 1
        return self._urls[file], row - self._firsts[file]

    def _counted(self, block: Block) -> Block:
        self.empty_rows += block.empty_rows
        return block

    def _files(self) -> Iterator[Chosen]:
        order = self.first.schema.names
        yield self._first_chosen
        for reader in self._rest():
            if not is_blank(reader):
                yield Chosen(reader, self._choice, order)

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        total = 0
        for chosen, stated in zip(self._files(), self._counts, strict=True):
            url, rows = chosen.reader.source.url, 0
            self._firsts.append(total)
            self._urls.append(url)
            for batch in good_batches(map(self._counted, chosen.blocks()), url):
                rows += len(batch)
                if not len(schema) or batch.schema.equals(schema, check_metadata=True):
                    yield batch
                else:
                    yield pa.RecordBatch.from_arrays(batch.columns, schema=schema)
            if stated not in (None, rows):
                cause = f"the file states {stated} rows but holds {rows}"
                raise DataError(cause, path=url, remedy="Copy the file again")
            total += rows


def is_blank(reader: SourceReader) -> bool:
    """Where columns follow from the rows, a file of no rows has none, and agrees with any other."""
    return not len(reader.own_schema) and not reader.survey(reader.source.size + 1).rows


def _agreed(schema: pa.Schema, other: pa.Schema, first: Reader[Any], own: Reader[Any]) -> pa.Schema:
    """The schema that holds both files' rows: a column is nullable if it is in either."""
    if schema.equals(other):
        return schema
    for ours, theirs in zip_longest(schema, other):
        same_name = ours and theirs and ours.name == theirs.name
        if not (same_name and ours.type == theirs.type):
            here, there = (
                "no more columns" if f is None else f"{f.name!r} of {describe(f.type)}"
                for f in (theirs, ours)
            )
            agree = f"`cast={{{ours.name!r}: ...}}`" if same_name else "`columns=[...]`"
            raise DisagreementError(
                f"it has {here} where {first.source.url} has {there}",
                path=own.source.url,
                remedy=own.disagreement or f"Convert the files apart, or make them agree: {agree}",
            )
    pairs = zip(schema, other, strict=True)
    return pa.schema(ours.with_nullable(ours.nullable or theirs.nullable) for ours, theirs in pairs)
