import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import tensorfmt
from tensorfmt import columns
from tensorfmt.cli import app
from tests.nights import SPEC, build, write_day

X = np.random.default_rng(0).standard_normal((50, 4), "f4")


def run(*arguments):
    result = CliRunner().invoke(app, ["diff", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.arrow", {}),
        ("b.recordio", {}),
        ("b.tfrecord", {}),
        ("b.npz", {}),
        ("b.tsv", {"read": {"header": True}}),
    ],
)
def test_a_converted_file_equals_its_source_and_no_other(tmp_path, name, options):
    changed = X.copy()
    changed[41, 2] = np.nextafter(X[41, 2], 9)
    for source, x in (("a.parquet", X), ("c.parquet", changed)):
        table = pa.table({"x": columns.from_numpy(x), "y": np.arange(50) + 2**60})
        pq.write_table(table, tmp_path / source)
    tensorfmt.convert(tmp_path / "a.parquet", tmp_path / name)
    assert tensorfmt.diff(tmp_path / "a.parquet", tmp_path / name, **options).equal
    found = tensorfmt.diff(tmp_path / name, tmp_path / "c.parquet", **options)
    (difference,) = found.values[""].differences
    assert not found.equal and difference.row == 42 and difference.column in ("x[2]", "x_2")


def test_options_go_to_the_side_that_they_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    X.tofile("x.bin")
    np.savetxt("x.csv", X, delimiter=",")
    tensorfmt.convert("x.npy", "dump.csv", target_format="rml-csv")
    assert run("x.npy", "x.bin", "--dtype=float32", "--shape=-1,4")[0] == 0
    assert run("x.csv", "x.npy", "--from=csv", "--no-header")[0] == 0
    assert run("x.csv", "dump.csv", "--from-a=csv", "--from-b=rml-csv", "--no-header")[0] == 0
    with pytest.raises(tensorfmt.UsageError, match="Perhaps you meant 'header'"):
        run("x.csv", "x.npy", "--from=csv", "--read=heder=true")
    with pytest.raises(tensorfmt.UsageError, match="second file"):
        run("x.npy")


def test_the_command_names_the_differences(tmp_path):
    (csv := tmp_path / "a.tsv").write_text("id\tprice\tnote\n1\t\tx\n2\t2.50\ty\n3\t1\tz\n")
    table = pa.table({"price": [None, 2.75], "id": [1, 2]})
    pq.write_table(table, parquet := tmp_path / "b.parquet")
    status, text = run(csv, parquet, "--header")
    assert status == 1
    assert "rows: 3 in A, 2 in B columns only in A: note 1 of 2 rows differ" in text
    assert "row 2, column price: '2.50' against 2.75" in text
    status, text = run(csv, parquet, "--header", "--column=id", "--json")
    assert json.loads(text)["values"][""]["differing_rows"] == 0 and status == 1


def test_a_dataset_is_compared_with_files_and_with_another_dataset(tmp_path):
    pq.write_table(pa.table({"x": columns.from_numpy(X)}), source := tmp_path / "a.parquet")
    spec = {"source": [{"paths": str(source), "format": "parquet"}]}
    tensorfmt.build(spec, tmp_path / "one")
    tensorfmt.build(spec | {"shards": {"compression": "gzip"}}, tmp_path / "two")
    tensorfmt.build(spec | {"split": {"ratios": {"train": 0.5, "test": 0.5}}}, tmp_path / "three")
    assert run(tmp_path / "one", source)[0] == run(tmp_path / "one", tmp_path / "two")[0] == 0
    status, text = run(tmp_path / "one", tmp_path / "three")
    assert status == 1 and "Values in test rows: 0 in A" in text
    with pytest.raises(tensorfmt.UsageError, match="no version before"):
        tensorfmt.diff(tmp_path / "one")


def test_two_versions_show_what_changed(tmp_path):
    for day in range(3):
        write_day(tmp_path, day)
    first = build(tmp_path)
    (tmp_path / "day-0.csv").unlink()
    write_day(tmp_path, 3, rows=500, scale=100, users=range(8))
    second = build(tmp_path, SPEC + "[checks]\nmin_rows = 5\n")
    changes = tensorfmt.diff(tmp_path / "out").changes
    assert (changes.before, changes.after) == (first.version, second.version)
    assert (changes.inputs.added, changes.inputs.removed) == (["day-3.csv"], ["day-0.csv"])
    assert [each.name for each in changes.spec] == ["checks.min_rows"]
    assert changes.schema[0].describe() == (
        "user: int32, slot index, dim 7 -> int32, slot index, dim 10"
    )
    assert changes.rows[0].describe() == "read: 1,200 -> 1,300"
    (vocabulary,) = changes.vocabularies
    assert (vocabulary.added, vocabulary.removed, vocabulary.moved) == (3, 0, 0)
    assert changes.drift[0].field == "price" and changes.drift[0].change > 0.8
    assert changes.drift[-1].field == "y" and changes.drift[-1].change == 0
    status, text = run(tmp_path / "out")
    assert status == 1 and "+ day-3.csv" in text and "Distributions price: 0.9" in text
    assert (
        json.loads(run(tmp_path / "out", "--json")[1])["changes"]["vocabularies"][0]["after"] == 8
    )


def test_a_field_whose_sql_changed_is_not_compared(tmp_path):
    write_day(tmp_path, 0)
    for cents in ("price::DOUBLE", "price::DOUBLE * 100"):
        fields = SPEC.replace("[fields]", '[fields]\ncents = { dtype = "float32" }')
        build(tmp_path, f'{fields}[derive]\ncents = "{cents}"\n')
    compared = {each.field for each in tensorfmt.diff(tmp_path / "out").changes.drift}
    assert compared == {"price", "user", "y"}


@pytest.mark.parametrize("name", ["jsonl", "paddlerec"])
def test_floats_stored_as_text_are_compared_in_the_other_sides_dtype(tmp_path, name):
    def table(last):
        return {"x": np.array([[0.1, 1e20], [0.3, last]], "float32")}

    text, same, other = (tmp_path / each for each in ("text", "same.arrow", "other.arrow"))
    tensorfmt.convert(table(0.7), text, target_format=name)
    tensorfmt.convert(table(0.7), same)
    tensorfmt.convert(table(np.nextafter(np.float32(0.7), 1)), other)
    assert tensorfmt.diff(same, text, format_b=name).equal
    assert tensorfmt.diff(text, other, format_a=name).values[""].differing_rows == 1


def test_stored_names_count_even_if_they_look_made_up(tmp_path):
    tensorfmt.convert({"values": [1]}, a := tmp_path / "a.parquet")
    tensorfmt.convert({"other": [1]}, b := tmp_path / "b.parquet")
    (table := tmp_path / "c.tsv").write_text("0\n1\n")
    assert not tensorfmt.diff(a, b).equal
    assert not tensorfmt.diff(table, b, read={"header": True}).equal
    assert tensorfmt.diff(table, b, read={"header": False, "skip": 1}).equal


def test_times_in_an_unknown_zone_are_compared_and_shown(tmp_path):
    for name, zone, last in (("a", "UTC", 1), ("b", "Mars/Olympus", 2)):
        times = pa.array([0, last], pa.timestamp("s", zone))
        tensorfmt.convert(pa.table({"t": times}), tmp_path / f"{name}.arrow")
    found = tensorfmt.diff(tmp_path / "a.arrow", tmp_path / "b.arrow").values[""]
    assert [each.second for each in found.differences] == ["1970-01-01 00:00:02+00:00"]


def test_data_in_memory_is_a_side(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5], "word": ["a", "b"]})
    tensorfmt.build({"source": {"data": frame}}, out := tmp_path / "out")
    tensorfmt.convert(frame, table := tmp_path / "a.tsv", write={"header": True})
    assert tensorfmt.diff(frame, out).equal and tensorfmt.diff(out, frame).equal
    assert tensorfmt.diff(tensorfmt.open_dataset(out), table, read={"header": True}).equal
    found = tensorfmt.diff(frame, {"word": ["a", "c"], "x": np.array([0.5, 1.5], "f4")})
    assert [(each.row, each.column) for each in found.values[""].differences] == [(2, "word")]
