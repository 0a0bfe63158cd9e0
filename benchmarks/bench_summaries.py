"""What the summaries for drift cost: their share of a build's CPU time, start-up left out."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tensorfmt
from benchmarks import workloads
from benchmarks.harness import Figure
from tensorfmt.versions.summaries import Summarizer

MEGABYTES = int(os.environ.get("BENCH_MB", 200))


def _share(folder: Path) -> float:
    """In percent. Timing the calls is far more exact than the difference between two builds."""
    seconds = []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.thread_time()
            result = method(*arguments)
            seconds.append(time.thread_time() - start)
            return result

        return call

    tensorfmt.build(folder / "dataset.toml")  # loads the kernels
    shutil.rmtree(folder / "out")
    with patch.multiple(Summarizer, add=timed(Summarizer.add), finish=timed(Summarizer.finish)):
        start = time.process_time()
        tensorfmt.build(folder / "dataset.toml")
        return 100 * sum(seconds) / (time.process_time() - start)


def run(folder: Path) -> Iterator[Figure]:
    days = folder / "days"
    workloads.run(
        sys.executable, workloads.BENCH / "make_days.py", days, "--days", 2, "--mb", MEGABYTES / 2
    )
    yield Figure("Summaries in a build of `make_days.py`", _share(days), "%", 5)
    for kind in ("dump", "table", "pixels", "clicks"):
        inputs = workloads.make(folder, kind, MEGABYTES)
        yield Figure(f"Summaries in a build of `{kind}`", _share(inputs), "%", 5)
