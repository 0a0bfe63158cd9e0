"""A shuffled epoch of batches of 256 (64 for large samples), read in one process."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from litdata import StreamingDataset
from litdata.streaming.cache import Cache

import tensorfmt
from benchmarks.harness import Result, medians
from benchmarks.workloads import build
from tensorfmt.reading.dataset import Dataset

MEGABYTES = int(os.environ.get("BENCH_MB", 512))
SPEC = """
output = "out"
source = [
    { paths = "x.npy", format = "npy", name = "x" },
    { paths = "y.npy", format = "npy", name = "y" },
]
"""


def built(folder: Path, x: np.ndarray) -> np.ndarray:
    """Builds ``folder/out`` from these samples, and gives their labels."""
    folder.mkdir()
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y := np.arange(len(x), dtype="i4"))
    (folder / "dataset.toml").write_text(SPEC)
    build(folder, "--no-prefect")
    (folder / "x.npy").unlink()
    return y


def write_for_litdata(folder: Path, x: np.ndarray) -> None:
    cache = Cache(str(folder), chunk_bytes="64MB")
    for i in range(len(x)):
        cache[i] = {"x": x[i], "y": i}
    cache.done()
    cache.merge()


def our_epoch(data: Dataset, size: int) -> None:
    assert sum(len(batch["x"]) for batch in data.batches(size, seed=1)) == len(data)


def litdata_epoch(location: str, size: int, **options: str) -> None:
    held = []
    for sample in StreamingDataset(location, shuffle=True, **options):
        held.append(sample)
        if len(held) == size:
            np.stack([s["x"] for s in held]), np.array([s["y"] for s in held])
            held = []


def race(folder: Path, label: str, x: np.ndarray, size: int, targets: tuple) -> Iterator[Result]:
    y = built(folder, x)
    layout = np.dtype([("x", x.dtype, x.shape[1:]), ("y", "i4")])
    write_for_litdata(folder / "litdata", x)
    group = max((1 << 20) // layout.itemsize, 1)
    writer = ArrayRecordWriter(str(folder / "array_record"), f"group_size:{group},snappy")
    for i in range(len(x)):
        writer.write(x[i].tobytes() + y[i].tobytes())
    writer.close()

    def ours() -> None:
        our_epoch(tensorfmt.open_dataset(folder / "out"), size)

    def array_record() -> None:
        records = ArrayRecordReader(str(folder / "array_record")).read_all()
        order = np.random.default_rng(1).permutation(len(records)).tolist()
        for start in range(0, len(order), size):
            batch = np.frombuffer(
                b"".join([records[i] for i in order[start : start + size]]), layout
            )
            np.ascontiguousarray(batch["x"]), np.ascontiguousarray(batch["y"])

    litdata = partial(litdata_epoch, str(folder / "litdata"), size)
    peers = {"LitData": litdata, "ArrayRecord, stacked": array_record}
    seconds = medians({"ours": ours, **peers})
    work = f"Epoch of {len(x):,} samples of {label}"
    for peer, target in zip(peers, targets, strict=True):
        yield Result(work, seconds["ours"], peer, seconds[peer], target)


def run(folder: Path) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    small = rng.standard_normal((MEGABYTES * 10**6 // 512, 128), "f4")
    yield from race(folder / "small", "0.5 KB", small, 256, (5, 2))
    large = rng.integers(0, 256, (MEGABYTES * 8, 224, 224, 3), "u1")
    yield from race(folder / "large", "150 KB", large, 64, (1, 1))
