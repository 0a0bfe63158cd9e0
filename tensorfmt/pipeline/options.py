"""What the caller of a build may ask for, beside the spec."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorfmt import storage
from tensorfmt.spec.loading import LoadedSpec, load_spec
from tensorfmt.versions.manifest import open_version


@dataclass(frozen=True)
class BuildOptions:
    force: bool = False  # publish despite a rollback, a newer day, or rows or ids that move
    verify: bool = False  # read stored files back even if nothing seems to have touched them
    refit: bool = False  # with `carry`, fit afresh
    like: str | None = None  # the version to build again
    wait: float | None = 0  # seconds to wait for a late day; None is the spec's [window] wait


def load_for(
    spec: storage.Location | Mapping[str, Any],
    output: storage.Location | None,
    variables: Mapping[str, str] | None,
    options: BuildOptions,
    now: datetime.datetime | None = None,
) -> LoadedSpec:
    """The spec as this build sees it. ``{date}`` is the day of ``now``, unless it is a variable."""
    if options.like:
        variables = {**(variables or {}), **open_version(options.like).manifest.variables}
    return load_spec(spec, output, variables, now)
