"""Loads a spec from TOML or a mapping, and fills in its ``{name}`` variables."""

import datetime
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorfmt import storage
from tensorfmt.errors import Error, NotFoundError, UsageError
from tensorfmt.limits import MAX_SPEC_BYTES
from tensorfmt.spec.model import Spec

_VARIABLE = re.compile(r"\{\{|\}\}|\{(\w+)(?::([^{}]*))?\}")


@dataclass(frozen=True)
class LoadedSpec:
    spec: Spec
    url: str  # what messages call it
    folder: str  # where its relative paths start
    output: str


def fill(text: str, variables: Mapping[str, str]) -> str:
    """Replace ``{name}``, and ``{name:%Y/%m}`` for a date. ``{date}`` defaults to today in UTC."""
    known = {"date": datetime.datetime.now(datetime.UTC).date().isoformat(), **variables}

    def value(found: re.Match[str]) -> str:
        name, style = found.groups()
        if name is None:
            return found[0][0]
        if name not in known:
            raise UsageError(f"{{{name}}} has no value", remedy=f"Pass --var {name}=VALUE")
        try:
            return (
                format(datetime.datetime.fromisoformat(known[name]), style)
                if style
                else known[name]
            )
        except ValueError:
            cause = f"{found[0]} needs a date"
            raise UsageError(cause, remedy=f"Pass --var {name}=YYYY-MM-DD") from None

    return _VARIABLE.sub(value, text)


def _read_toml(url: str) -> dict[str, Any]:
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
    for number, source in enumerate(spec.source, 1):
        try:
            _ = source.options, [storage.normalize(path) for path in source.paths]
        except Error as wrong:
            wrong.path, wrong.place = url, f"source[{number}].{wrong.place}".rstrip(".")
            raise
    return spec


def load_spec(
    given: storage.Location | Mapping[str, Any],
    output: storage.Location | None = None,
    variables: Mapping[str, str] | None = None,
) -> LoadedSpec:
    """``output`` replaces the spec's own, and starts at the current folder if it is relative."""
    variables = variables or {}
    if isinstance(given, Mapping):
        url, folder = "the spec", os.getcwd()
    else:
        url = storage.normalize(fill(os.fspath(given), variables))
        given, folder = _read_toml(url), storage.parent(url)
    spec = check_spec(given, url)
    try:
        sources = [
            source.model_copy(update={"paths": tuple(fill(p, variables) for p in source.paths)})
            for source in spec.source
        ]
        frozen = spec.frozen and fill(spec.frozen, variables)
        if output is not None:
            output = storage.normalize(fill(os.fspath(output), variables))
        elif spec.output:
            output = storage.normalize(fill(spec.output, variables), folder)
        else:
            raise UsageError("there is no `output`", remedy='Add output = "out", or pass --output')
    except UsageError as wrong:
        wrong.path = url
        raise
    spec = spec.model_copy(update={"source": tuple(sources), "frozen": frozen})
    return LoadedSpec(spec, url, folder, output)
