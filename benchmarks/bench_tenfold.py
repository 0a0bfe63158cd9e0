"""Builds in which one size is ten times what users bring, beside ten builds of the usual size.

Times are of ``build_dataset`` with a Prefect server running, less its time at a size of 2. A
ratio of 1 is linear growth. Peak memory is that of the command, which runs under caps of 4 GB and
2 minutes.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, medians
from benchmarks.workloads import TENSORFMT, clear, peak_memory
from tests.servers import prefect_server

CAPS = "timeout", 120, "prlimit", f"--data={4 * 10**9}"
SOURCE = 'output = "out"\n[[source]]\npaths = "a.csv"\nformat = "csv"\nheader = true\n'
DENSE = '[fields.x]\ncolumns = "0:"\ndtype = "float32"\nslot = "dense"\n'
BATCHES = "[batches]\nsize = 4\n"
IDS = '[fields.c0]\nseparator = " "\ndtype = "int32"\nslot = "index"\ndim = 10000000\n'


def table(width: int, rows: int) -> str:
    header = ",".join(f"c{i}" for i in range(width))
    return f"{header}\n" + (",".join(str(i % 251) for i in range(width)) + "\n") * rows


def numbers(count: int, between: str) -> str:
    return between.join(map(str, range(count)))


# For each: the usual size, and the table and the rest of the spec for a size.
SIZES = {
    "named columns": (150_528, lambda n: (table(n, 16), DENSE + BATCHES)),
    "fields": (100, lambda n: (table(n, 20_000), f"{DENSE}per_column = true\n{BATCHES}")),
    "ids in a cell": (100_000, lambda n: ("c0\n" + f"{numbers(n, ' ')}\n" * 32, IDS + BATCHES)),
    "lines in a quoted cell": (
        200_000,
        lambda n: ("c0\n" + '"{}"\n'.format(numbers(n, "\n")) * 16, "multiline = true\n"),
    ),
    "tokens in a vocabulary": (
        500_000,
        lambda n: ("c0\n" + numbers(n, "\n"), '[fields.c0]\ntransform = ["vocab"]\n'),
    ),
    "bad rows": (
        10_000,
        lambda n: ("c0\n" + "1\n1x\n" * n, f"{DENSE}[errors]\nmax_rows = {n}\n"),
    ),
    "shuffled shards": (
        16,
        lambda n: (table(64, 1000 * n), f'{DENSE}[shards]\nsize = "256KiB"\n[shuffle]\nseed = 1\n'),
    ),
}


def project(folder: Path, text: str, spec: str) -> Path:
    folder.mkdir()
    (folder / "a.csv").write_text(text)
    (folder / "dataset.toml").write_text(SOURCE + spec)
    return folder


def race(folder: Path, what: str, usual: int, make) -> Result:
    from tensorfmt.flows import build_dataset

    homes = [project(folder / f"{n} {what}", *make(n)) for n in (2, usual, 10 * usual)]
    builds = {home.name: partial(build_dataset, home / "dataset.toml") for home in homes}
    fixed, once, tenfold = medians(builds, partial(clear, *homes), runs=3, warm_up=False).values()
    clear(*homes)
    low, high = (peak_memory(*CAPS, TENSORFMT, "build", h / "dataset.toml") for h in homes[1:])
    work, peer = f"{10 * usual:,} {what}: {high} MB", f"10 times {usual:,}: {low} MB"
    return Result(work, tenfold - fixed, peer, 10 * (once - fixed))


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_LOGGING_LEVEL"] = "ERROR"
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        for what, (usual, make) in SIZES.items():
            yield race(folder, what, usual, make)
