"""Loads a spec from TOML or a mapping, and fills in its ``{name}`` variables."""

import datetime
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from tensorfmt import storage
from tensorfmt.errors import Error, NotFoundError, UsageError
from tensorfmt.limits import MAX_SPEC_BYTES
from tensorfmt.spec.field import Field
from tensorfmt.spec.memory_sources import MemorySources
from tensorfmt.spec.model import Spec
from tensorfmt.spec.source import Source
from tensorfmt.spec.transforms.user import Function
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.spec.variables import (
    as_time,
    dates_as_wildcards,
    fill,
    fill_all_but_period,
    fill_period,
    has_period,
    names_in,
)

SourceT = TypeVar("SourceT", bound=Source)


@dataclass(frozen=True)
class LoadedSpec:
    spec: Spec
    url: str  # what messages call it
    folder: str  # where its relative paths start
    output: str
    variables: Mapping[str, str]  # those that chose the inputs
    date: str | None  # the day or hour that it is for, if {date} chose the inputs
    periods: Sequence[str]  # the window's days or hours, oldest first
    memory: MemorySources
    undated: Mapping[str, str]  # for each path that had {date}, the folder before that


def read_toml(url: str) -> dict[str, Any]:
    try:
        file = storage.open_input(url)
    except NotFoundError as missing:
        remedy = "Name a spec file; `tensorfmt init PATH` writes one"
        raise UsageError(missing.cause, path=url, remedy=remedy) from None
    if file.size > MAX_SPEC_BYTES:
        cause = f"a spec holds at most {MAX_SPEC_BYTES >> 10} KiB"
        raise UsageError(cause, path=url, remedy="Name the spec here, and the data in its `paths`")
    try:
        return tomllib.loads(file.read().decode("utf-8-sig"))
    except (ValueError, RecursionError) as malformed:
        remedy = "Correct the spec; if this is data, `tensorfmt init PATH` writes a spec for it"
        raise UsageError(f"not TOML: {malformed}", path=url, remedy=remedy) from None


def check_spec(given: Mapping[str, Any], url: str = "the spec") -> Spec:
    spec = Spec.parse(given, path=url)
    for location in filter(None, (spec.output, spec.frozen)):
        storage.normalize(location)
    for key, sources in (("source", spec.source), ("lookup", spec.lookup or ())):
        for number, source in enumerate(sources, 1):
            try:
                _ = source.options, [storage.normalize(path) for path in source.paths]
            except Error as wrong:
                wrong.path, wrong.place = url, f"{key}[{number}].{wrong.place}".rstrip(".")
                raise
    return spec


class _Filler:
    """Fills variables into every path and glob of a spec, and notes which it used."""

    def __init__(self, spec: Spec, variables: Mapping[str, str]) -> None:
        self._spec, self._variables = spec, variables
        self.used = {"date"} if spec.window else set()
        self.undated: dict[str, str] = {}

    def text(self, text: str) -> str:
        return fill_period(self._template(text), None) if self._spec.window else self._plain(text)

    def _plain(self, text: str) -> str:
        self.used |= names_in(text)
        return fill(text, self._variables)

    def _template(self, text: str) -> str:
        self.used |= names_in(text) - {"day", "hour"}
        return fill_all_but_period(text, self._variables)

    def source(self, source: SourceT, windowed: bool) -> SourceT:
        path = self._template if windowed else self.text
        for dated in (p for p in source.paths if "date" in names_in(p) and not windowed):
            self.undated[path(dated)] = storage.fixed_prefix(path(dates_as_wildcards(dated)))
        return source.model_copy(
            update={
                "paths": tuple(map(path, source.paths)),
                "ready": source.ready and path(source.ready),
                "root": source.root and tuple(map(self.text, source.root)),
            }
        )

    def _field(self, field: Field) -> Field:
        steps = [
            step.model_copy(update={"tokens": self.text(step.tokens)})
            if isinstance(step, Vocab) and step.tokens
            else step.model_copy(update={"files": tuple(map(self.text, step.files))})
            if isinstance(step, Function) and step.files
            else step
            for step in field.transform or ()
        ]
        return field.model_copy(update={"transform": tuple(steps) or None})

    def spec(self) -> Spec:
        spec, split = self._spec, self._spec.split
        if split and split.files:
            files = {name: tuple(map(self.text, globs)) for name, globs in split.files.items()}
            split = split.model_copy(update={"files": files})
        return spec.model_copy(
            update={
                "source": tuple(self.source(each, bool(spec.window)) for each in spec.source),
                "lookup": spec.lookup and tuple(self.source(each, False) for each in spec.lookup),
                "fields": {name: self._field(field) for name, field in spec.fields.items()},
                "frozen": spec.frozen and self.text(spec.frozen),
                "split": split,
            }
        )


def _check_window(spec: Spec, periods: Sequence[str]) -> None:
    assert spec.window
    unit = spec.window.unit
    for number, source in enumerate(spec.source, 1):
        for path in source.paths:
            if unit == "day" and "hour" in names_in(path):
                cause, remedy = "a window of days has no {hour}", "Write * for it, or set `hours`"
            elif len({fill_period(path, period) for period in periods}) < len(periods):
                cause = f"{path!r} does not tell the window's {unit}s apart"
                remedy = "Put {day} in it" if unit == "day" else "Put {day} and {hour} in it"
            elif not has_period(path):
                cause, remedy = f"{path!r} has no {{{unit}}}", "Add it, or remove [window]"
            else:
                continue
            raise UsageError(cause, place=f"source[{number}].paths", remedy=remedy)


def load_spec(
    given: storage.Location | Mapping[str, Any],
    output: storage.Location | None = None,
    variables: Mapping[str, str] | None = None,
    now: datetime.datetime | None = None,
) -> LoadedSpec:
    """``output`` replaces the spec's own, and starts at the current folder if it is relative.

    ``{date}`` is the day of ``now``, by default in UTC, unless it is among ``variables``.
    """
    now, stated = now or datetime.datetime.now(datetime.UTC), variables or {}
    variables = {"date": now.date().isoformat(), **stated}
    if isinstance(given, Mapping):
        url, folder = "the spec", os.getcwd()
    else:
        url = storage.normalize(fill(os.fspath(given), variables))
        given, folder = read_toml(url), storage.parent(url)
    memory = MemorySources()
    spec = check_spec(memory.replaced_in(given), url)
    try:
        if output is not None:
            output = storage.normalize(fill(os.fspath(output), variables))
        elif spec.output:
            output = storage.normalize(fill(spec.output, variables), folder)
        else:
            raise UsageError(
                "there is no `output`", remedy='Add output = "out", or pass `output=...`'
            )
        date, periods = None, []
        if window := spec.window:
            time = as_time("date", stated["date"]) if "date" in stated else now.replace(tzinfo=None)
            date = variables["date"] = window.label(time)
            periods = window.periods(time)
        filler = _Filler(spec, variables)
        spec = filler.spec()
        if window:
            _check_window(spec, periods)
        elif "date" in filler.used:
            with suppress(UsageError):  # {date} may be any text where no format asks for a date
                date = as_time("date", variables["date"]).date().isoformat()
    except UsageError as wrong:
        wrong.path = url
        raise
    used = {name: variables[name] for name in sorted(filler.used)}
    return LoadedSpec(spec, url, folder, output, used, date, periods, memory, filler.undated)
