"""What ``serve`` does: it checks its arguments, and serves the build flow."""

import os
import signal
import sys
from contextlib import suppress

from prefect.client.schemas.schedules import CronSchedule

from tensorfmt import storage
from tensorfmt.cli.output import say
from tensorfmt.cli.running import explained_prefect_failures
from tensorfmt.digests import key_of
from tensorfmt.errors import UsageError
from tensorfmt.flows.alerts import FAILURE_COMMAND
from tensorfmt.flows.base import refuse_credentials
from tensorfmt.flows.serving import serve
from tensorfmt.spec.loading import load_spec


def run_schedule(
    spec: str,
    output: str | None,
    variables: dict[str, str],
    cron: str,
    timezone: str,
    name: str | None,
    workers: int | None,
    on_failure: str | None,
) -> None:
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
    place = {"spec": spec, "output": output, "variables": variables}
    refuse_credentials(place)
    if on_failure:
        os.environ[FAILURE_COMMAND] = on_failure
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    say(f"Serving build-dataset/{name} at {cron!r}. The times and {{date}} are in {timezone}.")
    with explained_prefect_failures(), suppress(KeyboardInterrupt):
        serve(name, schedule, place | {"workers": workers, "timezone": timezone})
