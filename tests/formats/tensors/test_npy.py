import io
import zipfile

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.schema import TypeParts
from tensorfmt.formats.tensors import packed
from tests.formats.files import read, reader, write
from tests.formats.random_columns import random_batch

X = np.arange(60, dtype="f4").reshape(10, 2, 3)


def stacked(blocks, column=0):
    return np.concatenate([columns.to_numpy(block.batch[column]) for block in blocks])


def npy_bytes(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdFD")
@pytest.mark.parametrize("shape", [(), (5,), (4, 3, 2), (0, 3), (3, 0)])
def test_numpy_and_tensorfmt_write_the_same_bytes(dtype, shape, tmp_path):
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    (tmp_path / "a.npy").write_bytes(npy_bytes(values))
    np.testing.assert_array_equal(tensorfmt.read_tensor(tmp_path / "a.npy"), values, strict=True)
    tensorfmt.convert(tmp_path / "a.npy", tmp_path / "b.npy")
    assert (tmp_path / "b.npy").read_bytes() == npy_bytes(values)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">c16", ">i2"])
@pytest.mark.parametrize("band", [100, 10_000])
@pytest.mark.parametrize("shape", [None, (-1, 4)])
def test_any_order_reads_as_row_major_from_any_mark(
    order, dtype, band, shape, tmp_path, monkeypatch
):
    monkeypatch.setattr(packed, "_BAND_BYTES", band)
    values, expected = X.astype(dtype, order), X.reshape(shape or X.shape)
    np.save(tmp_path / "a.npy", values)
    np.savez_compressed(tmp_path / "a.npz", x=values)
    source = reader("npy", tmp_path / "a.npy", shape=shape)
    seek_points = source.survey(30).seek_points
    assert len(seek_points) > 2
    for mark in seek_points:
        assert np.array_equal(stacked(source.blocks(mark)), expected[mark.row :])
    assert np.array_equal(tensorfmt.read_tensor(tmp_path / "a.npz", shape=shape), expected)


def test_large_arrays_come_in_blocks_that_stay_in_step(tmp_path):
    x, y = np.arange(2_000_000, dtype="f4").reshape(-1, 100), np.arange(20_000)
    np.savez(tmp_path / "a.npz", x=x, y=y)
    blocks = list(reader("npy", tmp_path / "a.npz").blocks())
    assert len(blocks) > 2
    assert np.array_equal(stacked(blocks, "x"), x)
    assert np.array_equal(stacked(blocks, "y"), y)


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_reads_columns_as_arrays(compress, tmp_path):
    batch = random_batch([TypeParts("float32", (2, 3)), TypeParts("bool"), TypeParts("int64")], 30)
    url = write("npy", tmp_path / "a.npz", batch, step=7, counted=False, compress=compress)
    with np.load(url) as arrays:
        assert list(arrays) == batch.schema.names
        assert all(np.array_equal(arrays[name], columns.to_numpy(batch[name])) for name in arrays)
    assert read("npy", url).equals(pa.table(batch))


def test_arrays_of_unequal_length_must_be_chosen_or_read_whole(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=X, y=np.arange(10), test=X[:4], scale=2.5)
    with pytest.raises(DataError, match="'x' has 10 but 'test' has 4"):
        read("npy", path)
    with pytest.raises(UsageError, match="Perhaps you meant 'test'"):
        read("npy", path, arrays=["tests"])
    assert read("npy", path, arrays=["y", "x"]).column_names == ["y", "x"]
    tensorfmt.convert(path, tmp_path / "b.npz", read={"per_file": True})
    with np.load(tmp_path / "b.npz") as arrays:
        assert [a.shape for a in arrays.values()] == [(10, 2, 3), (10,), (4, 2, 3), ()]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy_bytes(np.array([{}], object)), "never loaded"),
        (npy_bytes(np.array(["text"])), "<U4"),
        (npy_bytes(np.zeros(2, "i4,f4")), "V8"),
        (npy_bytes(X)[:-4], "expected 60 values"),
        (npy_bytes(X) * 2, "expected 60 values"),
        (npy_bytes(X).replace(b"(10, 2, 3), }    ", b"(99999999999,), }"), "expected 9999"),
        (npy_bytes(X).replace(b"(10, 2, 3)", b"(-10,-2,3)"), "its shape"),
        (npy_bytes(np.array([2], "u1").view(bool)), "neither 0 nor 1"),
        (b"", "header"),
    ],
    ids=range(9),
)
def test_bad_arrays_are_refused(data, message, tmp_path):
    (tmp_path / "a.npy").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", data)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(DataError, match=message):
            read("npy", tmp_path / name)


def test_a_changed_value_in_an_archive_is_noticed(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros(9000), y=np.ones(9000))
    data = (tmp_path / "a.npz").read_bytes()
    for at in (50_000, 120_000):
        (tmp_path / "a.npz").write_bytes(data[:at] + b"\x55" + data[at + 1 :])
        with pytest.raises(DataError, match="CRC"):
            read("npy", tmp_path / "a.npz")


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_or_flipped_archive_gives_the_rows_or_an_error(compress, tmp_path):
    path, batch = tmp_path / "a.npz", random_batch([TypeParts("int8", (2,)), TypeParts("int16")], 3)
    write("npy", path, batch, compress=compress)
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            path.write_bytes(damaged)
            try:
                table = read("npy", path)
            except tensorfmt.Error:
                continue
            assert table.equals(pa.table(batch))
