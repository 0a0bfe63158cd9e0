"""Conversion jobs, without Prefect."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.pipeline.converting import ledger, writing
from tensorfmt.pipeline.converting.job import run_job
from tensorfmt.pipeline.converting.planning import ConvertOptions
from tensorfmt.pipeline.runner import Runner
from tensorfmt.storage import writers
from tests.projects import tensorfmt_command


class Folders:
    def __init__(self, root):
        self.source, self.target = f"{root}/in", f"{root}/out"

    def put(self, name, value):
        storage.write_bytes(f"{self.source}/{name}", f"4,1,1,{value}".encode())

    def run(self, to="npy", cast=None, **more):
        options = ConvertOptions(to, "rml-csv", cast=cast)
        more.setdefault("variables", {})
        return run_job(self.source, self.target, options, Runner(2), **more)

    def counts(self, **more):
        summary = self.run(**more)
        return summary.converted, summary.skipped, len(summary.failures)

    def value(self, name):
        return tensorfmt.read_tensor(f"{self.target}/{name}").item()


@pytest.fixture
def job(tmp_path):
    return Folders(tmp_path)


def test_bad_files_stop_no_other_and_only_they_are_tried_again(anywhere):
    job = Folders(anywhere)
    for name, value in {"a.csv": "x", "b.csv": 2, "deep/c.csv": "1,2", "deep/d.csv": 4}.items():
        job.put(name, value)
    summary = job.run()
    assert (summary.converted, summary.rows, job.value("deep/d.npy")) == (2, 2, 4)
    with pytest.raises(tensorfmt.DataError, match=r"(?s)2 of 4.*a\.csv.*'x'.*c\.csv") as caught:
        summary.require_success()
    assert [each["target"] for each in caught.value.result["failures"]] == [
        f"{job.target}/a.npy",
        f"{job.target}/deep/c.npy",
    ]
    job.put("a.csv", 1)
    assert (job.counts(), job.value("a.npy")) == ((1, 2, 1), 1)


def test_what_changed_is_converted_and_what_was_only_touched_is_not(job):
    for name in "abc":
        job.put(f"{name}.csv", 1)
    assert (job.counts(), job.counts()) == ((3, 0, 0), (0, 3, 0))
    job.put("a.csv", 5)
    os.remove(f"{job.target}/b.npy")
    os.utime(f"{job.source}/c.csv", (1, 1))
    os.chmod(f"{job.target}/c.npy", 0o600)
    before = storage.list_files(job.target)
    assert [step.reason for step in job.run(dry_run=True).to_convert] == [
        "the source or the options changed",
        "its target is missing",
    ]
    assert storage.list_files(job.target) == before
    assert (job.counts(), job.value("a.npy")) == ((2, 1, 0), 5)
    job.target = shutil.copytree(job.target, f"{job.target}-copy")
    assert (job.counts(), job.counts(cast="float64")) == ((0, 3, 0), (3, 0, 0))


def test_a_users_files_are_safe(job):
    job.put("edited.csv", 1)
    job.put("mine.csv", "oops")
    assert job.counts() == (1, 0, 1)
    for name in ("mine.csv", "twin.csv", "twin.txt", "fine.csv"):
        job.put(name, 2)
    for name in ("edited.npy", "mine.npy"):
        storage.write_bytes(f"{job.target}/{name}", b"mine")
    summary = job.run()
    causes = "(?s)changed after its conversion.*no conversion wrote it.*both become twin.npy"
    with pytest.raises(tensorfmt.UsageError, match=causes):
        summary.require_success()
    assert (summary.converted, storage.read_bytes(f"{job.target}/mine.npy")) == (1, b"mine")
    assert (job.counts(overwrite=True), job.value("mine.npy")) == ((2, 1, 2), 2)


def test_targets_can_lie_among_the_sources_but_replace_none(job):
    job.target = job.source
    job.put("a.csv", 1)
    assert (job.counts(), job.counts()) == ((1, 0, 0), (0, 1, 0))
    os.remove(f"{job.source}/a.npy")
    assert "also a source" in job.run(to="rml-csv", overwrite=True).failures[0].reason


def test_a_target_that_reads_back_wrong_is_not_done(job, monkeypatch):
    def flipping(self, data, write=storage.Sink.write):
        return write(self, bytes(data).replace(b"\7\0\0\0", b"\6\0\0\0"))

    job.put("a.csv", 7)
    for kept in (writing.KEPT_BYTES, 0):
        with monkeypatch.context() as patch:
            patch.setattr(storage.Sink, "write", flipping)
            patch.setattr(writing, "KEPT_BYTES", kept)
            (failure,) = job.run().failures
        assert "row 1, column tensor: 7 against 6" in failure.reason
        assert not storage.exists(failure.target)
    monkeypatch.setattr(writing, "LARGE_BYTES", 0)
    assert (job.counts(), job.value("a.npy")) == ((1, 0, 0), 7)


def test_a_run_killed_before_its_record_is_repeated(job, monkeypatch):
    def dying(layout, entries, save=ledger.save):
        if not all(entry.is_claim for entry in entries):
            raise SystemExit
        return save(layout, entries)

    job.put("a.csv", 1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(ledger, "save", dying)
        job.run()
    job.put("a.csv", 2)
    storage.write_bytes(half := f"{job.target}/.tensorfmt-{'0' * 32}.tmp", b"half")
    assert (job.counts(), job.value("a.npy"), storage.exists(half)) == ((1, 0, 0), 2, False)
    storage.write_bytes(f"{job.target}/a.npy", b"mine")
    assert job.counts() == (0, 0, 1)


def test_the_ledger_stays_small(job, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_RECORDS", 2)
    for number in range(6):
        job.put(f"{number}.csv", number)
        assert job.counts() == (1, number, 0)
    assert len(storage.list_files(f"{job.target}/.work")) <= 2


def test_a_file_being_written_and_a_leftover_are_not_converted(job, monkeypatch):
    monkeypatch.setattr(writers, "WAIT_SECONDS", 0)
    for name in ("a.csv", "b.csv", "c.csv.tmp"):
        job.put(name, 1)
    with open(f"{job.source}/b.csv", "a"):
        summary = job.run()
    assert "still open" in summary.failures[-1].reason
    assert list(summary.left_out) == [f"{job.source}/c.csv.tmp"]
    assert not storage.exists(f"{job.target}/b.npy")


def test_an_empty_day_succeeds_and_yesterdays_last_files_are_caught(job):
    dumps, records, today = job.source, job.target, {"date": "2027-01-01"}
    job.put("2026-12-31/late.csv", 3)
    job.source, job.target = f"{dumps}/{{date}}/*.csv", f"{records}/{{date}}"
    assert "no file matches" in job.run(variables=today).notes[0]
    assert job.counts(variables=today, days=2) == (1, 0, 0)
    assert np.load(f"{records}/2026-12-31/late.npy") == [3]


def test_a_missing_bucket_or_file_is_an_error(job, s3):
    for job.source in (f"{s3}-absent/*.csv", f"{s3}/absent.csv"):
        with pytest.raises(tensorfmt.NotFoundError):
            job.run()


def test_the_command_lists_each_failure(job):
    for name, value in {"a.csv": "x", "b.csv": 2, "c.csv": 3}.items():
        job.put(name, value)
    storage.write_bytes(f"{job.target}/c.npy", b"mine")
    arguments = job.source, job.target, "--from", "rml-csv", "--to", "npy", "--no-prefect"
    done = tensorfmt_command("convert-files", *arguments, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["converted"], result["failed"]) == (1, 1, 2)
    assert "--overwrite" in result["failures"][1]["reason"]
    assert "a.csv" in done.stderr and "2 of 3 files" in done.stderr


@pytest.mark.parametrize(
    ("to", "column"),
    [
        ("tfrecord", pa.array([None, None], pa.int64())),
        ("sagemaker", pa.array([None, None], pa.float32())),
        ("jsonl", pa.array([0.1, 0.2], pa.float32()).dictionary_encode()),
    ],
)
def test_unusual_columns_are_verified(job, to, column):
    tensorfmt.convert(pa.table({"x": column}), f"{job.source}/a.arrow")
    summary = run_job(job.source, job.target, ConvertOptions(to), Runner(1), variables={})
    assert (summary.failures, summary.rows) == ([], 2)


def test_a_file_knows_its_folders(job):
    storage.write_bytes(f"{job.source}/year=2024/a.png", b"x")
    found = {"path": "year=2024/a.png", "bytes": b"x", "year": 2024}
    for cast, names in (({}, ["path", "bytes"]), ({"year": "int16"}, list(found))):
        options = ConvertOptions("parquet", "files", cast=cast)
        run_job(job.source, job.target, options, Runner(1), variables={}).require_success()
        table = pq.ParquetFile(f"{job.target}/year=2024/a.parquet").read()
        assert table.to_pylist() == [{name: found[name] for name in names}]
