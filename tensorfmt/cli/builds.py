"""How the commands run a build. Imports wait until the embedded server has been started."""

import logging
import logging.handlers
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tensorfmt.cli.running import direct_runner, session
from tensorfmt.errors import CheckError
from tensorfmt.importing import importing
from tensorfmt.pipeline.runner import retrying

if TYPE_CHECKING:
    from tensorfmt.pipeline.summary import Summary


def build_directly(
    place: Mapping[str, Any], flags: Mapping[str, Any], workers: int | None, dask: str | None
) -> "Summary":
    """``place`` has the spec, the output and the variables; ``flags`` has ``BuildOptions``."""
    with direct_runner(workers, dask) as runner:
        with importing():
            from tensorfmt.pipeline.options import BuildOptions, load_for
            from tensorfmt.pipeline.stages import run_build

        options = BuildOptions(**flags)
        loaded = load_for(**place, options=options)
        return run_build(loaded, runner, options)


def build_as_flow(
    place: Mapping[str, Any], flags: Mapping[str, Any], workers: int | None, dask: str | None
) -> "Summary":
    """Plans first, so that a wrong spec, or nothing to do, needs no wait for Prefect."""
    with session() as prefect:
        with importing():
            from tensorfmt.pipeline.options import BuildOptions, load_for
            from tensorfmt.pipeline.stages import prepare
            from tensorfmt.pipeline.summary import Summary

        options, draft = BuildOptions(**flags), None
        loaded = load_for(**place, options=options)
        # The flow plans for itself if credentials are kept in Prefect, or to report a failed check.
        with _kept_log() as logged, suppress(CheckError):
            if not any(store.block for store in loaded.spec.stores.values()):
                draft = retrying(prepare, loaded, options)
        idle = isinstance(draft, Summary) and draft.status != "published"
        if idle and not prefect.has_own_server():
            return draft  # type: ignore[return-value]
        flow = prefect.load("build_dataset")
        from tensorfmt.flows.build import Prepared, prepared

        token = prepared.set(Prepared(loaded, draft, logged) if draft else None)
        try:
            summary: Summary = prefect.run(flow, {**place, **flags, "workers": workers}, dask)
        finally:
            prepared.reset(token)
        return summary


@contextmanager
def _kept_log() -> Iterator[list[logging.LogRecord]]:
    log, keeper = logging.getLogger("tensorfmt"), logging.handlers.BufferingHandler(sys.maxsize)
    log.setLevel(logging.INFO)
    log.addHandler(keeper)
    try:
        yield keeper.buffer
    finally:
        log.removeHandler(keeper)
