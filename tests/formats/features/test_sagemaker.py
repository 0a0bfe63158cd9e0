import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import DataError, UsageError, columns
from tests.formats.features.messages import Record, as_list, bad_rows_of, store, stored, vectors
from tests.formats.files import read, reader, write

SPARSE = columns.sparse_type(pa.int64(), pa.float32())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pbr"


def row(kind="float32", label=None, **tensor):
    labels = {} if label is None else {"values": {"int32_tensor": {"values": [label]}}}
    return Record(features={"values": {f"{kind}_tensor": tensor}}, label=labels)


def messages(path):
    return [Record.FromString(record) for record in stored(path)]


def test_every_vector_reads_as_expected_and_is_written_back_byte_for_byte(shared, path):
    for file, facts in vectors(shared, "sagemaker"):
        table = read("sagemaker", file)
        for found, expected in zip(table.to_pylist(), facts["records"], strict=True):
            assert set(found) == {name for name in expected if expected[name]}
            for name, value in found.items():
                tensor, field = expected[name]["values"], table.schema.field(name)
                if tensor["shape"]:
                    assert [int(field.metadata[b"dim"])] == tensor["shape"]
                    assert [pair["id"] for pair in value] == tensor["keys"]
                    value = [pair["value"] for pair in value]
                assert as_list(value) == tensor["values"]
        tensorfmt.convert(file, path, overwrite=True)
        assert path.read_bytes() == file.read_bytes()


def test_the_public_samples(shared, path):
    dense, parts, sparse = (
        shared / f"samples/sagemaker_{name}.pbr" for name in ("dense", "dense_multipart", "sparse")
    )
    assert reader("sagemaker", parts).details() == {"features": "features:float32[3],label:float32"}
    expected = [list(m.features["values"].float32_tensor.values) for m in messages(dense)]
    assert read("sagemaker", parts)["features"].to_pylist() == expected
    for source, whole in ((parts, dense), (sparse, sparse)):
        tensorfmt.convert(source, path, overwrite=True)
        assert path.read_bytes() == whole.read_bytes()


def test_other_keys_bytes_and_strings_keep_their_places(path, tmp_path):
    ids = {"in0": {"int32_tensor": {"values": [1, -2]}}, "values": {"bytes": {"value": [b"\xff"]}}}
    score = {"score": {"float64_tensor": {"values": [0.1]}}}
    store(path, [Record(features=ids, label=score, uid=b"one"), Record(features=ids)])
    assert read("sagemaker", path).to_pydict() == {
        "features": [b"\xff"] * 2,
        "features.in0": [[1, -2]] * 2,
        "label.score": [0.1, None],
        "uid": ["one", None],
    }
    tensorfmt.convert(path, tmp_path / "b.pbr")
    assert messages(tmp_path / "b.pbr") == messages(path)


def test_a_stored_shape_is_used_and_checked(path):
    store(path, [row(values=range(6), shape=[2, 3])] * 2)
    assert reader("sagemaker", path).details() == {"features": "features:float32[2, 3]"}
    store(path, [row(values=range(6), shape=shape) for shape in ([2, 3], [3, 2], [7])])
    with pytest.raises(DataError, match=r"differs in shape.*`features`"):
        read("sagemaker", path)
    bad_rows = bad_rows_of(reader("sagemaker", path, features="features:float32[6]"))
    assert bad_rows == {(2, "features"): "it has 6 values for a shape of 7"}


def test_bad_sparse_rows(path):
    rows = [row(values=[1], keys=keys, shape=[4]) for keys in ([4], [3], [], [1, 2])]
    assert bad_rows_of(reader("sagemaker", store(path, rows))) == {
        (0, "features"): "a key is not below its shape, 4",
        (2, "features"): "it has 0 keys for 1 values",
        (3, "features"): "it has 2 keys for 1 values",
    }
    dense = bad_rows_of(reader("sagemaker", path, features="features:list<float32>"))
    assert dense[1, "features"] == "it is sparse"


def test_columns_find_their_roles(path):
    x, y = columns.from_numpy(np.ones((1, 2, 2), "f2")), pa.array([3])
    write("sagemaker", path, columns.batch_of({"y": y, "x": x}))
    assert messages(path) == [row(values=[1] * 4, label=3)]
    table = columns.batch_of({"a": pa.array([0.5]), "y": y, "x": x})
    with pytest.raises(UsageError, match=r"write=.'label'"):
        write("sagemaker", path, table)
    write("sagemaker", path, table, label="y")
    assert messages(path) == [row("float64", values=[0.5, 1, 1, 1, 1], label=3)]
    write("sagemaker", path, table, label="")
    assert messages(path) == [row("float64", values=[0.5, 3, 1, 1, 1, 1])]
    with pytest.raises(UsageError, match="cannot be joined"):
        write("sagemaker", path, table.append_column("ids", pa.array([[1]])), label="y")


def test_sparse_rows_need_a_dim_that_holds_their_ids(path):
    batch = columns.batch_of({"x": pa.array([[], [{"id": 5, "value": 2}]], SPARSE)})
    with pytest.raises(UsageError, match=r"write=.'dim'"):
        write("sagemaker", path, batch)
    with pytest.raises(DataError, match="row 2, column x: the id 5"):
        write("sagemaker", path, batch, dim=5)
    write("sagemaker", path, batch, dim=6)
    assert messages(path) == [row(shape=[6]), row(values=[2], keys=[5], shape=[6])]


def test_a_sparse_slots_ids_become_ones(path):
    field = pa.field("ids", pa.list_(pa.int32()), metadata={"slot": "sparse", "dim": "9"})
    write("sagemaker", path, pa.record_batch([pa.array([[2, 7]], field.type)], pa.schema([field])))
    assert messages(path) == [row(values=[1, 1], keys=[2, 7], shape=[9])]


@pytest.mark.parametrize("values", [np.array([1, 2**31]), 1 / np.array([1, 3], np.longdouble)])
def test_a_value_that_would_change_is_refused(values, path):
    with pytest.raises(DataError, match=r"row 2, column x: .*cannot hold"):
        write("sagemaker", path, columns.batch_of({"x": columns.from_numpy(values)}))
    assert not path.exists()
