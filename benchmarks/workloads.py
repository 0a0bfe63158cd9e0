"""The build workloads, made by ../shared/bench, and commands timed on them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import medians

BENCH = Path(__file__).resolve().parents[2] / "shared" / "bench"
TENSORFMT = Path(sys.executable).with_name("tensorfmt")
MEGABYTES = int(os.environ.get("BENCH_MB", 4000))
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def make(folder: Path, kind: str, megabytes: int, *options: str) -> Path:
    """A folder with the inputs and their dataset.toml."""
    folder = folder / "-".join([kind, str(megabytes), *options])
    if not folder.exists():
        run(sys.executable, BENCH / "make_input.py", kind, folder, "--mb", megabytes, *options)
        os.sync()
    return folder


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def peak_memory(*command: object) -> int:
    """Of the command's largest process, in MB. A child starts with its parent's peak, so a small
    process stands between."""
    return round(int(run(sys.executable, "-c", _MEASURE, *command)) * 1024 / 1e6)


def build(folder: Path, *options: object, spec: str = "dataset.toml") -> None:
    run(TENSORFMT, "build", folder / spec, *options)


def baseline(folder: Path) -> None:
    kind = folder.name.partition("-")[0]
    run(sys.executable, BENCH / "baseline.py", kind, folder, folder / "out")


def clear(*folders: Path) -> None:
    """Also waits for the disk, so that nobody pays for what an earlier run left unwritten."""
    for folder in folders:
        shutil.rmtree(folder / "out", ignore_errors=True)
    os.sync()


def net_seconds(contenders: dict, large: Path, tiny: Path) -> dict[str, float]:
    """Each contender's seconds on ``large``, less its seconds on ``tiny``."""
    runs = {
        f"{name} {size.name}": lambda contender=contender, size=size: contender(size)
        for size in (tiny, large)
        for name, contender in contenders.items()
    }

    def prepare() -> None:
        clear(large, tiny)
        # Every run finds its input in the page cache, even where the system evicts idle pages.
        if len(files := list(large.glob("*.csv"))) < 100:
            subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)

    for contender in contenders.values():
        contender(tiny)
    seconds = medians(runs, prepare, warm_up=False)
    clear(large, tiny)
    return {n: seconds[f"{n} {large.name}"] - seconds[f"{n} {tiny.name}"] for n in contenders}
