"""A shuffled epoch of 500 MB as torch's and Paddle's tensors.

``load`` reads on threads. A ``DataLoader`` starts its 2 workers anew for each epoch.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import tensorfmt
from benchmarks.bench_reader import built
from benchmarks.harness import Result, medians

HOMES = {"torch": "torch.utils.data", "paddle": "paddle.io"}
TOTAL_BYTES = int(os.environ.get("BENCH_MB", 500)) * 10**6
WORKERS = 2


def race(framework: str, path: Path, size: int, label: str) -> list[Result]:
    home, data = import_module(HOMES[framework]), tensorfmt.open_dataset(path)
    batches = import_module(f"tensorfmt.loaders.{framework}").Batches(data, size, seed=1)
    ready = data[:size]

    class Ready(home.IterableDataset):
        """Reads nothing, and so shows what the framework's loader costs by itself."""

        def __iter__(self):
            return (ready for _ in range(-(-len(data) // size // WORKERS)))

    def epoch(start: Callable[[], Iterable]) -> None:
        assert sum(batch["x"].shape[0] for batch in start()) >= len(data)

    stock = partial(home.DataLoader, batch_size=None, num_workers=WORKERS)
    starts = {
        "reader": partial(data.batches, size, seed=1),
        "`load(0)`": partial(batches.load, 0),
        "`load(2)`": partial(batches.load, WORKERS),
        "`DataLoader`": partial(stock, batches),
        "idle": partial(stock, Ready()),
    }
    seconds = medians({name: partial(epoch, start) for name, start in starts.items()}, runs=3)
    work, idle = f"{framework}, batches of {size} x {label}", "its workers resending one batch"
    return [
        *(
            Result(f"{work}: {way}", seconds[way], "the reader alone", seconds["reader"])
            for way in ("`load(0)`", "`load(2)`", "`DataLoader`")
        ),
        Result(f"{work}: `DataLoader`", seconds["`DataLoader`"], idle, seconds["idle"]),
    ]


def run(folder: Path) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    built(folder / "small", rng.standard_normal((TOTAL_BYTES // 512, 128), "f4"))
    built(folder / "large", rng.integers(0, 256, (TOTAL_BYTES // 150528, 224, 224, 3), "u1"))
    for framework in HOMES:
        for name, size, label in (("small", 256, "0.5 KB"), ("large", 64, "150 KB")):
            # Workers are forked, at a cost that grows with all that their parent has ever held.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                yield from pool.submit(race, framework, folder / name / "out", size, label).result()
