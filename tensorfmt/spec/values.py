"""Kinds of value that several of the spec's tables take."""

from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BeforeValidator, StrictInt

T = TypeVar("T")

OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    pydantic.Field(min_length=1),
]

Text = Annotated[str, pydantic.Field(min_length=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


def _name_or_position(given: Any) -> Any:
    """Keeps pydantic from reporting each member of a union as a place in the spec."""
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise ValueError("a column is a name, a position or a range. Write 'age', 0 or '1:785'")
    return given


Column = Annotated[StrictInt | str, BeforeValidator(_name_or_position)]


def _one_or_more_columns(given: Any) -> Any:
    listed = isinstance(given, list | tuple) and given
    return tuple(map(_name_or_position, given)) if listed else _name_or_position(given)


# Unlike `OneOrMore`, this keeps a lone column as it is written.
Columns = Annotated[int | str | tuple[int | str, ...], BeforeValidator(_one_or_more_columns)]
