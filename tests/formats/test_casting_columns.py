"""Casts of columns whose values take an unusual way to their dtype."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt


def converted(source, **how):
    tensorfmt.convert(source, target := source.with_name("out.parquet"), overwrite=True, **how)
    return pq.read_table(target).to_pydict()


def test_a_json_member_is_rounded_once(tmp_path):
    # As a float64 this lies halfway between two float32 values, and would then round down to 1.
    text, nearest = "1.00000005960464477539062500001", float(np.nextafter(np.float32(1), 2))
    path = tmp_path / "a.jsonl"
    path.write_text('{"u": {"n": 7, "v": {"x": N, "xs": [N]}}}\n{}\n'.replace("N", text))
    cast = {"u.v.x": "float32", "u.v.xs": "float32"}
    found = converted(path, columns=["u.n", *cast], cast=cast)
    assert found == {"u.n": [7, None], "u.v.x": [nearest, None], "u.v.xs": [[nearest], None]}


def test_an_empty_cell_among_lists_is_a_null(tmp_path):
    (path := tmp_path / "a.csv").write_text('id,e\n1,"[1, 2]"\n2,\n3,[]\n')
    how = {"source_format": "csv", "read": {"header": True, "lists": ["e"]}}
    assert converted(path, cast={"e": "float32"}, **how)["e"] == [[1, 2], None, []]


def test_an_unknown_time_zone_is_named(tmp_path):
    times = pa.array([5], pa.timestamp("ms", "Mars/Olympus"))
    pq.write_table(pa.table({"t": times}), path := tmp_path / "a.parquet")
    for name in ("a.jsonl", "a.tsv"):
        with pytest.raises(tensorfmt.UsageError, match=r"column t: the time zone 'Mars.*int64"):
            tensorfmt.convert(path, tmp_path / name)
    assert converted(path, cast={"t": "int64"}) == {"t": [5]}


def test_a_folders_key_is_cast_or_joined_only_by_name(tmp_path):
    (part := tmp_path / "in/dt=2024-05-01/n=7/a.csv").parent.mkdir(parents=True)
    part.write_text("x,y\n1,2\n")
    how = {"source_format": "csv", "read": {"header": True}, "cast": "float32"}
    assert converted(tmp_path / "in", **how) == {
        "x": [1],
        "y": [2],
        "dt": ["2024-05-01"],
        "n": ["7"],
    }
    notes = tensorfmt.convert(tmp_path / "in", tmp_path / "a.npy", **how).notes
    assert np.load(tmp_path / "a.npy").tolist() == [[1, 2]] and "key 'dt' is left out" in notes[0]
    tensorfmt.convert(tmp_path / "in", tmp_path / "b.npy", columns=["x", "n"], **how)
    assert np.load(tmp_path / "b.npy").tolist() == [[1, 7]]


def test_an_empty_file_has_nothing_to_cast(tmp_path):
    (path := tmp_path / "a.tsv").touch()
    how = {"read": {"header": True}, "cast": {"x": "int8"}}
    assert tensorfmt.convert(path, tmp_path / "a.arrow", **how).rows == 0


def test_a_spare_delimiter_is_not_taken_for_row_names(tmp_path):
    (path := tmp_path / "a.tsv").write_text("a\tb\n1\t2\t\n")
    with pytest.raises(tensorfmt.DataError, match="add one to the header"):
        converted(path, read={"header": True})
    path.write_text("a\tb\t\n1\t2\t\n")
    assert converted(path, read={"header": True}, columns=["a", "b"]) == {"a": ["1"], "b": ["2"]}


def test_a_readers_remedy_is_given_as_a_read_option(tmp_path):
    (path := tmp_path / "a.csv").write_text("a;b\n1;2\n")
    how = {"source_format": "csv", "read": {"header": True}}
    for call, other in ((tensorfmt.convert, tmp_path / "a.arrow"), (tensorfmt.diff, path)):
        with pytest.raises(tensorfmt.Error, match=r"read=\{'delimiter': ';'\}"):
            call(path, other, **how)
