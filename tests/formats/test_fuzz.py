"""Mutated files of every format give rows or a tensorfmt.Error, with Numba's bounds checks on.

The checks are chosen when a kernel is compiled, so the work is done by a process of its own:
``NUMBA_BOUNDSCHECK=1 python -m tests.formats.test_fuzz FOLDER [ROUNDS [SEED [FORMAT ...]]]``.
The input of each finding stays in FOLDER.
"""

import faulthandler
import os
import random
import shutil
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import pytest

import tensorfmt
from tensorfmt import recordio
from tensorfmt.formats import registry
from tests.formats import files
from tests.formats.test_contract import Subject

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
    *b'- . e , : " # nan inf 1e999 [ ] null'.split(),
    *(b" ", b"\n", b"\r", b"\t", b"\xff" * 9 + b"\x01"),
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
        list(reader.blocks(reader.survey(1).marks[-1]))

    def facts():
        reader = subject.reader()
        reader.details(), reader.estimate_rows()

    def untyped():
        list(files.reader(subject.name, subject.path).blocks())

    for way in (rows, from_the_last_mark, facts, untyped):
        with suppress(tensorfmt.Error):
            way()


def findings(name, folder, rounds, seed):
    subject, rng = Subject(name, folder / name), random.Random(f"{name} {seed}")
    subject.write(subject.case.batch(6))
    sound, dialect = subject.stored(), DIALECTS.get(name)
    records = list(recordio.Reader(subject.path, dialect)) if dialect else []
    for number in range(rounds):
        for file, data in sound.items():
            (subject.folder / file).write_bytes(data)
        if records and number % 3:
            changed, which = list(records), rng.randrange(len(records))
            changed[which] = mutated(changed[which], rng)
            with recordio.Writer(subject.path, dialect=dialect) as out:
                out.write_many(changed)
        else:
            file = rng.choice(sorted(sound))
            (subject.folder / file).write_bytes(mutated(sound[file], rng))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            read_every_way(subject)
        except Exception:
            kept = shutil.copytree(subject.folder, folder / f"{name}-{seed}-{number}")
            yield f"{kept}\n{traceback.format_exc(-3)}"


def main(folder, rounds=ROUNDS, seed=0, *names):
    faulthandler.enable()
    for name in names or registry.FORMATS:
        for finding in findings(name, Path(folder), int(rounds), seed):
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
    assert done.stderr.count(" done\n") == len(registry.FORMATS)


if __name__ == "__main__":
    main(*sys.argv[1:])
