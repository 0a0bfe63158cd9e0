"""The spec's ``[split]``."""

import math
import re
from typing import Annotated, Self

import pydantic
from pydantic import model_validator

from tensorfmt.settings import Settings
from tensorfmt.spec.values import Column, OneOrMore, Text

ONLY_SPLIT = "train"

_SPLIT_NAME = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_DAY_RANGE = re.compile(r"(-?[0-9]+)?:(-?[0-9]+)?")


class Split(Settings):
    ratios: dict[str, Annotated[float, pydantic.Field(gt=0)]] | None = None
    by: Column | None = None
    source: Column | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**63)] = 0
    files: dict[str, OneOrMore[Text]] | None = None
    days: dict[str, str] | None = None  # half-open ranges over the window, oldest day first

    @model_validator(mode="after")
    def _agree(self) -> Self:
        ways = [way for way in (self.ratios, self.files, self.days) if way]
        if len(ways) != 1 or (self.by is not None and not self.ratios):
            raise ValueError(
                "a split goes by `ratios` (and `by`), by `files` or by `days`. Give one of them"
            )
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
        return sorted(self.ratios or self.files or self.days or ())
