"""A user's own function as a step. ``spec.user_code`` loads it."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.spec.transforms.step import Context, Step
from tensorfmt.spec.values import OneOrMore, Text

GIVEN_IN_PYTHON = "<python>:"


class Function(Step):
    """Gets a batch of every field as read, and of its own as it now is; returns its new column."""

    reads: ClassVar = "either"

    name: str  # "file.py:function" or "package.module:function"
    input: str | None = None  # the dtype to read the field's cells as
    files: OneOrMore[Text] | None = None  # that it reads where Python cannot see it
    # In Python, the function itself can stand in place of its name.
    given: Callable[[pa.RecordBatch], Any] | None = pydantic.Field(None, exclude=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _take_a_callable(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and callable(given := keys.get("name")):
            name = getattr(given, "__name__", type(given).__name__)
            return keys | {"name": f"{GIVEN_IN_PYTHON}{name}", "given": given}
        return keys

    @pydantic.field_validator("name")
    @classmethod
    def _names_a_function(cls, name: str) -> str:
        home, _, function = name.rpartition(":")
        if not name.startswith(GIVEN_IN_PYTHON) and not (home and function.isidentifier()):
            raise ValueError("this names no function. Write 'file.py:name' or 'module:name'")
        return name

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        name = self.name.removeprefix(GIVEN_IN_PYTHON)
        if (function := self.given or context.functions.get(name)) is None:
            remedy = f"Pass it in: functions={{{name!r}: ...}}"
            raise UsageError(f"the function {name} is needed", remedy=remedy)
        batch = pa.record_batch({**context.read, context.name: column})
        try:
            result = _as_arrow(function(batch))
        except Exception as failure:
            cause = f"{name} failed: {type(failure).__name__}: {failure}"
            remedy = (
                "It must take a RecordBatch, also an empty one, and return an Arrow or NumPy array"
            )
            raise DataError(cause, place=f"fields.{context.name}", remedy=remedy) from failure
        if len(result) != len(column):
            cause = f"{name} gave {len(result)} rows for {len(column)}"
            raise DataError(cause, place=f"fields.{context.name}", remedy="Return one value a row")
        returned = pa.record_batch({context.name: result})
        block = Normalizer(returned.schema)(returned)
        context.bad_rows += block.bad_rows
        result = block.batch.column(0)
        lost = _unusable(result) & ~_unusable(column)
        cause = f"{name} gave a null, NaN or infinity"
        context.reject_rows(np.flatnonzero(lost), cause, "Handle this row in the function")
        return result


def _as_arrow(result: Any) -> pa.Array:
    if isinstance(result, np.ndarray):
        if result.dtype.kind in "OUS":
            return pa.array(result, pa.binary() if result.dtype.kind == "S" else pa.string())
        return columns.from_numpy(result)
    if not isinstance(result, pa.Array | pa.ChunkedArray):
        raise TypeError(f"it returned a {type(result).__name__}")
    return result if isinstance(result, pa.Array) else result.combine_chunks()


def _unusable(column: pa.Array) -> columns.Array:
    """Which rows are null, or hold a null or a number that is not finite."""
    nesting, rows = Nesting(column), nulls_of(column).copy()
    items = nulls_of(nesting.items)
    if columns.fixed_layout(nesting.items.type):
        items = items | ~np.isfinite(columns.to_numpy(nesting.items))
    rows[nesting.rows(np.flatnonzero(items))] = True
    return rows
