import gzip
import zlib

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import DataError, UsageError, columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.formats.schema import TypeParts, describe
from tests.formats.features.messages import (
    Example,
    SequenceExample,
    as_list,
    bad_rows_of,
    bits,
    store,
    stored,
    vectors,
)
from tests.formats.files import read, reader, write
from tests.formats.random_columns import FORMS, random_batch


def feature(values):
    if values is None:
        return {}
    kind = {bytes: "bytes", float: "float", int: "int64"}[type([*values, 0][0])]
    return {f"{kind}_list": {"value": values}}


def example(**features):
    return Example(features={"feature": {name: feature(v) for name, v in features.items()}})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tfrecord"


def test_every_vector_reads_as_expected_and_is_written_back(shared, path):
    for file, facts in vectors(shared, "tfrecord"):
        if not facts["valid"]:
            for options in ({}, {"raw": True}):
                with pytest.raises(tensorfmt.DamagedError):
                    read("tfrecord", file, **options)
            continue
        records = read("tfrecord", file, raw=True)["record"].to_pylist()
        assert len(records) == facts["count"]
        assert [r.hex() for r in records] == facts.get("records_hex", [r.hex() for r in records])
        if file.stem in ("raw", "many"):
            with pytest.raises(DataError, match="raw=true"):
                read("tfrecord", file)
            tensorfmt.convert(file, path, read={"raw": True}, overwrite=True)
            assert path.read_bytes() == file.read_bytes()
        elif records:
            tensorfmt.convert(file, path, overwrite=True)
            parse = SequenceExample.FromString
            assert [str(parse(r)) for r in stored(path)] == [str(parse(r)) for r in records]
        for row, expected in zip(
            read("tfrecord", file).to_pylist() if "examples" in facts else (),
            facts.get("examples", ()),
            strict=True,
        ):
            assert {name for name in row if row[name] is not None} == set(expected)
            for name, each in expected.items():
                values = [v.hex() if isinstance(v, bytes) else v for v in as_list(row[name])]
                same = bits if each["kind"] == "float_list" else list
                assert same(values) == same(each["values"])
    sequence = read("tfrecord", shared / "vectors/tfrecord/sequence-example.tfrecord")
    assert sequence.to_pylist() == [{"id": 11, "steps": [[], [0.5], [1.0, 1.0]]}]


def test_types_follow_from_every_record(path):
    usual = example(one=[1], two=[1.0, 2.0], late=[1, 2], text=[b"a"], gone=[1])
    last = example(one=[1], two=[1.0, 2.0], late=[1], text=[b"a"], new=[b"a", b"b"])
    store(path, [usual.SerializeToString()] * 30_000 + [last])
    features = "gone:int64?,late:list<int64>,new:binary[2]?,one:int64,text:binary,two:float32[2]"
    assert reader("tfrecord", path).details() == {"compression": "none", "features": features}
    assert read("tfrecord", path).equals(read("tfrecord", path, features=features))
    assert 25_000 < reader("tfrecord", path).estimate_rows() < 35_000


def test_absent_empty_and_kindless_are_never_merged_unasked(path):
    store(path, [example(a=[1]), example(), example(a=[]), example(a=None)])
    with pytest.raises(DataError, match=r"row 4, column a: .* no kind.*kindless"):
        read("tfrecord", path)
    assert read("tfrecord", path, kindless="absent")["a"].to_pylist() == [[1], None, [], None]
    assert read("tfrecord", path, kindless="empty")["a"].to_pylist() == [[1], None, [], []]


def test_records_that_do_not_fit_are_bad_rows_in_their_places(path):
    good = example(x=[1.0, 2.0], s=[b"a"], t=[1, 2])
    store(path, [example(x=[1.0], s=[b"\xff"], t=[1]), b"\x0a\x05", good, example(x=[1, 2])])
    source = reader("tfrecord", path, features="x:float32[2], s:string, t:list<int64[2]>")
    assert bad_rows_of(source) == {
        (0, "x"): "it has 1 values, not 2",
        (0, "s"): "it is not UTF-8",
        (0, "t"): "it has 1 values, not a multiple of 2",
        (1, ""): "the record is not a protobuf Example",
        (3, "x"): "it holds int64, not float32",
        (3, "s"): "the record lacks this feature",
        (3, "t"): "the record lacks this feature",
    }
    (block,) = source.blocks()
    block.batch.validate(full=True)
    assert block.batch.to_pylist()[2] == {"x": [1.0, 2.0], "s": "a", "t": [[1, 2]]}


def test_what_a_scan_cannot_settle_names_the_option(path, tmp_path):
    with pytest.raises(DataError, match=r"'a' is float32 in some .*`features`"):
        read("tfrecord", store(path, [example(a=[1]), example(a=[1.0])]))
    store(path, [example(a=[1])])
    store(tmp_path / "b.tfrecord", [example(a=[1, 2])])
    store(tmp_path / "0.tfrecord", [])
    files, out = tmp_path / "*.tfrecord", tmp_path / "out.arrow"
    with pytest.raises(DataError, match=r"b\.tfrecord.*a\.tfrecord.*read=.*features"):
        tensorfmt.convert(files, out)
    tensorfmt.convert(files, out, read={"features": "a:list<int64>"})
    assert read("arrow", out)["a"].to_pylist() == [[1], [1, 2]]
    assert tensorfmt.convert(tmp_path / "[0a].tfrecord", out, overwrite=True).rows == 1


@pytest.mark.parametrize(
    "text", ["", "a", "a:float64", "a:int64,a:int64", "a:int64[0]", "a:list<int64", "a:binary[2,2]"]
)
def test_a_wrong_feature_list_is_a_usage_error(text, path):
    with pytest.raises(UsageError, match="features"):
        read("tfrecord", store(path, []), features=text)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: describe(form.type()))
def test_every_type_is_written_as_the_library_reads_it_or_refused(form, path):
    batch = random_batch([form], 30, nullable=True)
    if form.lists + bool(form.sparse_ids) > 2 or "complex" in form.dtype:
        with pytest.raises(DataError, match="cannot hold"):
            write("tfrecord", path, batch)
        return
    write("tfrecord", path, batch, step=7)
    name, values, present = "c0.value" if form.sparse_ids else "c0", [], []
    for message in map(SequenceExample.FromString, stored(path)):
        context, lists = message.context.feature, message.feature_lists.feature_list
        present.append(name in context or name in lists)
        for each in [context[name]] if name in context else lists[name].feature:
            values += getattr(each, each.WhichOneof("kind")).value
    assert present == batch[0].is_valid().to_pylist()
    if -1 in form.shape and form.lists:
        items = Nesting(batch[0].drop_null().flatten()).items
    else:
        items = Nesting(batch[0].drop_null()).items
    is_text = columns.is_text(items.type)
    assert values == (
        items.cast(pa.binary()).to_pylist() if is_text else list(columns.to_numpy(items))
    )


def test_bytes_are_the_librarys(path):
    ints = [
        0,
        127,
        128,
        -1,
        2**63 - 1,
        -(2**63),
        *(2**bit - d for bit in range(63) for d in (0, 1)),
    ]
    for values in (ints, [0.5] * 5000, [b"", b"x" * 20_000], []):
        column = pa.array([values], None if values else pa.list_(pa.int64()))
        write("tfrecord", path, columns.batch_of({"é": column}))
        assert stored(path) == [example(é=values).SerializeToString()]
        assert read("tfrecord", path)["é"].to_pylist() == [values]


def test_sparse_values_and_varying_axes_make_two_features(path):
    batch = random_batch(
        [TypeParts("float32", sparse_ids="int32"), TypeParts("uint8", (-1, -1))], 9
    )
    table = read("tfrecord", write("tfrecord", path, batch))
    assert table.column_names == ["c0.id", "c0.value", "c1", "c1.sizes"]
    assert table["c0.id"].to_pylist() == [[p["id"] for p in row] for row in batch[0].to_pylist()]
    assert table["c1.sizes"].to_pylist() == [row["sizes"] for row in batch[1].to_pylist()]


def test_a_list_becomes_steps_on_request_and_stays_so(path, tmp_path):
    write("tfrecord", path, columns.batch_of({"ids": pa.array([[1, 2], []])}), steps="ids")
    tensorfmt.convert(path, tmp_path / "b.tfrecord")
    assert reader("tfrecord", tmp_path / "b.tfrecord").details()["features"] == "ids:steps<int64>"
    assert read("tfrecord", path)["ids"].to_pylist() == [[1, 2], []]


@pytest.mark.parametrize("value", [np.float64(0.1), np.uint64(2**63)])
def test_a_value_that_would_change_is_refused(value, path):
    column = pa.array(
        [[1], [1], None, [1, value.item()]], pa.list_(pa.from_numpy_dtype(value.dtype))
    )
    with pytest.raises(DataError, match=f"row 4, column x: .*cannot hold {value}"):
        write("tfrecord", path, pa.record_batch({"x": column}), step=2)
    assert not path.exists()


@pytest.mark.parametrize(("name", "unpack"), [("gzip", gzip.decompress), ("zlib", zlib.decompress)])
def test_a_compressed_file_is_known_by_its_content(name, unpack, path, tmp_path):
    batch = columns.batch_of({"n": pa.array(np.arange(100_000))})
    write("tfrecord", path, batch)
    write("tfrecord", packed := tmp_path / "b.tfrecord", batch, compression=name)
    assert unpack(packed.read_bytes()) == path.read_bytes()
    assert read("tfrecord", packed).equals(pa.table(batch))
    source = reader("tfrecord", packed)
    assert (source.splittable, len(source.survey(1000).seek_points)) == (False, 1)
    assert 50_000 < source.estimate_rows() < 200_000
    with pytest.raises(UsageError, match="the name ends in"):
        write("tfrecord", tmp_path / "c.tfrecord.gz", batch, compression="zlib")
