"""Training from a bucket: a shuffled epoch from MinIO, with 30 ms added to every request.

A first epoch opens the dataset and fills an empty cache, on both sides. A cached epoch and a local
one use a dataset that is already open. MinIO and the relay share the machine's cores.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import s3fs
from litdata.streaming import downloader

import tensorfmt
from benchmarks.bench_reader import built, litdata_epoch, our_epoch, write_for_litdata
from benchmarks.buckets import BUCKET, minio
from benchmarks.harness import Figure, Result, compare, medians
from benchmarks.relay import Traffic, relay

MEGABYTES = int(os.environ.get("BENCH_MB", 250))
CLASSES = 1000


def race(folder: Path, label: str, size: int, traffic: Traffic) -> Iterator[Result | Figure]:
    url, cache = f"{BUCKET}/{folder.name}", folder / "cache"
    local = tensorfmt.open_dataset(folder / "out")
    opened = partial(tensorfmt.open_dataset, f"{url}/out")
    seconds = medians(
        {
            "ours": lambda: our_epoch(opened(cache=cache), size),
            "theirs": partial(litdata_epoch, f"{url}/litdata", size, cache_dir=str(cache)),
        },
        before=partial(shutil.rmtree, cache, ignore_errors=True),
        runs=3,
    )
    yield Result(f"First epoch, {label}", seconds["ours"], "LitData", seconds["theirs"], 2)

    our_epoch(cached := opened(cache=cache), size)
    before, peers = traffic.downloaded, {"a local disk": partial(our_epoch, local, size)}
    yield compare(f"Cached epoch, {label}", partial(our_epoch, cached, size), peers, 0.83)
    assert traffic.downloaded == before

    data = opened()
    for row in np.random.default_rng(0).integers(len(data), size=50):
        assert data[row]["y"] == row
    yield Figure(
        f"50 random reads with no cache, {label}", (traffic.downloaded - before) / 1e6, "MB"
    )


def classes_seen(folder: Path) -> Figure:
    data = tensorfmt.open_dataset(folder / "out")
    rows = np.concatenate([batch["y"] for batch in data.batches(256, seed=1)]).astype(np.int64)
    seen = len(np.unique(rows[: len(rows) // 5] * CLASSES // len(rows)))
    work = f"First fifth of an epoch, {MEGABYTES} MB sorted by class"
    return Figure(work, seen, f"of {CLASSES:,} classes")


def run(folder: Path) -> Iterator[Result | Figure]:
    rng, total = np.random.default_rng(0), MEGABYTES * 10**6
    workloads = [
        ("small", "0.5 KB", 256, lambda: rng.standard_normal((total // 512, 128), "f4")),
        ("large", "150 KB", 64, lambda: rng.integers(0, 256, (total // 150528, 224, 224, 3), "u1")),
    ]
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # LitData has no setting for it
    with minio(folder) as s3:
        for name, _, _, samples in workloads:
            built(folder / name, x := samples())
            write_for_litdata(folder / name / "litdata", x)
            for part in ("out", "litdata"):
                s3.put(str(folder / name / part), f"{BUCKET}/{name}/{part}", recursive=True)
        with relay(0.03) as traffic:
            s3fs.S3FileSystem.clear_instance_cache()
            for name, sample, size, _ in workloads:
                yield from race(folder / name, f"{MEGABYTES} MB of {sample} samples", size, traffic)
    yield classes_seen(folder / "small")
