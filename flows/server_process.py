"""The embedded server's process: it serves on a given socket until its standard input closes."""

import asyncio
import gc
import os
import socket
import sys
import threading

_QUIET_SECONDS = 0.03
_LAST_RESORT_SECONDS = 8


async def _serve(
    listener: socket.socket, unwanted: threading.Event, ready: threading.Event
) -> None:
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.utilities.messaging.memory import Topic

    app = create_app(final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    gc.freeze()
    gc.enable()
    ready.set()

    async def stop_once_recorded() -> None:
        # Task runs arrive as events, and those still queued at shutdown would be dropped.
        quiet = 0
        while quiet < 2:
            await asyncio.sleep(_QUIET_SECONDS)
            queued = any(s._queue.qsize() for s in Topic.by_name("events")._subscriptions)
            quiet = quiet + 1 if unwanted.is_set() and not queued else 0
        server.should_exit = True

    stopper = asyncio.create_task(stop_once_recorded())
    await server.serve([listener])
    stopper.cancel()
    os._exit(0)  # tearing the interpreter down takes a second


def main() -> None:
    unwanted, ready = threading.Event(), threading.Event()

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        unwanted.set()
        if ready.is_set():  # before that, the database has not been touched
            threading.Event().wait(_LAST_RESORT_SECONDS)
        os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()
    gc.disable()  # collecting during the imports frees nothing and slows them
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), unwanted, ready))


if __name__ == "__main__":
    main()
