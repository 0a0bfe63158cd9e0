"""``tensorfmt.convert`` with data in memory, and with a dataset."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt.formats.convert import open_rows
from tests.projects import TABLE, X_AND_Y

VALUES = {"n": [2**62 + 1, 2, 3], "word": ["a", None, "longer than twelve bytes"]}
ARROW = pa.table(VALUES)
SOURCES = {
    "pandas": lambda: pd.DataFrame(VALUES),
    "polars": lambda: pl.DataFrame(VALUES),
    "polars categories": lambda: pl.DataFrame(VALUES).cast({"word": pl.Categorical}),
    "duckdb": lambda: duckdb.from_arrow(ARROW),
    "table": lambda: ARROW,
    "batch": lambda: ARROW.to_batches()[0],
    "reader": lambda: ARROW.to_reader(1),
    "lists": lambda: VALUES,
    "arrays": lambda: {"n": np.array(VALUES["n"]), "word": pd.Series(VALUES["word"])},
    "batches": lambda: iter(ARROW.to_batches(2)),
    "dicts": lambda: (
        {name: column[n : n + 1] for name, column in VALUES.items()} for n in range(3)
    ),
    "frames": lambda: [pd.DataFrame(VALUES)[:1], pd.DataFrame(VALUES)[1:][["word", "n"]]],
}


def values_in(path):
    rows = open_rows(path)
    return pa.Table.from_batches(rows.batches, rows.schema).to_pydict()


@pytest.mark.parametrize("suffix", ["parquet", "recordio"])
@pytest.mark.parametrize("kind", SOURCES)
def test_data_in_memory_is_written(kind, suffix, tmp_path):
    assert tensorfmt.convert(SOURCES[kind](), tmp_path / f"a.{suffix}").rows == 3
    assert values_in(tmp_path / f"a.{suffix}") == VALUES


def test_arrays_keep_their_shapes_and_take_casts(tmp_path):
    x = np.arange(24, dtype=">f8").reshape(4, 3, 2).T
    tensorfmt.convert({"x": list(x), "y": [1, 2]}, tmp_path / "a.npy", columns=["x"], cast="int8")
    assert np.array_equal(back := np.load(tmp_path / "a.npy"), x) and back.dtype == np.int8
    tensorfmt.convert(np.ma.array([1, 2], mask=[0, 1]), tmp_path / "a.arrow")
    assert values_in(tmp_path / "a.arrow") == {"tensor": [1, None]}


def test_a_frame_comes_back_with_its_index(tmp_path):
    frame = pd.DataFrame(
        {"x": [1.5, 2.5], "c": pd.Categorical(["b", "a"], ["b", "a"], True)}, [7, 3]
    )
    tensorfmt.convert(frame, tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pq.read_table(tmp_path / "a.parquet").to_pandas(), frame)


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1], "y": [1, 2]},
        {"x": [1, "a"]},
        {"x": "abc"},
        {"x": 1},
        {"x": [2**64]},
        {"x": {0: 5, 1: 6}},
        {"x": {5, 6}},
        {1: [5], "1": [6]},
        {"x": [np.array([[2**53 + 1]]), np.array([[0.5]])]},
        {"x": [np.ma.array([1, 2], mask=[0, 1])]},
        {"x": [np.ma.array([[1, 2]], mask=[[0, 1]])]},
        {"x": [0.5, 2**53 + 1]},
        [{"x": [1]}, {"x": [1.5]}],
        [{"x": [1]}, {"y": [1]}],
        [{"x": [1]}, "a.npy"],
        [],
        [__file__, {"x": [1]}],
        [1, 2],
        pd.Series([1]),
        None,
    ],
    ids=lambda data: str(data)[-30:],
)
def test_what_is_no_table_is_refused(data, tmp_path):
    with pytest.raises(tensorfmt.Error) as refusal:
        tensorfmt.convert(data, tmp_path / "a.arrow")
    assert refusal.value.remedy
    assert not list(tmp_path.iterdir())


def test_a_datasets_split_is_converted(project):
    project.write_tables(files=1, rows=50)
    output = project.build(TABLE + X_AND_Y + "[split]\nratios = {train = 0.5, test = 0.5}").output
    for split in (None, "test"):
        path = project.folder / f"{split}.npz"
        tensorfmt.convert(output, path, split=split)
        samples = tensorfmt.open_dataset(output, split or "train")
        assert np.load(path)["y"].tolist() == [sample["y"] for sample in samples]
    with pytest.raises(tensorfmt.UsageError, match="not a dataset"):
        tensorfmt.convert(path, project.folder / "a.arrow", split="test")


@pytest.mark.parametrize("suffix", ["parquet", "recordio", "npz"])
@pytest.mark.parametrize("as_reader", [False, True])
def test_a_stream_may_fill_one_array_again(as_reader, suffix, tmp_path):
    def parts(buffer):
        for n in range(4):
            buffer[:] = n
            yield pa.record_batch({"x": buffer}) if as_reader else {"x": buffer}

    stream = parts(np.empty(2))
    if as_reader:
        stream = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), stream)
    tensorfmt.convert(stream, path := tmp_path / f"a.{suffix}")
    assert values_in(path) == {"x": [0, 0, 1, 1, 2, 2, 3, 3]}


def test_parts_of_a_frame_agree_whatever_their_row_numbers(tmp_path):
    frame = pd.DataFrame({"x": [5, 6, 7, 8, 9]})
    tensorfmt.convert([frame[:2], frame.iloc[[3, 2, 4]]], tmp_path / "a.arrow")
    assert values_in(tmp_path / "a.arrow") == {"x": [5, 6, 8, 7, 9]}


def test_numpys_text_keeps_its_zero_bytes(tmp_path):
    values = {"bytes": [b"a\0b", b"c"], "text": ["a\0b", "é"]}
    tensorfmt.convert({name: np.array(each) for name, each in values.items()}, tmp_path / "a.arrow")
    assert values_in(tmp_path / "a.arrow") == values


@pytest.mark.parametrize(
    "times",
    [
        [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)],
        [dt.datetime(2020, 1, 1), dt.datetime.fromisoformat("2020-01-01T00:00+02:00")],
        [pd.Timestamp("2020-01-01 00:00:00.000000001")],
    ],
)
def test_times_are_not_cut(times, tmp_path):
    objects = pd.Series(times, dtype=object)
    for data in ({"t": times}, {"t": objects}, objects.to_frame("t")):
        with pytest.raises(tensorfmt.DataError, match=r"would become.*to_datetime"):
            tensorfmt.convert(data, tmp_path / "a.arrow")
    tensorfmt.convert({"t": (mended := pd.to_datetime(times, utc=True))}, tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["t"].to_pylist() == list(mended)


@pytest.mark.slow
def test_a_hugging_face_dataset_keeps_its_rows(tmp_path):
    datasets = pytest.importorskip("datasets")
    whole = datasets.Dataset.from_dict({"ids": [[1, 2], [3], [4, 5]]}).select([2, 0])
    for data in (whole, whole.to_iterable_dataset()):
        tensorfmt.convert(data, tmp_path / "a.arrow", overwrite=True)
        assert values_in(tmp_path / "a.arrow") == {"ids": [[4, 5], [1, 2]]}
