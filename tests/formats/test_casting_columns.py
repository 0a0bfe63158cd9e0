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
