import json
import struct

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import tensorfmt
from tensorfmt import columns
from tests.formats.files import read, reader

DTYPES = ["bool", "uint8", "int16", "uint64", "float16", "float32", "float64", "complex64"]
ARRAYS = {name: (np.arange(30).reshape(5, 3, 2) % 7).astype(name) for name in DTYPES}
ARRAYS |= {"é.label": np.arange(5), "empty": np.zeros((5, 0), np.float32)}


def test_the_librarys_files_are_read(tmp_path):
    save_file(ARRAYS, path := tmp_path / "a.safetensors", {"format": "np"})
    table = read("safetensors", path).combine_chunks()
    for name, array in ARRAYS.items():
        found = columns.to_numpy(table[name].chunk(0))
        assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())
    assert reader("safetensors", path).details()["metadata"] == {"format": "np"}


def test_the_library_reads_what_is_written(tmp_path):
    tensorfmt.convert(ARRAYS, path := tmp_path / "a.safetensors")
    np.testing.assert_equal(loaded := load_file(path), ARRAYS)
    assert all(loaded[name].dtype == array.dtype for name, array in ARRAYS.items())
    assert read("safetensors", path).column_names == list(ARRAYS)


@pytest.mark.parametrize(
    ("dtype", "code"),
    [("bfloat16", "BF16"), ("float8_e4m3fn", "F8_E4M3"), ("float8_e5m2", "F8_E5M2")],
)
def test_small_floats_keep_their_bits(dtype, code, tmp_path):
    values = np.array([1.5, -2], columns.dtype_named(dtype))
    tensorfmt.write_tensor(path := tmp_path / "a.safetensors", values)
    expected = {"dtype": code, "shape": [2], "data": values.tobytes()}
    assert safetensors.deserialize(path.read_bytes()) == [("tensor", expected)]
    assert tensorfmt.read_tensor(path).tobytes() == values.tobytes()


def test_a_models_weights_are_one_row(tmp_path):
    weights = {"w": np.ones((2, 3), np.float32), "b": np.ones(3), "step": np.array(7)}
    save_file(weights, path := tmp_path / "a.safetensors")
    with pytest.raises(tensorfmt.DataError, match="per_file"):
        tensorfmt.convert(path, tmp_path / "a.npz")
    tensorfmt.convert(path, tmp_path / "a.npz", read={"per_file": True})
    tensorfmt.convert(tmp_path / "a.npz", path, read={"per_file": True}, overwrite=True)
    back = load_file(path)
    assert {name: array.shape for name, array in back.items()} == {
        "w": (2, 3),
        "b": (3,),
        "step": (),
    }
    assert tensorfmt.read_tensor(path, arrays=["step"]) == 7


def entry(start, end, shape=None, dtype="U8"):
    return {"dtype": dtype, "shape": shape or [end - start], "data_offsets": [start, end]}


@pytest.mark.parametrize(
    "header",
    [
        {"a": entry(0, 3)},
        {"a": entry(0, 5)},
        {"a": entry(1, 4)},
        {"a": entry(0, 3), "b": entry(1, 4)},
        {"a": entry(0, 4), "b": entry(0, 4)},
        {"a": entry(0, 4, [2**62, 2**62])},
        {"a": entry(0, 4, [-2, -2])},
        {"a": entry(0, 4, [4.0])},
        {"a": entry(0, 4, dtype="F32")},
        {"a": entry(0, 4, dtype=["U8"])},
        {"a": entry(0, 4, dtype="U9")},
        {"\ud800": entry(0, 4)},
        {"a": 1},
        [],
        b'{"a":%b,"a":%b}' % ((json.dumps(entry(0, 4)).encode(),) * 2),
        b"[" * 100_000,
        b"\xff",
    ],
    ids=lambda header: ascii(header)[:70],
)
def test_a_malformed_header_is_refused(header, tmp_path):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    (path := tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + bytes(4))
    with pytest.raises(tensorfmt.DataError, match=r"a\.safetensors"):
        read("safetensors", path)
