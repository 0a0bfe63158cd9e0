"""What a run costs before any data moves: whole commands on 1 MB."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Figure, Result, medians
from benchmarks.workloads import TENSORFMT, baseline, build, clear, make
from tests.servers import prefect_server

TRIVIAL = "from prefect import flow, task\nflow(lambda: task(lambda: 1)(), name='trivial')()"


def run(folder: Path) -> Iterator[Result | Figure]:
    os.environ |= {"PREFECT_HOME": str(folder / "prefect")}
    tiny = make(folder, "table", 1)

    def trivial() -> None:
        workloads.run(sys.executable, "-c", TRIVIAL)

    def against(way: str, flags: list[str], peer: str, command, most: float, runs=5) -> Result:
        contenders = {"ours": lambda: build(tiny, *flags), "theirs": command}
        ours, theirs = medians(contenders, lambda: clear(tiny), runs).values()
        return Result(f"Build 1 MB, {way}", ours, peer, theirs, round(1 / most, 2))

    def alone(work: str, command, before=lambda: None, limit=None, **how) -> Figure:
        return Figure(work, medians({"": command}, before, **{"runs": 3} | how)[""], "s", limit)

    def forget(what: Path) -> None:
        clear(tiny)
        shutil.rmtree(what, ignore_errors=True)

    once = {"runs": 1, "warm_up": False, "least_seconds": 0}
    yield alone(
        "Build 1 MB, creating Prefect's database",
        lambda: build(tiny),
        lambda: forget(folder / "prefect"),
        **once,
    )
    yield against("`--no-prefect`", ["--no-prefect"], "baseline.py", lambda: baseline(tiny), 4)
    yield against("no server set up", [], "a trivial flow", trivial, 0.6, runs=3)
    yield alone("Build with nothing to do, `--no-prefect`", lambda: build(tiny, "--no-prefect"))
    yield alone("`tensorfmt --help`", lambda: workloads.run(TENSORFMT, "--help"), limit=0.3)
    yield alone("`tensorfmt head`", lambda: workloads.run(TENSORFMT, "head", tiny / "out"))
    yield alone(
        "Build 1 MB, `--no-prefect`, compiling its kernels",
        lambda: build(tiny, "--no-prefect", environment={"NUMBA_CACHE_DIR": str(folder / "numba")}),
        lambda: forget(folder / "numba"),
        **once,
    )
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        yield against("server running", [], "a trivial flow", trivial, 1.3)
    del os.environ["PREFECT_API_URL"]
