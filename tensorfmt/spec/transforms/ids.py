"""Steps that turn text into ids. An integer counts as its decimal text."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from tensorfmt import columns
from tensorfmt.columns import text_array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import UsageError
from tensorfmt.kernels.hashing import hash_cells
from tensorfmt.spec.transforms.step import Context, Step
from tensorfmt.spec.transforms.tokens import TokenTable

_LONGEST_QUICK_SALT = 7  # bytes that `hash_cells` joins to a cell by itself


def tokens_of(step: Step, nesting: Nesting) -> pa.Array:
    if columns.is_text(nesting.items.type):
        return nesting.items
    if pa.types.is_integer(nesting.items.type):
        return nesting.items.cast(pa.string())
    raise step.misfit(nesting.column, "text or integers", "Use `bucketize` for other numbers")


class Hash(Step):
    """``xxh32(salt + text) mod size``. By default the salt is the column's position."""

    reads: ClassVar = "text"

    size: Annotated[int, pydantic.Field(gt=0, le=1 << 32)]
    salt: bool | Literal["name"] | tuple[int | str, ...] = True

    @pydantic.field_validator("salt", mode="plain")
    @classmethod
    def _known_kind(cls, salt: Any) -> Any:
        if isinstance(salt, bool) or salt == "name":
            return salt
        listed = isinstance(salt, list | tuple)
        salts = tuple(salt) if listed else (salt,)
        if not all((type(s) is int and s >= 0) or (listed and type(s) is str) for s in salts):
            raise ValueError(
                'this is no salt. Write true, false, "name" or positions, as in [3, 4]'
            )
        return salts

    @pydantic.field_serializer("salt")
    def _plain(self, salt: Any) -> Any:
        return list(salt) if isinstance(salt, tuple) else salt

    def salts(self, default: Sequence[int | str], names: Sequence[str]) -> Sequence[int | str]:
        """The salt of each of a field's columns."""
        if isinstance(self.salt, bool):
            return default if self.salt else [""] * len(names)
        if self.salt == "name":
            return names
        if len(self.salt) != len(names):
            cause = f"`salt` lists {len(self.salt)} positions for {len(names)} columns"
            raise UsageError(cause, remedy="Give one for each column")
        return self.salt

    def for_column(self, index: int, count: int) -> Step:
        if not isinstance(self.salt, tuple):
            return self
        return self.model_copy(update={"salt": (self.salts((), [""] * count)[index],)})

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        names = [context.labels] if isinstance(context.labels, str) else context.labels
        salts = [str(salt).encode() for salt in self.salts(context.salts, names)]
        tokens = tokens_of(self, nesting)
        if max(map(len, salts)) > _LONGEST_QUICK_SALT:
            in_turn = columns.from_numpy(np.arange(len(tokens)) % len(salts))
            parts = text_array(salts, tokens.type).take(in_turn), tokens
            tokens = pc.binary_join_element_wise(*parts, text_array([""], tokens.type)[0])
            salts = [b""]
        ids = hash_cells(tokens, salts, self.size)
        signed = ids.view(np.int32) if self.size <= 1 << 31 else ids.astype(np.int64)
        return nesting.rebuild(columns.from_numpy(signed))

    def dim(self, before: int | None, fitted: Any) -> int:
        return self.size


class Classes(Step):
    """A label's id is its position in a stated list; any other label is a bad row."""

    reads: ClassVar = "text"

    names: Annotated[tuple[pydantic.StrictInt | str, ...], pydantic.Field(min_length=1)]

    @pydantic.field_validator("names")
    @classmethod
    def _distinct(cls, names: tuple[int | str, ...]) -> tuple[int | str, ...]:
        if len(set(map(str, names))) < len(names):
            raise ValueError("a class is listed twice. List each once")
        return names

    def apply(self, column: pa.Array, context: Context) -> pa.Array:
        nesting = Nesting(column)
        ids = _class_table(self.names).find(tokens_of(self, nesting))
        remedy = "Add it to `classes`, or correct the value"
        context.reject(column, ids < 0, "'{}' is not one of the classes", remedy)
        return nesting.rebuild(columns.from_numpy(np.maximum(ids, 0)))

    def dim(self, before: int | None, fitted: Any) -> int:
        return len(self.names)


@functools.lru_cache(maxsize=16)
def _class_table(names: tuple[int | str, ...]) -> TokenTable:
    return TokenTable(text_array([str(name) for name in names]))
