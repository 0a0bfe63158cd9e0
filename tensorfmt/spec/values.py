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


def _one_of_two(given: Any) -> Any:
    """Keeps pydantic from reporting each member of a union as a place in the spec."""
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise ValueError("a column is a name, a position or a range. Write 'age', 0 or '1:785'")
    return given


Column = Annotated[StrictInt | str, BeforeValidator(_one_of_two)]


def _one_or_more_columns(given: Any) -> Any:
    listed = isinstance(given, list | tuple) and given
    return tuple(map(_one_of_two, given)) if listed else _one_of_two(given)


# Unlike `OneOrMore`, this keeps a lone column as it is written.
Columns = Annotated[int | str | tuple[int | str, ...], BeforeValidator(_one_or_more_columns)]
