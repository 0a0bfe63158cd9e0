"""Steps that learn a few numbers for each column, from its finite values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError, UsageError
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.jit import kernel
from tensorfmt.spec.transforms.numbers import Arithmetic, as_float64
from tensorfmt.spec.transforms.step import Context, FittedStep


def _table(**arrays: Array) -> pa.Table:
    return pa.table({name: columns.from_numpy(array) for name, array in arrays.items()})


def _arrays(table: pa.Table) -> list[Array]:
    return [columns.to_numpy(column.combine_chunks()) for column in table.columns]


class _Rescale(Arithmetic, FittedStep):
    """``(value - origin) / spread``, where ``load`` gives those two for each column."""

    def _present_values(self, column: pa.Array) -> Array:
        return read_only(as_float64(self, Nesting(column.drop_null())))

    def finish(self, observed: pa.Table) -> pa.Table:
        if not all(np.isfinite(array).all() for array in self.load(observed)):
            cause = f"the values are too large for {self.key()} to sum in float64"
            raise DataError(cause, remedy="Put a `scale` or `clip` step before it")
        return observed

    def compute(self, values: Array, out: Array, context: Context) -> None:
        origin, spread = context.fitted
        if len(origin) != values.shape[1]:
            cause = f"{self.key()} was fitted on {len(origin)} columns, not {values.shape[1]}"
            raise UsageError(cause, remedy="Choose the same columns, or fit afresh")
        np.subtract(values, origin, out=out)
        out /= spread


class Standardize(_Rescale):
    def observe(self, column: pa.Array) -> pa.Table:
        values = self._present_values(column)
        count, mean, squares = np.zeros((3, values.shape[1]))
        _moments(values, count, mean, squares)
        return _table(count=count, mean=mean, squared_deviations=squares)

    def merge(self, observed: Sequence[pa.Table]) -> pa.Table:
        count, mean, squares = _arrays(observed[0])
        with np.errstate(all="ignore"):
            for more_count, more_mean, more_squares in map(_arrays, observed[1:]):
                share = more_count / np.maximum(count + more_count, 1)
                step = more_mean - mean
                squares = squares + more_squares + step * share * count * step
                count, mean = count + more_count, mean + step * share
        return _table(count=count, mean=mean, squared_deviations=squares)

    def load(self, state: pa.Table) -> tuple[Array, Array]:
        count, mean, squares = _arrays(state)
        return mean, np.where(squares == 0, 1.0, np.sqrt(squares / np.maximum(count, 1)))


class MinMax(_Rescale):
    def observe(self, column: pa.Array) -> pa.Table:
        values = self._present_values(column)
        low, high = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
        _extremes(values, low, high)
        return _table(min=low + 0.0, max=high + 0.0)  # adding zero turns -0.0 into 0.0

    def merge(self, observed: Sequence[pa.Table]) -> pa.Table:
        lows, highs = zip(*map(_arrays, observed), strict=True)
        return _table(min=np.min(lows, axis=0), max=np.max(highs, axis=0))

    def load(self, state: pa.Table) -> tuple[Array, Array]:
        low, high = _arrays(state)
        with np.errstate(all="ignore"):
            return np.where(low <= high, low, 0.0), np.where(low < high, high - low, 1.0)


@kernel
def _moments(values: Array, count: Array, mean: Array, squares: Array) -> None:
    """Sums strictly in row order, and around the first value, so a constant has no spread."""
    first = np.zeros(len(mean))
    for row in values:
        for j in range(len(row)):
            finite = np.isfinite(row[j])
            first[j] = row[j] if finite and count[j] == 0 else first[j]
            count[j] += 1.0 if finite else 0.0
            mean[j] += row[j] - first[j] if finite else 0.0
    for j in range(len(mean)):
        mean[j] = first[j] + mean[j] / max(count[j], 1.0)
    for row in values:
        for j in range(len(row)):
            deviation = row[j] - mean[j]
            squares[j] += deviation * deviation if np.isfinite(row[j]) else 0.0


@kernel
def _extremes(values: Array, low: Array, high: Array) -> None:
    for row in values:
        for j in range(len(row)):
            low[j] = row[j] if -np.inf < row[j] < low[j] else low[j]
            high[j] = row[j] if high[j] < row[j] < np.inf else high[j]
