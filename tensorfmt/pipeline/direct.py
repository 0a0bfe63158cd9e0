"""Builds in this process, without Prefect: for notebooks, quick trials and other orchestrators."""

import os
from collections.abc import Mapping
from typing import Any

from tensorfmt import storage
from tensorfmt.errors import Error, UsageError
from tensorfmt.pipeline.options import BuildOptions, load_for
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.stages import run_build
from tensorfmt.pipeline.summary import Summary


def build(
    spec: storage.Location | Mapping[str, Any],
    output: storage.Location | None = None,
    variables: Mapping[str, str] | None = None,
    workers: int | None = None,
    *,
    force: bool = False,
    verify: bool = False,
    refit: bool = False,
    like: storage.Location | None = None,
    wait: float | None = 0,
) -> Summary:
    """Build a dataset from a spec and publish it, with the same result as the Prefect flow.

    Args:
        spec: The spec's path or URL, or the spec itself.
        output: Replaces the spec's `output`.
        variables: Values for `{name}` in paths. `{date}` is today in UTC unless it is given.
        workers: How many units to build at a time. The default is one for each core.
        force: Publish despite a rollback, a newer day, or rows or ids that would move.
        verify: Read a finished version's files even if nothing seems to have touched them.
        refit: With `[fit] carry`, fit afresh.
        like: A version to build again from its recorded inputs, variables and fitted state.
        wait: Seconds to wait for a late day. None is the spec's `[window] wait`.
    """
    options = BuildOptions(force, verify, refit, None if like is None else os.fspath(like), wait)
    if not isinstance(spec, str | os.PathLike | Mapping):
        remedy = 'Give a spec\'s path, or data in a spec: {"source": {"data": ...}}'
        raise UsageError(f"a {type(spec).__name__} is no spec", remedy=remedy)
    loaded = load_for(spec, output, variables, options)
    try:
        return run_build(loaded, Runner(workers), options)
    except Error as failure:  # data in memory is not known by its temporary file
        names = {url: name for name, url in loaded.memory.urls.items()}
        failure.path = names.get(failure.path, failure.path)
        raise
