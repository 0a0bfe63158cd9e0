"""With `carry`, yesterday's ids still mean the same."""

import gzip
import os
import shutil

import pytest

import tensorfmt
from tensorfmt.errors import CheckError
from tensorfmt.pipeline import stages
from tensorfmt.pipeline.planning.forecast import forecast
from tensorfmt.spec.loading import load_spec
from tensorfmt.tools import inspection
from tensorfmt.versions import pruning
from tests.pipeline.nights import (
    CARRY,
    FIELDS,
    NIGHTLY,
    day,
    ids_by_row,
    night,
    vocabulary,
    write_day,
)
from tests.projects import NAMED_TABLE

DAYS = ["aab", "aac", "bdd", "eeec", "fg", "fhh", "ii"]


@pytest.fixture
def carried(project):
    """The first night has been built, from the days 0 to 3."""
    for number, items in enumerate(DAYS):
        write_day(project, number, items)
    night(project, 4, NIGHTLY)
    return project


def test_a_vocabulary_only_grows_and_statistics_stay(carried):
    first, statistics = carried.version, carried.manifest["fitted"]["standardize:price:0"]
    assert vocabulary(carried.out) == {"a": 4, "b": 2, "d": 2}
    planned = forecast(load_spec(carried.spec, None, {"date": day(5)})).units
    summary = night(carried, 5)
    assert [work.action for work in planned].count("reuse") == summary.reused_units == 2
    assert list(vocabulary(carried.out).items()) == [
        ("a", 4),
        ("b", 2),
        ("d", 2),
        ("e", 3),
        ("c", 2),
    ]
    assert (summary.parent, summary.new_tokens) == (first.name, {"item": 2})
    assert carried.manifest["fitted"]["standardize:price:0"] == statistics
    ids = ids_by_row(carried.out)
    assert (ids[10_002], ids[30_003], ids_by_row(first)[30_003]) == (1, 6, 1)  # three times c
    assert [unit["ids"]["vocab:item:0"] for unit in carried.manifest["units"]] == [5, 3, 3, 5]
    assert {
        field.get("dim") for field in carried.manifest["schema"] if field["name"] == "item"
    } == {14}
    row = [{"row": 0, "item": "c", "price": 1}]
    assert [tensorfmt.open_transforms(v)(row)["item"][0] for v in (first, carried.out)] == [1, 6]
    assert inspection.validate(str(carried.out), None, {})[2] == []
    assert night(carried, 5).status == "unchanged"


def test_refit_starts_afresh(carried, tmp_path):
    night(carried, 5)
    summary = night(carried, 5, refit=True)
    assert (summary.status, summary.parent) == ("published", None)
    assert summary.content_digest == night(carried, 5, output=tmp_path / "new").content_digest
    assert night(carried, 5).status == "unchanged"


def test_corrected_late_and_renamed_files_count_once(carried):
    write_day(carried, 1, "aacxx")
    night(carried, 4)
    assert vocabulary(carried.out) == {"a": 4, "b": 2, "d": 2, "x": 2}
    late = write_day(carried, 1, "c", part=1)
    night(carried, 4)
    late.rename(late.with_name("part-renamed.csv"))
    night(carried, 4)
    assert list(vocabulary(carried.out).items()) == [
        ("a", 4),
        ("b", 2),
        ("d", 2),
        ("x", 2),
        ("c", 2),
    ]


def test_without_a_window_files_count_once_too(project):
    first = project.write("1.csv", "row,item,price\n1,a,1\n2,b,2\n")
    project.build(NAMED_TABLE + FIELDS + CARRY)
    project.write("2.csv", "row,item,price\n3,b,1\n")
    project.build()
    first.rename(first.with_name("0.csv"))
    project.build()
    assert vocabulary(project.out) == {"b": 2}


def test_a_full_vocabulary_says_so(carried):
    write_day(carried, 3, [f"t{n}" for n in range(20)] * 2)
    summary = night(carried, 5)
    assert len(vocabulary(carried.out)) == 12
    assert summary.facts()["Full"] == "item: new tokens are unknown"


def test_turning_carry_on_and_adding_a_field_move_no_id(project):
    for number, items in enumerate(DAYS):
        write_day(project, number, items)
    night(project, 4, NIGHTLY.replace(CARRY, ""))
    night(project, 5, NIGHTLY)
    assert vocabulary(project.out) == {"a": 2, "b": 1, "d": 2, "e": 3, "c": 2}
    night(
        project,
        5,
        NIGHTLY + '[fields.more]\ncolumns = "item"\ntransform = [{ vocab.max_size = 9 }]',
    )
    assert list(vocabulary(project.out).items()) == [
        ("a", 2),
        ("b", 1),
        ("d", 2),
        ("e", 3),
        ("c", 2),
    ]


@pytest.mark.parametrize("carry", [CARRY, ""])
def test_a_vocabulary_starts_from_a_file_of_tokens(project, carry):
    project.write("a.csv", "row,item,price\n1,a,1\n2,a,2\n3,z,2\n")
    project.write("tokens.txt", "\ufeffy\r\nz\r\n\r\n")
    project.build(
        NAMED_TABLE + FIELDS.replace("min_count", 'tokens = "tokens.txt", min_count') + carry
    )
    assert project.samples()["item"] == [4, 4, 3]
    project.write("tokens.txt", "x\ny\nz\n")
    project.build()
    assert list(vocabulary(project.out)) == list("yzax" if carry else "xyza")
    project.write("tokens.txt", "x\ny\nx\n")
    assert "tokens.txt, line 3: 'x' is also on line 1" in project.refuse()


def test_two_builds_from_one_parent_never_both_publish(carried, monkeypatch):
    real, rivals = stages.publish, []

    def overtaken(*arguments):
        monkeypatch.setattr(stages, "publish", real)
        rivals.append(night(carried, 5))
        return real(*arguments)

    monkeypatch.setattr(stages, "publish", overtaken)
    assert (night(carried, 6, force=True).status, rivals[0].status) == ("superseded", "published")
    assert night(carried, 6).parent == rivals[0].version


@pytest.mark.parametrize("path", ["train/records/part-00000.recordio", "fitted/part-00001.arrow"])
def test_a_repair_gives_the_bytes_that_a_unit_was_built_with(carried, path):
    night(carried, 5)
    whole = carried.visible()
    shutil.rmtree(carried.out / ".work")
    os.remove(carried.version / path)
    assert night(carried, 5).status == "repaired"
    assert carried.visible().keys() == whole.keys()
    assert (carried.version / path).read_bytes() == whole[f"{carried.version.name}/{path}"]


def test_a_damaged_current_version_does_not_restart_the_ids(carried):
    (carried.version / "manifest.json").write_text("{")
    assert "ids are to be carried on" in carried.refuse(variables={"date": day(5)})


def test_like_builds_a_version_again_from_what_it_recorded(carried, tmp_path):
    night(carried, 5)
    wanted = night(carried, 6)
    night(carried, 7)
    write_day(carried, 3, "late", part=1)
    original = shutil.copytree(carried.out / wanted.version, tmp_path / "kept" / "v")
    pruning.prune(carried.out, keep_days=0)
    again = carried.build(like=original, output=tmp_path / "again")
    assert (again.content_digest, again.version) == (wanted.content_digest, wanted.version)
    other = NIGHTLY.replace("seed = 1", "seed = 2")
    assert "its content_digest is" in carried.refuse(
        other, like=original, output=tmp_path / "other"
    )
    write_day(carried, 3, "edited")
    assert "has changed since" in carried.refuse(NIGHTLY, like=original, output=tmp_path / "other")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (", max_size = 12", "", "needs `max_size`"),
        ("max_size = 12", "max_size = 2", "more than its max_size"),
        ('days = { train = "0:-1", test = "-1:" }', "ratios.train = 1", "split by row numbers"),
    ],
)
def test_spec_errors(carried, old, new, words):
    spec = NIGHTLY.replace(old, new)
    assert words in carried.refuse(spec, tensorfmt.UsageError, variables={"date": day(5)})


@pytest.mark.parametrize("windowed", [True, False])
def test_one_bad_day_among_many_stops_publishing(project, windowed):
    def write(number, factor):
        rows = "".join(f"{i},{i % 5},{(1 + i % 9) * factor}\n" for i in range(300))
        project.write(f"logs/{day(number)}.csv", "row,item,price\n" + rows)

    for number in range(15):
        write(number, 1)
    source = NAMED_TABLE.replace("*.csv", "logs/{day}.csv" if windowed else "logs/*.csv")
    spec = (
        source + FIELDS + CARRY + "[window]\ndays = 14\n" * windowed + "[checks]\nmax_drift = 0.2\n"
    )
    night(project, 15, spec)
    write(15, 1)
    assert "Drift in price" in night(project, 16).facts()
    write(16, 100)
    message = project.refuse(kind=CheckError, variables={"date": day(17)})
    assert "max_drift = 0.2 (price: " in message
    assert night(project, 17, spec + 'ignore_drift = "price"').status == "published"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[{ vocab = {", '[{ function = "same.py:same" }, { vocab = {'),
        ("min_count", 'name = "shared", min_count'),
        ("[fields.item]", '[fields.product]\ncolumns = "item"'),
    ],
)
def test_a_vocabulary_follows_its_field_through_edits_of_the_spec(carried, old, new):
    carried.write("same.py", "same = lambda batch: batch['item']")
    night(carried, 5, NIGHTLY.replace(old, new))
    field = "product" if "product" in new else "item"
    assert list(tensorfmt.open_dataset(carried.out).vocabulary(field))[2:] == list("abdec")


def test_raising_max_size_admits_the_windows_tokens(project):
    for number, items in enumerate(DAYS):
        write_day(project, number, items)
    night(project, 4, NIGHTLY.replace("max_size = 12", "max_size = 1"))
    night(project, 4, NIGHTLY)
    assert vocabulary(project.out) == {"a": 4, "b": 2, "d": 2}


def test_files_that_are_deleted_or_compressed_stay_counted_once(project):
    for number in range(6):
        project.write(f"{number}.csv", f"row,item,price\n{number},a,1\n")
        (project.folder / f"{number - 2}.csv").unlink(missing_ok=True)
        project.build(NAMED_TABLE.replace("*.csv", "*.csv*") + FIELDS + CARRY)
    last = project.folder / "5.csv"
    project.write("5.csv.gz", gzip.compress(last.read_bytes()))
    last.unlink()
    project.build()
    assert vocabulary(project.out)["a"] == 6


def test_a_day_that_was_absent_for_a_night_is_not_counted_again(carried):
    spec, marker = (
        NIGHTLY.replace("days = 4", "days = 4\nmissing = 1"),
        f"logs/dt={day(1)}/_SUCCESS",
    )
    (carried.folder / marker).unlink()
    night(carried, 4, spec)
    write_day(carried, 1, "aacz")
    night(carried, 4)
    assert vocabulary(carried.out) == {"a": 4, "b": 2, "d": 2}
