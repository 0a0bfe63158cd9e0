import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import columns
from tensorfmt.errors import DataError
from tensorfmt.formats.base import BLOCK_BYTES, Pick
from tensorfmt.formats.schema import TypeParts, describe
from tests.formats.files import read, reader, write
from tests.formats.random_columns import FORMS, random_batch

both = pytest.mark.parametrize("name", ["arrow", "parquet"])


def foreign(name, folder, table, rows=None):
    """A file as pyarrow writes it."""
    path = folder / f"in.{name}"
    if name == "parquet":
        pq.write_table(table, path, row_group_size=rows)
    else:
        with pa.ipc.new_file(path, table.schema) as out:
            out.write_table(table, rows)
    return path


@both
@pytest.mark.parametrize("nullable", [False, True])
def test_every_type_comes_back(name, nullable, tmp_path):
    batch = random_batch(FORMS, 90, nullable=nullable)
    url = write(name, tmp_path / "a", batch, step=7)
    assert read(name, url).equals(pa.table(batch))


@both
def test_pyarrow_reads_what_is_written(name, tmp_path):
    batch = random_batch(
        [TypeParts("float32", (2, 3)), TypeParts("int64", lists=1), TypeParts("string")], 9
    )
    url = write(name, tmp_path / "a", batch, compression="zstd")
    table = pq.read_table(url) if name == "parquet" else pa.ipc.open_file(url).read_all()
    assert table.drop_columns("c0").to_pylist() == batch.drop_columns("c0").to_pylist()
    assert np.array_equal(np.ravel(table["c0"].to_pylist()), np.ravel(batch["c0"].to_pylist()))


SPELLINGS = [
    (["a", None, ""], pa.large_string(), "string"),
    (["a long string, past twelve bytes", None], pa.string_view(), "string"),
    ([b"ab", None], pa.binary(2), "binary"),
    (["a", None, "a"], pa.dictionary(pa.int8(), pa.string()), "string"),
    ([[1], None, []], pa.large_list(pa.int8()), "list<int8>"),
    ([[1], None, [2, 3]], pa.list_view(pa.int8()), "list<int8>"),
    ([[["a"]], None], pa.large_list(pa.large_list(pa.large_string())), "list<list<string>>"),
    ([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2), "int8[2]"),
    ([[[1, 2]], []], pa.list_(pa.list_(pa.int8(), 2)), "list<int8[2]>"),
    ([["a", "b"]], pa.list_(pa.large_string(), 2), "string[2]"),
    ([[[1], []]], pa.list_(pa.list_(pa.int8()), 2), "list<list<int8>>"),
    ([[1]], pa.list_(pa.field("x", pa.int8(), nullable=False)), "list<int8>"),
    (
        [[{"id": 1, "value": 2.0}], None],
        pa.large_list(pa.struct({"id": pa.int64(), "value": pa.float32()})),
        "sparse<int64, float32>",
    ),
]


@both
@pytest.mark.parametrize(("values", "type_", "usual"), SPELLINGS)
def test_other_spellings_become_the_usual_type(name, values, type_, usual, tmp_path):
    table = read(name, foreign(name, tmp_path, pa.table({"x": pa.array(values, type_)})))
    assert describe(table["x"].type) == usual
    assert table["x"].to_pylist() == values


@both
def test_nested_fixed_lists_and_permuted_tensors_become_row_major(name, tmp_path):
    values = np.arange(48, dtype=np.int16).reshape(2, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(values.ravel(), 24)
    permuted = pa.fixed_shape_tensor(pa.int16(), (2, 3, 4), permutation=(2, 0, 1))
    nested = pa.array(values[:, 0].tolist(), pa.list_(pa.list_(pa.int16(), 4), 3))
    table = pa.table({"p": permuted.wrap_array(storage), "n": nested})
    back = read(name, foreign(name, tmp_path, table))
    assert np.array_equal(columns.to_numpy(back["p"].chunk(0)), values.transpose(0, 3, 1, 2))
    assert np.array_equal(columns.to_numpy(back["n"].chunk(0)), values[:, 0])


@both
@pytest.mark.parametrize(
    ("values", "type_"),
    [
        ([[1], [2, None], None], pa.list_(pa.int8())),
        ([[[1]], [None], None], pa.list_(pa.list_(pa.int8()))),
        ([["a"], [None], None], pa.list_(pa.string())),
        ([[1, 2], [None, 2], None], pa.list_(pa.int8(), 2)),
        ([[], [{"id": None, "value": 1}], None], columns.sparse_type(pa.int8(), pa.int8())),
    ],
)
def test_a_null_inside_a_value_is_a_bad_row(name, values, type_, tmp_path):
    path = foreign(name, tmp_path, pa.table({"x": pa.array(values, type_)}))
    (block,) = reader(name, path).blocks()
    assert [(bad_row.row, bad_row.column) for bad_row in block.bad_rows] == [(1, "x")]
    assert block.batch["x"].to_pylist()[::2] == values[::2]


def test_other_types_pass_between_the_two_and_no_further(tmp_path):
    table = pa.table({"t": [datetime.datetime(2020, 1, 2)], "s": [{"a": ["b"], "c": 1}], "n": [1]})
    tensorfmt.convert(foreign("arrow", tmp_path, table), tmp_path / "a.parquet")
    tensorfmt.convert(tmp_path / "a.parquet", tmp_path / "b.arrow")
    assert read("arrow", tmp_path / "b.arrow").to_pylist() == table.to_pylist()
    with pytest.raises(DataError, match=r"c\.recordio, column 't'.*timestamp"):
        tensorfmt.convert(tmp_path / "b.arrow", tmp_path / "c.recordio")
    assert tensorfmt.convert(tmp_path / "a.parquet", tmp_path / "c.recordio", columns=["n"]).rows


@both
def test_a_pick_reads_only_its_columns(name, tmp_path):
    broken = pa.array([b"\xff"] * 2).view(pa.string())
    table = pa.table({"bad": broken, "s": [{"a": 1, "b": 2}] * 2, "s.a": [3, 4], "b": [5, 6]})
    source = reader(name, foreign(name, tmp_path, table))
    (block,) = source.pick([Pick("both", ("b", "s.a")), Pick("one", (2,), "int8")])
    assert block.batch.to_pydict() == {"both": [[5, 3], [6, 4]], "one": [3, 4]}
    with pytest.raises(DataError, match="UTF8"):
        list(source.blocks())


@both
def test_one_huge_part_comes_in_small_blocks(name, tmp_path):
    table = pa.table({"x": pa.array(["y" * 2000] * 8000, pa.large_string())})
    sizes = [batch.nbytes for batch in reader(name, foreign(name, tmp_path, table)).batches()]
    assert sum(sizes) > 16e6
    assert max(sizes) <= 2 * BLOCK_BYTES


@both
def test_reading_starts_at_any_part(name, tmp_path):
    source = reader(name, foreign(name, tmp_path, pa.table({"x": range(100)}), rows=30))
    survey = source.survey(1)
    assert (survey.rows, [mark.row for mark in survey.seek_points]) == (100, [0, 30, 60, 90])
    assert [next(source.blocks(mark)).batch["x"][0].as_py() for mark in survey.seek_points[1:]] == [
        30,
        60,
        90,
    ]


def test_a_stream_must_end_at_its_marker(tmp_path):
    path, batch = tmp_path / "a.arrows", random_batch([TypeParts("int64"), TypeParts("int8")], 9)
    write("arrow", path, batch)
    data = path.read_bytes()
    assert pa.ipc.open_stream(data).read_all().equals(read("arrow", path))
    assert len(next(reader("arrow", path).pick([Pick("x", (0,))])).batch) == 9
    for damaged in [*(data[:cut] for cut in range(len(data))), data + data]:
        path.write_bytes(damaged)
        with pytest.raises(DataError):
            read("arrow", path)


@both
def test_a_dictionary_of_long_text_is_spelled_out_a_block_at_a_time(name, tmp_path):
    text = "x" * (1 << 20)
    column = pa.DictionaryArray.from_arrays(np.zeros(300, np.int32), [text])
    first = next(reader(name, foreign(name, tmp_path, pa.table({"x": column}))).batches())
    assert first.nbytes < 8 << 20
    assert first["x"][0].as_py() == text


@pytest.mark.parametrize("nest", [lambda when: when, lambda when: [{"a": 1, "b": when}]])
def test_sparks_far_off_times_do_not_wrap(nest, tmp_path):
    times = [datetime.datetime(2020, 1, 2), None, datetime.datetime(9999, 12, 31)]
    table, path = pa.table({"t": list(map(nest, times))}), tmp_path / "a.parquet"
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table[:2], path, **how)
    assert read("parquet", path).num_rows == 2
    pq.write_table(table, path, **how)
    with pytest.raises(DataError, match="`int96`"):
        read("parquet", path)
    assert read("parquet", path, int96="us").to_pylist() == table.to_pylist()
