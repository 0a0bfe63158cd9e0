"""Runs long work for a person at a terminal: as a Prefect flow, or in this process."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from tensorfmt.cli.output import say
from tensorfmt.cli.stopping import prompt_stop
from tensorfmt.errors import Error, UsageError
from tensorfmt.flows.server import Launch, configured_url, launched, server
from tensorfmt.importing import importing
from tensorfmt.pipeline.runner import Progress, Runner


class _SayWarnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and not hasattr(record, "said"):
            record.said = True  # the flow's log repeats what the command logged before it
            say(record.getMessage())


_WARNINGS = _SayWarnings()


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda doing, ended, total: None
        return
    from rich import progress
    from rich.console import Console

    parts = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        "{task.description}",
        *parts,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing, ended, total: bar.update(
            task, description=doing, completed=ended, total=total + 1
        )


@contextmanager
def _at_terminal() -> Iterator[Progress]:
    logging.getLogger("tensorfmt").addHandler(_WARNINGS)
    with prompt_stop(), _progress_bar() as show:
        yield show


@contextmanager
def direct_runner(workers: int | None, dask: str | None = None) -> Iterator[Runner]:
    """For ``--no-prefect``."""
    if dask:
        raise UsageError("Dask is reached through Prefect", remedy="Drop --dask or --no-prefect")
    with _at_terminal() as show:
        yield Runner(workers, show)


class Session:
    """Runs one flow. The embedded server, if one is needed, has been starting since this began."""

    def __init__(self, launch: Launch | None, show: Progress) -> None:
        self._launch, self._show = launch, show

    def has_own_server(self) -> bool:
        """Whether the user has configured a server."""
        return not (self._launch and self._launch.is_needed())

    def load(self, name: str) -> Any:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        with importing():
            import_module("prefect.flow_engine")  # now, while a server may still be starting
            import_module("prefect.task_engine")
            return getattr(import_module("tensorfmt.flows"), name)

    def run(self, flow: Callable[..., Any], parameters: Mapping[str, Any], dask: str | None) -> Any:
        from tensorfmt.flows.runner import listener

        if dask:
            flow = flow.with_options(task_runner=_cluster_at(dask))  # type: ignore[attr-defined]
        listener.set(self._show)
        with server(self._launch), explained_prefect_failures():
            return flow(**parameters)


@contextmanager
def session() -> Iterator[Session]:
    # A profile or a file may name a server too. The new process finds that out, and then ends.
    starting = nullcontext() if os.environ.get("PREFECT_API_URL") else launched()
    with _at_terminal() as show, starting as launch:
        yield Session(launch, show)


def run_flow(
    name: str, parameters: Mapping[str, Any], workers: int | None, dask: str | None
) -> Any:
    """The result of the flow of this name in ``tensorfmt.flows``."""
    with session() as prefect:
        return prefect.run(prefect.load(name), {**parameters, "workers": workers}, dask)


@contextmanager
def explained_prefect_failures() -> Iterator[None]:
    import httpx
    from prefect.exceptions import CancelledRun, ObjectNotFound

    try:
        yield
    except (CancelledRun, ObjectNotFound):
        cause = "the run was cancelled or deleted in Prefect"
        raise Error(cause, remedy="Run the command again to go on where it stopped") from None
    except (httpx.HTTPError, RuntimeError) as failure:
        reason = failure.__cause__ if isinstance(failure, RuntimeError) else failure
        if not isinstance(reason, httpx.HTTPError):
            raise
        cause, remedy = "does not answer", "Start it"
        if isinstance(reason, httpx.HTTPStatusError):
            cause = f"answers {reason.response.status_code} {reason.response.reason_phrase}"
            refused = reason.response.status_code in (401, 403)
            remedy = "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if refused else "Try later"
        raise Error(
            f"the Prefect server at {reason.request.url.netloc.decode()} {cause}",
            remedy=f"{remedy}, or unset PREFECT_API_URL to use an embedded one",
        ) from None


def _cluster_at(address: str) -> Any:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        remedy = "Install the extra: pip install '.[dask]'"
        raise UsageError("Dask support is not installed", remedy=remedy) from None
    place = urlsplit(address if "://" in address else f"tcp://{address}")
    if not configured_url() and place.hostname not in ("localhost", "127.0.0.1", "::1"):
        cause = "workers on other machines cannot reach an embedded Prefect server"
        raise UsageError(cause, remedy="Set PREFECT_API_URL to a server that they can reach")
    try:
        socket.create_connection((place.hostname, place.port or 8786), timeout=10).close()
    except (OSError, ValueError) as failure:
        cause = f"no Dask scheduler answers: {failure}"
        raise Error(cause, path=address, remedy="Check the address") from None
    return DaskTaskRunner(address=address)
