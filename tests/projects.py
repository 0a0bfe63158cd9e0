"""A folder with inputs and a spec, and ways to build it and look at the result."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorfmt

COMMAND = [sys.executable, "-m", "tensorfmt"]
TABLE = '[[source]]\npaths = "*.csv"\nformat = "csv"\nheader = false\n'
NAMED_TABLE = TABLE.replace("false", "true")
X_AND_Y = """
[fields.x]
columns = "0:-1"
dtype = "float32"
slot = "dense"
[fields.y]
columns = -1
dtype = "int32"
slot = "index"
dim = 10
[batches]
size = 32
"""
DUMPS = """
[[source]]
paths = "x-*.csv"
format = "rml-csv"
name = "x"
[[source]]
paths = "y-*.csv"
format = "rml-csv"
name = "y"
[fields.x]
slot = "dense"
[fields.y]
slot = "index"
dim = 10
[batches]
size = 32
"""


def numbers(rows, width=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, width), "f4"), rng.integers(0, 10, rows).astype("i4")


def table_text(x, y):
    return "".join(f"{','.join(map(str, row))},{label}\n" for row, label in zip(x, y, strict=True))


def dump_text(array):
    code = {"int32": 4, "int64": 6, "float32": 8, "float64": 9}[array.dtype.name]
    return ",".join(map(str, [code, array.ndim, *array.shape, *array.ravel()]))


def tensorfmt_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


class Project:
    def __init__(self, folder):
        self.folder, self.out = Path(folder), Path(folder) / "out"
        self.spec = self.folder / "dataset.toml"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def set_spec(self, text):
        return self.write("dataset.toml", f'output = "out"\n{text}')

    def write_tables(self, files, rows, width=8):
        """Files of `X_AND_Y`, and all their values."""
        parts = [numbers(rows, width, seed) for seed in range(files)]
        for number, part in enumerate(parts):
            self.write(f"{number:03}.csv", table_text(*part))
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def build(self, spec=None, workers=2, **options):
        if spec is not None:
            self.set_spec(spec)
        return tensorfmt.build(self.spec, workers=workers, **options)

    def refuse(self, spec=None, kind=tensorfmt.DataError, **options):
        """The message of a build that must fail, and show readers nothing new."""
        before = self.visible()
        with pytest.raises(kind) as caught:
            self.build(spec, **options)
        assert self.visible() == before
        assert caught.value.remedy
        return str(caught.value)

    def visible(self):
        files = (p for p in self.out.rglob("*") if p.is_file() and ".work" not in p.parts)
        return {str(path.relative_to(self.out)): path.read_bytes() for path in files}

    @property
    def version(self):
        return self.out / json.loads((self.out / "latest.json").read_text())["version"]

    @property
    def manifest(self):
        return json.loads((self.version / "manifest.json").read_text())

    def read(self, split="train"):
        return tensorfmt.open_dataset(self.out, split)[:]

    def samples(self, split="train"):
        """Each field's values as plain Python."""
        data = tensorfmt.open_dataset(self.out, split)
        return data.take(range(len(data))).to_pydict()

    def rejected(self):
        files = [self.version / entry["path"] for entry in self.manifest["rejected"]]
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
