"""A build with a million-row lookup, three expressions and a filter, against a polars script."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figure, Result, medians
from benchmarks.workloads import MEGABYTES, TENSORFMT, clear, peak_memory
from benchmarks.workloads import run as run_command

USERS = 1_000_000
ROWS_IN_MEGABYTE = 9_000
PARTS = 8
SPEC = """
output = "out"

[[source]]
paths = "part-*.csv"
format = "csv"
header = true

[[lookup]]
paths = "users.csv"
format = "csv"
header = true
on = "user"

[derive]
hour = "hour(to_timestamp(ts::BIGINT))"
cross = "gender || '_' || age"
liked = "rating::INT >= 4"

[rows]
where = "liked OR item::INT % 2 = 0"

[fields]
x = { columns = "4:12", dtype = "float32", slot = "dense" }
hour = { dtype = "float32", slot = "dense" }
ids = { columns = ["cross", "country"], transform = [{ hash = 1000001 }], slot = "sparse" }
liked = { dtype = "int32", slot = "index", dim = 2 }

[batches]
size = 512
"""


def write_inputs(folder: Path, megabytes: int) -> None:
    rng, rows = np.random.default_rng(0), megabytes * ROWS_IN_MEGABYTE // PARTS
    users = {
        "user": rng.permutation(USERS),
        "gender": rng.choice(["F", "M"], USERS),
        "age": rng.integers(10, 90, USERS),
        "country": rng.choice([f"country{n}" for n in range(200)], USERS),
    }
    pl.DataFrame(users).write_csv(folder / "users.csv")
    for part in range(PARTS):
        log = {
            "user": rng.integers(0, USERS, rows),
            "item": rng.integers(0, 100_000, rows),
            "rating": rng.integers(1, 6, rows),
            "ts": rng.integers(1_600_000_000, 1_700_000_000, rows),
            **{f"f{n}": rng.standard_normal(rows, "f4") for n in range(8)},
        }
        pl.DataFrame(log).write_csv(folder / f"part-{part}.csv")
    (folder / "dataset.toml").write_text(SPEC)


def run(folder: Path) -> Iterator[Result | Figure]:
    write_inputs(folder, megabytes := min(MEGABYTES, 1000))
    ours = TENSORFMT, "build", folder / "dataset.toml", "--no-prefect"
    theirs = sys.executable, "-m", "benchmarks.rows_polars", folder
    contenders = {"ours": lambda: run_command(*ours), "polars": lambda: run_command(*theirs)}
    seconds = medians(contenders, lambda: clear(folder))
    work = (
        f"Build {megabytes / 1000:g} GB with a million-row lookup, three expressions and a filter"
    )
    yield Result(work, seconds["ours"], "a polars script", seconds["polars"], 1)
    clear(folder)
    yield Figure("Peak memory of that build", peak_memory(*ours), "MB", 1000)
