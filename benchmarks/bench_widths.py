"""Whole builds of narrow and very wide rows

The whole command with `--no-prefect`, as medians of three.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES, baseline, build, clear, make, warm

WORKLOADS = ["table --width 3", "table --width 1000 --digits 3", "dump --width 150528 --digits 17"]


def race(folder: Path, workload: str) -> Result:
    kind, *options = workload.split()
    inputs = make(folder, kind, MEGABYTES // 2, *options)
    contenders = {
        "ours": partial(build, inputs, "--no-prefect"),
        "script": partial(baseline, inputs),
    }
    seconds = medians(contenders, lambda: (clear(inputs), warm(inputs)), runs=3, warm_up=False)
    clear(inputs)
    work = f"`{workload}`, {MEGABYTES / 2000:g} GB"
    return Result(work, seconds["ours"], "baseline.py", seconds["script"])


def run(folder: Path) -> Iterator[Result]:
    return (race(folder, workload) for workload in WORKLOADS)
