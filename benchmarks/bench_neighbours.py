"""TFRecord, SageMaker and MXNet records, each on one thread and without waiting for a disk.

The peers write from Python lists that are made outside the timing. The PyPI package `tfrecord`
verifies no checksum when it reads; tensorfmt verifies both. A "read" has its types stated, and a
"scan and read" passes over the file twice.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.bench_token_text import read
from benchmarks.harness import Result, compare
from tensorfmt import columns, storage
from tensorfmt.columns.nesting import Nesting
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.framed import scans
from tests.formats.features.messages import Record

RANDOM = np.random.default_rng(0)
MAGIC = 0xCED7230A
FRAME, HEADER = struct.Struct("<II"), struct.Struct("<IfQQ")


class PlainTarget(Target):
    """Writes files as the peers do, with no sync and no rename."""

    def beside(self, url: str) -> storage.Sink:
        return storage.Sink(url, self._files.enter_context(open(url, "wb")))


def write(format_: str, path: Path, rows: pa.RecordBatch) -> None:
    found = registry.load(format_)
    assert found.writer
    with ExitStack() as stack:
        target = PlainTarget(os.fspath(path), stack, True)
        found.writer(target, Rows(rows.schema, [rows]), found.write_options())


def floats(*shape: int) -> pa.Array:
    return columns.from_numpy(RANDOM.standard_normal(shape, np.float32))


def integers(below: int, *shape: int) -> pa.Array:
    return columns.from_numpy(RANDOM.integers(0, below, shape))


def blobs(rows: int, size: int) -> pa.Array:
    return pa.array([RANDOM.bytes(n) for n in RANDOM.integers(size // 2, size * 3 // 2, rows)])


def examples() -> Iterator[tuple[str, dict[str, pa.Array], float | None]]:
    yield "16 floats", {"x": floats(20_000, 16), "y": integers(10, 20_000)}, 5
    yield "784 floats", {"x": floats(4000, 784), "y": integers(10, 4000)}, 5
    yield "784 pixels", {"x": integers(256, 4000, 784), "y": integers(10, 4000)}, 5
    clicks = {f"n{i}": floats(2000) for i in range(13)} | {
        f"c{i}": blobs(2000, 8) for i in range(26)
    }
    yield "39 features", clicks, 5
    offsets = np.append(0, RANDOM.integers(1, 100, 10_000).cumsum())
    yield "ragged ids", {"ids": columns.nest(offsets, integers(10**6, offsets[-1]))}, 5
    yield "20 kB images", {"jpeg": blobs(1500, 20_000), "y": integers(10, 1500)}, None


def write_examples(path: Path, rows: list[dict[str, tuple[Any, str]]]) -> None:
    from tfrecord.writer import TFRecordWriter

    writer = TFRecordWriter(os.fspath(path))
    for row in rows:
        writer.write(row)
    writer.close()


def read_examples(path: Path) -> int:
    from tfrecord.reader import tfrecord_loader

    return sum(1 for _ in tfrecord_loader(os.fspath(path), None))


def tfrecord(folder: Path) -> Iterator[Result]:
    path, peer = folder / "a.tfrecord", "PyPI tfrecord"
    for shape, arrays, target in examples():
        batch, names = (
            columns.batch_of(arrays),
            {"float": "float", "int64": "int", "binary": "byte"},
        )
        kinds = {name: names[str(Nesting(array).items.type)] for name, array in arrays.items()}
        rows = [{name: (row[name], kinds[name]) for name in row} for row in batch.to_pylist()]
        ours, theirs = partial(write, "tfrecord", path, batch), partial(write_examples, path, rows)
        clear = partial(path.unlink, missing_ok=True)
        yield compare(f"TFRecord write, {shape}", ours, {peer: theirs}, target, clear)
        source = registry.load("tfrecord")
        features = source.reader(storage.open_input(path), source.read_options()).details()[
            "features"
        ]
        peers = {peer: partial(read_examples, path)}
        ours = partial(read, "tfrecord", path, features=features)
        yield compare(f"TFRecord read, {shape}", ours, peers, target)
        ours = partial(read, "tfrecord", path)
        yield compare(f"TFRecord scan and read, {shape}", ours, peers, None, scans.cache_clear)


def write_frames(path: Path, records: Iterable[bytes]) -> list[int]:
    starts = []
    with path.open("wb") as out:
        for record in records:
            starts.append(out.tell())
            out.write(FRAME.pack(MAGIC, len(record)) + record + bytes(-len(record) % 4))
    return starts


def read_frames(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while head := file.read(FRAME.size):
            size = FRAME.unpack(head)[1]
            yield file.read(size + -size % 4)[:size]


def dense_records(x: list[list[float]], y: list[float]) -> Iterator[bytes]:
    record = Record()
    for values, label in zip(x, y, strict=True):
        record.Clear()
        record.features["values"].float32_tensor.values.extend(values)
        record.label["values"].float32_tensor.values.append(label)
        yield record.SerializeToString()


def read_dense(path: Path) -> None:
    for record in map(Record.FromString, read_frames(path)):
        np.array(record.features["values"].float32_tensor.values, np.float32)
        record.label["values"].float32_tensor.values[0]


def sagemaker(folder: Path) -> Iterator[Result]:
    path, peer = folder / "a.pbr", "a protobuf loop"
    for rows, width in ((30_000, 16), (10_000, 128), (4000, 784)):
        batch = columns.batch_of({"features": floats(rows, width), "label": floats(rows)})
        lists = batch.to_pydict().values()
        ours, clear = (
            partial(write, "sagemaker", path, batch),
            partial(path.unlink, missing_ok=True),
        )
        peers = {peer: lambda lists=lists: write_frames(path, dense_records(*lists))}
        yield compare(f"SageMaker write, {width} floats", ours, peers, 5, clear)
        ours, work = partial(read, "sagemaker", path), f"SageMaker scan and read, {width} floats"
        yield compare(work, ours, {peer: partial(read_dense, path)}, None, scans.cache_clear)


def write_images(path: Path, labels: list[float], payloads: list[bytes]) -> None:
    """It never looks for the magic number in a payload, as a real writer must."""
    rows = enumerate(zip(labels, payloads, strict=True))
    starts = write_frames(path, (HEADER.pack(0, y, n, 0) + payload for n, (y, payload) in rows))
    path.with_suffix(".idx").write_text("".join(f"{n}\t{at}\n" for n, at in enumerate(starts)))


def read_images(path: Path) -> None:
    for record in read_frames(path):
        HEADER.unpack_from(record), record[HEADER.size :]


def mxnet(folder: Path) -> Iterator[Result]:
    path, peer = folder / "a.rec", "a struct loop"
    for rows, size in ((100_000, 100), (5000, 6000)):
        batch = columns.batch_of({"label": floats(rows), "payload": blobs(rows, size)})
        peers = {peer: partial(write_images, path, *batch.to_pydict().values())}
        ours, clear = partial(write, "mxnet", path, batch), partial(path.unlink, missing_ok=True)
        yield compare(f"MXNet write, {size} bytes", ours, peers, None, clear)
        write("mxnet", path, batch)
        peers = {peer: partial(read_images, path)}
        ours = partial(read, "mxnet", path, labels=0, layout="plain")
        yield compare(f"MXNet read and index check, {size} bytes", ours, peers)


def run(folder: Path) -> Iterator[Result]:
    for family in (tfrecord, sagemaker, mxnet):
        yield from family(folder)
