"""What a run costs before any data moves."""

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
    os.environ |= {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_LOGGING_LEVEL": "ERROR"}
    tiny = make(folder, "table", 1)

    def against_trivial(server: str) -> Iterator[Result | Figure]:
        trivial = lambda: workloads.run(sys.executable, "-c", TRIVIAL)  # noqa: E731
        ours, theirs = medians(
            {"a": lambda: build(tiny), "b": trivial}, lambda: clear(tiny)
        ).values()
        yield Result(f"Build 1 MB, {server}", ours, "a trivial flow", theirs)
        yield Figure("The same, less the trivial flow", ours - theirs, "s", 1.5)

    def alone(work: str, command, before=lambda: None, limit=None) -> Figure:
        return Figure(work, medians({"": command}, before, runs=3)[""], "s", limit)

    yield from against_trivial("no server set up")
    yield alone("baseline.py on 1 MB", lambda: baseline(tiny), lambda: clear(tiny))
    yield alone("Build with nothing to do", lambda: build(tiny))
    yield alone("`tensorfmt --help`", lambda: workloads.run(TENSORFMT, "--help"), limit=0.3)
    yield alone("`tensorfmt head`", lambda: workloads.run(TENSORFMT, "head", tiny / "out"))

    def forget(what: Path) -> None:
        clear(tiny)
        shutil.rmtree(what, ignore_errors=True)

    yield alone(
        "Build 1 MB, creating Prefect's database",
        lambda: build(tiny),
        lambda: forget(folder / "prefect"),
    )
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")
    yield alone(
        "Build 1 MB, compiling the kernels", lambda: build(tiny), lambda: forget(folder / "numba")
    )
    del os.environ["NUMBA_CACHE_DIR"]
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        yield from against_trivial("server running")
    del os.environ["PREFECT_API_URL"], os.environ["PREFECT_LOGGING_LEVEL"]
