"""The embedded server's process: it serves on a given socket until its standard input closes."""

import asyncio
import fcntl
import gc
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tensorfmt.flows import internals
from tensorfmt.flows.server import NEEDED, NOT_NEEDED, NOTICE, configured_url

_QUIET_SECONDS = 0.03
_LAST_RESORT_SECONDS = 8
_DATABASE_SETTING = "PREFECT_SERVER_DATABASE_CONNECTION_URL"


async def _create_if_absent(file: Path) -> None:
    """The only time that migrations run. The marker lets an interrupted creation go on."""
    marker = file.with_name(f"{file.name}.creating")
    folder = os.open(file.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    if not file.exists() or marker.exists():
        marker.touch()
        await internals.server_database().create_db()
        marker.unlink()
    os.close(folder)


async def _choose_database() -> None:
    """The user's own, so that their UI shows the run later; but never one that needs migrating."""
    from prefect.settings import get_current_settings
    from sqlalchemy import make_url

    settings = get_current_settings()
    assert settings.server.database.connection_url
    url = make_url(settings.server.database.connection_url.get_secret_value())
    if url.get_backend_name() == "sqlite" and url.database:
        await _create_if_absent(Path(url.database))
    expected = internals.expected_schema()
    if await internals.stored_schema() == expected:
        return
    private = settings.home / f"tensorfmt-{expected}.db"
    if url.database == str(private):
        raise RuntimeError(f"{private} is damaged, and can be deleted")
    notice = "Prefect's database is from another version of Prefect, and is left as it is"
    print(f"{NOTICE}{notice}. Runs are recorded in the private database {private}.", flush=True)
    # Prefect has kept the old address in several places, so start afresh.
    environment = os.environ | {_DATABASE_SETTING: f"sqlite+aiosqlite:///{private}"}
    environment.pop("PREFECT_API_DATABASE_CONNECTION_URL", None)
    os.execve(sys.executable, sys.orig_argv, environment)


async def _serve(
    listener: socket.socket, unwanted: threading.Event, ready: threading.Event
) -> None:
    import uvicorn

    await _choose_database()
    config = uvicorn.Config(internals.server_app(), log_level="error", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    gc.freeze()
    gc.enable()
    ready.set()

    async def stop_once_recorded() -> None:
        # Task runs arrive as events, and those still queued at shutdown would be dropped.
        quiet = 0
        while quiet < 2:
            await asyncio.sleep(_QUIET_SECONDS)
            idle = unwanted.is_set() and not internals.server_has_queued_events()
            quiet = quiet + 1 if idle else 0
        server.should_exit = True

    stopper = asyncio.create_task(stop_once_recorded())
    await server.serve([listener])
    stopper.cancel()
    os._exit(0)  # tearing the interpreter down takes a second


def main() -> None:
    unwanted, ready = threading.Event(), threading.Event()
    channel = sys.stdin.fileno()

    def watch_parent() -> None:
        with suppress(ConnectionError):
            os.read(channel, 1)
        unwanted.set()
        if ready.is_set():  # before that, there is nothing to record
            threading.Event().wait(_LAST_RESORT_SECONDS)
        os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()
    gc.disable()  # collecting during the imports frees nothing and slows them
    if configured_url():
        os.write(channel, NOT_NEEDED)
        os._exit(0)
    os.write(channel, NEEDED)
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), unwanted, ready))


if __name__ == "__main__":
    main()
