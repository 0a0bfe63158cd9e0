"""The build: plan, write shards, write batches from the shards, validate, publish."""

from pathlib import Path
from typing import Any

from tensorfmt.flows.artifacts import show_summary
from tensorfmt.flows.base import data_flow, with_date
from tensorfmt.flows.stages import Stages
from tensorfmt.pipeline.options import BuildOptions, load_for
from tensorfmt.pipeline.stages import run_build
from tensorfmt.pipeline.summary import Summary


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
    options, stages = BuildOptions(force, verify), Stages()
    summary = run_build(load_for(spec, output, with_date(variables), options), stages, options)
    stages.finish()
    show_summary("tensorfmt-build", "Build", summary.facts())
    return summary
