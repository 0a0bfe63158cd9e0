"""Aligned matrices, JSON Lines and compressed text, beside NumPy and polars on the same cores."""

import bz2
import io
import lzma
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import Result, compare
from tensorfmt import columns, parallel, storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows, Target
from tensorfmt.formats.jsonl import reading as jsonl

VALUES = 2_000_000
WIDTH = 100
ROWS = 200_000
# polars unpacks gzip and zstd itself. For the others its users call the standard library.
UNPACKERS = {".gz": None, ".zst": None, ".bz2": bz2.decompress, ".xz": lzma.decompress}


def _read(path: Path, format_: str, **options: object) -> list[pa.RecordBatch]:
    jsonl.forget_outlines()  # so that every run pays for both passes
    kind = registry.load(format_)
    settings = kind.read_options.parse(options)
    return list(kind.reader(storage.open_input(path), settings, parallel.cores()).batches())


def _matrices(folder: Path) -> Iterator[Result]:
    values = np.random.default_rng(0).standard_normal((VALUES // WIDTH, WIDTH))
    spaced, commas = folder / "matrix.txt", folder / "matrix.csv"
    as_matrix = {"header": False, "dtype": "float64"}

    def ours() -> list[pa.RecordBatch]:
        return _read(spaced, "csv", delimiter="whitespace", comment="#", **as_matrix)

    for work, width, style in (
        ("np.savetxt", "", ".18e"),
        ("MATLAB", 15, ".7e"),
        ("short", 8, ".4f"),
    ):
        np.savetxt(spaced, values, f"%{width}{style}", header="a comment")
        np.savetxt(commas, values, f"%{style}", ",")
        found = np.vstack([columns.to_numpy(batch[0]) for batch in ours()])
        assert np.array_equal(found, np.loadtxt(spaced))
        work = f"read a whitespace matrix, {work}"
        yield compare(work, ours, {"np.loadtxt": lambda: np.loadtxt(spaced)}, 5)
        with_commas = {"the same with commas": lambda: _read(commas, "csv", **as_matrix)}
        yield compare(work, ours, with_commas, round(1 / 1.3, 2))


def _tables() -> Iterator[tuple[str, pa.Table]]:
    rng = np.random.default_rng(0)
    words = pa.array([f"{n:08x}" for n in rng.integers(0, 2**32, 1000)])
    user = [rng.integers(18, 90, ROWS), words.take(rng.integers(0, 1000, ROWS))]
    events = {"id": rng.integers(0, 2**63, ROWS), "score": rng.random(ROWS).round(6)}
    events |= {"user": pa.StructArray.from_arrays(user, ["age", "city"])}
    events |= {f"n{i}": rng.zipf(1.6, ROWS) % 10_000 for i in range(4)}
    events |= {f"s{i}": words.take(rng.integers(0, 1000, ROWS)) for i in range(4)}
    yield "events with nested keys", pa.table(events)
    rows = VALUES // 128
    floats = pa.array(rng.standard_normal(rows * 128).round(6))
    vectors = columns.nest(np.arange(rows + 1) * 128, floats)
    yield "lists of 128 floats", pa.table({"label": rng.integers(0, 9, rows), "x": vectors})
    phrases = [f'Café "{n}" is{" very" * (n % 40)} good.\n' * 4 for n in range(1000)]
    texts = pa.array(phrases).take(rng.integers(0, 1000, ROWS // 4))
    yield "text with escapes", pa.table({"label": np.arange(len(texts)) % 5, "text": texts})


def _write_jsonl(work: str, path: Path, table: pa.Table) -> Result:
    frame, kind = pl.from_arrow(table), registry.load("jsonl")

    def ours() -> None:
        with ExitStack() as files:
            rows = Rows(table.schema, table.to_batches())
            kind.writer(Target(str(path), files, True), rows, kind.write_options())

    def theirs() -> None:  # ours are on the disk when they appear
        with open(path.with_suffix(".peer"), "wb") as file:
            frame.write_ndjson(file)
            os.fsync(file.fileno())

    return compare(f"write jsonl, {work}", ours, {"polars": theirs}, 1)


def _compressed(path: Path, suffix: str) -> Path:
    packed = Path(f"{path}{suffix}")
    data = path.read_bytes()
    if UNPACKERS[suffix]:  # these are slow to pack, and slow enough to unpack
        data = data[: data.index(b"\n", len(data) // 5) + 1]
    with ExitStack() as files:
        Target(str(packed), files, True).sink.write(data)
    return packed


def _read_compressed(path: Path, format_: str, theirs, **options: object) -> Iterator[Result]:
    for suffix, unpack in UNPACKERS.items():
        packed = _compressed(path, suffix)

        def peer(packed=packed, unpack=unpack) -> pl.DataFrame:
            return theirs(io.BytesIO(unpack(packed.read_bytes())) if unpack else packed)

        def ours(packed=packed) -> list[pa.RecordBatch]:
            return _read(packed, format_, **options)

        yield compare(f"read {format_}{suffix}", ours, {"polars": peer}, None if unpack else 1)


def run(folder: Path) -> Iterator[Result]:
    yield from _matrices(folder)
    types = pl.Schema({f"x{i}": pl.Float64 for i in range(WIDTH)})
    yield from _read_compressed(
        folder / "matrix.csv",
        "csv",
        lambda source: pl.read_csv(source, has_header=False, schema=types),
        header=False,
        dtype="float64",
    )
    path = folder / "table.jsonl"
    for index, (work, table) in enumerate(_tables()):
        yield _write_jsonl(work, path, table)
        assert pa.Table.from_batches(_read(path, "jsonl")).to_pydict() == table.to_pydict()
        # By default polars guesses the types from 100 rows, where ours follow from all.
        peers = {"polars": lambda: pl.read_ndjson(path)}
        yield compare(f"read jsonl, {work}", lambda: _read(path, "jsonl"), peers, 1)
        if index == 0:
            yield from _read_compressed(path, "jsonl", pl.read_ndjson)
