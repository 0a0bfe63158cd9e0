"""The build: plan, write shards, write batches from the shards, validate, publish."""

from pathlib import Path
from typing import Any

from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.stages import Stages
from tensorfmt.pipeline.stages import run_build
from tensorfmt.pipeline.summary import Summary
from tensorfmt.spec.loading import load_spec


@data_flow
def build_dataset(
    spec: str | Path | dict[str, Any],
    output: str | Path | None = None,
    variables: dict[str, str] | None = None,
    force: bool = False,
    verify: bool = False,
) -> Summary:
    """Build a dataset from a spec and publish it.

    Args:
        spec: The spec's path or URL, or the spec itself.
        output: Replaces the spec's `output`.
        variables: Values for `{name}` in paths. `{date}` is the run's scheduled day.
        force: Publish even a version that was rolled back.
        verify: Read a finished version's files even if nothing seems to have touched them.
    """
    loaded, stages = load_spec(spec, output, with_date(variables)), Stages()
    summary = run_build(loaded, stages, force, verify)
    stages.finish()
    show_summary("tensorfmt-build", "Build", summary.facts())
    return summary
