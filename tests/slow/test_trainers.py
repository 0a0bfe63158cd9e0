"""Real Paddle and torch, each in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import NAMED_TABLE

pytestmark = pytest.mark.slow
DIGITS = Path(__file__).resolve().parents[2] / "examples/digits"

LOAD = """
import importlib, itertools, json, sys, tensorfmt

framework, path = sys.argv[1:]
Batches = importlib.import_module(f"tensorfmt.loaders.{framework}").Batches
home = {"torch": "torch.utils.data", "paddle": "paddle.io"}[framework]
DataLoader = importlib.import_module(home).DataLoader
data = tensorfmt.open_dataset(path)

def load(batches, workers, count=None):
    loader = DataLoader(batches, batch_size=None, num_workers=workers)
    return [(b["n"].tolist(), b["seq"]["values"].tolist()) for b in itertools.islice(loader, count)]

def epoch(rank, state=None):
    return Batches(data, 32, seed=1, rank=rank, world_size=2, window=8192, state=state)

print(json.dumps({
    "ranks": [load(epoch(rank), 2) for rank in range(2)],
    "alone": load(epoch(0), 0),
    "resumed": load(epoch(0, epoch(0).state(5, num_workers=2)), 2),
}))
"""


def last_line(*command):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_loaders_with_workers(project, framework):
    project.write("a.csv", "n,seq\n" + "".join(f"{n},{n} {n}\n" for n in range(1025)))
    fields = '[fields]\nn = { dtype = "uint16" }\nseq = { separator = " ", dtype = "uint32" }\n'
    project.build(f"{NAMED_TABLE}{fields}[shards]\nchunk = 1000")
    loaded = json.loads(last_line("-c", LOAD, framework, project.out))
    first, second = loaded["ranks"]
    assert len(first) == len(second) == 17
    assert sorted(n for numbers, _ in first + second for n in numbers) == list(range(1025))
    assert all(values[::2] == numbers for numbers, values in first)
    assert sorted(loaded["alone"]) == sorted(first)
    assert loaded["resumed"] == first[5:]


def test_the_example_learns_real_digits(project, shared):
    spec = (DIGITS / "dataset.toml").read_text().replace("data/", f"{shared}/samples/")
    report = last_line(DIGITS / "train_paddle.py", project.write("dataset.toml", spec))
    assert float(report.removeprefix("held-out accuracy ")) > 0.9
