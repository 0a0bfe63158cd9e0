"""A matrix that ``scipy.sparse.save_npz`` saved, as the ids and values of each of its rows.

All forms have the arrays format, shape and data. Beside those:

csr   indices, each value's column; indptr, where each row starts among them
csc   the same, with rows and columns exchanged
coo   row and col; or both in coords
"""

import io
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.tensors.packed import Packed, PackedReader
from tensorfmt.formats.tensors.reading import TensorOptions
from tensorfmt.limits import MAX_RECORD_BYTES


class SparseRows(NamedTuple):
    ids: Packed  # each with the rows' offsets as its `lod`
    values: Packed
    width: int


def is_sparse_matrix(names: Collection[str]) -> bool:
    places = ("indices", "row", "coords", "offsets")
    return {"format", "shape", "data"} <= set(names) and any(name in names for name in places)


def sparse_rows(
    form: str, names: Collection[str], packed: Callable[[str], Packed], url: str
) -> SparseRows:
    """csr is read as it is needed. The other forms must be put in order, and so held in memory."""

    def require(holds: object) -> None:
        if not holds:
            cause = f"the arrays of this SciPy {form} matrix do not fit together"
            raise DataError(cause, path=url, remedy="Save the matrix again")

    def require_small(size: int) -> None:
        if size > MAX_RECORD_BYTES:
            cause = f"this SciPy {form} matrix would need too much memory to be read"
            raise DataError(cause, path=url, remedy="Save it as csr, in parts of fewer rows")

    def whole(name: str) -> Array:
        require(name in names)
        require_small((found := packed(name)).end - found.start)
        return PackedReader(url, found, TensorOptions.parse({})).array()

    def integers(name: str, rank: int = 1) -> Array:
        require((found := whole(name)).dtype.kind in "iu" and found.ndim == rank)
        return found

    def offsets(count: int) -> Array:
        found = integers("indptr").astype(np.int64)
        require(len(found) == count + 1 and found[0] == 0 and (np.diff(found) >= 0).all())
        require(values.shape == (found[-1],))
        return found

    shape, values = integers("shape").tolist(), packed("data")
    if form not in ("csr", "csc", "coo") or len(shape) != 2:
        cause = f"this is a SciPy sparse matrix of {len(shape)} axes in the form {form!r}"
        raise DataError(cause, path=url, remedy="Give it two axes, and save its .tocsr()")
    require(min(shape) >= 0)
    if form == "csr":
        require("indices" in names)
        ids, lod = packed("indices"), (offsets(shape[0]),)
        require(ids.shape == values.shape and ids.dtype.kind in "iu")
        return SparseRows(ids._replace(lod=lod), values._replace(lod=lod), shape[1])
    require_small(8 * max(shape[0], values.shape[0] if values.shape else 0))
    if form == "csc":
        row = integers("indices")
        column = np.repeat(np.arange(len(counts := np.diff(offsets(shape[1])))), counts)
    else:
        places = integers("coords", 2) if "coords" in names else [*map(integers, ("row", "col"))]
        require(len(places) == 2)
        row, column = places
    require(row.shape == column.shape == values.shape and ((row >= 0) & (row < shape[0])).all())
    order = np.lexsort((column, row))
    lod = (row[order].searchsorted(np.arange(shape[0] + 1)),)
    return SparseRows(_held(column[order], lod), _held(whole("data")[order], lod), shape[1])


def _held(values: Array, lod: tuple[Array]) -> Packed:
    opener = partial(io.BytesIO, values.tobytes())
    return Packed(values.dtype, values.shape, 0, values.nbytes, opener, seeks_fast=False, lod=lod)
