"""Formats from outside: registered in a program, or installed as a package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns
from tensorfmt.formats import START, Block, Format, Reader, register, registry
from tensorfmt.formats.convert import open_rows
from tests.loopback import free_port
from tests.projects import COMMAND
from tests.servers import BIN, serving

ROOT = Path(__file__).resolve().parents[2]


class LinesReader(Reader):
    schema = columns.schema_of({"line": pa.binary()})

    def blocks(self, start=START):
        with self.source.open_unpacked() as stream:
            yield Block(columns.batch_of({"line": pa.array(stream.read().splitlines())}))


def write_lines(target, rows, options):
    for batch in rows.batches:
        target.sink.write(b"".join(line + b"\n" for line in batch[0].to_pylist()))


LINES = Format(LinesReader, writer=write_lines, suffixes=(".lines", ".npy"), compressible=True)


@pytest.fixture(autouse=True)
def lines(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register("lines", LINES)


def test_a_registered_format_is_known_by_its_suffix(tmp_path):
    tensorfmt.convert({"x": [b"a", b"b"]}, tmp_path / "a.lines.gz")
    (batch,) = open_rows(tmp_path / "a.lines.gz").batches
    assert batch.to_pydict() == {"line": [b"a", b"b"]}
    with pytest.raises(tensorfmt.UsageError, match="Perhaps you meant 'lines'"):
        registry.load("line")


def test_it_takes_no_name_and_no_suffix_from_tensorfmt():
    assert registry.candidates("a.npy") == ["npy"]
    with pytest.raises(tensorfmt.UsageError, match="has a format 'csv'"):
        register("csv", LINES)
    with pytest.raises(tensorfmt.UsageError, match="Format"):
        register("other", LinesReader)


def test_registrations_travel_with_the_work():
    sent = cloudpickle.dumps(registry.Registrations())
    registry._registered.clear()
    cloudpickle.loads(sent)
    assert registry.load("lines") == LINES


def test_a_registered_format_builds_and_its_revision_counts(project):
    project.write("a.lines", "a\nb\n")
    spec = '[[source]]\npaths = "a.lines"\nformat = "lines"\n'
    first = project.build(spec)
    assert [sample["line"] for sample in tensorfmt.open_dataset(first.output)] == [b"a", b"b"]
    register("lines", Format(LinesReader, revision="2"))
    assert project.build(spec).version != first.version


def test_help_loads_no_format():
    program = "import sys, tensorfmt.cli; print({'pyarrow', 'importlib.metadata'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.slow
def test_the_hdf5_example_works_once_it_is_installed(tmp_path, prefect, monkeypatch):
    h5py = pytest.importorskip("h5py")
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(ROOT)]))

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    package = shutil.copytree(ROOT / "examples/hdf5-format", tmp_path / "package")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package)
    x = np.random.default_rng(0).standard_normal((3000, 4, 5)).astype(">f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=x, compression="gzip")
        file["y"] = np.arange(3000)
        file["notes/text"] = "not a column"
    assert json.loads(run(*COMMAND, "inspect", "a.h5", "--json"))["rows"] == 3000
    assert json.loads(run(*COMMAND, "head", "a.h5", "-n", "2", "--json"))[1]["y"] == 1
    run(*COMMAND, "convert", "a.h5", "x.npy", "--read", "datasets=x")
    assert np.array_equal(np.load(tmp_path / "x.npy"), x)

    # A Dask worker finds the installed format, and is sent a registered one.
    (tmp_path / "dataset.toml").write_text(
        '[[source]]\npaths = "a.h5"\nformat = "hdf5"\ndatasets = ["x"]\n'
        '[[source]]\npaths = "a.h5"\nformat = "mine"\ndatasets = ["y"]\n'
        '[shards]\nsize = "64KiB"\n'
    )
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    program = (
        "import tensorfmt.formats, tensorfmt_hdf5, prefect_dask\n"
        "from tensorfmt.flows import build_dataset\n"
        "tensorfmt.formats.register('mine', tensorfmt_hdf5.FORMAT)\n"
        f"runner = prefect_dask.DaskTaskRunner(address={address!r})\n"
        "build_dataset.with_options(task_runner=runner)('dataset.toml', 'out')"
    )
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        serving([BIN / "dask", "scheduler", "--port", port, *quiet], port),
        serving([BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *quiet]),
    ):
        run(sys.executable, "-c", program)
    samples = list(tensorfmt.open_dataset(tmp_path / "out"))
    assert np.array_equal([sample["x"] for sample in samples], x)
    assert [sample["y"] for sample in samples] == list(range(3000))
