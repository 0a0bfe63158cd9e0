"""One night of a nightly build

`make_days.py` with 100 MB a day, a window whose last day is the test split, carried state and a
shuffle within days. A night is the whole command with `--no-prefect`, after the night before. The
script fits and shuffles the same 14 days. On MinIO, a relay counts the bytes that are downloaded.
"""

import datetime
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.buckets import BUCKET, minio
from benchmarks.harness import Figure, Result, medians
from benchmarks.relay import relay
from benchmarks.workloads import baseline, build, clear, make, warm
from tensorfmt.versions import catalog

FIRST_DAY = datetime.date(2026, 12, 1)
NIGHTLY = """
[window]
days = {days}
[split]
days = {{ train = "0:-1", test = "-1:" }}
[fit]
carry = true
[checks]
max_drift = 0.2
"""


def day(number: int) -> str:
    return (FIRST_DAY + datetime.timedelta(number)).isoformat()


def write_spec(inputs: Path, days: int) -> str:
    spec = (inputs / "dataset.toml").read_text().replace("logs/*/", "logs/dt={day}/")
    spec = spec.replace("seed = 1", 'seed = 1\nwithin = "day"') + NIGHTLY.format(days=days)
    (inputs / f"{days}.toml").write_text(spec)
    return f"{days}.toml"


def night(inputs: Path, days: int, date: int, output: object) -> None:
    options = "--no-prefect", "--var", f"date={day(date)}", "--output", output
    build(inputs, *options, spec=write_spec(inputs, days))


def local(folder: Path, inputs: Path) -> Iterator[Result | Figure]:
    """Each timed night follows an untimed one in a new output, as a real night does."""
    fortnight = folder / "days-fortnight"
    for number in range(1, 15):
        name = f"logs/dt={day(number)}"
        shutil.copytree(inputs / name, fortnight / name, copy_function=os.link)
    outputs = {days: folder / f"window-{days}" for days in (7, 14)}
    for days, output in outputs.items():
        night(inputs, days, 14, output)
        shutil.copytree(output, f"{output}-before", copy_function=os.link)

    def back_to_the_night_before() -> None:
        for output in outputs.values():
            shutil.rmtree(output)
            shutil.copytree(f"{output}-before", output, copy_function=os.link)
            catalog.rollback(output, catalog.list_versions(output)[0].version)  # seals the copy
        clear(fortnight)
        warm(fortnight)

    contenders = {days: partial(night, inputs, days, 15, outputs[days]) for days in outputs}
    contenders["script"] = partial(baseline, fortnight)
    seconds = medians(contenders, back_to_the_night_before, runs=3, warm_up=False)
    yield Result(
        "One night of a 14-day window", seconds[14], "baseline_fitted.py", seconds["script"], 5
    )
    yield Figure("What 14 days add to a night of 7", 100 * (seconds[14] / seconds[7] - 1), "%", 20)


def downloads(folder: Path, inputs: Path) -> Figure:
    with minio(folder) as s3:
        s3.put(f"{inputs}/logs", f"{BUCKET}/logs", recursive=True)
        s3.pipe(f"{BUCKET}/dataset.toml", (inputs / write_spec(inputs, 14)).read_bytes())
        counts = []
        for date in (14, 15):
            with relay() as traffic:
                spec, variable = f"{BUCKET}/dataset.toml", f"date={day(date)}"
                workloads.run(workloads.TENSORFMT, "build", spec, "--no-prefect", "--var", variable)
            counts.append(traffic.downloaded)
    work = f"A night's downloads, of the first build's {counts[0] / 1e9:.2g} GB"
    return Figure(work, 100 * counts[1] / counts[0], "%", 20)


def run(folder: Path) -> Iterator[Result | Figure]:
    inputs = make(folder, "days", 1600)
    yield from local(folder, inputs)
    yield downloads(folder, inputs)
