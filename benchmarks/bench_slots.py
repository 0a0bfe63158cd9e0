"""Slot batches against a plain encoder that takes one sample at a time.

The plain encoder starts from Python lists. "From lists" gives tensorfmt the same ones, and includes
making Arrow arrays of them. "From Arrow" is what a build or a conversion does.
"""

import struct
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import Result, compare
from tensorfmt import columns
from tensorfmt.formats.slots import SlotSpec, encode_rows, header_for

WORD = struct.Struct("<i").pack


def table(lists: Sequence[Any]) -> list[bytes]:
    return [WORD(len(lists)), *map(WORD, accumulate(map(len, lists[:-1]), initial=0))]


def encode_plainly(
    slots: Sequence[list[Any]], specs: Sequence[SlotSpec], size: int, sequences: bool
) -> Iterator[bytes]:
    """From Python lists, which are made outside the timing."""
    for at in range(0, len(slots[0]), size):
        out, tables = [WORD(min(size, len(slots[0]) - at))], []
        for slot, spec in zip(slots, specs, strict=True):
            samples = slot[at : at + size]
            if sequences:
                tables += table(samples)
                samples = [sample for row in samples for sample in row]
            if spec.kind == "sparse":
                out += [*table(samples), WORD(sum(map(len, samples)))]
            else:
                out.append(WORD(len(samples)))
            for sample in samples:
                if spec.kind == "index":
                    out.append(WORD(sample))
                else:
                    out.append(array("f" if spec.kind == "dense" else "i", sample).tobytes())
        yield b"".join(out + tables)


def from_lists(schema: pa.Schema, lists: Sequence[list[Any]]) -> pa.RecordBatch:
    arrays = [pa.array(values, field.type) for values, field in zip(lists, schema, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def encode_lists(
    schema: pa.Schema, lists: Sequence[list[Any]], specs: Sequence[SlotSpec], size: int
) -> Iterator[bytes]:
    for records, _ in encode_rows(schema, [from_lists(schema, lists)], specs, size, ""):
        yield from records.to_list()


def workloads() -> Iterator[tuple[str, dict[str, pa.Array], int]]:
    """Each column is named for its kind of slot."""
    random = np.random.default_rng(0)

    def floats(*shape: int) -> pa.Array:
        return columns.from_numpy(random.random(shape, np.float32))

    def ids(*shape: int, dtype: str = "int32") -> pa.Array:
        return columns.from_numpy(random.integers(0, 256, shape, dtype))

    def lists(rows: int) -> pa.Array:
        offsets = np.append(0, random.integers(0, 40, rows).cumsum())
        return columns.nest(offsets, ids(offsets[-1]))

    yield "128 floats and a label", {"dense": floats(20_000, 128), "index": ids(20_000)}, 512
    yield "784 bytes and a label", {"dense": ids(4000, 784, dtype="u1"), "index": ids(4000)}, 512
    criteo = {"dense": floats(50_000, 13), "sparse": ids(50_000, 26), "index": ids(50_000)}
    yield "13 floats, 26 ids and a label", criteo, 512
    yield "0 to 39 ids and a label", {"sparse": lists(50_000), "index": ids(50_000)}, 512
    yield "sequences of 0 to 39 ids", {"index": lists(50_000)}, 64
    for size in (1, 32):
        yield "3 floats and a label", {"dense": floats(100_000, 3), "index": ids(100_000)}, size


def drain(make: Any) -> None:
    for _ in make():
        pass


def run(folder: Path) -> Iterator[Result]:
    for name, slots, size in workloads():
        rows = columns.batch_of(slots)
        specs = [SlotSpec(kind, kind, None if kind == "dense" else 256) for kind in slots]
        lists = [column.to_pylist() for column in rows.columns]
        sequences = header_for(rows.schema, specs).has_sequences
        ours = partial(encode_rows, rows.schema, [rows], specs, size, "")
        plain = partial(encode_plainly, lists, specs, size, sequences)
        assert [batch for records, _ in ours() for batch in records.to_list()] == list(plain())
        peers = {"struct and array": partial(drain, plain)}
        work = f"encode slots: {name}, {size} a batch"
        yield compare(f"{work}, from Arrow", partial(drain, ours), peers, 20)
        listed = partial(encode_lists, rows.schema, lists, specs, size)
        yield compare(f"{work}, from lists", partial(drain, listed), peers)
