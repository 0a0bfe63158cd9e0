"""Seeded columns of every type that passes between stages."""

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.formats.schema import TEXT_TYPES, TypeParts

FORMS = [
    *(TypeParts(name) for name in columns.DTYPE_NAMES),
    *(TypeParts(name, shape) for name in TEXT_TYPES for shape in [(), (3,)]),
    TypeParts("float32", (2, 3)),
    TypeParts("bool", (5,)),
    TypeParts("bfloat16", (9,)),
    TypeParts("uint8", (3,)),
    TypeParts("int64", lists=1),
    TypeParts("bool", lists=1),
    TypeParts("int16", (2,), lists=3),
    TypeParts("string", lists=2),
    TypeParts("string", (2,), lists=1),
    TypeParts("uint8", (-1, -1, 3)),
    TypeParts("float64", (2, -1), lists=1),
    TypeParts("float32", sparse_ids="int32"),
    TypeParts("float16", sparse_ids="uint64", lists=2),
]


def random_column(form, rows, rng):
    if form.lists or form.sparse_ids:
        offsets = np.cumsum([0, *rng.integers(0, 4, rows)])
        if form.lists:
            items = random_column(form._replace(lists=form.lists - 1), offsets[-1], rng)
        else:
            parts = [
                random_column(TypeParts(n), offsets[-1], rng) for n in (form.sparse_ids, form.dtype)
            ]
            items = pa.StructArray.from_arrays(parts, ["id", "value"])
        return columns.nest(offsets, items)
    if form.dtype in TEXT_TYPES:
        count = rows * (form.shape[0] if form.shape else 1)
        words = ["é" * length + "x" for length in rng.integers(0, 12, count)]
        cells = pa.array(words, TEXT_TYPES[form.dtype])
        return pa.FixedSizeListArray.from_arrays(cells, *form.shape) if form.shape else cells
    if axes := form.shape.count(-1):
        sizes = rng.integers(0, 4, (rows, axes), np.uint32)
        offsets = np.cumsum([0, *sizes.prod(1, int) * abs(np.prod(form.shape))])
        parts = [
            pa.FixedSizeListArray.from_arrays(pa.array(sizes.ravel()), axes),
            columns.nest(offsets, random_column(TypeParts(form.dtype), offsets[-1], rng)),
        ]
        return form.type().wrap_array(pa.StructArray.from_arrays(parts, ["sizes", "data"]))
    values = rng.integers(0, 2 if form.dtype == "bool" else 100, (rows, *form.shape))
    return columns.from_numpy(values.astype(columns.dtype_named(form.dtype)))


def random_batch(forms, rows, seed=0, nullable=False):
    rng = np.random.default_rng(seed)
    arrays = [random_column(form, rows, rng) for form in forms]
    if nullable:
        arrays = [a.take(pa.array(np.arange(rows), mask=rng.random(rows) < 0.3)) for a in arrays]
    fields = [pa.field(f"c{i}", array.type, nullable) for i, array in enumerate(arrays)]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
