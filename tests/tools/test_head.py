"""`head` of a spec shows what a build would store, and `head` and `inspect` take every source."""

import datetime
import decimal
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt.cli import app
from tensorfmt.tools import inspection, preview
from tests.projects import NAMED_TABLE

ROWS = "user,v\n" + "".join(f"u{row % 7},{row}\n" for row in range(40))
FITTED = """
[fields.user]
transform = ["vocab"]
[fields.v]
transform = ["standardize", "minmax"]
dtype = "float32"
"""


@pytest.fixture
def run(capsys):
    def run(*arguments):
        app([*map(str, arguments), "--json"], standalone_mode=False)
        printed, run.said = capsys.readouterr()
        return json.loads(printed)

    return run


def stored(project, split="train"):
    data = tensorfmt.open_dataset(project.out, split)
    return inspection.plain([data[row] for row in range(len(data))])


@pytest.mark.parametrize(
    "split",
    ["ratios = { train = 0.7, test = 0.3 }", 'files = { train = "a.csv", test = "b.csv" }'],
)
def test_samples_are_those_of_a_build_and_nothing_is_written(project, run, split):
    project.write("a.csv", ROWS), project.write("b.csv", ROWS.replace("u1", "w"))
    project.write("side/users.dat", "".join(f"u{user}::{user * 10}\n" for user in range(7)))
    project.set_spec(f"""{NAMED_TABLE}{FITTED}
[fields.older]
dtype = "int32"
missing = -1
[[lookup]]
paths = "side/users.dat"
format = "csv"
delimiter = "::"
names = ["user", "age"]
on = "user"
[derive]
older = "age::INT + 1"
[rows]
where = "v::INT % 3 > 0"
[split]
{split}
""")
    before = sorted(project.folder.rglob("*"))
    shown = {
        name: run("head", project.spec, "-n", 4, "--split", name) for name in ("train", "test")
    }
    assert "fitted on the first" in run.said
    assert sorted(project.folder.rglob("*")) == before
    project.build()
    assert shown == {name: stored(project, name)[:4] for name in shown}


def test_the_current_versions_state_is_used_while_it_fits(project, run, monkeypatch):
    monkeypatch.setattr(preview, "FITTED_ROWS", 3)
    project.write("a.csv", ROWS)
    project.build(NAMED_TABLE + FITTED)
    assert run("head", project.spec) == stored(project)[:5]
    assert "current version" in run.said
    project.set_spec(NAMED_TABLE + FITTED.replace('"standardize", ', ""))
    assert [sample["v"] for sample in run("head", project.spec, "-n", 3)] == [0, 0.5, 1]
    assert "first 3 train rows" in run.said


def test_only_the_start_is_read(project, run):
    project.write("a.csv", "user,v\n" + "u,1\n" * 3_000_000 + "u,damaged\n")
    project.write("b.csv", b"\xff")
    project.set_spec(NAMED_TABLE + FITTED)
    assert len(run("head", project.spec)) == 5


def test_json_lines_are_scanned_whole_only_for_late_rows(project, run):
    rows = f'{{"v": 1, "pad": "{"x" * 1000}"}}\n' * 7000 + '{"v": 2.5, "late": 7}\n'
    project.write("a.jsonl", rows)
    source = '[[source]]\npaths = "a.jsonl"\nformat = "jsonl"\n[fields.v]\n'
    project.write("dataset.toml", source)  # and with no output
    assert [type(sample["v"]) for sample in run("head", project.spec, "-n", 1)] == [int]
    project.write("dataset.toml", source + '[rows]\nwhere = "v > 1"')
    assert run("head", project.spec) == [{"v": 2.5}]


def test_a_window(project, run):
    for day in (1, 2, 3):
        project.write(f"2020-01-0{day}/a.csv", f"v\n{day}\n")
    source = NAMED_TABLE.replace("*.csv", "{day}/*.csv")
    project.set_spec(source + '[window]\ndays = 2\n[split]\ndays = { train = "0:1", test = "1:" }')
    assert run("head", project.spec, "--var", "date=2020-01-04", "--split", "test") == [{"v": "3"}]
    assert run("head", project.spec, "--var", "date=2020-01-05") == [{"v": "3"}]
    assert "2020-01-04 is late" in run.said
    with pytest.raises(tensorfmt.Error, match="`variables="):
        run("head", project.spec)
    with pytest.raises(tensorfmt.UsageError, match="Perhaps you meant 'test'"):
        run("head", project.spec, "--split", "tests")


def test_every_arrow_type_is_shown(project, run):
    table = {
        "when": pa.array([1], pa.timestamp("ns")),
        "day": [datetime.date(2020, 1, 2)],
        "price": [decimal.Decimal("1.50")],
        "image": [{"bytes": b"\1", "path": None}],
        "holes": [[1, None]],
        "pairs": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
        "kind": pa.array(["cat"]).dictionary_encode(),
    }
    pq.write_table(pa.table(table), project.write("d/k=7/a.parquet", ""))
    folder = project.folder / "d"
    assert run("head", folder) == [
        {
            "when": "1970-01-01 00:00:00.000000001",
            "day": "2020-01-02",
            "price": "1.50",
            "image": {"bytes": "01", "path": None},
            "holes": [1, None],
            "pairs": [["a", 1]],
            "kind": "cat",
            "k": "7",
        }
    ]
    assert [field["name"] for field in run("inspect", folder)["fields"]] == [*table, "k"]
    assert run("validate", folder)["valid"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "first"),
    [
        ("a.jsonl", '{"a": {"b": 1}}\n', [], {"a": {"b": 1}}),
        ("a.jpg", b"\xff", ["--from", "files"], {"path": "a.jpg", "bytes": "ff"}),
        (
            "a.txt",
            "# c\n 1  2\n",
            ["--from=csv", "--read=delimiter=whitespace", "--read=comment=#", "--read=names=a,b"],
            {"a": "1", "b": "2"},
        ),
        (
            "a.csv",
            "a\n1\n2\n",
            ["--from=csv", "--header", "--read=per_file=true"],
            {"a": ["1", "2"]},
        ),
        ("a.bin", b"..\7", ["--dtype=uint8", "--read=offset=2"], {"tensor": 7}),
    ],
)
def test_other_sources(project, run, name, content, flags, first):
    path = project.write(name, content)
    assert run("head", path, *flags) == [first]
    assert run("inspect", path, *flags)["rows"] == 1
