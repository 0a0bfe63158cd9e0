"""Arithmetic on each value, in float64 and with the same bits on every CPU."""

import itertools
import math
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import FiniteFloat, model_validator

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.casts import cast
from tensorfmt.columns.nesting import Nesting
from tensorfmt.kernels.intrinsics import read_only
from tensorfmt.kernels.jit import kernel
from tensorfmt.spec.transforms.step import Context, Step


def as_float64(step: Step, nesting: Nesting) -> Array:
    """The items, with one column of the result for each column of a tensor."""
    layout = columns.fixed_layout(nesting.items.type)
    if layout is None or layout[0].kind == "c":
        raise step.misfit(nesting.column, "real numbers", "Check the order of the steps")
    values, _ = cast(columns.to_numpy(nesting.items), np.dtype(np.float64), rounding=True)
    return values.reshape(-1, max(nesting.width, 1))


class Arithmetic(Step):
    def compute(self, values: Array, out: Array, context: Context) -> None:
        raise NotImplementedError

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        values = as_float64(self, nesting)
        result = columns.empty(values.shape, np.float64)
        with np.errstate(all="ignore"):
            self.compute(values, result, context)
        if not (finite := np.isfinite(result)).all():
            cause = f"{self.key()} of {{}} is not a finite number"
            remedy = "Put a step such as { clip = { min = 0 } } before it, or correct the value"
            context.reject(column, np.isfinite(values) & ~finite, cause, remedy)
            # CPUs differ in the sign of the NaN that they make.
            result[np.isnan(result)] = np.nan
        return nesting.rebuild(columns.from_numpy(result.reshape(-1)))


class Scale(Arithmetic):
    """A list gives one number for each column of a tensor, or for each place on its last axis."""

    factor: FiniteFloat | tuple[FiniteFloat, ...] = 1
    divisor: FiniteFloat | tuple[FiniteFloat, ...] = 1
    offset: FiniteFloat | tuple[FiniteFloat, ...] = 0

    @property
    def lists(self) -> dict[str, tuple[float, ...]]:
        return {key: given for key, given in self if isinstance(given, tuple)}

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        for key, given in self.lists.items():
            nesting = Nesting(column)
            if len(given) not in (nesting.width, *nesting.shape[-1:]):
                needs = f"{len(given)} columns for its `{key}`"
                raise self.misfit(column, needs, "Give one number, or one for each column")
        return super().apply(column, context)

    def compute(self, values: Array, out: Array, context: Context) -> None:
        def spread(given: float | tuple[float, ...]) -> float | Array:
            return np.resize(given, values.shape[1]) if isinstance(given, tuple) else given

        np.multiply(values, spread(self.factor), out=out)
        if self.divisor != 1:
            out /= spread(self.divisor)
        if self.offset:
            out += spread(self.offset)

    def for_column(self, index: int, count: int) -> Step:
        own = {key: given[index] for key, given in self.lists.items() if len(given) == count}
        return self.model_copy(update=own)


class Clip(Arithmetic):
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if (self.min, self.max) == (None, None) or self._bounds[0] > self._bounds[1]:
            raise ValueError("no value can pass. Give a `min`, a `max` above it, or both")
        return self

    @property
    def _bounds(self) -> tuple[float, float]:
        return (
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    def compute(self, values: Array, out: Array, context: Context) -> None:
        _clip(read_only(values.reshape(-1)), *self._bounds, out.reshape(-1))


class Log1p(Arithmetic):
    def compute(self, values: Array, out: Array, context: Context) -> None:
        _log1p(read_only(values.reshape(-1)), out.reshape(-1))


class Bucketize(Step):
    """A value's id is the number of boundaries at or below it."""

    boundaries: tuple[FiniteFloat, ...]

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if not self.boundaries or any(a >= b for a, b in itertools.pairwise(self.boundaries)):
            raise ValueError("the boundaries do not rise. List them from low to high, each once")
        return self

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        values = as_float64(self, nesting).reshape(-1)
        context.reject(column, np.isnan(values), "{} is in no bucket", "Correct the value")
        ids = np.searchsorted(self.boundaries, values, side="right").astype(np.int32)
        return nesting.rebuild(columns.from_numpy(ids))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(self.boundaries) + 1


@kernel
def _clip(values: Array, low: float, high: float, out: Array) -> None:
    # NumPy's choice between 0.0 and -0.0 depends on the instruction set.
    for i in range(len(values)):
        out[i] = low if values[i] < low else high if values[i] > high else values[i]


_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")  # its product with an exponent is exact
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")


@kernel
def _log1p(values: Array, out: Array) -> None:
    """Within one ulp, from + - * / alone: NumPy's and libm's results vary with the CPU."""
    for i in range(len(values)):
        x = values[i]
        total = np.float64(1.0 + x)
        # total = 2**exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)
        exponent = (total.view(np.int64) - _ROOT_HALF) >> 52
        f = np.int64(total.view(np.int64) - (exponent << 52)).view(np.float64) - 1.0
        lost = (1.0 - (total - x) if x > 1.0 else x - (total - 1.0)) / total
        if exponent == 0:
            f, lost = x, 0.0
        # log(1 + f) = 2 atanh(s), whose series is 2s + s * rest
        s = f / (2.0 + f)
        z = s * s
        rest = 2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19 + z * (2 / 21 + z * (2 / 23)))))
        rest = z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * rest)))))
        half_square = 0.5 * f * f
        small = s * (half_square + rest) + (exponent * _LN2_LOW + lost)
        result = exponent * _LN2_HIGH + (f - (half_square - small))
        result = result if x > -1.0 else -np.inf if x == -1.0 else np.nan
        out[i] = x if (x == 0.0) | (x == np.inf) else result
