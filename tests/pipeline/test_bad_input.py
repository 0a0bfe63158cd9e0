"""Bad input names its file, place, cause and remedy, and publishes nothing."""

import numpy as np
import pytest

import tensorfmt
from tests.projects import DUMPS, NAMED_TABLE, TABLE, X_AND_Y, dump_text, numbers, table_text


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        ("8,2,2,2,1,2,3", "4,1,2,0,1", ["x-0.csv", "3", "4"]),
        ("8,2,2,2,1,2,3,4,5", "4,1,2,0,1", ["x-0.csv", "4"]),
        ("8,2,2,2,1,2,three,4", "4,1,2,0,1", ["x-0.csv, row 2", "'three' is not a number"]),
        ("8,2,2,2,1,2,1e39,4", "4,1,2,0,1", ["x-0.csv, row 2", "'1e39' does not fit float32"]),
        ("4,2,2,2,1,2,16777217,4", "4,1,2,0,1", ["x-0.csv, row 2", "16777217", "float32"]),
        ("8,2,2,2,1,2,3,4", "4,1,2,0,10", ["y-0.csv, row 2", "10", "dim"]),
        ("8,2,2,2,1,2,3,4", "4,1,2,-1,0", ["y-0.csv, row 1", "-1"]),
        ("8,2,2,2,1,2,3,4", "4,1,3,0,1,2", ["y-0.csv, row 3", "has 3 rows", "x-0.csv has 2"]),
        ("8,2,2,2,1,2,3,4", "4,1,0,", ["y-0.csv", "has 0 rows"]),
    ],
)
def test_bad_dumps(project, x, y, words):
    project.write("x-0.csv", x)
    project.write("y-0.csv", y)
    message = project.refuse(DUMPS)
    assert [word for word in words if word not in message] == []
    assert [path for path in project.out.glob("*") if path.name != ".work"] == []


def test_paired_files_must_agree_even_if_the_totals_do(project):
    for key, rows, labels in [("a", 2, 3), ("b", 3, 2)]:
        project.write(f"x-{key}.csv", dump_text(np.zeros((rows, 1), "f4")))
        project.write(f"y-{key}.csv", dump_text(np.zeros(labels, "i4")))
    assert "y-a.csv, row 3: it has 3 rows" in project.refuse(DUMPS)


def test_a_glob_that_matches_nothing(project):
    assert "x-*.csv: no file matches" in project.refuse(DUMPS, tensorfmt.NotFoundError)


def test_the_first_bad_line_is_named_across_ranges(project):
    lines = table_text(*numbers(4000)).splitlines()
    lines[2500] = lines[3900] = "1,2,3,4,5,6,7,8,12"
    project.write("a.csv", "\n".join(lines))
    assert "a.csv, line 2501" in project.refuse(TABLE + X_AND_Y + '[shards]\nsize = "8KiB"')


def test_a_failed_build_keeps_its_finished_units_out_of_sight(project):
    project.write_tables(files=6, rows=300)
    project.write("999.csv", "1,2\n")
    message = project.refuse(TABLE + X_AND_Y + '[shards]\nsize = "16KiB"', workers=1)
    assert "999.csv: it has 2 columns" in message
    (project.folder / "999.csv").unlink()
    assert project.build().reused_units >= 5
    assert not (project.out / ".work/unfinished").exists()


def test_bad_rows_are_set_aside_in_every_source_at_once(project):
    project.write("x-0.csv", "8,2,5,1,0,oops,2,3,4")
    project.write("y-0.csv", "y,note\n0,a\n1,b\n2,c\n77,d\n4,e\n")
    spec = DUMPS.replace('format = "rml-csv"\nname = "y"', 'format = "csv"\nheader = true')
    assert "more than 1 rows are bad" in project.refuse(spec + "[errors]\nmax_rows = 1")
    project.build(spec + "[errors]\nmax_rows = 2")
    assert project.samples() == {"x": [[0], [2], [4]], "y": [0, 2, 4]}
    assert [project.manifest[f"rows_{n}"] for n in ("read", "written", "rejected")] == [5, 3, 2]
    first, second = project.rejected()
    assert (first["file"], first["row"], first["text"]) == ("x-0.csv", 2, "oops")
    assert (second["file"], second["line"], second["column"], second["text"]) == (
        "y-0.csv",
        5,
        "y",
        "77",
    )
    assert "dim" in second["reason"]
    # Reused units still count against a lower allowance.
    assert "2 rows are bad, and 0 are allowed" in project.refuse(spec)


def test_a_wrong_value_count_is_never_set_aside(project):
    project.write("x-0.csv", "8,2,2,2,1,2,3")
    project.write("y-0.csv", "4,1,2,0,1")
    assert "x-0.csv" in project.refuse(DUMPS + "[errors]\nmax_rows = 100")


def test_no_line_inside_a_quoted_cell_becomes_a_sample(project):
    project.write("a.csv", 'text,n\n"a, b",1\n"open,2\nplain,3\nshut",4\n')
    project.build(NAMED_TABLE + "[errors]\nmax_rows = 3")
    assert project.samples() == {"text": ["a, b"], "n": ["1"]}
    assert [row["line"] for row in project.rejected()] == [3, 4, 5]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (TABLE + "[shard]\nsize = 1", "unknown key 'shard'. Perhaps you meant 'shards'"),
        (
            TABLE + "delimeter = ';'",
            "source[1]: unknown key 'delimeter'. Perhaps you meant 'delimiter'",
        ),
        (TABLE.replace("header = false", ""), "source[1].header: this key is required"),
        (TABLE.replace('"csv"', '"cvs"'), "Perhaps you meant 'csv'"),
        (
            TABLE + "[fields.x]\ncolumn = 0",
            "fields.x: unknown key 'column'. Perhaps you meant 'columns'",
        ),
        (TABLE + "[fields.x]\ncolumns = 0\ndtype = 'float'", "there is no dtype 'float'"),
        (TABLE + "[fields.x]\ncolumns = 0\nslot = 'dense'", "fields.x: text has no type"),
        (TABLE + "[fields.x]\ncolumns = 0\nslot = 'dense'\ndtype = 'float64'", 'dtype = "float32"'),
        (TABLE + "[fields.x]\ncolumns = 0\nslot = 'index'", "dim"),
        (
            TABLE + "[fields.x]\ncolumns = '0:2'\ndtype = 'int8'\nshape = [3]",
            "cannot take the shape [3]",
        ),
        (TABLE + "[fields.x]\ncolumns = 0\ntransform = ['log1']", "Perhaps you meant 'log1p'"),
        (TABLE + "[fields.x]\ncolumns = 0\ntransform = [{ last = 2 }]", "last needs a list"),
        (TABLE + "[fields.x]\ncolumns = 0\ntransform = [{ hash = 0 }]", "greater than 0"),
        (TABLE + "[split]\nratios = { train = 0.5, test = 0.1 }", "add up to 0.6"),
        (TABLE + "[split]\nratios = { '../x' = 1 }", "cannot name a folder"),
        (TABLE + "[batches]\nsize = 2", "no field has a slot"),
        (TABLE + "[shards]\nsize = 'big'", "shards.size"),
        (TABLE + "[checks]\nranges = { z = [0, 1] }", "'z' is not a field of numbers"),
        (TABLE.replace("*.csv", "{day}.csv"), "variables="),
        ("[[source", "not TOML"),
    ],
)
def test_spec_errors(project, spec, words):
    project.write("a.csv", "1,2\n")
    message = project.refuse(spec, tensorfmt.UsageError)
    assert "dataset.toml" in message
    assert words in message


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ("min_rows = 4", "has 3 rows, and min_rows is 4"),
        ("max_drop = 0.2", "has 3 rows and the last version 4"),
        ("no_nan = true", "row 3: the field 'x' holds nan"),
        ("ranges = { y = [0, 5] }", "row 2: the field 'y' holds 9"),
    ],
)
def test_checks_stop_a_bad_build(project, checks, words):
    project.write("a.csv", "1,1\n2,2\n3,3\n4,4\n")
    assert project.build(f"{TABLE}{X_AND_Y}[checks]\n{checks}").status == "published"
    project.write("a.csv", "1,1\n2,9\nnan,3\n")
    assert words in project.refuse()


def test_a_dump_that_claims_no_rows_is_still_checked(project):
    project.write("x-0.csv", "8,1,1,1")
    project.write("x-1.csv", "8,1,0,7,8,9")
    project.write("y-0.csv", "4,1,1,1")
    assert "x-1.csv" in project.refuse('pair = "order"\n' + DUMPS)
