"""Every name that tensorfmt uses and Prefect does not promise to keep. Look here after an upgrade.

Where there is a sensible answer without the name, a function gives that answer rather than fail.
"""

import threading
from contextlib import suppress
from typing import Any

_GONE = (ImportError, AttributeError)
_ROUTES_USED = ("/admin", "/artifacts", "/csrf-token", "/events", "/flow_runs", "/flows", "/logs")


def most_workers(task_runner: object) -> int | None:
    """The size of a thread or process pool. Other task runners do not tell."""
    return getattr(task_runner, "_max_workers", None)


def send_queued(seconds: float) -> None:
    """Deliver this process's events and logs, which Prefect would otherwise do only at exit."""

    def drain() -> None:
        with suppress(*_GONE):
            from prefect.events.worker import EventsWorker
            from prefect.logging.handlers import APILogWorker

            EventsWorker.drain_all(seconds)
            APILogWorker.drain_all(seconds)

    # In a thread, because within a running event loop these calls do not wait.
    sender = threading.Thread(target=drain)
    sender.start()
    sender.join()


def server_app() -> Any:
    """Prefect's API, with no UI and no scheduler."""
    from prefect.server.api import server

    with suppress(*_GONE):  # FastAPI builds each router's routes when a request first gets past it
        routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _ROUTES_USED)
        server.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    return server.create_app(ephemeral=True)


def server_has_queued_events() -> bool:
    with suppress(*_GONE):
        from prefect.server.utilities.messaging.memory import Topic

        return any(each._queue.qsize() for each in Topic.by_name("events")._subscriptions)
    return False


def server_database() -> Any:
    from prefect.server.database import provide_database_interface

    return provide_database_interface()


def expected_schema() -> str:
    """The database revision that the installed Prefect works with."""
    from alembic.script import ScriptDirectory

    versions = server_database().orm.versions_dir
    scripts = ScriptDirectory(versions.parents[1], version_locations=[versions])
    return str(scripts.get_current_head())


async def stored_schema() -> str | None:
    from alembic.migration import MigrationContext

    async with (await server_database().engine()).connect() as connection:
        revision: str | None = await connection.run_sync(
            lambda inner: MigrationContext.configure(inner).get_current_revision()
        )
    return revision
