"""Real Paddle and torch, each in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorfmt
from tests.projects import NAMED_TABLE
from tests.storage.quirks import answering

pytestmark = pytest.mark.slow
DIGITS = Path(__file__).resolve().parents[2] / "examples/digits"

OPENING = """
import fsspec.asyn, importlib, itertools, json, sys, numpy as np, tensorfmt

framework, path = sys.argv[1:]
Batches = importlib.import_module(f"tensorfmt.loaders.{framework}").Batches
home = {"torch": "torch.utils.data", "paddle": "paddle.io"}[framework]
DataLoader = importlib.import_module(home).DataLoader
data = tensorfmt.open_dataset(path)
"""

LOAD = """
def lists(loader):
    return [(b["n"].tolist(), b["seq"]["values"].tolist()) for b in loader]

def load(batches, workers):
    return lists(DataLoader(batches, batch_size=None, num_workers=workers))

def epoch(rank, state=None):
    return Batches(data, 32, seed=1, rank=rank, world_size=2, window=8192, state=state)

print(json.dumps({
    "ranks": [load(epoch(rank), 2) for rank in range(2)],
    "alone": load(epoch(0), 0),
    "resumed": load(epoch(0, epoch(0).state(5, num_workers=2)), 2),
    "by load": [lists(epoch(0).load(workers)) for workers in (0, 2)],
    "resumed by load": lists(epoch(0, epoch(0).state(5, num_workers=2)).load(2)),
}))
"""

LARGE = """
def negate(batch):
    return {"x": -batch["x"]}

def flip_in_one_buffer(batch, buffer=np.empty((9, 1000))):
    return {"x": np.negative(batch["x"], out=buffer[: len(batch["x"])])[:, ::-1]}

def stops(loader):
    try:
        list(iter(loader))
    except Exception:
        return True

def check(loader, sign):
    kept = [batch["x"] for batch in loader]
    x = np.concatenate(list(map(np.asarray, kept))) * sign
    assert (x == x[:, :1]).all() and sorted(x[:, 0]) == list(range(1000))
    return x[:, 0].tolist()

if __name__ == "__main__":
    batches = Batches(data, 9, seed=1)
    order = check(DataLoader(batches, batch_size=None, num_workers=3), 1)
    loaded = batches.load(3, flip_in_one_buffer)
    assert len(loaded) == 112 and check(loaded, -1) == check(loaded, -1) == order
    check(batches.load(0, flip_in_one_buffer), -1)
    assert check(batches.load(3), 1) == order
    assert type(next(iter(batches))["x"]) is np.ndarray  # as a collate_fn or a wrapper gets it
    next(iter(batches.load(2)))  # a loader that is given up must not hang
    if framework == "torch":
        assert check(batches.load(3, negate, multiprocessing_context="spawn"), -1) == order
        check(DataLoader(batches, batch_size=None, num_workers=1, collate_fn=negate), -1)
    with open(data.shards[0], "r+b") as shard:
        shard.write(b"damage")
    print("stopped" * stops(batches.load(2)))
"""

STATES = """
def lists(loader, most=None):
    return [batch["n"].tolist() for batch in itertools.islice(loader, most)]

def made(epoch=0):
    return Batches(data, 32, seed=1, epoch=epoch, window=8192)

def refuses(call):
    try:
        call()
    except tensorfmt.UsageError as failure:
        return "load(" in failure.remedy

kept = {"persistent_workers": True} if framework == "torch" else {"use_buffer_reader": False}
first, second = (lists(made(epoch).load(2)) for epoch in (0, 1))
assert first != second and len(made()) == len(first) == 33

for make in (
    lambda batches: batches.load(2),
    lambda batches: batches.load(2, **kept),
    lambda batches: DataLoader(batches, batch_size=None, num_workers=2, **kept),
):
    loader = make(batches := made())
    assert lists(loader) == first
    batches.set_epoch(1)
    assert lists(loader, 5) == second[:5]
    if isinstance(loader, DataLoader):
        assert refuses(batches.state_dict)
        state = batches.state(5, num_workers=2)
    else:
        state = json.loads(json.dumps(loader.state_dict()))
    batches.set_epoch(7)
    batches.load_state_dict(state)
    assert batches.epoch == 1 and batches.state_dict() == state
    batches.set_epoch(1)
    assert len(batches) == 33 and lists(loader) == second[5:] and lists(loader) == second

alone = DataLoader(batches := made(), batch_size=None)
assert lists(alone, 5) == lists(made().load(0), 5)
if framework == "torch":
    (resumed := made()).load_state_dict(batches.state_dict())
    assert len(alone) == 33 and lists(resumed) == lists(made())[5:]
else:  # Paddle reads ahead on a thread
    assert refuses(batches.state_dict)
print("resumed")
"""

AFTER_THE_PARENT = """
import gc
assert data[0]["n"] == 0

def collect(batch):
    fsspec.asyn.sync(fsspec.asyn.get_loop(), in_the_loop)
    return batch

async def in_the_loop():
    gc.collect()

for _ in range(2):
    assert sum(len(batch["n"]) for batch in Batches(data, 300).load(2, collect)) == 1025
print(data[1024]["n"])
"""

ODD_TYPES = """
batches = Batches(data, 2)
options = {"use_shared_memory": False} if framework == "paddle" else {}
loaders = [iter(DataLoader(batches, batch_size=None, num_workers=n, **options)) for n in (0, 1)]
for [batch] in batches.load(1), *loaders:
    assert str(batch["n"].dtype).endswith("bfloat16") and batch["flag"].tolist() == [True, False]
    assert list(batch["seq"]["values"].shape) == [0]
    print([float(value) for value in batch["n"]], end="")
"""


def last_line(*command):
    done = subprocess.run(
        [sys.executable, *command], capture_output=True, text=True, cwd=Path(command[-1]).parent
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_loaders_with_workers(project, framework):
    project.write("a.csv", "n,seq\n" + "".join(f"{n},{n} {n}\n" for n in range(1025)))
    fields = '[fields]\nn = { dtype = "uint16" }\nseq = { separator = " ", dtype = "uint32" }\n'
    project.build(f"{NAMED_TABLE}{fields}[shards]\nchunk = 1000")
    loaded = json.loads(last_line("-c", OPENING + LOAD, framework, project.out))
    first, second = loaded["ranks"]
    assert len(first) == len(second) == 17
    assert sorted(n for numbers, _ in first + second for n in numbers) == list(range(1025))
    assert all(values[::2] == numbers for numbers, values in first)
    assert sorted(loaded["alone"]) == sorted(first)
    assert loaded["resumed"] == loaded["resumed by load"] == first[5:]
    assert loaded["by load"] == [loaded["alone"], first]


def numbered(project, **options):
    project.write("a.csv", "n\n" + "".join(f"{n}\n" for n in range(1025)))
    project.build(f'{NAMED_TABLE}[fields]\nn.dtype = "int32"\n[shards]\nchunk = 200', **options)


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_epochs_and_states_reach_every_kind_of_loader(project, framework):
    numbered(project)
    assert last_line("-c", OPENING + STATES, framework, project.out) == "resumed"


def test_workers_leave_the_parents_connections_alone(project, s3, s3_port, monkeypatch):
    numbered(project, output=s3 + "/out")
    command = [sys.executable, "-c", OPENING + AFTER_THE_PARENT, "torch", s3 + "/out"]
    with answering(lambda request: request.forward(s3_port)) as port:  # keeps connections open
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.stderr) == ("1024\n", "")


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_large_batches_arrive_whole_and_damage_stops_the_trainer(project, framework):
    tensorfmt.write_tensor(project.folder / "x.npy", np.arange(1000.0)[:, None].repeat(1000, 1))
    project.build('[[source]]\npaths = "x.npy"\nformat = "npy"\nname = "x"')
    script = project.write("load.py", OPENING + LARGE)
    assert last_line(script, framework, project.out) == "stopped"


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_bfloat16_bools_and_empty_lists(project, framework):
    project.write("a.csv", "n,flag,seq\n1.5,1,\n-2,0,\n")
    fields = 'n.dtype = "bfloat16"\nflag.dtype = "bool"\n'
    fields += 'seq = { separator = " ", dtype = "int32", missing = "" }'
    project.build(f"{NAMED_TABLE}[fields]\n{fields}")
    assert last_line("-c", OPENING + ODD_TYPES, framework, project.out) == "[1.5, -2.0]" * 3


@pytest.mark.parametrize(
    ("script", "spec"),
    [("train_paddle.py", "dataset.toml"), ("train_queue_dataset.py", "multislot.toml")],
)
def test_the_examples_learn_real_digits(project, shared, script, spec):
    spec = (DIGITS / spec).read_text().replace('"data/', f'"{shared}/samples/')
    report = last_line(DIGITS / script, project.write("dataset.toml", spec))
    assert float(report.removeprefix("held-out accuracy ")) > 0.9
