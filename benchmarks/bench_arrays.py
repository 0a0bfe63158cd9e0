"""Samples, Arrow, Parquet, npy and Paddle tensors, beside the libraries that define them."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Result, compare
from tensorfmt import columns, storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import BLOCK_BYTES, Pick, Rows, Target
from tensorfmt.formats.samples import SampleCodec

FILE_BYTES = 64 << 20
WRAPPED = 0.83  # where the peer does the work, we may add a fifth

RNG = np.random.default_rng(0)


def _labelled(**arrays: Any) -> pa.RecordBatch:
    given = {
        k: columns.from_numpy(v) if isinstance(v, np.ndarray) else v for k, v in arrays.items()
    }
    labels = RNG.integers(0, 10, len(next(iter(given.values()))), np.int32)
    return columns.batch_of(given | {"y": columns.from_numpy(labels)})


def _floats(size: int, width: int) -> np.ndarray:
    return RNG.standard_normal((size // (4 * width), width), np.float32)


def _lists(size: int) -> pa.Array:
    offsets = np.append(0, RNG.integers(0, 40, size // 160).cumsum())
    return columns.nest(offsets, columns.from_numpy(RNG.integers(0, 1 << 40, offsets[-1])))


def _drain(items: Any) -> None:
    deque(items, 0)


def _codec() -> Iterator[Result]:
    size, counts = BLOCK_BYTES, _floats(BLOCK_BYTES // 3, 13)
    shapes = {
        "128 float32": _labelled(x=_floats(size, 128)),
        "784 uint8": _labelled(x=RNG.integers(0, 256, (size // 784, 784), np.uint8)),
        "13 float32 + 26 int32": _labelled(x=counts, ids=np.ones((len(counts), 26), np.int32)),
        "3 float32": _labelled(x=_floats(size, 3)),
        "150,528 uint8": _labelled(x=RNG.integers(0, 256, (14, 150_528), np.uint8)),
        "lists of int64": _labelled(x=_lists(size)),
    }
    for name, batch in shapes.items():
        yield from _codec_of(name, batch)


def _codec_of(name: str, batch: pa.RecordBatch) -> Iterator[Result]:
    def often(step: Callable[[], object]) -> Callable[[], None]:
        return lambda: _drain(step() for _ in range(100))

    codec = SampleCodec(batch.schema)
    records, order = codec.encode(batch), RNG.permutation(len(batch))
    spare = np.empty_like(records.data)
    peer = {"a copy of the bytes": often(lambda: np.copyto(spare, records.data))}
    yield compare(f"encode samples, {name}", often(lambda: codec.encode(batch)), peer)
    yield compare(f"decode samples, {name}", often(lambda: codec.decode(records)), peer)
    yield compare(f"gather samples, {name}", often(lambda: codec.decode(records, rows=order)), peer)


def _write(name: str, path: Path, batch: pa.RecordBatch) -> None:
    format_, step = registry.load(name), len(batch) * BLOCK_BYTES // batch.nbytes
    batches = (batch.slice(first, step) for first in range(0, len(batch), step))
    with ExitStack() as stack:
        rows = Rows(batch.schema, batches, len(batch))
        format_.writer(Target(str(path), stack, True), rows, format_.write_options())


def _read(name: str, path: Path, picks: list[Pick] | None = None, **options: Any) -> None:
    format_ = registry.load(name)
    reader = format_.reader(storage.open_input(path), format_.read_options(**options))
    _drain(reader.pick(picks) if picks else reader.blocks())


def _synced(path: Path, write: Callable[[BinaryIO], object]) -> None:
    with path.open("wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())


def _write_ipc(file: BinaryIO, batch: pa.RecordBatch) -> None:
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def _read_ipc(path: Path) -> None:
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        _drain(map(reader.get_batch, range(reader.num_record_batches)))


def _read_parquet(path: Path) -> None:
    file = pq.ParquetFile(path, page_checksum_verification=True)
    _drain(file.iter_batches(use_threads=False))


def _both_ways(
    folder: Path,
    name: str,
    shape: str,
    batch: pa.RecordBatch,
    peer: str,
    write: Callable[[BinaryIO], object],
    read: Callable[[Path], object],
    target: float | None = WRAPPED,
) -> Iterator[Result]:
    ours, theirs = (folder / (who + registry.FORMATS[name].suffixes[0]) for who in "ab")

    def clear() -> None:
        theirs.unlink(missing_ok=True)
        ours.unlink(missing_ok=True)

    peers = {f"{peer}, synced": lambda: _synced(theirs, write)}
    yield compare(f"write {name}, {shape}", lambda: _write(name, ours, batch), peers, target, clear)
    _write(name, ours, batch)
    peers = {peer: lambda: read(ours)}
    yield compare(f"read {name}, {shape}", lambda: _read(name, ours), peers, target)
    clear()


def _files(folder: Path, shape: str, batch: pa.RecordBatch) -> Iterator[Result]:
    def parquet(file: BinaryIO) -> None:
        pq.write_table(pa.table(batch), file, write_page_checksum=True)

    def ipc(file: BinaryIO) -> None:
        _write_ipc(file, batch)

    yield from _both_ways(folder, "arrow", shape, batch, "pyarrow", ipc, _read_ipc)
    yield from _both_ways(folder, "parquet", shape, batch, "pyarrow", parquet, _read_parquet)


def _tensors(folder: Path, x: np.ndarray) -> Iterator[Result]:
    batch, shape = columns.batch_of({"x": columns.from_numpy(x)}), "128 float32"
    yield from _both_ways(folder, "npy", shape, batch, "NumPy", lambda f: np.save(f, x), np.load)
    for name, target in (("paddle-tensor", WRAPPED), ("recordio", None)):
        plain = "plain bytes", x.tofile, np.fromfile
        yield from _both_ways(folder, name, shape, batch, *plain, target)


def _sources(folder: Path, x: np.ndarray) -> Iterator[Result]:
    """A build's view: 128 floats and a label from files that other programs wrote."""
    x = x.round(6)
    tensors = _labelled(x=x)
    table = pa.table({str(i): x[:, i].copy() for i in range(128)} | {"y": tensors["y"]})
    pyarrow.csv.write_csv(table, folder / "a.csv")
    pq.write_table(table, folder / "wide.parquet")  # short enough to be all dictionary pages
    pq.write_table(table, folder / "plain.parquet", use_dictionary=False)
    pq.write_table(pa.table(tensors), folder / "tensor.parquet")
    np.save(folder / "c.npy", x)
    np.save(folder / "fortran.npy", np.asfortranarray(x))
    label = Pick("y", ("y",), "int32")
    wide, whole = [Pick("x", (range(128),), "float32"), label], [Pick("x", (0,), "float32")]
    peers = {"tensorfmt on CSV": lambda: _read("csv", folder / "a.csv", wide, header=True)}
    for work, name, file, picks in (
        ("Parquet source, 129 dictionary columns", "parquet", "wide.parquet", wide),
        ("Parquet source, 129 plain columns", "parquet", "plain.parquet", wide),
        ("Parquet source, a tensor column", "parquet", "tensor.parquet", [*whole, label]),
        ("npy source", "npy", "c.npy", whole),
        ("npy source, Fortran order", "npy", "fortran.npy", whole),
    ):
        yield compare(work, partial(_read, name, folder / file, picks), peers, 1)


def run(folder: Path) -> Iterator[Result]:
    x = _floats(FILE_BYTES, 128)
    yield from _codec()
    yield from _files(folder, "128 float32", _labelled(x=x))
    yield from _files(folder, "lists of int64", _labelled(x=_lists(FILE_BYTES)))
    yield from _tensors(folder, x)
    yield from _sources(folder, x)
