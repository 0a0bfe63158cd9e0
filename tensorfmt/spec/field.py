"""The spec's ``[fields]``."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import PositiveInt, StrictInt, model_validator

from tensorfmt.columns import DTYPE_NAMES
from tensorfmt.errors import suggest
from tensorfmt.limits import MAX_RANK
from tensorfmt.settings import Settings
from tensorfmt.spec.transforms import Transform
from tensorfmt.spec.transforms.frames import Frames
from tensorfmt.spec.values import Column, OneOrMore, Text


class Field(Settings):
    columns: OneOrMore[Column] | None = None
    source: Column | None = None
    from_path: Text | None = None
    per_column: bool = False
    dtype: str | None = None
    shape: Annotated[tuple[StrictInt, ...], pydantic.Field(max_length=MAX_RANK)] | None = None
    missing: StrictInt | float | str | None = None
    missing_values: tuple[str, ...] | None = None
    nullable: bool = False
    separator: Annotated[OneOrMore[Text], pydantic.Field(max_length=2)] | None = None
    value_separator: Text = ":"
    transform: OneOrMore[Transform] | None = None
    slot: Literal["dense", "sparse", "sparse-value", "index", "string"] | None = None
    dim: PositiveInt | None = None
    padding: StrictInt | float | None = None

    @pydantic.field_validator("transform", "slot", mode="before")
    @classmethod
    def _none_may_be_spelt_out(cls, given: Any) -> Any:
        return None if given in ([], "none") else given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        dtypes = (*DTYPE_NAMES, "string")
        if self.dtype is not None and self.dtype not in dtypes:
            raise ValueError(f"there is no dtype {self.dtype!r}. {suggest(self.dtype, dtypes)}")
        if self.nullable and self.missing is not None:
            raise ValueError("`missing` fills the gaps that `nullable` keeps. Remove one of them")
        if self.from_path and (self.columns or self.per_column):
            raise ValueError("a field comes from columns or from the path. Remove one of them")
        framed = [isinstance(step, Frames) for step in self.transform or ()]
        if any(framed[:-1]):
            raise ValueError("`frames` is the last step. Move the others before it")
        if any(framed) and self.nullable:
            raise ValueError("a frame cannot hold a null. Use `missing` in place of `nullable`")
        if self.shape and min(self.shape) < -1:
            raise ValueError("`shape` has a negative size. Use -1 for an axis to be worked out")
        try:
            if self.from_path and re.compile(self.from_path).groups != 1:
                raise ValueError("`from_path` needs exactly one group. Write it like '^([^/]+)/'")
        except re.error as malformed:
            raise ValueError(f"`from_path` is no regular expression: {malformed}") from None
        return self
