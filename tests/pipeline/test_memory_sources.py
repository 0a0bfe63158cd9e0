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
