"""Cuts series into frames, once all other steps are done. Builds and serving share this.

A series is either one row's list (or one file's tensor), or consecutive rows of a table.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.shaping import with_shape
from tensorfmt.errors import UsageError
from tensorfmt.kernels.stretches import starts_of
from tensorfmt.spec.field_plan import FieldPlan, blamed_on

_BYTES_AT_ONCE = 8 << 20  # frames overlap, and so can be many times the size of their series

Columns = Mapping[str, pa.Array]


class Cut(NamedTuple):
    columns: Columns
    rows: Array  # the row that gives each frame its other fields
    numbers: Array  # tell apart the frames of one row


class Framer:
    """Takes the rows of one run of files in order, a batch at a time."""

    def __init__(self, plans: Sequence[FieldPlan], no_rows: Columns) -> None:
        self._plans = {plan.name: plan for plan in plans if plan.frames}
        kinds = {
            (plan.frames, bool(plan.per_file) or pa.types.is_list(no_rows[name].type))
            for name, plan in self._plans.items()
        }
        if len(kinds) > 1:
            cause = "fields differ in their `frames`, or in whether a row holds a whole series"
            raise UsageError(cause, place="fields", remedy="Cut all of them alike")
        ((frames, self.within_rows),) = kinds
        assert frames
        self._frames = frames
        # The last rows so far, which the next batch's frames may begin with.
        self._tail = {name: no_rows[name] for name in self._plans}
        self._next: tuple[list[int], int] = ([], 0)  # the row that would go on, and its position
        self.rows_in_no_frame = 0
        none = np.zeros(0, np.int64)
        steps = {name: self._series(no_rows[name])[1] for name in self._plans}
        self.no_rows = self._cut(no_rows, none, {name: (s, none) for name, s in steps.items()})

    def _series(self, column: pa.Array) -> tuple[Array, pa.Array]:
        """The offsets of each row's steps, and the steps."""
        if not self.within_rows:
            return np.arange(len(column) + 1), column
        if pa.types.is_list(column.type):
            return columns.unnest(column)
        if not (layout := columns.fixed_layout(column.type)) or not layout[1]:
            raise self._frames.misfit(column, "a list or a tensor", "Check the source's `shape`")
        length, *rest = layout[1]
        steps = columns.to_numpy(column).reshape(len(column) * length, *rest)
        return np.arange(len(column) + 1) * length, columns.from_numpy(steps)

    def bad_rows(self, values: Columns) -> list[BadRow]:
        """Rows whose own series give no frame, or differ in length."""
        found, lengths = [], None
        for name in self._plans if self.within_rows else ():
            own = np.diff(self._series(values[name])[0])
            lengths = own if lengths is None else lengths
            for row in np.flatnonzero((own < self._frames.length) | (own != lengths)).tolist():
                other = "a frame" if own[row] == lengths[row] else "another field's"
                needed = self._frames.length if own[row] == lengths[row] else lengths[row]
                cause = f"the series has {own[row]:,} steps, and {other} has {needed:,}"
                found.append(BadRow(row, name, "", cause, "Correct the series, or `frames`"))
        return found

    def cut(self, values: Columns, rows: Array, series: Array, numbers: Array) -> Iterator[Cut]:
        """The frames of these ``rows``.

        Across rows, a series goes on while ``series`` (one line of numbers for each row) stays the
        same and the rows' ``numbers`` count up by one.
        """
        if not len(rows):
            return
        ends = self._within(values, rows) if self.within_rows else None
        owners, numbers, steps = ends or self._across(values, rows, series[rows], numbers[rows])
        step_bytes = sum(s.nbytes / max(len(s), 1) for s, _ in steps.values())
        at_once = int(_BYTES_AT_ONCE / max(step_bytes * self._frames.length, 1)) + 1
        for start in range(0, len(owners), at_once):
            part = slice(start, start + at_once)
            parts = {name: (column, lasts[part]) for name, (column, lasts) in steps.items()}
            yield Cut(self._cut(values, owners[part], parts), owners[part], numbers[part])

    def _within(
        self, values: Columns, rows: Array
    ) -> tuple[Array, Array, dict[str, tuple[pa.Array, Array]]]:
        length, stride = self._frames.length, self._frames.stride
        series = {name: self._series(values[name]) for name in self._plans}
        counts = (np.diff(next(iter(series.values()))[0])[rows] - length) // stride + 1
        owners = rows.repeat(counts)
        numbers = np.arange(len(owners)) - starts_of(counts)[:-1].repeat(counts)
        within = numbers * stride + length - 1
        steps = {name: (items, starts[owners] + within) for name, (starts, items) in series.items()}
        return owners, numbers, steps

    def _across(
        self, values: Columns, rows: Array, series: Array, numbers: Array
    ) -> tuple[Array, Array, dict[str, tuple[pa.Array, Array]]]:
        length, stride = self._frames.length, self._frames.stride
        expected, passed = self._next
        breaks = (series[1:] != series[:-1]).any(axis=1) | (np.diff(numbers) != 1)
        starts = np.append(0, np.flatnonzero(breaks) + 1)
        sizes = np.diff(starts, append=len(rows))
        starts[0] = -passed if expected == [*series[0].tolist(), int(numbers[0])] else 0
        positions = np.arange(len(rows)) - starts.repeat(sizes)
        self._next = [*series[-1].tolist(), int(numbers[-1]) + 1], int(positions[-1]) + 1
        lasts = np.flatnonzero((positions >= length - 1) & ((positions - length + 1) % stride == 0))
        newly_covered = np.where(positions[lasts] == length - 1, length, min(stride, length))
        self.rows_in_no_frame += len(rows) - int(newly_covered.sum())
        steps = {}
        for name, tail in self._tail.items():
            joined = pa.concat_arrays([tail, values[name].take(columns.from_numpy(rows))])
            steps[name] = joined, lasts + len(tail)
            self._tail[name] = joined[-length:]
        return rows[lasts], np.zeros_like(lasts), steps

    def _cut(
        self, values: Columns, rows: Array, steps: Mapping[str, tuple[pa.Array, Array]]
    ) -> Columns:
        cut = {}
        for name, column in values.items():
            if name not in steps:
                cut[name] = column.take(columns.from_numpy(rows))
                continue
            with blamed_on(name):
                cut[name] = self._frames.cut(*steps[name])
                if (shape := self._plans[name].settings.shape) is not None:
                    cut[name], _ = with_shape(cut[name], shape, name)
        return cut
