"""`init` writes a spec that builds as it stands."""

import gzip
import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt.tools.infer import write_spec
from tests.projects import dump_text, numbers, table_text

X, Y = numbers(30, 3)


def started(project, path):
    """The rows that the written spec builds, and each field's slot."""
    text = write_spec(str(path), project.spec)
    assert "# a guess" in text or "# from" in text
    assert tomllib.loads(project.spec.read_text()) == tomllib.loads(text)
    rows = project.build().rows
    return rows, {field["name"]: field.get("slot") for field in project.manifest["schema"]}


LABELLED = {"features": "dense", "label": "index"}


@pytest.mark.parametrize(
    ("name", "rows", "fields"),
    [
        ("mnist_train_100.csv", 100, LABELLED),
        ("digits.csv.gz", 1797, LABELLED),
        ("iris.csv", 150, LABELLED),
        ("criteo_sample.csv", 200, LABELLED | {"ids": "sparse"}),
        (
            "paddlerec_din_sequences.txt",
            100,
            LABELLED | {"sequence_0": "index", "sequence_1": "index"},
        ),
        ("tensor_dumps/conv2d_x_python.csv", 1150, {"features": "dense"}),
        ("tensor_dumps/convtranspose1d_torch_y_python.csv", 15, {"features": "dense"}),
    ],
)
def test_public_samples(project, shared, name, rows, fields):
    assert started(project, shared / "samples" / name) == (rows, fields)


def test_headerless_gzip_click_logs(project, shared):
    _, *lines = (shared / "samples/criteo_sample.csv").read_text().splitlines(keepends=True)
    path = project.write("day_0.gz", gzip.compress("".join(lines).replace(",", "\t").encode()))
    assert started(project, path) == (200, LABELLED | {"ids": "sparse"})


@pytest.mark.parametrize(
    ("content", "rows", "fields"),
    [
        (table_text(X, Y), 30, LABELLED),
        (
            "\ufeffExport\n\na;b;c;label\n"
            + table_text(X, Y).replace(",", ";").replace("\n", "\r\n"),
            30,
            LABELLED,
        ),
        (
            'label,"a ""note"""\n1,"Good, really"\n0,"two\nlines"\n1,so so\n',
            3,
            {"label": "index", 'a "note"': "string"},
        ),
        ("w,kind\n1.5,cat\nNA,dog\n2.5,cat\n", 3, LABELLED),
        (
            "id,zip,v\n123456789012,00501,0.5\n123456789013,10001,1.5\n",
            2,
            {"large": None, "ids": "sparse", "features": "dense"},
        ),
        (dump_text(X), 30, {"x": "dense"}),
        (dump_text(Y), 30, {"x": "index"}),
        ("0.5,1.5,2.5", 3, {"x": "dense"}),
        (table_text(*numbers(2, 150_528)), 2, LABELLED),
    ],
    ids=range(9),
)
def test_own_files(project, content, rows, fields):
    assert started(project, project.write("data {x}.csv", content)) == (rows, fields)


def test_types_are_judged_on_all_rows(project):
    path = project.write("a.csv", "v,w\n" + "1.5,2\n" * 400_000 + "1.5,04e0922f\n")
    assert started(project, path) == (400_001, {"features": "dense", "ids": "sparse"})


def test_a_format_that_stores_types(project):
    project.folder.mkdir()
    np.savez(project.folder / "a.npz", x=X, y=Y)
    assert started(project, project.folder / "a.npz") == (30, {"x": "dense", "y": "index"})


def test_a_spec_is_replaced_only_on_request(project):
    path, _ = project.write("a.csv", "1,2\n3,4\n"), project.set_spec("# mine")
    with pytest.raises(tensorfmt.UsageError, match="--overwrite"):
        write_spec(str(path), project.spec)


def started_on(project, content):
    return started(project, project.write("a.csv", content))


@pytest.mark.parametrize(
    ("content", "rows", "fields"),
    [
        ("Report,,\n,,\na,b,label\n1.5,2,0\n2.5,3,1\n", 2, LABELLED),
        ("1.5,2,0,\n2.5,3,1,\n", 2, LABELLED),
        ("n/a,2.5,0\n1.5,3,1\n2.5,3,1\n", 3, LABELLED),
        ("1,x,0\n3,4,1\n6,7,1\n", 3, LABELLED | {"ids": "sparse"}),
        ("a,label,b\n1,cat,2\n3,dog,4\n", 2, LABELLED),
        ("v, city, y\n1.5, Rome, 0\n2.5, Oslo, 1\n", 2, LABELLED | {"ids": "sparse"}),
        ("9,2,1,2,1e300,2", 1, {"x": None}),
    ],
)
def test_untidy_files(project, content, rows, fields):
    assert started_on(project, content) == (rows, fields)


def test_a_mark_that_comes_late_in_a_column_of_words(project):
    content = "v,code\nNA,AT\n" + "1.5,DE\n" * 400_000 + "2.5,NA\n"
    assert started_on(project, content)[0] == 400_002


def test_lines_that_are_not_rows_are_quoted(project):
    text = write_spec(str(project.write("a.csv", "3,2\nx,1,2\n4,5,6\n7,8,9\n")), project.spec)
    assert "'3,2' is neither names nor data" in text
    assert "'x,1,2' looks like names" in text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,5;2\n3,5;4\n", "column a: its numbers hold commas"),
        ("a,b,c\nkg,m,\n1.5,2,x\n3.5,4,y\n", "column a: .* also 'kg'"),
        ("#DIV/0!,2.5\n1.5,2\n3.5,4\n", "column 0: .* also '#DIV/0!'"),
        ("5,4;3,9;0\n4,8;3,4;1\n5,1;3,5;0\n", "column 0: its numbers hold commas"),
        ("5,4\t3,9\trose\n4,8\t3,4\tiris\n", "its numbers hold commas"),
        ("a;b\n1 234,5;1\n2,5;0\n", "column a: its numbers hold commas"),
        ("price,y\n$1.50,0\n$2.75,1\n", r"column price: .* such as '\$1.50'"),
        ("y,share\n0,1.5%\n1,20 %\n", "column share: it holds formatted numbers"),
        ("a;y\n5\u00a0510;0\n12;1\n", "column a: it holds formatted numbers"),
        ("4,2,3,2,1,2,3,4,5\n", "no whole dump"),
        ("8;2;1;2;1.5;2.5\n", "no whole dump"),
        ('{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "this is JSON"),
        ("PK\3\4\24\0", "a workbook"),
        ("a,b,c\n", "no rows"),
        ("8,2,100,3,1.5,2.5,3.5", "expected 300 values"),
    ],
)
def test_doubtful_numbers_do_not_pass_as_something_else(project, content, message):
    with pytest.raises(tensorfmt.DataError, match=message):
        started_on(project, content)


def test_parquet_columns_without_nulls_get_slots(project):
    project.folder.mkdir()
    pq.write_table(
        pa.table({"x": [0.5, 2], "y": [0, 1], "z": [1, None]}), project.folder / "a.parquet"
    )
    fields = {"x": "dense", "y": "index", "z": None}
    assert started(project, project.folder / "a.parquet") == (2, fields)
