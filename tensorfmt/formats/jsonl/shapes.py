"""What the values under each key look like in all rows, and the Arrow type that holds them."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array
from tensorfmt.formats.jsonl import scalars as kind
from tensorfmt.formats.jsonl.tokens import Tokens

# The first of these that holds every kind of scalar under a key is its type. Failing all, the
# values are text, with numbers as they are written.
_SCALAR_TYPES: tuple[tuple[pa.DataType, set[int]], ...] = (
    (pa.null(), set()),
    (pa.bool_(), {kind.BOOL}),
    (pa.int64(), {kind.NATURAL, kind.NEGATIVE, kind.LONG, kind.LONG_NEGATIVE}),
    (pa.uint64(), {kind.NATURAL, kind.LONG, kind.UNSIGNED}),
    (pa.float64(), {kind.NATURAL, kind.NEGATIVE, kind.FLOAT}),
)


def member_name(outer: str, key: str) -> str:
    return f"{outer}.{key}" if outer else key


@dataclass(eq=False)
class KeyShape:
    """How many values of each kind lie under one path of keys.

    ``inner`` has the shapes of an object's members and, under None, that of a list's items.
    """

    counts: Array = field(default_factory=lambda: np.zeros(len(kind.KINDS), np.int64))
    inner: dict[str | None, "KeyShape"] = field(default_factory=dict)

    def _at(self, key: str | None) -> "KeyShape":
        return self.inner.get(key) or self.inner.setdefault(key, KeyShape())

    def add_tokens(self, tokens: Tokens) -> None:
        shapes = {0: self}
        self.counts += tokens.counts[0]
        for node, parent, key in tokens.paths():
            shapes[node] = shapes[parent]._at(key)
            shapes[node].counts += tokens.counts[node]

    def add(self, other: "KeyShape") -> None:
        self.counts += other.counts
        for key, shape in other.inner.items():
            self._at(key).add(shape)

    def paths(self) -> int:
        return sum(1 + shape.paths() for shape in self.inner.values())

    def schema(self, as_text: Collection[str]) -> pa.Schema:
        """Of the rows. A column is nullable if some row has no value for it."""
        rows = self.counts[kind.OBJECT]
        return pa.schema(
            pa.field(key, shape._type(key, as_text), shape.counts[: kind.NULL].sum() < rows)
            for key, shape in self.inner.items()
            if key is not None
        )

    def _type(self, name: str, as_text: Collection[str]) -> pa.DataType:
        """Where scalars, lists and objects mix, the commonest decides; the others are bad rows."""
        if name in as_text:
            return pa.string()
        scalars, (lists, objects) = self.counts[: kind.LIST], self.counts[kind.LIST : kind.NULL]
        if objects and objects >= max(lists, scalars.sum()):
            members = [(key, shape) for key, shape in self.inner.items() if key is not None]
            return pa.struct([(k, s._type(member_name(name, k), as_text)) for k, s in members])
        if lists and lists >= scalars.sum():
            return pa.list_(self.inner.get(None, KeyShape())._type(name, as_text))
        kinds = set(np.flatnonzero(scalars).tolist())
        return next((type_ for type_, held in _SCALAR_TYPES if kinds <= held), pa.string())
