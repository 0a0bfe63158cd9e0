"""Whole builds

The whole command, with its start-up, digests, syncs and validation, in each way of running. The
scripts are tuned polars programs that write the same shards and batches with none of those. Inputs
are in the page cache. Times are medians of three. Memory is the peak of all the command's
processes together, without Prefect.
"""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Figure, Result, medians
from benchmarks.workloads import MEGABYTES, TENSORFMT, baseline, build, clear, make, warm
from tests.servers import prefect_server

# Each has a seed that nothing was tuned on, and its target without Prefect.
WORKLOADS = {"dump": 2, "table": 2, "pixels": 1.8, "clicks": 1.8, "days": 1.5}
SEED = "--seed", "2028"
WAYS = "`--no-prefect`", "Prefect server running", "embedded server"


def script_for(kind: str) -> str:
    return "baseline_fitted.py" if kind == "days" else "baseline.py"


def race(inputs: Path, kind: str, server: str) -> Iterator[Result | Figure]:
    direct, served, embedded = WAYS
    contenders = {
        direct: partial(build, inputs, "--no-prefect"),
        served: partial(build, inputs, environment={"PREFECT_API_URL": server}),
        embedded: partial(build, inputs),
        "script": partial(baseline, inputs),
    }
    command = TENSORFMT, "build", inputs / "dataset.toml", "--no-prefect"
    peak, work = workloads.peak_memory(*command), f"`{kind}`, {MEGABYTES / 1000:g} GB"
    seconds = medians(contenders, lambda: (clear(inputs), warm(inputs)), runs=3, warm_up=False)
    for way in WAYS:
        target = WORKLOADS[kind] if way == direct else None
        yield Result(f"{work}, {way}", seconds[way], script_for(kind), seconds["script"], target)
    yield Figure(f"{work}, peak memory", peak, "MB", 1000)


def run(folder: Path) -> Iterator[Result | Figure]:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    build(make(folder, "table", 1))  # creates the embedded server's database
    with prefect_server(folder / "server") as server:
        for kind in filter(re.compile(os.environ.get("BENCH_WORKLOADS", "")).search, WORKLOADS):
            yield from race(inputs := make(folder, kind, MEGABYTES, *SEED), kind, server)
            shutil.rmtree(inputs / "out", ignore_errors=True)
