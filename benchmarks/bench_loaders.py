"""A shuffled epoch of 2 GB through torch's and Paddle's loaders with 2 workers.

Each epoch starts its workers anew. "Under way" is its last three quarters.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np

import tensorfmt
from benchmarks.bench_reader import built
from benchmarks.harness import Result, medians

HOMES = {"torch": "torch.utils.data", "paddle": "paddle.io"}
WORKERS = 2


def timed(data, **starts) -> tuple[list[float], list[float]]:
    """For each way to start an epoch, the seconds of all of it and of its last three quarters."""
    later = {name: [] for name in starts}

    def epoch(name: str) -> None:
        rows, times = 0, []
        for batch in starts[name]():
            rows += batch["x"].shape[0]
            times.append(time.perf_counter())
        assert rows >= len(data)
        later[name].append(times[-1] - times[len(times) // 4])

    whole = medians({name: partial(epoch, name) for name in starts}, warm_up=False)
    return list(whole.values()), list(map(median, later.values()))


def race(framework: str, path: Path, size: int, label: str) -> list[Result]:
    home, data = import_module(HOMES[framework]), tensorfmt.open_dataset(path)
    batches = import_module(f"tensorfmt.loaders.{framework}").Batches(data, size, seed=1)
    ready = data[:size]

    class Ready(home.IterableDataset):
        """Reads nothing, and so shows what the framework's loader costs by itself."""

        def __iter__(self):
            return (ready for _ in range(-(-len(data) // size // WORKERS)))

    read, load = partial(data.batches, size, seed=1), partial(batches.load, WORKERS)
    (reader, loaded), (reader_later, loaded_later) = timed(data, read=read, load=load)
    by_hand = partial(home.DataLoader, batch_size=None, num_workers=WORKERS)
    (own, idle), _ = timed(data, own=partial(by_hand, batches), idle=partial(by_hand, Ready()))
    work, alone = f"{framework}, batches of {size} x {label}", "the reader alone"
    return [
        Result(f"{work}: `load`, under way", loaded_later, alone, reader_later, 1),
        Result("`load`, the whole epoch", loaded, alone, reader),
        Result("Your own `DataLoader`", own, alone, reader),
        Result("The same", own, "its workers resending one batch", idle),
    ]


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    rng = np.random.default_rng(0)
    built(folder / "small", rng.standard_normal((4_000_000, 128), "f4"))
    built(folder / "large", rng.integers(0, 256, (14_000, 224, 224, 3), "u1"))
    for framework in HOMES:
        for name, size, label in (("small", 256, "0.5 KB"), ("large", 64, "150 KB")):
            # Workers are forked, at a cost that grows with all that their parent has ever held.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                yield from pool.submit(race, framework, folder / name / "out", size, label).result()
