"""Vocabularies, several datasets as one, Arrow streams and notebooks."""

import pickle

import pyarrow as pa
import pytest

import tensorfmt
from tests.projects import NAMED_TABLE, Project

VOCAB = 'a = { transform = [{ vocab = { name = "items" } }] }\nb = { dtype = "int32" }'


@pytest.fixture
def build(tmp_path):
    def build(name, text, fields=VOCAB):
        (project := Project(tmp_path / name)).write("a.csv", text)
        project.build(f"{NAMED_TABLE}[fields]\n{fields}")
        return project.out

    return build


def test_a_vocabulary_by_field_or_shared_name(build):
    data = tensorfmt.open_dataset(build("one", "a,b\nx,1\né,2\né,3\n"), fields=["a"])
    assert data.vocabulary("a") == data.vocabulary("items") == [None, None, "é", "x"]
    assert [data.vocabulary("a")[id_] for id_ in data[:]["a"]] == ["x", "é", "é"]
    with pytest.raises(tensorfmt.UsageError, match="Perhaps you meant 'items'"):
        data.vocabulary("item")


def test_several_datasets_read_as_one(build):
    outs = [build("one", "a,b\nx,1\ny,2\n"), build("two", "a,b\nx,3\nx,4\ny,5\n")]
    data = pickle.loads(pickle.dumps(tensorfmt.open_dataset(outs)))
    assert (len(data), len(data.shards), data[[4, 0]]["b"].tolist()) == (5, 2, [5, 1])
    assert pa.table(data).to_pydict() == {"a": [2, 3, 2, 2, 3], "b": [1, 2, 3, 4, 5]}
    epoch = data.batches(9, seed=1)
    assert sorted(next(iter(epoch))["b"]) == [1, 2, 3, 4, 5]
    with pytest.raises(tensorfmt.UsageError, match="version"):
        tensorfmt.open_dataset(outs[::-1]).batches(9, seed=1, state=epoch.state())


def test_versions_whose_vocabulary_grew_read_as_one(tmp_path):
    project, versions = Project(tmp_path), []
    fields = "a = { transform = [{ vocab = { max_size = 9 } }] }"
    for name, text in (("1.csv", "a\ny\n"), ("2.csv", "a\nx\nx\n")):
        project.write(name, text)
        project.build(f"{NAMED_TABLE}[fields]\n{fields}\n[fit]\ncarry = true")
        versions.append(project.version)
    assert tensorfmt.open_dataset(versions[0]).vocabulary("a") == [None, None, "y"]
    assert tensorfmt.open_dataset(versions).vocabulary("a") == [None, None, "y", "x"]


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        ('a.transform = ["vocab"]', None, "another vocab"),
        ('b = { dtype = "float32", transform = ["standardize"] }', None, "another standardize"),
        (
            "a.transform = [{ hash = { size = 9 } }]",
            "a = { columns = 1, transform = [{ hash = { size = 9 } }] }",
            "salt",
        ),
        (
            'a.transform = [{ classes = { names = ["x", "y"] } }]',
            'a.transform = [{ classes = { names = ["y", "x"] } }]',
            "other steps",
        ),
        ('b.dtype = "int32"', 'b.dtype = "int64"', "int64, not int32"),
        ("a = {}", "b = {}", "its fields are"),
    ],
)
def test_datasets_that_mean_different_things_are_refused(build, ours, theirs, words):
    one = build("one", "a,b\nx,1\nx,2\ny,3\n", ours)
    two = build("two", "a,b\nx,1\ny,2\ny,9\n", theirs or ours)
    with pytest.raises(tensorfmt.UsageError, match=words):
        tensorfmt.open_dataset([one, two])


def test_a_field_that_disagrees_can_be_left_out(build):
    outs = [build("one", "a,b\nx,1\n"), build("two", "a,b\ny,2\nz,3\n")]
    data = tensorfmt.open_dataset(outs, fields=["b"])
    assert data[:]["b"].tolist() == [1, 2, 3]
    with pytest.raises(tensorfmt.UsageError, match="is not that of"):
        data.vocabulary("a")


def test_polars_and_duckdb_take_a_dataset(build):
    import duckdb
    import polars

    fields = 'a = {}\nb.dtype = "int32"\nt = { columns = ["b", "c"], dtype = "float32" }'
    data = tensorfmt.open_dataset(build("one", "a,b,c\nx,1,3\ny,2,4\n", fields))
    assert polars.DataFrame(data)["a"].to_list() == ["x", "y"]
    assert duckdb.sql("select sum(b), sum(t[2]) from data").fetchall() == [(3, 7)]
    assert pa.table(data).schema == data.schema


def test_users_text_stays_text(build):
    out = build("<i>", "a\n<script>alert(1)</script>\n", '"<b>\\u001b" = { columns = "a" }')
    data = tensorfmt.open_dataset(out)
    assert repr(data).endswith("split train: 1 rows of <b>\\x1b: string>")
    page = data._repr_html_()
    assert "&lt;script&gt;alert(1)" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<i>", "\x1b"))
