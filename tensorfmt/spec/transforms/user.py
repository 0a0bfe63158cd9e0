"""A user's own function as a step. Only a build loads it; opening a dataset never does."""

import functools
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic
import xxhash

from tensorfmt import columns, storage
from tensorfmt.columns.nesting import Nesting, nulls_of
from tensorfmt.errors import DataError, NotFoundError, UsageError
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.spec.transforms.step import Context, Step


class Function(Step):
    """Gets a batch of every field as read, and of its own as it now is; returns its new column."""

    reads: ClassVar = "either"

    name: str  # "file.py:function" or "package.module:function"
    input: str | None = None  # the dtype to read the field's cells as

    @pydantic.field_validator("name")
    @classmethod
    def _names_a_function(cls, name: str) -> str:
        home, _, function = name.rpartition(":")
        if not home or not function.isidentifier():
            raise ValueError("this names no function. Write 'file.py:name' or 'module:name'")
        return name

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        if self.name not in context.functions:
            remedy = f"Pass it in: functions={{{self.name!r}: ...}}"
            raise UsageError(f"the function {self.name} is needed", remedy=remedy)
        batch = pa.record_batch({**context.read, context.name: column})
        try:
            result = _as_arrow(context.functions[self.name](batch))
        except Exception as failure:
            cause = f"{self.name} failed: {type(failure).__name__}: {failure}"
            remedy = (
                "It must take a RecordBatch, also an empty one, and return an Arrow or NumPy array"
            )
            raise DataError(cause, place=f"fields.{context.name}", remedy=remedy) from failure
        if len(result) != len(column):
            cause = f"{self.name} gave {len(result)} rows for {len(column)}"
            raise DataError(cause, place=f"fields.{context.name}", remedy="Return one value a row")
        returned = pa.record_batch({context.name: result})
        block = Normalizer(returned.schema)(returned)
        context.bad_rows += block.bad_rows
        result = block.batch.column(0)
        lost = _unusable(result) & ~_unusable(column)
        cause = f"{self.name} gave a null, NaN or infinity"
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


class Code(NamedTuple):
    """A function with its file's text, which travels to the workers and counts in fingerprints."""

    name: str
    text: bytes

    @classmethod
    def read(cls, name: str, folder: str) -> "Code":
        home = name.rpartition(":")[0]
        try:
            if not home.endswith(".py"):
                module = importlib.util.find_spec(home)
                home = (module and module.origin) or ""
            return cls(name, storage.read_bytes(storage.normalize(home, folder)))
        except (ImportError, ValueError, NotFoundError):
            remedy = "Name a .py file beside the spec, or an installed module"
            raise UsageError(f"the source of {name} cannot be found", remedy=remedy) from None

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.text)

    @functools.cache  # noqa: B019 - a few small tuples
    def load(self) -> Callable[[pa.RecordBatch], Any]:
        home, _, function = self.name.rpartition(":")
        # Runs the very text that was fingerprinted, not a module imported before an edit.
        module = types.ModuleType(f"tensorfmt_function_{self.digest}")
        module.__package__ = "" if home.endswith(".py") else home.rpartition(".")[0]
        sys.modules[module.__name__] = module
        try:
            exec(compile(self.text, home, "exec"), module.__dict__)
            loaded: Callable[[pa.RecordBatch], Any] = getattr(module, function)
        except Exception as failure:
            cause = f"{self.name} cannot be loaded: {type(failure).__name__}: {failure}"
            raise UsageError(cause, remedy="Correct the file or the name") from failure
        return loaded
