"""The spec's ``[window]``: the days or hours that a build reads."""

import datetime
import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

import pydantic
from pydantic import NonNegativeInt, StrictInt, model_validator

from tensorfmt.errors import UsageError
from tensorfmt.settings import Settings

_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(s|m|min|h)")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
MOST_PERIODS = 100_000


def _seconds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if not (found := _DURATION.fullmatch(given)):
        raise ValueError("this is no length of time. Write it like '90m' or '2h'")
    return float(found[1]) * _SECONDS[found[2]]


_Count = Annotated[StrictInt, pydantic.Field(gt=0, le=MOST_PERIODS)]
_Duration = Annotated[float, pydantic.BeforeValidator(_seconds), pydantic.Field(ge=0)]


class Window(Settings):
    days: _Count | None = None
    hours: _Count | None = None
    end: StrictInt = -1
    missing: NonNegativeInt = 0
    # Left out of the resolved spec, since it changes no data.
    wait: Annotated[_Duration, pydantic.Field(exclude=True)] = 3600

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if bool(self.days) == bool(self.hours):
            raise ValueError("a window has `days` or `hours`. Give one of them")
        return self

    @property
    def unit(self) -> str:
        return "day" if self.days else "hour"

    def label(self, time: datetime.datetime) -> str:
        """A period as it is named everywhere: ``2026-12-01``, or ``2026-12-01T09`` for an hour."""
        return time.date().isoformat() + ("" if self.days else f"T{time:%H}")

    def periods(self, date: datetime.datetime) -> list[str]:
        """Oldest first."""
        step = datetime.timedelta(hours=24 if self.days else 1)
        first = self.end - (self.days or self.hours or 0) + 1
        try:
            return [self.label(date + offset * step) for offset in range(first, self.end + 1)]
        except OverflowError:
            cause = "the window reaches outside the calendar"
            raise UsageError(cause, place="window", remedy="Correct `end`") from None


def day_of(period: str) -> str:
    return period.partition("T")[0]


def periods_in(ends: str, periods: Sequence[str]) -> Sequence[str]:
    """``ends`` is a half-open range such as ``0:-1``."""
    return periods[slice(*(int(end) if end else None for end in ends.split(":")))]
