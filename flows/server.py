"""An embedded Prefect server, for when none is configured.

Prefect's own ephemeral one drops task runs at exit, dies with Ctrl-C and outlives kill -9.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tensorfmt.errors import Error

START_SECONDS = 120
STOP_SECONDS = 10

_SERVER_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    # Task runs are then written once a second and at exit, rather than one event at a time.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100000",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


def configured_url() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def server(
    meanwhile: Callable[[], object] = lambda: None, schedules: bool = False
) -> Iterator[None]:
    """Within this block Prefect has a server. ``meanwhile`` runs while one starts.

    Only with ``schedules`` does an embedded one run the scheduler and Prefect's other services.
    """
    from prefect.settings import get_current_settings

    if configured_url():
        meanwhile()
        yield
        return
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    settings["PREFECT__SERVER_EPHEMERAL"] = "" if schedules else "1"
    with tempfile.TemporaryFile() as log:
        # Listening here first leaves no race for the port; requests wait until it answers.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            process = subprocess.Popen(
                [sys.executable, "-Pm", "tensorfmt.flows.server_process", str(listener.fileno())],
                stdin=subprocess.PIPE,  # it stops when this closes, as it does however we end
                stdout=log,
                stderr=log,
                env=os.environ | settings | _SERVER_SETTINGS,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        try:
            meanwhile()
            if not _answers(url):
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                remedy = "Check PREFECT_HOME, or name a server in PREFECT_API_URL"
                raise Error(f"the embedded Prefect server did not start: {last}", remedy=remedy)
            with _using(url):
                yield
        finally:
            assert process.stdin
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
            process.wait()


def _answers(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"{url}/health", timeout=START_SECONDS).close()
    except OSError:
        return False
    return True


@contextmanager
def _using(url: str) -> Iterator[None]:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    def send_what_is_queued() -> None:
        EventsWorker.drain_all(STOP_SECONDS)
        APILogWorker.drain_all(STOP_SECONDS)

    try:
        with temporary_settings({PREFECT_API_URL: url}):
            yield
    finally:
        # In a thread, because within a running event loop these calls do not wait.
        sender = threading.Thread(target=send_what_is_queued)
        sender.start()
        sender.join()
