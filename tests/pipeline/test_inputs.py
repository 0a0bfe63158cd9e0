"""What counts as an input, what it is called, and when it has changed."""

import os
import shutil
import threading

import pytest

import tensorfmt
from tensorfmt import storage
from tensorfmt.pipeline import stages
from tensorfmt.pipeline.planning.forecast import forecast
from tensorfmt.pipeline.writing import readback
from tensorfmt.spec.loading import load_spec
from tensorfmt.storage import writers
from tensorfmt.versions import catalog
from tests.projects import TABLE, Project

ONE_COLUMN = '[fields.n]\ncolumns = 0\ndtype = "int64"\n'


def source(paths, more=""):
    return TABLE.replace('"*.csv"', repr(paths)) + more


def test_leftovers_are_no_rows_and_plan_lists_them(project):
    project.write("data/part-0.csv", "1\n")
    leftovers = ["_temporary/0/part-0.csv", "part-1.csv._COPYING_", "a.tmp", "part-0.csv~"]
    for name in leftovers:
        project.write(f"data/{name}", "2\n")
    summary = project.build(source("data") + ONE_COLUMN)
    assert (project.samples(), summary.left_out) == ({"n": [1]}, 4)
    listed = forecast(load_spec(project.spec)).left_out
    assert set(listed) == {str(project.folder / "data" / name) for name in leftovers}


def test_a_file_that_is_still_open_is_awaited_and_then_refused(project, monkeypatch):
    project.set_spec(TABLE + ONE_COLUMN)
    with (project.folder / "a.csv").open("w", buffering=1) as file:
        file.write("1\n12345678901234")
        file.flush()
        with monkeypatch.context() as patch:
            patch.setattr(writers, "WAIT_SECONDS", 0.1)
            assert "a.csv: the file is still open for writing" in project.refuse()
        threading.Timer(0.2, lambda: (file.write("5\n"), file.close())).start()
        project.build()
    assert project.samples() == {"n": [1, 123456789012345]}


def before_publishing(monkeypatch, action):
    real = stages.publish
    monkeypatch.setattr(stages, "publish", lambda job, *rest: (action(job), real(job, *rest))[1])


@pytest.mark.parametrize("change", [lambda path: path.write_text("1\n7\n"), os.remove])
def test_even_a_reused_input_is_checked_again_before_publishing(project, monkeypatch, change):
    first = project.write("a.csv", "1\n")
    project.build(TABLE + ONE_COLUMN + "[shards]\nsize = 1")
    project.write("b.csv", "2\n")
    before_publishing(monkeypatch, lambda job: change(first))
    assert "a.csv: the file changed during the build" in project.refuse()


@pytest.mark.parametrize(
    "path", ["train/records/part-00000.recordio", "train/index/part-00000.json"]
)
@pytest.mark.parametrize("harm", [os.remove, lambda url: storage.write_bytes(url, b"x")])
def test_a_file_harmed_after_its_read_back_is_not_published(project, monkeypatch, path, harm):
    project.write("a.csv", "1\n")
    with monkeypatch.context() as patch:
        before_publishing(patch, lambda job: harm(job.url(path)))
        assert "though it was just written" in project.refuse(TABLE + ONE_COLUMN)
    assert (project.build().status, project.samples()) == ("published", {"n": [1]})


def test_touching_or_checking_out_afresh_changes_nothing(project, monkeypatch, tmp_path):
    paths = [project.write(f"{n}.csv", f"{n}\n") for n in range(3)]
    first = project.build(TABLE + ONE_COLUMN)
    hashed, real = [], storage.content_digest
    monkeypatch.setattr(storage, "content_digest", lambda f: hashed.append(f.url) or real(f))
    paths[0].touch()
    paths[1].chmod(0o600)
    assert [project.build().status for _ in range(2)] == ["unchanged"] * 2
    assert hashed == [str(path) for path in paths[:2]]
    clone = Project(shutil.copytree(project.folder, tmp_path / "clone"))
    again = clone.build()
    assert (again.status, again.version) == ("unchanged", first.version)


def test_a_rollback_holds_against_the_same_content_under_another_id(project):
    project.write("a.csv", "1\n")
    good = project.build(TABLE + ONE_COLUMN).version
    project.write("a.csv", "666\n")
    project.build()
    catalog.rollback(project.out)
    project.write("a.csv", "666\r\n")
    assert (project.build().status, project.version.name) == ("rolled back", good)
    project.write("a.csv", "2\n")
    assert project.build().status == "published"
    project.write("a.csv", "666")
    assert project.build().status == "rolled back"
    assert project.build(force=True).status == "published"


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ("", ["mon/x.csv", "tue/x.csv"]),
        ('root = "."\n', ["logs/mon/x.csv", "logs/tue/x.csv"]),
        ('root = "logs/mon"\n', ["x.csv", "tue/x.csv"]),
    ],
)
def test_files_of_several_globs_get_names_of_their_own(project, more, names):
    for day in ("mon", "tue"):
        project.write(f"logs/{day}/x.csv", "1\n")
    fields = ONE_COLUMN + "[fields.name]\nfrom_path = '(.*)'\n"
    project.build(source(["logs/mon/*.csv", "logs/tue/*.csv"], more) + fields)
    assert project.samples()["name"] == names


def test_a_list_of_globs_keeps_its_units_as_it_slides(project):
    for day in range(6):
        project.write(f"logs/{day}/x.csv", f"{day}\n")
    for first in (0, 1):
        globs = [f"logs/{day}/*.csv" for day in range(first, first + 5)]
        summary = project.build(source(globs) + ONE_COLUMN)
    assert (summary.units, summary.reused_units) == (5, 4)


def side_by_side(paths, more=""):
    fields = "".join(
        f'[fields.{n}]\nsource = {i}\ncolumns = 0\ndtype = "int64"\n' for i, n in enumerate("xy")
    )
    return 'pair = "order"\n' + source(paths, more) + source("y*.txt") + fields


def test_pairing_by_order_never_guesses_the_order(project):
    for number in range(12):
        project.write(f"p{number}.csv", f"{number}\n")
    project.write("y.txt", "".join(f"{number}\n" for number in range(12)))
    message = project.refuse(side_by_side("p*.csv"), tensorfmt.UsageError)
    assert "p10.csv comes before p2.csv in bytewise order" in message
    assert 'sort = "numeric"' in message
    project.build(side_by_side("p*.csv", 'sort = "numeric"\n'))
    assert project.samples() == {"x": list(range(12)), "y": list(range(12))}
    project.write("y.txt", "3\n1\n")
    listed = side_by_side(["p3.csv", "p1.csv"])
    assert 'sort = "listed"' in project.refuse(listed, tensorfmt.UsageError)
    project.build(side_by_side(["p3.csv", "p1.csv"], 'sort = "listed"\n'))
    assert project.samples() == {"x": [3, 1], "y": [3, 1]}


def test_sources_that_are_numbered_alike_pair_in_either_order(project):
    for number in range(12):
        project.write(f"p{number}.csv", f"{number}\n")
        project.write(f"y{number}.txt", f"{number}\n")
    project.build(side_by_side("p*.csv"))
    assert project.samples()["x"] == project.samples()["y"] == sorted(range(12), key=str)


def test_an_empty_first_part_holds_no_rows(project):
    project.write("part-0.csv", "")
    project.write("part-1.csv", "\n")
    project.write("part-2.csv", "5\n")
    assert project.build(TABLE + ONE_COLUMN).rows == 1


def test_a_sealed_file_is_not_read_again_unless_the_checks_are_new(project, monkeypatch):
    project.write("a.csv", "1\n")
    project.build(spec := TABLE + ONE_COLUMN + "[shards]\nsize = 1\n")
    read, real = [], readback.shard_records
    monkeypatch.setattr(
        readback,
        "shard_records",
        lambda job, shard, files: read.append(shard.part) or real(job, shard, files),
    )
    project.write("b.csv", "2\n")
    assert (project.build().reused_units, read) == (1, [1])
    project.build(verify=True)
    assert sorted(read) == [0, 1, 1]
    assert "outside its range" in project.refuse(spec + "[checks]\nranges = { n = [2, 3] }")
