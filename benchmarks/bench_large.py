"""A very large vocabulary, and a shuffle's requests

One build each. The shuffle has shards of 64 KiB, and its requests are the reads of staged files.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import tensorfmt
from benchmarks.harness import Figure
from benchmarks.workloads import TENSORFMT, peak_memory
from tensorfmt import storage

TOKENS = 20_000_000
SOURCE = 'output = "out"\n[[source]]\npaths = "a.csv"\nformat = "csv"\nheader = true\n'


def project(folder: Path, numbers: np.ndarray, spec: str) -> Path:
    folder.mkdir()
    pl.DataFrame({"n": numbers}).write_csv(folder / "a.csv")
    (folder / "dataset.toml").write_text(SOURCE + spec)
    return folder / "dataset.toml"


def vocabulary(folder: Path) -> Iterator[Figure]:
    tokens = np.random.default_rng(0).permutation(TOKENS) + 10**8
    spec = project(folder / "vocabulary", tokens, '[fields.n]\ntransform = ["vocab"]\n')
    began = time.perf_counter()
    peak = peak_memory(TENSORFMT, "build", spec, "--no-prefect")
    yield Figure(f"Build a vocabulary of {TOKENS:,} tokens", time.perf_counter() - began, "s")
    yield Figure("Its peak memory", peak, "MB", 2000)


def requests(folder: Path, shards: int) -> Figure:
    fields = '[fields.n]\ndtype = "int64"\n[shards]\nsize = "64KiB"\n[shuffle]\nseed = 1\n'
    spec = project(folder / f"shuffle-{shards}", np.arange(shards * 5000), fields)
    with mock.patch.object(
        storage.Input, "read_into", autospec=True, side_effect=storage.Input.read_into
    ) as read:
        made = tensorfmt.build(spec).files
    count = sum("/staging/" in call.args[0].url for call in read.call_args_list)
    return Figure(f"Shuffle into {made:,} shards", count / made, "requests a shard")


def run(folder: Path) -> Iterator[Figure]:
    yield from vocabulary(folder)
    yield from (requests(folder, shards) for shards in (20, 200, 2000))
