"""The spec's ``[split]``."""

import math
import re
from typing import Annotated, Literal, Self

import pydantic
from pydantic import model_validator

from tensorfmt.settings import Settings
from tensorfmt.spec.values import Column, Columns, OneOrMore, Seed, Text

ONLY_SPLIT = "train"

_SPLIT_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_DAY_RANGE = re.compile(r"(-?[0-9]+)?:(-?[0-9]+)?")


class Split(Settings):
    model_config = pydantic.ConfigDict(serialize_by_alias=True)

    ratios: dict[str, Annotated[float, pydantic.Field(gt=0)]] | None = None
    by: Columns | None = None
    by_as: OneOrMore[Literal["text", "number"]] | None = None  # for all of `by`, or for each
    source: Column | None = None
    seed: Seed = 0
    files: dict[str, OneOrMore[Text]] | None = None
    days: dict[str, str] | None = None  # half-open ranges over the window, oldest day first
    column: Column | None = None  # which holds the name of each row's split
    column_values: OneOrMore[str] | None = pydantic.Field(None, alias="names")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        ways = [self.ratios, self.files, self.days, self.column is not None]
        if sum(map(bool, ways)) != 1 or (self.by is not None and not self.ratios):
            raise ValueError(
                "a split goes by `ratios` (and `by`), `files`, `days` or `column`. Give one of them"
            )
        if (self.column is None) != (self.column_values is None):
            raise ValueError('`column` and `names` go together. Write names = ["train", "test"]')
        if self.by_as and self.by is None:
            raise ValueError("`by_as` says how `by` is read. Add `by`, or remove `by_as`")
        for days in (self.days or {}).values():
            if not _DAY_RANGE.fullmatch(days):
                raise ValueError(f'{days!r} is not a range of days. Write it like "0:-1" or "-1:"')
        if self.ratios and not math.isclose(total := sum(self.ratios.values()), 1, abs_tol=1e-6):
            raise ValueError(f"the ratios add up to {total:g}. Make them add up to 1")
        for name in self.names:
            if not _SPLIT_NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a folder. Use letters, digits, - and _")
        return self

    @property
    def names(self) -> list[str]:
        return sorted({*(self.ratios or self.files or self.days or self.column_values or ())})

    @property
    def key_columns(self) -> tuple[int | str, ...]:
        """What `by` or `column` chooses."""
        chosen = self.column if self.by is None else self.by
        return () if chosen is None else chosen if isinstance(chosen, tuple) else (chosen,)
