"""A build from S3 to S3, beside doing the same by hand, each less its time on 1 MB."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import s3fs

from benchmarks import workloads
from benchmarks.buckets import minio
from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES, TENSORFMT, baseline, make
from tests.servers import prefect_server

TRANSFER = (
    "import s3fs, sys; getattr(s3fs.S3FileSystem(), sys.argv[1])(*sys.argv[2:], recursive=True)"
)


def race(folder: Path, s3: s3fs.S3FileSystem, kind: str) -> Result:
    inputs = [make(folder, kind, megabytes) for megabytes in (1, MEGABYTES // 4)]
    local = folder / f"{kind}-download"
    for each in inputs:
        s3.put(f"{each}/", f"bench/{each.name}/", recursive=True)

    def ours(name: str) -> None:
        workloads.run(
            TENSORFMT, "build", f"s3://bench/{name}/dataset.toml", "--output", "s3://bench/out"
        )

    def by_hand(name: str) -> None:
        workloads.run(sys.executable, "-c", TRANSFER, "get", f"bench/{name}/", f"{local}/")
        baseline(local)
        workloads.run(sys.executable, "-c", TRANSFER, "put", f"{local}/out/", "bench/out/")

    def clear() -> None:
        if old := s3.find("bench/out"):
            s3.rm(old)
        shutil.rmtree(local, ignore_errors=True)
        os.sync()

    runs = {
        f"{way.__name__} {i.name}": lambda w=way, i=i: w(i.name)
        for i in inputs
        for way in (ours, by_hand)
    }
    tiny_ours, tiny_theirs, large_ours, large_theirs = medians(runs, clear).values()
    work, peer = (
        f"Build `{kind}`, {MEGABYTES / 4000:g} GB, S3 to S3",
        "download, baseline.py, upload",
    )
    return Result(work, large_ours - tiny_ours, peer, large_theirs - tiny_theirs, 1.5)


def run(folder: Path) -> Iterator[Result]:
    with minio(folder) as s3, prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        yield race(folder, s3, "table")
