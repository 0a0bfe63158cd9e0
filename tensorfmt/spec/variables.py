"""Fills ``{name}``, ``{date-1}`` and ``{date:%Y/%m}`` into paths."""

import datetime
import re
from collections.abc import Mapping

from tensorfmt.errors import UsageError

_VARIABLE = re.compile(
    r"\{\{|\}\}|\{(?P<name>\w+)(?P<offset>[+-]\d{1,6})?(?::(?P<style>[^{}]*))?\}"
)
_DAY = "%Y-%m-%d"
_PERIOD_STYLES = {"day": _DAY, "hour": "%H"}


def today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


def as_time(name: str, value: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(value).replace(tzinfo=None)
    except ValueError:
        raise UsageError(
            f"{{{name}}} needs a date", remedy=f'Pass `variables={{"{name}": "YYYY-MM-DD"}}`'
        ) from None


def _value(found: re.Match[str], variables: Mapping[str, str], styles: Mapping[str, str]) -> str:
    name, offset, style = found.groups()
    if name is None:
        return found[0][0]
    if name not in variables:
        window = ", or add a [window]" if name in _PERIOD_STYLES else ""
        raise UsageError(
            f"{{{name}}} has no value", remedy=f'Pass `variables={{"{name}": "VALUE"}}`{window}'
        )
    if not (style := style or styles.get(name)) and not offset:
        return variables[name]
    step = datetime.timedelta(hours=1 if name == "hour" else 24)
    try:
        return format(as_time(name, variables[name]) + int(offset or 0) * step, style or _DAY)
    except OverflowError:
        raise UsageError(f"{found[0]} is outside the calendar", remedy="Correct it") from None


def escape_braces(text: str) -> str:
    """Text that ``fill`` gives back as it is."""
    return text.replace("{", "{{").replace("}", "}}")


def names_in(text: str) -> set[str]:
    return {found["name"] for found in _VARIABLE.finditer(text) if found["name"]}


def fill(text: str, variables: Mapping[str, str]) -> str:
    """``{date}`` defaults to today in UTC."""
    known = {"date": today(), **variables}
    return _VARIABLE.sub(lambda found: _value(found, known, {}), text)


def fill_all_but_period(text: str, variables: Mapping[str, str]) -> str:
    """A template for ``fill_period``: it still has ``{day}``, ``{hour}`` and doubled braces."""

    def value(found: re.Match[str]) -> str:
        if found["name"] in (None, *_PERIOD_STYLES):
            return found[0]
        return escape_braces(_value(found, variables, {"date": _DAY}))

    return _VARIABLE.sub(value, text)


def dates_as_wildcards(text: str) -> str:
    return _VARIABLE.sub(lambda found: "*" if found["name"] == "date" else found[0], text)


def has_period(template: str) -> bool:
    return bool(names_in(template) & _PERIOD_STYLES.keys())


def fill_period(template: str, period: str | None) -> str:
    """With no period, ``{day}`` and ``{hour}`` become wildcards."""
    known = dict.fromkeys(_PERIOD_STYLES, period or "")
    return _VARIABLE.sub(
        lambda found: _value(found, known, _PERIOD_STYLES) if period or not found["name"] else "*",
        template,
    )
