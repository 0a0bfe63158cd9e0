"""A per-sample encoder that shares nothing with the product, and rows to feed it."""

import struct
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.slots import SlotSpec, write_slots
from tensorfmt.recordio import read_chunks

DIM = 5
SAMPLE_TYPES = {
    "dense": pa.list_(pa.float32(), DIM),
    "sparse": pa.list_(pa.int64()),
    "sparse-value": columns.sparse_type(pa.uint16(), pa.float64()),
    "index": pa.int8(),
    "string": pa.binary(),
}


def words(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def floats(numbers):
    return struct.pack(f"<{len(numbers)}f", *numbers)


def table(lists):
    return words(len(lists), *np.cumsum([0, *map(len, lists)])[:-1])


def joined(lists):
    return [item for items in lists for item in items]


def encode_samples(kind, samples):
    if kind == "dense":
        return words(len(samples)) + floats(joined(samples))
    if kind == "index":
        return words(len(samples), *samples)
    if kind == "string":
        return words(len(samples)) + b"".join(words(len(text)) + text for text in samples)
    entries = joined(samples)
    if kind == "sparse":
        return table(samples) + words(len(entries), *entries)
    ids, values = ([entry[part] for entry in entries] for part in ("id", "value"))
    return table(samples) + words(len(ids), *ids, len(ids)) + floats(values)


def encode(kinds, depths, slots):
    """``slots`` holds each slot's rows."""
    data, outer, inner = words(len(slots[0])), b"", b""
    for kind, depth, rows in zip(kinds, depths, slots, strict=True):
        if depth == 2:
            inner += table(joined(rows))
        sequences = [[[row], row, depth == 2 and joined(row)][depth] for row in rows]
        outer += table(sequences)
        data += encode_samples(kind, joined(sequences))
    return data + (outer + inner if any(depths) else b"")


def random_row(random, kind, depth, most):
    if depth == 2:
        row = [random_row(random, kind, 1, most) for _ in range(random.randint(1, 3))]
        return row if row[-1] else row[-1:]
    if depth == 1:
        return [random_row(random, kind, 0, most) for _ in range(random.randint(0, most))]
    ids = [random.randrange(DIM) for _ in range(random.randint(0, most))]
    return {
        "dense": [random.randint(-99, 99) / 8 for _ in range(DIM)],
        "sparse": ids,
        "sparse-value": [{"id": id_, "value": id_ / 4} for id_ in ids],
        "index": random.randrange(DIM),
        "string": bytes(ids),
    }[kind]


def column_of(kind, depth, rows):
    if depth:
        offsets = np.cumsum([0, *map(len, rows)])
        return columns.nest(offsets, column_of(kind, depth - 1, joined(rows)))
    if kind == "dense":
        return columns.from_numpy(np.array(rows, np.float32).reshape(-1, DIM))
    return pa.array(rows, SAMPLE_TYPES[kind])


def random_table(random, count):
    """Kinds, depths, each slot's rows, the same as Arrow, and the specs."""
    kinds = random.choices(list(SAMPLE_TYPES), k=random.randint(1, 4))
    deepest, most = random.randint(0, 2), random.choice([0, 1, 3])
    depths = sorted((random.randint(0, deepest) for _ in kinds), reverse=True)
    pairs = list(zip(kinds, depths, strict=True))
    slots = [[random_row(random, *pair, most) for _ in range(count)] for pair in pairs]
    rows = columns.batch_of(
        {f"f{i}": column_of(*pair, slots[i]) for i, pair in enumerate(pairs)},
    )
    return kinds, depths, slots, rows, [SlotSpec(f"f{i}", k, DIM) for i, k in enumerate(kinds)]


def write(path, batches, specs, size, **options):
    with storage.create(str(path)) as sink:
        return write_slots(sink, batches[0].schema, batches, specs, size, **options)


def chunks_of(path):
    with path.open("rb") as stream:
        return list(read_chunks(stream, str(path), path.stat().st_size))


def records_of(path):
    return joined(chunk.records.to_list() for chunk in chunks_of(path))


def reader_of(path, format_, threads=1, **options):
    found = registry.load(format_)
    return found.reader(storage.open_input(path), found.read_options.parse(options), threads)


def write_as(path, format_, schema, batches, **options):
    found = registry.load(format_)
    with ExitStack() as files:
        target = Target(str(path), files, True)
        found.writer(target, Rows(schema, batches), found.write_options.parse(options))
