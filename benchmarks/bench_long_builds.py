"""Whole builds of four times the size, with a Prefect server running

One run each. The `days` script holds all rows in memory, which this size would exhaust, so that
workload is half as large as the others.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench_builds import SEED, WORKLOADS, script_for
from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES, baseline, build, clear, make, warm
from tests.servers import prefect_server


def race(folder: Path, kind: str) -> Result:
    megabytes = MEGABYTES * (2 if kind == "days" else 4)
    inputs = make(folder, kind, megabytes, *SEED)
    contenders = {"ours": partial(build, inputs), "script": partial(baseline, inputs)}
    seconds = medians(contenders, lambda: (clear(inputs), warm(inputs)), runs=1, warm_up=False)
    shutil.rmtree(inputs)  # all five would fill many a disk
    work = f"`{kind}`, {megabytes / 1000:g} GB"
    return Result(work, seconds["ours"], script_for(kind), seconds["script"], WORKLOADS[kind])


def run(folder: Path) -> Iterator[Result]:
    with prefect_server(folder / "server") as os.environ["PREFECT_API_URL"]:
        yield from (race(folder, kind) for kind in WORKLOADS)
