"""The days of a backfill."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tensorfmt.errors import Error, UsageError


def days_from(
    start: datetime.date, end: datetime.date, variables: Mapping[str, str] | None
) -> list[dict[str, str]]:
    """The variables of each day's build, oldest first. Both ends count."""
    if end < start:
        raise UsageError(f"the last day, {end}, is before the first, {start}", remedy="Swap them")
    if "date" in (variables or {}):
        raise UsageError("a backfill sets {date} itself", remedy="Leave that variable out")
    days = (start + datetime.timedelta(number) for number in range((end - start).days + 1))
    return [{**(variables or {}), "date": day.isoformat()} for day in days]


@contextmanager
def naming_day(variables: Mapping[str, str]) -> Iterator[None]:
    """A failure says which day to go on from."""
    try:
        yield
    except Error as failure:
        failure.cause += f" (the backfill stopped at {variables['date']})"
        raise
