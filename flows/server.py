"""An embedded Prefect server, for when none is configured.

Prefect's own ephemeral one drops task runs at exit, dies with Ctrl-C, outlives kill -9, migrates
the user's database, and lets every local user in.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from tensorfmt.errors import Error
from tensorfmt.flows import internals

START_SECONDS = 120
STOP_SECONDS = 10
NOTICE = "notice: "  # marks a line of the server's output that is meant for the user
NEEDED, NOT_NEEDED = b"y", b"n"

_SERVER_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    # Task runs are then written once a second and at exit, rather than one event at a time.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100000",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


class Launch(NamedTuple):
    """A server process that has been started, and may not answer yet."""

    address: str
    password: str
    channel: socket.socket
    log: IO[bytes]

    def is_needed(self) -> bool:
        """False if Prefect's settings name a server. This process need not import them to know."""
        return self.channel.recv(1, socket.MSG_PEEK) != NOT_NEEDED


def configured_url() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def launched(settings: Mapping[str, str] | None = None) -> Iterator[Launch]:
    """Start the server's process without importing Prefect, and stop it after the block."""
    password = f"tensorfmt:{secrets.token_urlsafe()}"
    environment = {**os.environ, **(settings or {}), **_SERVER_SETTINGS}
    ours, theirs = socket.socketpair()  # it stops when our end closes, as it does however we end
    with ours, tempfile.TemporaryFile() as log:
        # Listening here first leaves no race for the port; requests wait until it answers.
        with theirs, socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            process = subprocess.Popen(
                [sys.executable, "-Pm", "tensorfmt.flows.server_process", str(listener.fileno())],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                env=environment | {"PREFECT_SERVER_API_AUTH_STRING": password},
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        try:
            yield Launch(address, password, ours, log)
        finally:
            ours.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
            process.wait()


@contextmanager
def server(launch: Launch | None = None) -> Iterator[None]:
    """Within this block Prefect has a server: the configured one, a calling flow's, or our own."""
    from prefect.context import FlowRunContext, TaskRunContext
    from prefect.settings import get_current_settings, temporary_settings

    if configured_url() or FlowRunContext.get() or TaskRunContext.get():
        yield
        return
    with ExitStack() as stack:
        settings = get_current_settings().to_environment_variables(exclude_unset=True)
        launch = launch or stack.enter_context(launched(settings))
        url = f"http://{launch.address}/api"
        stack.enter_context(_without_proxy(launch.address))
        _await_answer(url, launch.log)
        stack.callback(internals.send_queued, STOP_SECONDS)
        with temporary_settings({"api.url": url, "api.auth_string": launch.password}):
            yield


@contextmanager
def _without_proxy(address: str) -> Iterator[None]:
    """Prefect's clients take proxies from the environment, and have no setting for it."""
    before = os.environ.get("no_proxy")
    hosts = os.environ.get("NO_PROXY", "") if before is None else before
    os.environ["no_proxy"] = hosts if hosts == "*" else f"{hosts},{address}".lstrip(",")
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


def _await_answer(url: str, log: IO[bytes]) -> None:
    def lines() -> list[str]:
        log.seek(0)
        return log.read().decode(errors="replace").strip().split("\n")

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"{url}/health", timeout=START_SECONDS).close()
    except OSError:
        cause = f"the embedded Prefect server did not start: {lines()[-1]}"
        remedy = "Check PREFECT_HOME, or name a server in PREFECT_API_URL"
        raise Error(cause, remedy=remedy) from None
    for line in lines():
        if line.startswith(NOTICE):
            print(line.removeprefix(NOTICE), file=sys.stderr)
