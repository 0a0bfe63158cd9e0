"""Remembers what follows from a schema, since the many small files of a job mostly share one."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa

P = ParamSpec("P")
R = TypeVar("R")


class _Key:
    """pyarrow's own equality overlooks metadata."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema

    def __hash__(self) -> int:
        return len(self.schema)

    def __eq__(self, other: Any) -> bool:
        # Arrow takes the same metadata in another order for equal, yet writes it as it stands.
        return bool(
            self.schema.equals(other.schema, check_metadata=True)
            and self.schema.serialize() == other.schema.serialize()
        )


def by_schema(
    function: Callable[Concatenate[pa.Schema, P], R],
) -> Callable[Concatenate[pa.Schema, P], R]:
    """Like ``lru_cache``. Callers share the result, and must not change it."""

    @lru_cache(8)
    def remembered(key: _Key, *more: Any, **named: Any) -> R:
        return function(key.schema, *more, **named)

    @wraps(function)
    def call(schema: pa.Schema, /, *more: P.args, **named: P.kwargs) -> R:
        return remembered(_Key(schema), *more, **named)  # type: ignore[arg-type]

    return call
