"""Which split a row goes to. This rule can never change: test rows would leak into training."""

import itertools
from fractions import Fraction

import numpy as np
import pyarrow as pa

from tensorfmt.columns import Array, text_array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import excerpt
from tensorfmt.kernels.hashing import hash_keys, hash_pairs
from tensorfmt.pipeline.samples.source_rows import SourceRows
from tensorfmt.spec.split import Split
from tensorfmt.spec.transforms.tokens import TokenTable


def row_hashes(split: Split, rows: SourceRows, keys: pa.Array | None, whole_files: bool) -> Array:
    """The xxh3_64, with the split's seed, of each row's key.

    Without ``by``, a key is 16 bytes: the unseeded xxh3_64 of the file's name and the row's number
    from 0, each a little-endian u64. ``whole_files`` takes every row for its file's first.
    """
    if keys is not None:
        return hash_keys(keys, split.seed)
    numbers = np.zeros(len(rows), np.int64) if whole_files else rows.row_numbers()
    return hash_pairs(rows.name_hashes(), numbers, split.seed)


def by_ratios(split: Split, hashes: Array) -> Array:
    """Each row's position in ``split.names``."""
    assert split.ratios
    *totals, whole = itertools.accumulate(Fraction(str(split.ratios[name])) for name in split.names)
    edges = np.array([int(total / whole * 2**64) for total in totals], np.uint64)
    return np.searchsorted(edges, hashes, side="right")


def by_column(split: Split, keys: pa.Array, column: str) -> tuple[Array, list[BadRow]]:
    """Each row's position in ``split.names``, and the rows that name none of them."""
    places = TokenTable(text_array(split.names)).find(keys)
    rows = np.flatnonzero(places < 0)
    texts = (
        [text.decode(errors="replace") for text in keys.take(rows).to_pylist()] if len(rows) else []
    )
    remedy = "Add it to [split] names, or leave the row out with [rows] where"
    return places, [
        BadRow(row, column, text, f"{excerpt(text)} is not one of the splits", remedy)
        for row, text in zip(rows.tolist(), texts, strict=True)
    ]
