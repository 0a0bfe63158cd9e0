"""A shuffled epoch of batches of 256 (64 for large samples), read in one process."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from litdata import StreamingDataset
from litdata.streaming.cache import Cache

import tensorfmt
from benchmarks.harness import Result, medians
from benchmarks.workloads import build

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
    build(folder)
    (folder / "x.npy").unlink()
    return y


def race(folder: Path, label: str, x: np.ndarray, size: int, targets: tuple) -> Iterator[Result]:
    y = built(folder, x)
    layout = np.dtype([("x", x.dtype, x.shape[1:]), ("y", "i4")])
    cache = Cache(str(folder / "litdata"), chunk_bytes="64MB")
    group = max((1 << 20) // layout.itemsize, 1)
    writer = ArrayRecordWriter(str(folder / "array_record"), f"group_size:{group},snappy")
    for i in range(len(x)):
        cache[i] = {"x": x[i], "y": i}
        writer.write(x[i].tobytes() + y[i].tobytes())
    cache.done()
    cache.merge()
    writer.close()

    def ours() -> None:
        batches = tensorfmt.open_dataset(folder / "out").batches(size, seed=1)
        assert sum(len(batch["x"]) for batch in batches) == len(x)

    def litdata() -> None:
        held = []
        for sample in StreamingDataset(str(folder / "litdata"), shuffle=True):
            held.append(sample)
            if len(held) == size:
                np.stack([s["x"] for s in held]), np.array([s["y"] for s in held])
                held = []

    def array_record() -> None:
        records = ArrayRecordReader(str(folder / "array_record")).read_all()
        order = np.random.default_rng(1).permutation(len(records)).tolist()
        for start in range(0, len(order), size):
            batch = np.frombuffer(
                b"".join([records[i] for i in order[start : start + size]]), layout
            )
            np.ascontiguousarray(batch["x"]), np.ascontiguousarray(batch["y"])

    peers = {"LitData": litdata, "ArrayRecord, stacked": array_record}
    seconds = medians({"ours": ours, **peers})
    work = f"Epoch of {len(x):,} samples of {label}"
    for peer, target in zip(peers, targets, strict=True):
        yield Result(work, seconds["ours"], peer, seconds[peer], target)


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    rng = np.random.default_rng(0)
    yield from race(
        folder / "small", "0.5 KB", rng.standard_normal((1_000_000, 128), "f4"), 256, (5, 2)
    )
    yield from race(
        folder / "large", "150 KB", rng.integers(0, 256, (4000, 224, 224, 3), "u1"), 64, (1, 1)
    )
