import hashlib
import json
import struct
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns
from tensorfmt.columns.nesting import Nesting
from tensorfmt.errors import DataError
from tensorfmt.formats.schema import TypeParts
from tests.formats.files import read, reader, write
from tests.formats.random_columns import random_batch

NAME = "paddle-tensor"


def tensor_bytes(lod=(), descriptor="0814 1002", values=b"\x07\x08"):
    levels = [struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level) for level in lod]
    described = bytes.fromhex(descriptor)
    header = struct.pack("<IQ", 0, len(lod)) + b"".join(levels)
    return header + struct.pack("<II", 0, len(described)) + described + values


def test_vectors_read_and_write_back_byte_for_byte(shared, tmp_path):
    folder = shared / "vectors" / NAME
    for name, expected in json.loads((folder / "expected.json").read_text())["files"].items():
        if not expected["valid"]:
            with pytest.raises(DataError, match="cut short"):
                read(NAME, folder / name)
            continue
        table, shapes = read(NAME, folder / name), reader(NAME, folder / name).details()["shapes"]
        for column, shape, tensor in zip(table, shapes.values(), expected["tensors"], strict=True):
            nesting = Nesting(column.combine_chunks())
            values = columns.to_numpy(nesting.items)
            assert (values.dtype.name, shape) == (tensor["dtype"], tensor["shape"])
            assert [level.tolist() for level in nesting.levels] == tensor["lod"]
            if "values_le_hex" in tensor:
                assert values.tobytes().hex() == tensor["values_le_hex"]
            else:
                assert hashlib.sha256(values).hexdigest() == tensor["values_le_sha256"]
        tensorfmt.convert(folder / name, tmp_path / f"{name}.arrow")
        tensorfmt.convert(tmp_path / f"{name}.arrow", tmp_path / name)
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_each_level_indexes_the_next(tmp_path):
    lists = pa.array([[[7], []], [], [[8]]], pa.list_(pa.list_(pa.uint8())))
    path = tmp_path / "a.pdtensor"
    write(NAME, path, columns.batch_of({"x": lists}), step=1)
    assert path.read_bytes() == tensor_bytes([[0, 2, 2, 3], [0, 1, 1, 2]])
    assert read(NAME, path)["tensor"].to_pylist() == lists.to_pylist()
    assert read(NAME, path, per_file=True)["tensor"].to_pylist() == [lists.to_pylist()]


def test_columns_are_tensors_end_to_end(tmp_path):
    forms = [
        TypeParts("float8_e5m2", (2,)),
        TypeParts("int64", lists=1),
        TypeParts("bool", (3,), lists=2),
    ]
    batch = random_batch(forms, 50)
    url = write(NAME, tmp_path / "a.pdtensor", batch, step=9)
    source = reader(NAME, url)
    assert source.schema.names == ["tensor_0", "tensor_1", "tensor_2"]
    for mark in source.survey(100).seek_points:
        (block,) = source.blocks(mark)
        assert block.batch.columns == batch[mark.row :].columns


def test_a_model_is_one_row_unless_tensors_are_chosen(tmp_path):
    path = tmp_path / "a.pdiparams"
    path.write_bytes(tensor_bytes() + tensor_bytes([[0, 3]], "0814 1003", b"abc"))
    assert read(NAME, path).to_pylist() == [{"tensor_0": [7, 8], "tensor_1": [[97, 98, 99]]}]
    assert tensorfmt.read_tensor(path, arrays=["tensor_0"]).tolist() == [7, 8]
    tensorfmt.convert(path, tmp_path / "b.pdiparams")
    assert (tmp_path / "b.pdiparams").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x80\x04 a pickled state dict",
        tensor_bytes() + b"\0",
        tensor_bytes([[1, 2]]),
        tensor_bytes([[0, 2, 1, 2]]),
        tensor_bytes([[0, 1]]),
        tensor_bytes([[0, 2], [0, 2]]),
        tensor_bytes([[0, 2**63, 2]]),
        tensor_bytes([[]]),
        tensor_bytes(descriptor="0807 1002"),
        tensor_bytes(descriptor="1002"),
        tensor_bytes(descriptor="0814 10"),
        tensor_bytes(descriptor="0814 10ffffffffffffffffff01"),
        tensor_bytes(descriptor="0814 10ffffffffff01 1000", values=b""),
    ],
    ids=range(14),
)
def test_malformed_files_are_refused(data, tmp_path):
    (tmp_path / "a.pdtensor").write_bytes(data)
    with pytest.raises(DataError):
        read(NAME, tmp_path / "a.pdtensor")


def test_a_dtype_that_paddle_cannot_load_is_refused(tmp_path):
    with pytest.raises(DataError, match="cannot hold uint16"):
        tensorfmt.write_tensor(tmp_path / "a.pdtensor", np.ones(2, "u2"))


LOAD = """
import glob, sys, numpy, paddle
for path in glob.glob(sys.argv[1] + "/*.pdtensor"):
    numpy.save(path + ".npy", paddle.load(path).numpy())
"""


@pytest.mark.slow
def test_paddle_loads_our_tensors(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {
        f"{n}": rng.integers(0, 3, (130, 2)).astype(code) for n, code in enumerate("?bBhilefdFD")
    }
    for name, values in arrays.items():
        tensorfmt.write_tensor(tmp_path / f"{name}.pdtensor", values)
    batch = random_batch([TypeParts("float32", (2,), lists=2)], 20)
    write(NAME, tmp_path / "lod.pdtensor", batch)
    arrays["lod"] = columns.to_numpy(batch[0].flatten().flatten())
    subprocess.run([sys.executable, "-c", LOAD, tmp_path], check=True, capture_output=True)
    for name, values in arrays.items():
        np.testing.assert_array_equal(
            np.load(tmp_path / f"{name}.pdtensor.npy"), values, strict=True
        )
