"""Conversion jobs

Whole commands with `--no-prefect`, as medians of three. The script verifies nothing, and so makes
no request to read a target back. MinIO, and the relay that adds latency, share the two cores.
"""

import os
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.buckets import BUCKET, minio, remove
from benchmarks.harness import Figure, Result, medians
from benchmarks.relay import relay
from benchmarks.workloads import MEGABYTES, TENSORFMT

OBJECTS = min(MEGABYTES, 2000)
SOURCE, TARGET = f"{BUCKET}/small", f"{BUCKET}/out"

SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
import pyarrow.csv, pyarrow.parquet, s3fs

source, target, threads = *sys.argv[1:3], int(sys.argv[3])
s3 = s3fs.S3FileSystem(config_kwargs={"max_pool_connections": threads})

def convert(key):
    with s3.open(key) as file:
        table = pyarrow.csv.read_csv(file)
    with s3.open(f"{target}/{key.rpartition('/')[2][:-4]}.parquet", "wb") as file:
        pyarrow.parquet.write_table(table, file)

with ThreadPoolExecutor(threads) as pool:
    list(pool.map(convert, s3.ls(source)))
"""


def small_table(seed: int) -> bytes:
    """About 20 kB."""
    rows = np.random.default_rng(seed).normal(size=(250, 8)).round(6).tolist()
    return "\n".join(["a,b,c,d,e,f,g,h", *(",".join(map(str, row)) for row in rows), ""]).encode()


def race(label: str, threads: int) -> Result:
    flags = "--from", "csv", "--header", "--cast", "float64", "--to", "parquet", "--no-prefect"
    peer = f"{threads} threads of pyarrow and s3fs"
    runs = {
        "ours": lambda: workloads.run(TENSORFMT, "convert-files", SOURCE, TARGET, *flags),
        peer: lambda: workloads.run(sys.executable, "-c", SCRIPT, SOURCE, TARGET, threads),
    }
    seconds = medians(runs, lambda: remove(TARGET), runs=3, warm_up=False)
    work = f"`convert-files`, {OBJECTS:,} objects of 20 kB, CSV to Parquet on {label}"
    return Result(work, seconds["ours"], peer, seconds[peer], 2)


def many_small(folder: Path) -> Iterator[Result]:
    with minio(folder) as s3:
        s3.pipe({f"{SOURCE}/{n:05}.csv": small_table(n) for n in range(OBJECTS)}, batch_size=16)
        yield race("MinIO", 16)
        with relay(0.03):
            yield from (race("MinIO with 30 ms of latency", threads) for threads in (16, 64))


def one_large(folder: Path) -> Figure:
    rows = small_table(0).partition(b"\n")[2]
    (table := folder / "large.csv").write_bytes(rows * (MEGABYTES * 500_000 // len(rows)))
    command = TENSORFMT, "convert-files", table, folder / "out", "--no-prefect", "--no-header"
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    workloads.run(*command, "--from", "csv", "--cast", "float32", "--to", "parquet")
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - began
    busy = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / seconds
    work = f"`convert-files`, one table of {MEGABYTES / 2000:g} GB: busy of {os.cpu_count()} cores"
    return Figure(work, busy, "cores")


def run(folder: Path) -> Iterator[Result | Figure]:
    yield from many_small(folder)
    yield one_large(folder)
