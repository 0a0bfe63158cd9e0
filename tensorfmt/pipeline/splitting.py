"""Which split a row goes to. This rule can never change: test rows would leak into training."""

import itertools
import os
from fractions import Fraction

import numpy as np
import pyarrow as pa
import xxhash

from tensorfmt.columns import Array
from tensorfmt.kernels.hashing import hash_keys, hash_pairs
from tensorfmt.pipeline.rows import Stretch
from tensorfmt.spec.split import Split


def assign(split: Split, rows: Stretch, keys: pa.Array | None) -> Array:
    """Each row's position in ``split.names``.

    The hash is xxh3_64 with the split's seed, of the ``by`` cell's text or else of 16 bytes: the
    unseeded xxh3_64 of the file's name and the row's number from 0, each a little-endian u64.
    """
    assert split.ratios
    if keys is not None:
        hashes = hash_keys(keys, split.seed)
    else:
        files = rows.by_file(lambda entry: xxhash.xxh3_64_intdigest(os.fsencode(entry.name)))
        hashes = hash_pairs(files, rows.row_numbers(), split.seed)
    *totals, whole = itertools.accumulate(Fraction(str(split.ratios[name])) for name in split.names)
    edges = np.array([int(total / whole * 2**64) for total in totals], np.uint64)
    return np.searchsorted(edges, hashes, side="right")
