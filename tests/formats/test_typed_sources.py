"""Folders, struct members, times, inner nulls and shards that differ, in builds and conversions."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensorfmt import columns, convert, storage
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.base import Pick, good_batches
from tensorfmt.formats.convert import open_rows
from tensorfmt.formats.sourcing.opening import Opener
from tensorfmt.formats.sourcing.sources import named_files

CSV = {"source_format": "csv", "read": {"header": True}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parquet(name, **values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(values), name)
    return name


def text(name, content):
    storage.write_bytes(storage.normalize(name), content.encode())


def table_of(src, **how):
    rows = open_rows(src, **how)
    return pa.Table.from_batches(rows.batches, rows.schema)


def blocks_of(src, *picks, format="parquet", **options):
    """As a build reads them."""
    files, found = named_files(src), registry.load(format)
    opener = Opener(found, found.read_options.parse(options)).agreeing(files)
    readers = [opener.open(storage.Input(file), name) for file, name in files]
    blocks = [block for reader in readers for block in reader.pick(picks)]
    assert all(block.batch.schema == readers[0].picked_schema(picks) for block in blocks)
    return blocks


def picked(src, *picks, **how):
    return pa.Table.from_batches(good_batches(blocks_of(src, *picks, **how), "")).to_pydict()


def test_folders_below_the_prefix_become_text_columns():
    parquet("run=1/label=0/city=S%C3%A3o%2F%3D+x/a.parquet", x=[1, 2])
    parquet("run=1/label=1/city=__HIVE_DEFAULT_PARTITION__/a.parquet", x=[3])
    parquet("run=1/label=2/a=b=c/a.parquet", x=[4])
    convert("run=1", "all.parquet", cast={"label": "int8"})
    assert pq.read_table("all.parquet").to_pydict() == {
        "x": [1, 2, 3, 4],
        "label": [0, 0, 1, 2],
        "city": ["São/=+x", "São/=+x", None, None],
    }
    assert table_of("run=1/label=0/*/*").schema.names == ["x", "city"]
    assert table_of("run=1/label=2/a=b=c/a.parquet").schema.names == ["x"]


def test_a_file_that_holds_a_folders_column_keeps_its_own():
    parquet("d/x=07/a.parquet", x=[7])
    assert table_of("d").to_pydict() == {"x": [7]}


def test_a_folders_key_joins_the_cells_of_a_text_table():
    text("d/k=1/a.csv", "a,b\n5,\n")
    text("d/k=2/a.csv", "a,b\n6,7\n")
    picks = Pick("own", ("a",), "int8"), Pick("mixed", ("k", range(2)), "int8", missing=-1)
    assert picked("d", *picks, format="csv", header=True) == {
        "own": [5, 6],
        "mixed": [[1, 5, -1], [2, 6, 7]],
    }
    assert blocks_of("d", *picks, format="csv", header=True)[0].filled["mixed"].tolist() == [0]
    assert picked("d", Pick("k", ("k",)), format="csv", header=True) == {"k": ["1", "2"]}
    convert("d", "all.arrow", **CSV)
    assert table_of("all.arrow").to_pydict() == {"a": ["5", "6"], "b": ["", "7"], "k": ["1", "2"]}


def test_tensors_give_their_folders_keys_only_by_name():
    for label in "01":
        convert(np.zeros((1, 2)), f"d/label={label}/a.npy")
    assert "columns=['tensor', 'label']" in convert("d", "all.npy").notes[0]
    convert("d", "all.arrow", columns=["tensor", "label"])
    assert table_of("all.arrow")["label"].to_pylist() == ["0", "1"]


def test_struct_members_are_columns():
    image = [{"bytes": b"a", "size": {"w": 1}}, None, {"bytes": b"c", "size": None}]
    parquet("a.parquet", image=image)
    picks = Pick("b", ("image.bytes",), nullable=True), Pick("w", ("image.size.w",), "int8", 9)
    assert picked("a.parquet", *picks) == {"b": [b"a", None, b"c"], "w": [1, 9, 9]}
    with pytest.raises(DataError, match=r"`columns=\['image.bytes'\]`"):
        convert("a.parquet", "a.tfrecord")
    convert("a.parquet", "a.tfrecord", columns=["image.bytes"])
    assert table_of("a.tfrecord").to_pydict() == {"image.bytes": [b"a", None, b"c"]}


WHEN = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("column", "dtype", "expected"),
    [
        (pa.array([WHEN, None]), "int64", [1577934245000006, None]),
        (pa.array([WHEN, None]), "string", ["2020-01-02 03:04:05.000006", None]),
        (pa.array([WHEN.date()]), "int16", [18263]),
        (pa.array([[WHEN.date()], None]), "int32", [[18263], None]),
        (pa.array([WHEN - WHEN.replace(second=0)]), "float32", [5e6]),
        (pa.array([Decimal("0.10"), None]), "float32", [np.float32(0.1), None]),
        (pa.array([Decimal("9007199254740993.00")]), "int64", [9007199254740993]),
        (pa.array([Decimal("1.50")]), "string", ["1.50"]),
        (pa.nulls(2), "float64", [None, None]),
        (pa.array([[], []]), "int8", [[], []]),
    ],
)
def test_times_and_decimals_take_a_dtype(column, dtype, expected):
    convert(parquet("a.parquet", x=column), "a.recordio", cast={"x": dtype})
    assert table_of("a.recordio")["x"].to_pylist() == expected


def test_times_and_decimals_change_only_on_request():
    parquet("a.parquet", price=[Decimal("1.25")], when=[WHEN])
    with pytest.raises(DataError, match=r"`cast={'price': 'float64'}`"):
        convert("a.parquet", "a.tfrecord")
    with pytest.raises(DataError, match=r"row 1, column price.*1\.25"):
        convert("a.parquet", "a.tfrecord", cast={"price": "int64", "when": "int64"})
    convert("a.parquet", "a.arrow", cast="float32")
    assert table_of("a.arrow").to_pydict() == {"price": [1.25], "when": [WHEN]}


@pytest.mark.parametrize(
    ("values", "type_", "dtype", "filled"),
    [
        ([[1, None], None, [None]], pa.large_list(pa.uint8()), "int8", [[1, -1], [], [-1]]),
        ([[1, None], None], pa.list_(pa.int8(), 2), None, [[1, -1], [-1, -1]]),
        ([[["1", None], None]], pa.list_(pa.list_(pa.string())), "int8", [[[1, -1], []]]),
        ([["a", None]], pa.list_(pa.string()), None, [["a", "-1"]]),
    ],
)
def test_a_null_in_a_list_is_filled_or_kept_or_a_bad_row(values, type_, dtype, filled):
    parquet("a.parquet", x=pa.array(values, type_))
    assert picked("a.parquet", Pick("x", (0,), dtype, missing=-1)) == {"x": filled}
    with pytest.raises(DataError, match=r"row 1, column x.*`missing`"):
        picked("a.parquet", Pick("x", (0,), nullable=True))
    with pytest.raises(DataError, match=r"row 1, column x.*write arrow"):
        convert("a.parquet", "a.recordio")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (pa.array([1], pa.int32()), pa.array([2**40])),
        (pa.nulls(2), pa.array([1.5])),
        (pa.nulls(1), pa.array([["a"]])),
        (pa.array([[]]), pa.array([[1]])),
        (pa.array([[1]], pa.list_(pa.int8())), pa.array([[2**40]])),
        (pa.array([0.1], pa.float32()), pa.array([0.1])),
        (pa.array(["a"], pa.large_string()).dictionary_encode(), pa.array(["b"])),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us"))),
        (pa.array([{"a": None}]), pa.array([{"a": 1}])),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), columns.from_numpy(np.full((1, 2), 2**40))),
    ],
)
def test_shards_take_the_type_that_holds_them_all(narrow, wide, order):
    shards = [narrow, wide][::order]
    for number, column in enumerate(shards):
        parquet(f"d/{number}.parquet", x=column, y=range(len(column)))
    expected = [value for column in shards for value in column.to_pylist()]
    convert("d", "all.arrow")
    assert table_of("all.arrow").schema.types[0] == wide.type
    assert table_of("all.arrow")["x"].to_pylist() == table_of("d")["x"].to_pylist() == expected
    assert picked("d", Pick("x", ("x",), nullable=True)) == {"x": expected}


def test_types_that_no_type_holds_are_refused_with_a_remedy_that_works():
    parquet("d/0.parquet", x=pa.array([1], pa.uint64()))
    parquet("d/1.parquet", x=[-1])
    with pytest.raises(DataError, match=r"`cast={'x': ...}`"):
        convert("d", "all.arrow")
    assert convert("d", "all.arrow", cast={"x": "int64"}).rows == 2


def test_equal_lists_become_a_tensor_and_others_are_never_padded():
    convert(parquet("a.parquet", x=[[[1, 2]], [[3, 4]]]), "a.npy")
    assert np.load("a.npy").tolist() == [[[1, 2]], [[3, 4]]]
    parquet("b.parquet", x=[[[5, 6]], [[7]]])
    with pytest.raises(DataError, match=r"b\.parquet, row 2, column x: a list has 1 items"):
        convert("*.parquet", "b.npy")


def test_sparse_rows_become_a_tensor_of_the_width_that_is_stated():
    pairs = [[{"id": 2, "value": 0.5}], []]
    parquet("a.parquet", features=pairs)
    with pytest.raises(DataError, match=r"`cast={'features': 'float64\[N\]'}`"):
        convert("a.parquet", "a.npy")
    with pytest.raises(DataError, match="row 1, column features: the id 2 is not from 0 to 1"):
        convert("a.parquet", "a.npy", cast={"features": "float64[2]"})
    convert("a.parquet", "a.npy", cast={"features": "float64[3]"})
    convert("a.parquet", "a.pbr", write={"dim": 3})
    convert("a.pbr", "b.npy")
    assert np.load("a.npy").tolist() == np.load("b.npy").tolist() == [[0, 0, 0.5], [0, 0, 0]]


def test_an_empty_number_cell_is_a_null_unless_it_would_be_part_of_a_vector():
    text("a.csv", "id,n\n1700000000123456789,1\n,2\n")
    convert("a.csv", "a.parquet", **CSV, cast={"id": "int64"})
    assert pq.read_table("a.parquet")["id"].to_pylist() == [1700000000123456789, None]
    with pytest.raises(DataError, match="line 3, column id"):
        convert("a.csv", "a.npy", **CSV, cast="int64")


def test_numbers_that_stay_text_are_pointed_out():
    text("a.csv", "name,x\na,1.5\n")
    (note,) = convert("a.csv", "a.tfrecord", **CSV).notes
    assert "`cast={'x': 'float32'}`" in note
    assert not convert("a.csv", "b.tfrecord", **CSV, cast={"x": "string"}).notes


def test_a_row_index_is_no_feature():
    parquet("a.parquet", a=[0.5], b=[1.5], label=[1], __index_level_0__=[7])
    assert "__index_level_0__" in convert("a.parquet", "a.pbr", cast="float32").notes[0]
    assert table_of("a.pbr").to_pydict() == {"features": [[0.5, 1.5]], "label": [1]}
    convert("a.parquet", "a.arrow")
    assert table_of("a.arrow").num_columns == 4


def test_a_refused_row_is_named_in_its_source():
    parquet("d/a.parquet", x=[1, 2, 3])
    parquet("d/b.parquet", x=pa.array([4, 5, None]))
    for target in ("multislot", "npy", "rml-bin"):
        with pytest.raises(DataError, match=r"d/b\.parquet, row 3"):
            convert("d", "parts", target_format=target, shard_rows=2)


def test_a_source_that_is_open_or_changes_is_refused(monkeypatch):
    monkeypatch.setattr(storage.writers, "WAIT_SECONDS", 0)
    with Path("a.csv").open("w") as writing:
        print("x\n12345", end="", file=writing, flush=True)
        with pytest.raises(DataError, match="still open"):
            convert("a.csv", "a.arrow", **CSV)
    create = storage.create

    def create_and_append(url, **how):
        Path("a.csv").write_text("x\n123456\n")
        return create(url, **how)

    monkeypatch.setattr(storage, "create", create_and_append)
    for sharding in ({}, {"shard_rows": 1}):
        with pytest.raises(DataError, match=r"a\.csv: the file changed"):
            convert("a.csv", "a.arrow", **CSV, **sharding)
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


@pytest.mark.parametrize("name", ["x.tfrecord-00000-of-00001", "x_tfrecord-0-of-1.gz", "x.record"])
def test_usual_names_of_tfrecords_are_known(name):
    assert registry.name_for(name, "format") == "tfrecord"
    with pytest.raises(UsageError, match=r"`format=...`"):
        registry.name_for("train-00000-of-00001", "format")


def test_what_a_text_table_leaves_out_is_pointed_out():
    text("a.csv", '"x","y"\n"gene1",1,2\n"gene2",3,4\n')
    options = {"header": True, "row_names": True}
    (names,) = convert("a.csv", "a.arrow", source_format="csv", read=options, cast="int8").notes
    assert "`read={'row_names': 'name'}`" in names
    text("b.csv", "x,y\n1,2\n,\n")
    notes = convert("b.csv", "b.npy", **CSV, cast="int8").notes
    assert notes == ("rows of only empty cells are left out: 1",)
    convert("a.csv", "b.arrow", source_format="csv", read={"header": True, "row_names": "name"})
    assert table_of("b.arrow")["name"].to_pylist() == ["gene1", "gene2"]
