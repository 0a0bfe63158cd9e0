"""The build workloads, made by ../shared/bench, and commands timed on them."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import medians

BENCH = Path(__file__).resolve().parents[2] / "shared" / "bench"
TENSORFMT = Path(sys.executable).with_name("tensorfmt")
MEGABYTES = int(os.environ.get("BENCH_MB", 2000))


def make(folder: Path, kind: str, megabytes: int, *options: str) -> Path:
    """A folder with the inputs and their dataset.toml. BENCH_INPUTS names a place to keep them."""
    folder = Path(os.environ.get("BENCH_INPUTS", folder)) / "-".join(
        [kind, str(megabytes), *options]
    )
    if not (folder / "dataset.toml").exists():
        if kind == "days":
            days = max(megabytes // 100, 1)
            sizes = "--days", days, "--mb", megabytes / days
            run(sys.executable, BENCH / "make_days.py", folder, *sizes, *options)
        else:
            run(sys.executable, BENCH / "make_input.py", kind, folder, "--mb", megabytes, *options)
        os.sync()
    clear(folder)
    return folder


def run(*command: object, environment: dict[str, str] | None = None) -> str:
    variables = os.environ | (environment or {})
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def peak_memory(*command: object) -> int:
    """Of all the command's processes together, in MB, with shared pages counted once."""
    peak = 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # one has just ended
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.02)
    assert process.returncode == 0
    return round(peak / 1e6)


def build(folder: Path, *options: object, spec: str = "dataset.toml", **how) -> None:
    run(TENSORFMT, "build", folder / spec, *options, **how)


def baseline(folder: Path) -> None:
    kind = folder.name.partition("-")[0]
    script = [BENCH / "baseline_fitted.py"] if kind == "days" else [BENCH / "baseline.py", kind]
    run(sys.executable, *script, folder, folder / "out")


def warm(folder: Path) -> None:
    """Puts the inputs in the page cache, even where the system evicts idle pages."""
    if len(files := list(folder.rglob("*.[ct]sv"))) < 100:
        subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)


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
        warm(large)

    for contender in contenders.values():
        contender(tiny)
    seconds = medians(runs, prepare, warm_up=False)
    clear(large, tiny)
    return {n: seconds[f"{n} {large.name}"] - seconds[f"{n} {tiny.name}"] for n in contenders}
