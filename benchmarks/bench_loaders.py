"""A shuffled epoch of 2 GB through torch's and Paddle's loaders with 2 workers, started anew."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

import tensorfmt
from benchmarks.bench_reader import built
from benchmarks.harness import Result, medians

HOMES = {"torch": "torch.utils.data", "paddle": "paddle.io"}
WORKERS = 2


def race(framework: str, data, size: int, label: str) -> Iterator[Result]:
    home = import_module(HOMES[framework])
    batches = import_module(f"tensorfmt.loaders.{framework}").Batches(data, size, seed=1)
    ready = data[:size]

    class Ready(home.IterableDataset):
        """Reads nothing, and so shows what the framework's loader costs by itself."""

        def __iter__(self):
            return (ready for _ in range(-(-len(data) // size // WORKERS)))

    def epoch(start):
        def run() -> None:
            assert sum(len(batch["x"]) for batch in start()) >= len(data)

        return run

    def by_hand(dataset):
        return epoch(lambda: home.DataLoader(dataset, batch_size=None, num_workers=WORKERS))

    reader, load, loader, idle = medians(
        {
            "reader": epoch(lambda: data.batches(size, seed=1)),
            "load": epoch(lambda: batches.load(WORKERS)),
            "loader": by_hand(batches),
            "idle": by_hand(Ready()),
        },
        warm_up=False,
    ).values()
    work = f"{size} samples of {label} a batch, {framework}"
    yield Result(f"{work}, `load`", load, "the reader alone", reader, 1)
    yield Result(f"{work}, your own `DataLoader`", loader, "the reader alone", reader)
    yield Result("The same", loader, "its workers resending one batch", idle)


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    rng = np.random.default_rng(0)
    built(folder / "small", rng.standard_normal((4_000_000, 128), "f4"))
    built(folder / "large", rng.integers(0, 256, (14_000, 224, 224, 3), "u1"))
    for framework in HOMES:
        yield from race(framework, tensorfmt.open_dataset(folder / "small/out"), 256, "0.5 KB")
        yield from race(framework, tensorfmt.open_dataset(folder / "large/out"), 64, "150 KB")
