"""Runs the build flow for a person at a terminal."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from tensorfmt import storage
from tensorfmt.cli.output import say
from tensorfmt.digests import key_of
from tensorfmt.errors import Error, UsageError
from tensorfmt.flows.server import configured_url, server
from tensorfmt.parallel import cores
from tensorfmt.pipeline import stages
from tensorfmt.pipeline.options import BuildOptions, load_for
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.summary import Summary
from tensorfmt.spec.loading import load_spec

GRACE_SECONDS = 4
_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _prompt_stop() -> Iterator[None]:
    """Ctrl-C and SIGTERM unwind the run; if something holds it up, the process ends anyway."""
    heard, told = socket.socketpair()
    told.setblocking(False)

    def watch() -> None:
        while (number := heard.recv(1)[0]) not in _STOPS:
            pass
        time.sleep(GRACE_SECONDS)
        os._exit(128 + number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    signal.set_wakeup_fd(told.detach())  # seen even while Prefect has its own handler in place
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Finished units are kept for the next build.")
        sys.exit(128 + signal.SIGINT)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    parts = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    quiet = {"transient": True, "disable": not console.is_terminal, "refresh_per_second": 4}
    with progress.Progress("{task.description}", *parts, console=console, **quiet) as bar:  # type: ignore[arg-type]
        task = bar.add_task("Starting", total=None)
        yield lambda doing, ended, total: bar.update(
            task, description=doing, completed=ended, total=total + 1
        )


def _task_runner(workers: int | None, dask: str | None) -> Any:
    from prefect.task_runners import ThreadPoolTaskRunner

    if dask is None:
        return ThreadPoolTaskRunner(max_workers=workers or cores())
    from prefect_dask.task_runners import DaskTaskRunner

    return DaskTaskRunner(address=dask)


def _check_cluster(address: str) -> None:
    try:
        import_module("prefect_dask")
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


def _check_server() -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            host = urlsplit(str(client.api_url)).netloc.rpartition("@")[2]
            remedy = "Start it, or unset PREFECT_API_URL to use an embedded one"
            raise Error(f"the Prefect server at {host} does not answer", remedy=remedy)


def run_build(
    spec: str,
    output: str | None,
    variables: dict[str, str],
    options: BuildOptions,
    workers: int | None,
    dask: str | None,
    no_prefect: bool,
) -> Summary:
    loaded = load_for(spec, output, variables, options)
    if no_prefect:
        with _prompt_stop(), _progress_bar() as show:
            return stages.run_build(loaded, Runner(workers, show), options)
    if isinstance(draft := stages.prepare(loaded, options), Summary):
        return draft
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")

    def prepare() -> None:
        import_module("tensorfmt.flows.build")
        gc.freeze()  # or each collection walks all of Prefect's classes, holding the GIL

    with _prompt_stop(), _progress_bar() as show:
        if dask:
            _check_cluster(dask)
        if configured_url():
            _check_server()
        with server(meanwhile=prepare):
            from tensorfmt.flows import build_dataset
            from tensorfmt.flows.stages import listener

            listener.set(show)
            flow = build_dataset.with_options(task_runner=_task_runner(workers, dask))
            summary: Summary = flow(spec, output, variables, options.force, options.verify)
            return summary


def run_schedule(
    spec: str,
    output: str | None,
    variables: dict[str, str],
    cron: str,
    timezone: str,
    name: str | None,
) -> None:
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.types.entrypoint import EntrypointType

    loaded = load_spec(spec, output, variables)
    spec, output = storage.normalize(spec), output and storage.normalize(output)
    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        remedy = "Give five fields, such as '0 2 * * *', and a zone such as Europe/Paris"
        raise UsageError(f"{cron!r} in {timezone!r} is not a schedule", remedy=remedy) from None
    if name and set(name) & set("/%&<>"):
        raise UsageError(f"{name!r} cannot name a deployment", remedy="Leave out / % & < and >")
    folder = os.path.basename(loaded.folder)
    name = name or f"{''.join(filter(str.isalnum, folder))}-{key_of(spec, output, variables)[:6]}"
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if configured_url():
        _check_server()
    with server(schedules=True):
        from tensorfmt.flows import build_dataset

        build_dataset.serve(
            name,
            schedules=[schedule],
            parameters={"spec": spec, "output": output, "variables": variables},
            global_limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
