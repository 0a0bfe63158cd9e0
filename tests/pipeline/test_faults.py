"""Whatever befalls a build, the published version stays whole and the next run is a clean one's."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

import tensorfmt
from tensorfmt.pipeline.samples import unit_samples
from tensorfmt.storage import local
from tensorfmt.tools import inspection
from tensorfmt.versions import catalog, pruning
from tests.projects import TABLE, X_AND_Y, numbers, table_text, tensorfmt_command

SPEC = TABLE + X_AND_Y + '[shards]\nsize = "16KiB"\n'
ELABORATE = (
    SPEC.replace('slot = "dense"', 'slot = "dense"\ntransform = ["minmax"]') + "[shuffle]\nseed = 1"
)

# The command, killed as it is about to put the first file of a kind in place.
DYING = """
import os, sys
from tensorfmt.cli import main
from tensorfmt.storage import local

fatal, commit = sys.argv.pop(1), local._TemporaryFile.commit
local._TemporaryFile.commit = lambda f: os.kill(os.getpid(), 9) if fatal in f._target else commit(f)
main()
"""


@pytest.fixture
def grown(project):
    """One version is published, and the inputs have grown since."""
    project.write("000.csv", "1,2,3,4,5,6,7,8,9\n")
    project.build(SPEC)
    project.write_tables(files=4, rows=300)
    return project


def assert_whole(project, rows):
    assert inspection.validate(str(project.out), None, {})[1:] == (rows, [])


def assert_recovers(project):
    summary = project.build(workers=3)
    assert summary.content_digest == project.build(output=project.folder / "clean").content_digest
    assert_whole(project, 1200)
    return summary


@pytest.mark.slow
def test_kill_9_in_every_stage(grown):
    grown.set_spec(ELABORATE)
    stages = [
        "surveys",
        "observed/",
        "fitted/",
        "staging/",
        "records/part-00001",
        "batches/part-00002",
    ]
    for stage in [*stages, "manifest.json", "seals/", "latest.json"]:
        killed = subprocess.run(
            [sys.executable, "-c", DYING, stage, "build", "--no-prefect", grown.spec]
        )
        assert killed.returncode == -9, stage
        assert_whole(grown, 1)
    assert_recovers(grown)
    pruning.prune(grown.out, keep_days=0)
    assert [*grown.out.rglob("*.tmp"), *grown.out.glob(".work/running/*")] == []


def test_a_killed_build_is_resumed(grown):
    command = [
        sys.executable,
        "-c",
        DYING,
        "records/part-00003",
        "build",
        "--no-prefect",
        grown.spec,
        "--workers",
        "1",
    ]
    assert subprocess.run(command).returncode == -9
    assert assert_recovers(grown).reused_units == 3


@pytest.mark.parametrize("room", [100, 30_000, 70_000])
def test_a_full_disk(grown, monkeypatch, room):
    write = local._TemporaryFile.write

    def write_until_full(self, data):
        nonlocal room
        if (room := room - len(data)) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(self, data)

    with monkeypatch.context() as patch:
        patch.setattr(local._TemporaryFile, "write", write_until_full)
        assert "No space left on device. Free some space" in grown.refuse(
            kind=tensorfmt.StorageError
        )
    assert not list(grown.out.rglob("*.tmp"))
    assert_recovers(grown)


def before_reading(monkeypatch, action):
    real = unit_samples.read_unit
    monkeypatch.setattr(
        unit_samples, "read_unit", lambda sources, unit: (action(unit), real(sources, unit))[1]
    )


@pytest.mark.parametrize("edit", [lambda text: text.replace("1", "2"), lambda text: text[:-30]])
def test_an_input_that_changes_during_the_build(grown, monkeypatch, edit):
    path = grown.folder / "002.csv"
    text = path.read_text()
    with monkeypatch.context() as patch:
        before_reading(patch, lambda unit: unit.label == path.name and path.write_text(edit(text)))
        assert "002.csv: the file changed during the build" in grown.refuse()
    path.write_text(text)
    assert_recovers(grown)


def test_transient_errors_are_retried_and_bad_data_is_not(grown, monkeypatch):
    tries = []

    def fail_once(unit):
        tries.append(unit.label)
        if tries.count(unit.label) == 1 and unit.label == "001.csv":
            raise tensorfmt.TransientError("the server is restarting")

    before_reading(monkeypatch, fail_once)
    assert grown.build().rows == 1200
    grown.write("004.csv", "x,2,3,4,5,6,7,8,9\n" * 300)
    grown.refuse()
    assert (tries.count("001.csv"), tries.count("004.csv")) == (2, 1)


@pytest.mark.parametrize("later", ["same spec", "other spec", "rollback"])
def test_overlapping_runs_leave_the_later_started_one_current(grown, monkeypatch, later):
    old = grown.version.name
    grown.build(SPEC.replace("size = 32", "size = 4"))
    grown.write("002.csv", table_text(*numbers(300, seed=9)))
    grown.set_spec(SPEC)
    paused, resume = threading.Event(), threading.Event()

    def pause_once(unit):
        if unit.label == "002.csv" and not paused.is_set():
            paused.set()
            assert resume.wait(30)

    before_reading(monkeypatch, pause_once)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(copy_context().run, grown.build)
        assert paused.wait(30)
        if later == "rollback":
            current = catalog.rollback(grown.out, old)
        else:
            current = grown.build(SPEC if later == "same spec" else ELABORATE).version
        pruning.prune(grown.out, keep_days=0)
        resume.set()
        earlier = slow.result()
    assert grown.version.name == current
    assert (earlier.status == "superseded") == (later != "same spec")
    assert inspection.validate(str(grown.out / earlier.version), None, {})[1:] == (1200, [])
    assert_whole(grown, 1 if later == "rollback" else 1200)
    assert_recovers(grown)


def test_a_slower_twin_never_overwrites_what_was_published(project, monkeypatch):
    project.write("a.csv", "1,2\n")
    project.write("noise.py", "import numpy\nnoise = lambda batch: numpy.random.random(len(batch))")
    project.set_spec(
        TABLE + '[fields.x]\ncolumns = 0\ntransform = [{ function = "noise.py:noise" }]'
    )
    published = []

    def overtake(unit):
        published.append(
            tensorfmt_command("build", "--no-prefect", project.spec).returncode or project.visible()
        )

    before_reading(monkeypatch, overtake)
    with pytest.raises(tensorfmt.DataError, match="never changes"):
        project.build()
    assert [project.visible()] == published
