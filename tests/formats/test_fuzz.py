"""Mutated files of every format give rows or a tensorfmt.Error, with Numba's bounds checks on.

The checks are chosen when a kernel is compiled, so the work is done by a process of its own:
``NUMBA_BOUNDSCHECK=1 python -m tests.formats.test_fuzz FOLDER [ROUNDS [SEED [FORMAT ...]]]``.
The input of each finding stays in FOLDER.
"""

import faulthandler
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns, recordio
from tensorfmt.formats.recordio import salvage_with_schema
from tensorfmt.formats.schema import TypeParts
from tests.formats import files
from tests.formats.random_columns import random_batch
from tests.formats.test_contract import WRITTEN, Case, Subject, labelled_tensors, made_of

ROUNDS = 300
HANG_SECONDS = 60  # for one input, which may be the one that compiles a kernel
# A changed record is framed again, or no mutation would get past a checksum or a length.
DIALECTS = {
    "recordio": "paddle",
    "slots": "paddle",
    "mxnet": "mxnet",
    "sagemaker": "mxnet",
    "tfrecord": "tfrecord",
}
EDGES = [0, 1, 0x7F, 0x80, 0xFF, 1 << 16, 2**31 - 1, 1 << 31, 2**32 - 1, 2**63 - 1, 2**64 - 1]
WORDS = [
    *(edge.to_bytes(size, "little") for edge in EDGES for size in (1, 4, 8) if edge < 256**size),
    *(b"%d" % edge for edge in EDGES),
    *b'- . e , : " # nan inf 1e999 [ ] { } \\u null'.split(),
    *(b" ", b"\n", b"\r", b"\t", b"\xff" * 9 + b"\x01"),
]


RICH = [
    TypeParts("uint8", (-1, -1)),
    TypeParts("bool", (2,), lists=2),
    TypeParts("float32", sparse_ids="int32"),
]
SEQUENCES = [TypeParts("int32", lists=2), TypeParts("string", lists=1), *RICH[2:]]
SLOTS = {"size": 2, "slots": "c0:index:100,c2:sparse-value:100"}


def dense_and_sparse(rows):
    batch = random_batch([*RICH[2:], TypeParts("float64", lists=1)], rows, nullable=True)
    return batch.rename_columns(["features", "label"])


def nested_ids(rows):
    batch = random_batch(SEQUENCES, rows)
    return batch.set_column(0, "c0", pa.array([[[1, 2], [3]]] * rows, batch[0].type))


def pickles(rows):
    samples = [(np.ones((2, 2), "f4"), [row] * row, "text", 0.5) for row in range(rows)]
    records = [pickle.dumps(sample, row % 5) for row, sample in enumerate(samples)]
    return columns.batch_of({"record": pa.array(records)})


# Beside each format's usual file: the format, the file's name, and what it holds.
VARIANTS = [
    ("arrow", "a.arrows", Case(made_of(*RICH), write={"compression": "lz4"})),
    ("arrow", "a.arrow", Case(made_of(*RICH))),
    ("parquet", "a.parquet", Case(made_of(*RICH))),
    ("jsonl", "a.jsonl", Case(partial(random_batch, SEQUENCES, nullable=True))),
    ("npy", "a.npz", Case(labelled_tensors, write={"compress": True})),
    ("recordio", "a.recordio", Case(partial(random_batch, RICH, nullable=True))),
    ("recordio", "a.recordio", Case(pickles, {"pickled": True}, {"dialect": "fluid"})),
    ("recordio", "a.recordio", Case(pickles, {"pickled": True}, {"dialect": "elasticdl"})),
    ("slots", "a.slots", Case(nested_ids, write=SLOTS)),
    ("sagemaker", "a.pbr", Case(dense_and_sparse, write={"dim": 100})),
    ("tfrecord", "a.tfrecord.gz", Case(made_of(*SEQUENCES))),
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        near = rng.randrange(min(len(data), 64) + 1)  # headers and footers matter most
        at = rng.choice([near, len(data) - near, *rng.choices(range(len(data) + 1), k=2)])
        word, kind = rng.choice(WORDS), rng.randrange(7)
        if kind < 2:
            data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        elif kind < 4:
            at -= at % 4 * (kind - 2)
            data[at : at + len(word)] = word
        elif kind == 4:
            data[at:at] = word
        elif kind == 5:
            data[at:at] = data[rng.randrange(len(data) + 1) :][:24]
        else:
            del data[at : at + rng.choice([1, 4, 16, len(data)])]
    return bytes(data)


def read_every_way(subject):
    def rows():
        for block in subject.reader().blocks():
            block.batch.validate(full=True)

    def from_the_last_mark():
        reader = subject.reader()
        list(reader.blocks(reader.survey(1).seek_points[-1]))

    def facts():
        reader = subject.reader()
        reader.details(), reader.estimate_rows()

    def untyped():
        list(files.reader(subject.name, subject.path).blocks())

    def salvaged():
        if subject.name in DIALECTS:
            salvage_with_schema(subject.path, subject.folder.parent / "salvaged.rec", True)

    for way in (salvaged, rows, from_the_last_mark, facts, untyped):
        with suppress(tensorfmt.Error):
            way()


def describe_again(path):
    """Make a schema file fit the changed records, so that they reach the decoder."""
    if (beside := Path(f"{path}.schema.json")).exists():
        data = path.read_bytes()
        facts = {"bytes": len(data), "head": data[:20].hex()}
        beside.write_text(json.dumps(json.loads(beside.read_text()) | facts))


def subjects(name, folder):
    yield Subject(name, folder / name)
    for number, (format_, file, case) in enumerate(VARIANTS):
        if format_ == name:
            subject = Subject(name, folder / f"{name}{number}")
            subject.path, subject.case = subject.folder / file, case
            yield subject


def findings(subject, rounds, seed):
    name, rng = subject.name, random.Random(f"{subject.folder.name} {seed}")
    subject.write(subject.case.batch(6))
    sound, dialect = subject.stored(), DIALECTS.get(name)
    records = list(recordio.Reader(subject.path)) if dialect else []
    for number in range(rounds):
        for file, data in sound.items():
            (subject.folder / file).write_bytes(data)
        if records and number % 3:
            changed, which = list(records), rng.randrange(len(records))
            changed[which] = mutated(changed[which], rng)
            with recordio.Writer(subject.path, dialect=dialect) as out:
                out.write_many(changed)
            describe_again(subject.path)
        else:
            file = rng.choice(sorted(sound))
            (subject.folder / file).write_bytes(mutated(sound[file], rng))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            read_every_way(subject)
        except Exception:
            kept = shutil.copytree(subject.folder, f"{subject.folder}-{seed}-{number}")
            yield f"{kept}\n{traceback.format_exc(-3)}"


def main(folder, rounds=ROUNDS, seed=0, *names):
    faulthandler.enable()
    for name in names or WRITTEN:
        for subject in subjects(name, Path(folder)):
            for finding in findings(subject, int(rounds), seed):
                print(finding, flush=True)
        print(name, "done", file=sys.stderr)


@pytest.mark.slow
def test_no_mutation_gets_past_the_errors(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.formats.test_fuzz", tmp_path],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert done.stderr.count(" done\n") == len(WRITTEN)


if __name__ == "__main__":
    main(*sys.argv[1:])
