"""Windows over days and hours, and what a night reuses as one slides."""

import datetime
import os
import threading

import pytest

import tensorfmt
from tensorfmt.errors import LateError
from tensorfmt.pipeline.planning.forecast import forecast
from tensorfmt.spec.loading import load_spec
from tensorfmt.spec.variables import fill
from tests.pipeline.nights import SOURCE, WINDOW, WITHIN_DAYS, day, night, write_day

ROWS = '[fields.row]\ndtype = "int64"\nslot = "index"\ndim = 1000000\n[batches]\nsize = 4\n'
PLAIN = SOURCE + ROWS + WINDOW


@pytest.fixture
def logs(project):
    for number in range(8):
        write_day(project, number, "abcdefgh")
    return project


def days_in(project, split):
    return [row // 10_000 for row in project.samples(split)["row"]]


def test_variables_take_offsets_and_styles():
    filled = fill("{date-1}/{date-7:%Y/%m}/{date+30}/{{{x}}}", {"date": "2026-12-03", "x": "y"})
    assert filled == "2026-12-02/2026/11/2027-01-02/{y}"


@pytest.mark.parametrize("shuffle", ["", WITHIN_DAYS])
def test_a_night_builds_one_day_though_the_test_day_moves(logs, shuffle, tmp_path):
    night(logs, 5, PLAIN + shuffle)
    planned = forecast(load_spec(logs.spec, None, {"date": day(6)})).units
    assert [work.action for work in planned] == ["build", "reuse", "reuse", "reuse"]
    summary = night(logs, 6)
    assert (summary.units, summary.reused_units, summary.window) == (4, 3, (day(2), day(5)))
    assert (days_in(logs, "train"), days_in(logs, "test")) == (sorted([2, 3, 4] * 8), [5] * 8)
    rows = logs.samples()["row"]
    assert (rows == sorted(rows)) == (not shuffle)
    assert night(logs, 6, output=tmp_path / "clean").content_digest == summary.content_digest


def test_only_the_windows_folders_are_listed(logs, monkeypatch):
    listed, real = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.add(str(path)) or real(path))
    night(logs, 5, PLAIN)
    assert {path.partition("/logs")[2] for path in listed if "/logs" in path} == {
        f"/dt={day(number)}" for number in range(1, 5)
    }


@pytest.mark.parametrize("absent", ["_SUCCESS", "part-0.csv"])
def test_a_day_that_is_late_or_not_ready_is_named(logs, absent):
    (logs.folder / f"logs/dt={day(2)}" / absent).unlink()
    message = logs.refuse(PLAIN, LateError, variables={"date": day(5)})
    assert f"the day {day(2)} is late or not ready" in message
    summary = night(logs, 5, PLAIN.replace("days = 4", "days = 4\nmissing = 1"))
    assert (summary.absent, set(days_in(logs, "train"))) == ([day(2)], {1, 3})
    assert f"without {day(2)}" in summary.facts()["Window"]


def test_a_build_waits_for_a_late_day_and_then_fails(logs):
    spec = PLAIN.replace("days = 4", 'days = 4\nwait = "0.1s"')
    assert "after waiting" in logs.refuse(spec, LateError, variables={"date": day(9)}, wait=None)
    threading.Timer(0.2, write_day, [logs, 8, "a"]).start()
    night(logs, 9, wait=60)
    assert days_in(logs, "test") == [8]


def test_an_older_day_never_replaces_a_newer_one(logs):
    newer = night(logs, 7, PLAIN + "[checks]\nmax_drop = 0")
    write_day(logs, 1, "a")
    older = night(logs, 5)
    assert (older.status, night(logs, 5).status) == ("superseded", "superseded")
    assert logs.version.name == newer.version
    assert len(tensorfmt.open_dataset(logs.out / older.version)) == 17
    spec = SOURCE.replace("{day}", "{date}") + ROWS
    assert [night(logs, n, spec, output=logs.folder / "one").status for n in (3, 2)] == [
        "published",
        "superseded",
    ]
    assert night(logs, 2, output=logs.folder / "one", force=True).status == "published"


def test_hours_and_other_spellings_of_a_day(project):
    for hour in range(20, 27):
        time = datetime.datetime(2026, 12, 31) + datetime.timedelta(hours=hour)
        project.write(f"logs/{time:%d-%m-%Y/h%H}.csv", f"row\n{hour}\n")
    source = SOURCE.replace("dt={day}/part-*", "{day:%d-%m-%Y}/h{hour}").replace(
        'ready = "_SUCCESS"', ""
    )
    fields = ROWS + "[fields.name]\nfrom_path = '(.*)'\n"
    project.build(source + fields + "[window]\nhours = 3", variables={"date": "2027-01-01T02:15"})
    assert project.samples() == {
        "row": [23, 24, 25],
        "name": ["31-12-2026/h23.csv", "01-01-2027/h00.csv", "01-01-2027/h01.csv"],
    }


def test_split_globs_take_variables(logs):
    source = SOURCE.replace("dt={day}", "*")
    split = '[split.files]\ntest = "dt={date-1}/*"\ntrain = "dt=*0[!8]/*"'
    night(logs, 8, source + ROWS + split)
    assert set(days_in(logs, "test")) == {7}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("{day}", "*", "does not tell the window's days apart"),
        ("{day}", "{day:%Y-%m}*", "does not tell the window's days apart"),
        ("{day}", "{day}/{hour}", "a window of days has no {hour}"),
        ("days = 4", "hours = 4", "Put {day} and {hour} in it"),
        ('"0:-1"', '"0:-2"', f"{day(3)} is in no split"),
        ('"0:-1"', '":"', f"{day(4)} is in the splits train and test"),
        ("[window]\ndays = 4", "", "needs a window"),
    ],
)
def test_spec_errors(logs, old, new, words):
    spec = PLAIN.replace(old, new)
    assert words in logs.refuse(spec, tensorfmt.UsageError, variables={"date": day(5)})


def test_an_absent_test_day_is_late_whatever_missing_allows(logs):
    spec = PLAIN.replace("days = 4", "days = 4\nmissing = 1")
    assert f"the day {day(8)} is late" in logs.refuse(spec, LateError, variables={"date": day(9)})


@pytest.mark.parametrize("marker", ["_SUCCESS", "h1/_SUCCESS"])
def test_the_ready_file_may_lie_in_the_days_folder_or_below(project, marker):
    project.write(f"logs/eu/{day(0)}/h1/a.csv", "row\n1\n")
    project.write("logs/eu/_SUCCESS", "")
    spec = SOURCE.replace("dt={day}/part-", "*/{day}/*/") + ROWS + "[window]\ndays = 1"
    project.refuse(spec, LateError, variables={"date": day(1)})
    project.write(f"logs/eu/{day(0)}/{marker}", "")
    assert night(project, 1).rows == 1


@pytest.mark.parametrize("name", ["*.csv", "a.csv"])
def test_a_list_of_dated_paths_slides_into_a_new_month(project, name):
    for date in ("11/28", "11/29", "11/30", "12/01"):
        project.write(f"logs/{date}/a.csv", "row\n" + "1\n" * 20)
    paths = [f"logs/{{date-{back}:%m/%d}}/{name}" for back in (3, 2, 1)]
    source = f'[[source]]\npaths = {paths}\nformat = "csv"\nheader = true\n'
    night(project, 0, source + ROWS + "[split.ratios]\ntrain = 0.5\ntest = 0.5")
    assert night(project, 1).reused_units == 2
