"""A build from data in memory."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorfmt

COLUMNS = {"x": np.arange(50, dtype="f4"), "id": np.arange(50) + 2**60}


def build(folder, data, **more):
    spec = {"source": [{"data": data}], "split": {"ratios": {"train": 0.7, "test": 0.3}}, **more}
    return tensorfmt.build(spec, folder / "out")


def rows(folder, split):
    return set(tensorfmt.open_dataset(folder / "out", split)[:]["id"].tolist())


@pytest.mark.parametrize(
    "make",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda c: iter(pa.table(c).to_batches(7))],
)
def test_every_kind_of_table_gives_its_rows(tmp_path, make):
    fields = {"x": {}, "id": {}}
    assert build(tmp_path, make(COLUMNS), fields=fields).rows == 50
    assert rows(tmp_path, "train") | rows(tmp_path, "test") == set(COLUMNS["id"].tolist())
    assert build(tmp_path, make(COLUMNS), fields=fields).status == "unchanged"


def test_appended_rows_leave_the_others_in_their_splits(tmp_path):
    build(tmp_path, {name: values[:30] for name, values in COLUMNS.items()})
    before = rows(tmp_path, "test")
    assert build(tmp_path, COLUMNS).status == "published"
    assert {row for row in rows(tmp_path, "test") if row < 2**60 + 30} == before


def test_a_path_is_not_data(tmp_path):
    with pytest.raises(tensorfmt.UsageError, match="in place of files"):
        build(tmp_path, "a.csv")


def test_a_shuffled_frames_row_numbers_are_no_feature(tmp_path):
    frame = pd.DataFrame({"y": [0, 0, 1], "a": [0.5, 1.5, 2.5], "b": [4.0, 5, 6]}).iloc[[1, 0, 2]]
    fields = {"x": {"columns": "1:", "dtype": "float32"}}
    tensorfmt.build({"source": {"data": frame}, "fields": fields}, tmp_path / "out")
    assert tensorfmt.open_dataset(tmp_path / "out")[:]["x"].tolist() == frame.values[:, 1:].tolist()
    tensorfmt.build(
        {"source": {"data": frame.rename_axis("id")}, "fields": {"id": {}}}, tmp_path / "named"
    )
    assert tensorfmt.open_dataset(tmp_path / "named")[:]["id"].tolist() == [1, 0, 2]


def test_a_later_parts_fault_is_named(tmp_path):
    with pytest.raises(tensorfmt.DataError, match="a part has double in 'x'"):
        build(tmp_path, iter([{"x": [1]}, {"x": [1.5]}]))


def test_errors_speak_of_the_data(tmp_path):
    with pytest.raises(tensorfmt.DataError, match=r"^<data 1>, row 2, column x"):
        build(tmp_path, {"x": ["1", "a"]}, fields={"x": {"dtype": "int8"}})
    with pytest.raises(tensorfmt.UsageError, match="a DataFrame is no spec"):
        tensorfmt.build(pd.DataFrame(COLUMNS), tmp_path / "out")
