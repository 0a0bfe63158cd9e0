"""A batch of a source's rows, which remembers the file, number and line of each."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt import columns
from tensorfmt.columns import Array, text_array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.pipeline.planning.inputs import InputFile


class Origin(NamedTuple):
    input: InputFile
    first: int  # the row's number in its file, from 0
    rows: int
    lines: Array | None


@dataclass(frozen=True)
class SourceRows:
    """Rows of one source, in order, and where they came from."""

    batch: pa.RecordBatch
    bad_rows: Sequence[BadRow]
    origins: Sequence[Origin]
    filled: Sequence[tuple[str, Array]]  # a field, and the rows of gaps in it
    taken: Array | None = None  # which of the origins' rows these are, if not all
    frames: Array | None = None  # the number of each among the samples of its row
    empty_rows: int = 0  # rows of nothing but gaps, which the reader left out

    def __len__(self) -> int:
        return len(self.batch)

    def part(self, start: int, end: int) -> "SourceRows":
        if (start, end) == (0, len(self)):
            return self
        origins, passed = [], 0
        for entry, first, rows, lines in self.origins:
            low, high = max(start - passed, 0), min(end - passed, rows)
            if low < high:
                kept = None if lines is None else lines[low:high]
                origins.append(Origin(entry, first + low, high - low, kept))
            passed += rows
        bad_rows = [f._replace(row=f.row - start) for f in self.bad_rows if start <= f.row < end]
        filled = [(name, at[(at >= start) & (at < end)] - start) for name, at in self.filled]
        return SourceRows(self.batch.slice(start, end - start), bad_rows, origins, filled)

    def filter(self, is_kept: Array) -> "SourceRows":
        rows, places = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
        bad_rows = [b._replace(row=int(places[b.row])) for b in self.bad_rows if is_kept[b.row]]
        filled = [(name, places[at[is_kept[at]]]) for name, at in self.filled]
        batch = self.batch.take(columns.from_numpy(rows))
        return SourceRows(batch, bad_rows, self.origins, filled, rows)

    def of_frames(self, rows: Array, frames: Array) -> "SourceRows":
        """Says where frames came from, and holds no values."""
        taken = rows if self.taken is None else self.taken[rows]
        batch = pa.record_batch({"": pa.nulls(len(rows))})
        return SourceRows(batch, (), self.origins, (), taken, frames)

    def locate(self, row: int) -> tuple[InputFile, int, int | None]:
        """A row's file, its number there from 0, and its line."""
        row = row if self.taken is None else int(self.taken[row])
        for origin in self.origins:
            if row < origin.rows:
                break
            row -= origin.rows
        return (
            origin.input,
            origin.first + row,
            None if origin.lines is None else int(origin.lines[row]),
        )

    def by_file(self, value: Callable[[InputFile], int]) -> Array:
        """For each row, a 64-bit number that depends on its file."""
        return self._for_each_row(np.array([value(o.input) for o in self.origins], np.uint64))

    def text_by_file(self, text: Callable[[InputFile], str]) -> pa.Array:
        texts = text_array([text(origin.input) for origin in self.origins])
        return texts.take(columns.from_numpy(self._for_each_row(np.arange(len(texts)))))

    def name_hashes(self, seed: int = 0) -> Array:
        return self.by_file(lambda entry: xxhash.xxh3_64_intdigest(os.fsencode(entry.name), seed))

    def row_numbers(self) -> Array:
        """Each row's number in its file. A frame's own number is in the high bits."""
        numbers = np.concatenate([np.arange(o.first, o.first + o.rows) for o in self.origins])
        numbers = numbers if self.taken is None else numbers[self.taken]
        return numbers if self.frames is None else numbers | self.frames << 32

    def _for_each_row(self, values: Array) -> Array:
        repeated = np.repeat(values, [origin.rows for origin in self.origins])
        return repeated if self.taken is None else repeated[self.taken]


def join(parts: Sequence[SourceRows]) -> SourceRows:
    if len(parts) == 1:
        return parts[0]
    bad_rows: list[BadRow] = []
    filled, passed = [], 0
    for part in parts:
        bad_rows += [bad_row._replace(row=bad_row.row + passed) for bad_row in part.bad_rows]
        filled += [(name, at + passed) for name, at in part.filled]
        passed += len(part)
    origins = [origin for part in parts for origin in part.origins]
    return SourceRows(pa.concat_batches([part.batch for part in parts]), bad_rows, origins, filled)
