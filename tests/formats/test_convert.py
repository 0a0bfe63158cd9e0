import gzip
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import columns, convert, storage
from tensorfmt.columns.rebatching import rebatched
from tensorfmt.errors import DataError, StorageError, UsageError
from tensorfmt.formats.convert import open_rows
from tensorfmt.formats.schema import TypeParts
from tests.formats.files import read, write
from tests.formats.random_columns import FORMS, random_batch

CSV = {"source_format": "csv", "read": {"header": "true"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrow(name, **values):
    return write("arrow", name, pa.record_batch(values))


def rows_in(src):
    rows = open_rows(src)
    return pa.Table.from_batches(rows.batches, rows.schema)


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_every_type_survives_a_chain_of_formats():
    batch = random_batch(FORMS, 30, nullable=True)
    write("arrow", "a.arrow", batch)
    done = convert("a.arrow", "b.recordio")
    assert done.rows == 30
    assert [Path(url).name for url in done.files] == ["b.recordio", "b.recordio.schema.json"]
    assert done.bytes == sum(map(os.path.getsize, done.files))
    convert("b.recordio", "c.parquet")
    assert read("parquet", "c.parquet").equals(pa.table(batch))


def test_csv_is_never_guessed():
    Path("a.csv").write_text("4,1,3,7,8,9")
    with pytest.raises(UsageError, match=r"rml-csv, rml-csv-raw, csv.*`source_format="):
        convert("a.csv", "b.arrow")
    with pytest.raises(UsageError, match="`target_format="):
        convert(arrow("a.arrow", x=[1]), "b.csv")


def test_options_are_checked():
    arrow("a.arrow", x=[1])
    with pytest.raises(UsageError, match=r"write.*'compression'"):
        convert("a.arrow", "b.parquet", write={"compresion": "zstd"})
    with pytest.raises(UsageError, match="shard_rows"):
        convert("a.arrow", "b.parquet", shard_rows=0)


def test_columns_are_chosen_and_cast():
    Path("a.csv").write_text("a,b,c\n1,0.1,x\n2,1e3,y\n")
    convert("a.csv", "b.arrow", **CSV, columns=["c", "b"], cast={"b": "float32"})
    assert rows_in("b.arrow").to_pydict() == {"c": ["x", "y"], "b": [np.float32(0.1), 1000]}
    with pytest.raises(DataError, match="line 2, column b"):
        convert("a.csv", "c.arrow", **CSV, columns=["a", "b"], cast="int32")
    with pytest.raises(UsageError, match="no column 'd' to cast"):
        convert("a.csv", "c.arrow", **CSV, cast={"d": "int32"})


def test_a_table_read_as_one_tensor_is_cast_whole():
    Path("a.csv").write_text("1,2\n3,4\n")
    options = {"header": False, "dtype": "int64"}
    convert("a.csv", "b.arrow", source_format="csv", read=options, cast="uint8")
    assert rows_in("b.arrow").to_pydict() == {"values": [[1, 2], [3, 4]]}


def test_a_cast_rounds_but_never_wraps_and_keeps_nulls():
    arrow("a.arrow", x=[0.1, None, 300.0], blob=[b"a"] * 3)
    convert("a.arrow", "b.arrow", cast="float16")
    assert rows_in("b.arrow")["x"].to_pylist() == [np.float16(0.1), None, 300]
    with pytest.raises(DataError, match="row 1, column x"):
        convert("a.arrow", "c.arrow", cast="uint8")


def test_files_are_joined_in_order_and_by_name():
    write("arrow", "in/b.arrow", columns.batch_of({"y": pa.array([4]), "x": pa.array([3])}))
    arrow("in/a.arrow", x=[1], y=pa.array([None], pa.int64()))
    assert rows_in("in").to_pydict() == {"x": [1, 3], "y": [None, 4]}
    convert(["in/b.arrow", Path("in/a.arrow")], "c.recordio")
    assert rows_in("c.recordio").to_pydict() == {"y": [4, None], "x": [3, 1]}


@pytest.mark.parametrize("other", [{"x": [1.5]}, {"z": [1]}, {"x": [1], "y": [1]}])
def test_files_must_agree(other):
    with pytest.raises(DataError, match=r"b\.arrow: it has .* where .*a\.arrow has"):
        convert([arrow("a.arrow", x=[1]), arrow("b.arrow", **other)], "c.arrow")


def test_a_target_is_replaced_only_on_request_and_never_if_it_is_a_source():
    arrow("a.arrow", x=[1])
    arrow("b.arrow", x=[2])
    os.symlink(".", "here")
    with pytest.raises(UsageError, match="overwrite=True"):
        convert("a.arrow", "b.arrow")
    with pytest.raises(UsageError, match="also a source"):
        convert("*.arrow", "here/b.arrow", overwrite=True)
    convert("a.arrow", "b.arrow", overwrite=True)
    assert rows_in("b.arrow").to_pydict() == {"x": [1]}


def test_gz_is_compressed_where_it_can_be_read():
    arrow("a.arrow", x=[1, 2])
    done = convert("a.arrow", "b.csv.gz", target_format="csv")
    assert gzip.decompress(Path("b.csv.gz").read_bytes()) == b"x\n1\n2\n"
    assert done.bytes == os.path.getsize("b.csv.gz")
    with pytest.raises(UsageError, match=r"Drop \.gz"):
        convert("a.arrow", "b.parquet.gz")


@pytest.mark.parametrize("folder", ["out", "memory://convert-parts"])
def test_parts_by_rows_join_again_and_replace_all_old_ones(folder):
    arrow("a.arrow", x=range(10))
    storage.write_bytes(storage.normalize(f"{folder}/notes.txt"), b"mine")
    done = convert("a.arrow", folder, target_format="recordio", shard_rows=3)
    assert [len(rows_in(url)) for url in done.files[::2]] == [3, 3, 3, 1]
    with pytest.raises(UsageError, match="overwrite=True"):
        convert("a.arrow", folder, target_format="recordio", shard_rows=5)
    with pytest.raises(UsageError, match="also a source"):
        convert(f"{folder}/part-*", folder, target_format="recordio", shard_rows=5, overwrite=True)
    done = convert("a.arrow", folder, target_format="recordio", shard_rows=5, overwrite=True)
    assert [file.url for file in storage.list_files(storage.normalize(folder))][1:] == [*done.files]
    assert rows_in(f"{folder}/part-*")["x"].to_pylist() == list(range(10))


@pytest.mark.parametrize("name", ["recordio", "parquet", "csv"])
def test_parts_by_size_are_near_it_however_the_rows_arrive(name):
    batch = random_batch([TypeParts("int64", (8,)), TypeParts("string")], 20_000)
    write("arrow", "a.arrow", batch)
    write("parquet", "a.parquet", batch)
    parts = []
    for source in ("a.arrow", "a.parquet"):
        done = convert(source, f"out-{source}", target_format=name, shard_size="50KiB")
        parts.append([Path(url).read_bytes() for url in done.files if "json" not in url])
    assert parts[0] == parts[1]
    assert all(40 << 10 < len(part) < 56 << 10 for part in parts[0][1:-1])
    assert len(parts[0][0]) < 56 << 10


def test_no_rows_make_one_empty_part():
    arrow("a.arrow", x=pa.array([], pa.int8()))
    assert len(convert("a.arrow", "out.parquet", shard_size=100).files) == 1
    assert rows_in("out.parquet/part-00000.parquet").schema.types == [pa.int8()]


@pytest.mark.parametrize("target", ["old", "new"])
def test_a_late_bad_row_leaves_everything_as_it_was(target):
    convert(arrow("a.arrow", x=[1, 2, 3]), "old", target_format="arrow", shard_rows=1)
    sources, before = ["a.arrow", arrow("b.arrow", x=[300])], everything()
    with pytest.raises(DataError, match="300"):
        convert(sources, target, target_format="arrow", shard_rows=2, cast="int8", overwrite=True)
    assert everything() == before


def test_a_failure_while_parts_are_put_in_place_restores_the_old_ones(monkeypatch):
    convert(arrow("a.arrow", x=[1, 2, 3]), "out.arrow", shard_rows=1)
    before, link = everything(), storage.link

    def failing(source, target):
        if source.endswith(".tmp/part-00001.arrow"):
            raise StorageError("the disk is full")
        link(source, target)

    monkeypatch.setattr(storage, "link", failing)
    with pytest.raises(StorageError):
        convert("a.arrow", "out.arrow", shard_rows=2, overwrite=True)
    assert everything() == before


def test_batches_are_cut_by_their_rows_alone():
    batch = random_batch(FORMS, 60, nullable=True)
    whole = list(rebatched([batch], 3000))
    pieces = list(rebatched([batch.slice(first, 7) for first in range(0, 60, 7)], 3000))
    assert list(map(len, whole)) == list(map(len, pieces))
    assert len(whole) > 3
    assert pa.concat_batches(pieces).equals(batch)


def test_number_columns_of_one_type_become_one_tensor():
    convert(arrow("a.arrow", x=[1, 2], y=[3, 4]), "b.npy")
    assert np.load("b.npy").tolist() == [[1, 3], [2, 4]]
    with pytest.raises(DataError, match="one column"):
        convert(arrow("a.arrow", x=[1], y=[0.5]), "c.npy")
    with pytest.raises(DataError, match="row 2"):
        convert(arrow("a.arrow", x=[1, 2], y=[3, None]), "c.bin")


def test_a_shape_can_be_text():
    np.arange(6, dtype="u1").tofile("a.bin")
    convert("a.bin", "b.npy", read={"dtype": "uint8", "shape": "-1, 3"})
    assert np.load("b.npy").shape == (2, 3)
    with pytest.raises(UsageError, match="shape"):
        convert("a.bin", "c.npy", read={"dtype": "uint8", "shape": "2x3"})


@pytest.mark.parametrize(
    "choice", [{"cast": {"age": "int32"}}, {"columns": ["city"]}, {"cast": {"city": "string"}}]
)
def test_choosing_or_casting_columns_keeps_text_as_it_is_written(choice):
    Path("a.csv").write_text("age,city\n1,Paris\n2,\n3,NA\n")
    options = {"header": True, "missing_values": ["NA"]}
    convert("a.csv", "b.arrow", source_format="csv", read=options, **choice)
    assert rows_in("b.arrow")["city"].to_pylist() == ["Paris", "", "NA"]


@pytest.mark.parametrize("cast", [None, {"age": "int32"}])
def test_a_padded_title_is_no_header(cast):
    Path("a.csv").write_text("Report,,\nage,income,label\n1,2.5,0\n")
    with pytest.raises(DataError, match=r"looks like a title.*skip.: 1"):
        convert("a.csv", "b.arrow", cast=cast, **CSV)


def test_messages_name_what_to_do():
    Path("a.csv").write_text("age\n1\n")
    with pytest.raises(UsageError, match=r"store no type.*`read={'dtype': 'float32'}`"):
        convert("a.csv", "b.arrow", source_format="rml-csv-raw")
    with pytest.raises(StorageError, match=r"a\.csv is a file, where a folder is needed"):
        convert("a.csv", "a.csv/b.arrow", **CSV)
