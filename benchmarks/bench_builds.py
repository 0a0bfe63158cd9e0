"""Whole builds by the command, with an embedded server, against ../shared/bench/baseline.py."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result
from benchmarks.workloads import MEGABYTES, baseline, build, make, net_seconds

WORKLOADS = [
    ("dump", 1, 2),
    ("table", 1, 2),
    ("pixels", 1, 1.5),
    ("clicks", 1, 1.5),
    ("table --width 3", 4, None),
    ("table --width 1000 --digits 3", 4, None),
    ("dump --width 150528 --digits 17", 4, None),
]


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    for workload, divisor, target in WORKLOADS:
        if not re.search(os.environ.get("BENCH_WORKLOADS", ""), workload):
            continue
        kind, *options = workload.split()
        large, tiny = make(folder, kind, MEGABYTES // divisor, *options), make(folder, kind, 1)
        net = net_seconds({"ours": build, "baseline": baseline}, large, tiny)
        work = f"Build `{workload}`, {MEGABYTES / divisor / 1000:g} GB"
        yield Result(work, net["ours"], "baseline.py", net["baseline"], target)
        shutil.rmtree(large)
