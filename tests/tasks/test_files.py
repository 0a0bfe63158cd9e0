"""The public tasks, in flows as users write them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from prefect import flow, unmapped

import tensorfmt
from tensorfmt import tasks
from tensorfmt.formats.convert import open_rows
from tensorfmt.pipeline import file_tasks
from tests.projects import dump_text

pytestmark = pytest.mark.usefixtures("prefect")


def table(path, rows):
    path.write_text("x,y\n" + "".join(f"{row / 4},{row % 10}\n" for row in range(rows)))
    return str(path)


def column(source, name):
    return [
        value for batch in open_rows(source).batches for value in batch.column(name).to_pylist()
    ]


@flow
def chain(source: str, work: str):
    staged = tasks.stage_arrow.submit(
        source, f"{work}/arrow", source_format="csv", read={"header": True}, cast="float32"
    )
    shards = tasks.write_recordio_shards.submit(staged, f"{work}/records", shard_rows=1000)
    batches = tasks.write_slot_batches.submit(
        shards, f"{work}/batches", size=64, slots="x:dense,y:index:10"
    )
    return tasks.validate_path(batches)


def test_a_second_run_with_fewer_rows_leaves_no_old_shard(tmp_path, anywhere):
    for name, rows, shards in [("a.csv", 2500, 3), ("b.csv", 1100, 2)]:
        result = chain(table(tmp_path / name, rows), anywhere)
        assert (result.rows, result.files) == (rows, [f"{anywhere}/batches/part-00000.slots"])
        assert column(f"{anywhere}/batches", 1) == [row % 10 for row in range(rows)]
        assert column(f"{anywhere}/records", "x") == [row / 4 for row in range(rows)]
        assert len(tensorfmt.storage.find(f"{anywhere}/records/*.recordio")) == shards


@pytest.mark.parametrize("row", ["oops,1", "1,2.5"])
def test_the_last_call_raises_the_error_of_any_task_before_it(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"x,y\n{row}\n")
    with pytest.raises(tensorfmt.DataError, match=r"oops|2\.5"):
        chain(str(tmp_path / "a.csv"), str(tmp_path))


def test_mapped_results_join_in_order_and_keep_their_format(tmp_path):
    sources = [tmp_path / f"{number}.npy" for number in range(3)]
    for number, source in enumerate(sources):
        np.save(source, np.full((2, 2), number, "i4"))

    @flow
    def mine():
        targets = [source.with_suffix(".csv") for source in sources]
        dumps = tasks.convert_file.map(sources, targets, target_format="rml-csv")
        return tasks.convert_file(dumps, tmp_path / "all.npy")

    assert mine().rows == 6
    assert np.load(tmp_path / "all.npy")[:, 0].tolist() == [0, 0, 1, 1, 2, 2]


def test_two_tasks_of_a_run_cannot_replace_each_others_files(tmp_path):
    sources = [table(tmp_path / name, 5) for name in ("a.csv", "b.csv")]

    @flow
    def mine():
        options = {"source_format": "csv", "read": unmapped({"header": True})}
        return tasks.stage_arrow.map(sources, str(tmp_path / "arrow"), **options).result()

    with pytest.raises(tensorfmt.UsageError, match="another task of this run"):
        mine()


def test_a_file_that_no_task_wrote_needs_overwrite(tmp_path):
    source, target = tmp_path / "a.csv", tmp_path / "a.npy"
    source.write_text(dump_text(np.arange(3)))
    target.write_text("mine")
    for _ in range(2):
        with pytest.raises(tensorfmt.UsageError, match="overwrite"):
            tasks.convert_file(source, target, source_format="rml-csv")
    assert target.read_text() == "mine"
    tasks.convert_file(source, target, source_format="rml-csv", overwrite=True)
    assert np.load(target).tolist() == [0, 1, 2]


@pytest.mark.parametrize("shard_rows", [None, 2])
@pytest.mark.parametrize("before", ["a.npy", "missing.npy"])
def test_an_earlier_task_gives_no_right_to_someone_elses_file(
    tmp_path, anywhere, before, shard_rows
):
    np.save(tmp_path / "a.npy", np.arange(3))
    target = file_tasks.Target(f"{anywhere}/out.npy", False, None)
    options = {"source_format": None, "target_format": "npy", "shard_rows": shard_rows}
    with suppress(tensorfmt.StorageError):
        file_tasks.write(tmp_path / before, target, None, **options)
    theirs = target.url + "/part-00000.npy" * bool(shard_rows)
    tensorfmt.convert({"x": np.arange(7)}, theirs, overwrite=True)
    for source in ("missing.npy", "a.npy", "a.npy"):
        with pytest.raises(tensorfmt.Error, match=r"overwrite|no file matches"):
            file_tasks.write(tmp_path / source, target, None, **options)
    assert column(theirs, 0) == list(range(7))
    for overwrite in (True, False):
        file_tasks.write(tmp_path / "a.npy", target._replace(overwrite=overwrite), None, **options)
    assert column(target.url, 0) == [0, 1, 2]


def test_other_options_in_one_run_need_another_target(tmp_path):
    source = table(tmp_path / "a.csv", 3)
    target = file_tasks.Target(str(tmp_path / "a.arrow"), False, "run")
    options = {"source_format": "csv", "target_format": None, "read": {"header": True}}
    with pytest.raises(tensorfmt.DataError, match="'z'"):
        file_tasks.write(source, target, None, columns=["z"], **options)
    file_tasks.write(source, target, None, columns=["x"], **options)
    with pytest.raises(tensorfmt.UsageError, match="another task of this run"):
        file_tasks.write(source, target, None, columns=["y"], **options)


def test_a_tables_names_are_not_taken_for_paths(tmp_path):
    with pytest.raises(tensorfmt.UsageError, match="not dict"):
        tasks.stage_arrow({"a.csv": [1]}, tmp_path)


def test_a_task_whose_write_succeeded_unheard_is_retried(tmp_path, monkeypatch):
    attempts = []

    def convert(*arguments, **options):
        attempts.append(tensorfmt.convert(*arguments, **options))
        if len(attempts) == 1:
            raise tensorfmt.TransientError("the answer was lost")
        return attempts[-1]

    monkeypatch.setattr(file_tasks, "convert", convert)
    assert chain(table(tmp_path / "a.csv", 10), str(tmp_path)).rows == 10
    assert len(attempts) == 4


def test_validation_fails_on_damage_and_on_lost_rows(tmp_path):
    source, options = table(tmp_path / "a.csv", 10), {"read": {"header": True}}
    shards = tasks.write_recordio_shards(source, tmp_path / "out", source_format="csv", **options)
    assert tasks.validate_path(tmp_path / "out").files == shards.files
    with pytest.raises(tensorfmt.DataError, match="11 rows were written here, but 10 were read"):
        tasks.validate_path(tasks.Files(shards.location, shards.files, 11, None))
    shard = Path(shards.files[0])
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(tensorfmt.DataError, match="part-00000"):
        tasks.validate_path(shards)


def test_a_built_dataset_is_validated(project):
    project.write("a.csv", "1,2\n3,4\n")
    project.build('[[source]]\npaths = "*.csv"\nformat = "csv"\nheader = false')
    checked = tasks.validate_path(project.out)
    assert (checked.rows, column(checked.files, "0")) == (2, ["1", "3"])
