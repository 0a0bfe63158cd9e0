"""The arrays are those that ``scipy.sparse.save_npz`` stores."""

import numpy as np
import pytest

import tensorfmt
from tests.formats.files import read

MATRIX = [[0, 1.5, 2.5, 0], [0, 0, 0, 0], [3.5, 0, 4.5, 0]]
CSR = {"data": [1.5, 2.5, 3.5, 4.5], "indices": [1, 2, 0, 2], "indptr": [0, 2, 2, 4]}
CSC = {"data": [3.5, 1.5, 2.5, 4.5], "indices": [2, 0, 0, 2], "indptr": [0, 1, 2, 4, 4]}
COO = {"data": [4.5, 1.5, 3.5, 2.5], "row": [2, 0, 2, 0], "col": [2, 1, 0, 2]}
COORDS = {"data": COO["data"], "coords": [COO["row"], COO["col"]]}


def saved(folder, form, arrays):
    np.savez_compressed(folder / "m.npz", **{"format": form, "shape": (3, 4)} | arrays)
    return folder / "m.npz"


@pytest.mark.parametrize(
    ("form", "arrays"),
    [(b"csr", CSR), ("csr", CSR), (b"csc", CSC), (b"coo", COO), (b"coo", COORDS)],
)
def test_a_matrix_is_read_as_sparse_rows(form, arrays, tmp_path):
    path = saved(tmp_path, form, arrays)
    rows = read("npy", path)["features"].to_pylist()
    assert rows == [[{"id": i, "value": v} for i, v in enumerate(row) if v] for row in MATRIX]
    tensorfmt.convert(path, tmp_path / "m.pbr")
    tensorfmt.convert(tmp_path / "m.pbr", tmp_path / "m.npy")
    assert np.load(tmp_path / "m.npy").tolist() == MATRIX


@pytest.mark.parametrize(
    ("form", "arrays"),
    [
        (b"csr", CSR | {"indptr": [0, 3, 2, 4]}),
        (b"csr", CSR | {"indptr": [0, 2, 2, 3]}),
        (b"csr", CSR | {"indices": [1, 2, 0, 4]}),
        (b"csr", CSR | {"shape": (2, 4)}),
        (b"csc", CSC | {"indices": [3, 0, 0, 2]}),
        (b"coo", COO | {"col": [2, 1, 0]}),
        (b"coo", COO | {"shape": (2**60, 4)}),
        (b"dia", {"data": [[1]], "offsets": [0]}),
    ],
)
def test_what_is_no_such_matrix_is_refused(form, arrays, tmp_path):
    with pytest.raises(tensorfmt.DataError, match="matrix"):
        read("npy", saved(tmp_path, form, arrays))
