"""How the outside learns of a run's end: Prefect events, and a command to run on failure."""

import os
import subprocess
from typing import Any

from prefect.events import emit_event

FAILURE_COMMAND = "TENSORFMT_ON_FAILURE"
COMMAND_SECONDS = 300


def announce(outcome: str, output: str, name: str, payload: dict[str, Any]) -> None:
    """Emit an event such as ``tensorfmt.dataset.published``, whose resource is the output."""
    emit_event(
        f"tensorfmt.dataset.{outcome.replace(' ', '-')}",
        resource={"prefect.resource.id": output, "prefect.resource.name": name},
        payload=payload,
    )


def run_failure_command(flow: Any, flow_run: Any, state: Any) -> None:
    """The command comes from the environment: as a parameter, Prefect would store its secrets."""
    command = os.environ.get(FAILURE_COMMAND)
    if command and not flow_run.parent_task_run_id:  # a subflow's parent fails too, or copes
        facts = {"TENSORFMT_RUN": flow_run.name, "TENSORFMT_ERROR": state.message or state.name}
        try:
            subprocess.run(
                command, shell=True, env=os.environ | facts, timeout=COMMAND_SECONDS, check=True
            )
        except subprocess.SubprocessError as failure:  # whose message would repeat the command
            raise RuntimeError(f"the failure command failed: {type(failure).__name__}") from None
