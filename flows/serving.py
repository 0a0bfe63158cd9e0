"""Serves the build on a schedule."""

import asyncio
import threading
from contextlib import suppress
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from tensorfmt.flows.build import build_dataset
from tensorfmt.flows.server import configured_url, server

SCHEDULE_SECONDS = 60


def serve(name: str, schedule: CronSchedule, parameters: dict[str, Any]) -> None:
    """Run one build at a time, until interrupted."""
    embedded = not configured_url()
    with server():
        runner = Runner(name, limit=1)
        deployment: Any = runner.add_flow(
            build_dataset,
            name,
            schedules=[schedule],
            parameters=parameters,
            # A slot that a killed run held would stay taken: an embedded server frees none.
            concurrency_limit=None if embedded else 1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        if embedded:
            work = (get_client(sync_client=True), deployment)
            threading.Thread(target=_keep_scheduling, args=work, daemon=True).start()
        asyncio.run(runner.start())


def _keep_scheduling(client: SyncPrefectClient, deployment: UUID) -> None:
    """An embedded server runs no scheduler, which would also schedule the user's other work."""
    with client:
        while True:
            with suppress(httpx.HTTPError):
                client.request("POST", f"/deployments/{deployment}/schedule")  # type: ignore[arg-type]
            threading.Event().wait(SCHEDULE_SECONDS)
