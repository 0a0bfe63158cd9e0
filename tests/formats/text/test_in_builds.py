"""Text sources in whole builds, where large files are cut into ranges."""

import json

import pytest

ROWS = 3000
RANGES = '[shards]\nsize = "4KiB"\n'
LENIENT = "[errors]\nmax_rows = 100\n"
N_AND_S = '[fields.n]\ndtype = "int64"\n[fields.s]\n'


def source(format_="csv", **options):
    keys = {"paths": "data/*", "format": format_, **options}
    return "[[source]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())


@pytest.mark.parametrize(
    ("spec", "row", "between", "ending"),
    [
        (source(names=["n", "s"], delimiter="whitespace", comment="#"), " {}  x #c", "# c", "\n"),
        (source(names=["n", "s"], delimiter="::", comment="%"), "{}::x", "%c", "\r\n"),
        (source(names=["n", "s"]), "{},x", "", "\r"),
        (source("jsonl"), '{{"s": "x", "n": {}}}', "", "\n"),
    ],
    ids=["whitespace", "long", "cr", "jsonl"],
)
def test_ranges_give_every_row_once_and_exact_lines(project, spec, row, between, ending):
    lines = [line for n in range(ROWS) for line in [row.format(n), *[between] * (n % 7 == 0)]]
    lines.insert(2500, row.format("1x"))
    project.write("data/0", "")
    project.write("data/1", ending.join(lines))
    project.build(spec + N_AND_S + RANGES + LENIENT)
    assert len(project.manifest["splits"]["train"]["records"]) > 3
    assert project.samples() == {"n": list(range(ROWS)), "s": ["x"] * ROWS}
    assert [rejected["line"] for rejected in project.rejected()] == [2501]


def test_no_range_starts_within_a_quoted_cell(project):
    cell = '-1,"first\n' + "-2,middle\n" * 8 + 'last"\n'
    project.write("data/0", "n,s\n" + "".join(f"{n},x\n{cell}" for n in range(500)))
    project.build(source(header=True) + N_AND_S + RANGES + "[errors]\nmax_rows = 5000\n")
    assert project.samples()["n"] == list(range(500))


@pytest.mark.parametrize("rows", [2, ROWS])
@pytest.mark.parametrize(("gaps", "kept"), [("missing = 7\n", 2), ("", 0)])
def test_trailing_gaps_are_samples_or_counted(project, rows, gaps, kept):
    project.write("data/0", "a,b\n" + "1,2\n" * rows + ",\n,\n")
    field = f'[fields.x]\ncolumns = ["a", "b"]\ndtype = "int64"\n{gaps}'
    project.build(source(header=True) + field + RANGES)
    assert project.samples()["x"] == [[1, 2]] * rows + [[7, 7]] * kept
    assert project.manifest["rows_read"] == rows + 2


def test_a_sample_for_each_table(project):
    project.write("data/a.csv", "t,x,y\n0,1,2\n1,3,4\n")
    project.write("data/b.csv", "y,x,t\n6,5,0\n")
    fields = '[fields.xy]\ncolumns = ["x", "y"]\ndtype = "float32"\n[fields.t]\ndtype = "int32"\n'
    project.build(source(header=True, per_file=True) + fields)
    assert project.samples() == {"xy": [[[1, 2], [3, 4]], [[5, 6]]], "t": [[0, 1], [0]]}


def test_row_names_and_bracketed_lists(project):
    project.write("data/a.tsv", '"emb"\t"y"\n"1"\t"[0.5, 2]"\t3\n"2"\t[1,4]\t5\n')
    fields = '[fields.emb]\nseparator = ","\ndtype = "float32"\n[fields.y]\ndtype = "int32"\n'
    project.build(source(header=True) + fields)
    assert project.samples() == {"emb": [[0.5, 2], [1, 4]], "y": [3, 5]}


def test_json_keys_that_only_a_later_file_has(project):
    project.write("data/0", '{"id": 9007199254740993, "v": [1, 2]}\n')
    project.write("data/1", '{"v": [0.5, 3], "id": 1, "user": {"age": 31}}\n')
    fields = '[fields.id]\n[fields.v]\ndtype = "float32"\nshape = [2]\n'
    project.build(source("jsonl") + fields + '[fields.age]\ncolumns = "user.age"\nmissing = -1\n')
    assert project.samples() == {"id": [2**53 + 1, 1], "v": [[1, 2], [0.5, 3]], "age": [-1, 31]}
    project.write("data/1", '{"v": [0.5], "id": 1, "late": "x"}\n')
    project.build(source("jsonl"))
    assert project.samples()["late"] == [None, "x"]
