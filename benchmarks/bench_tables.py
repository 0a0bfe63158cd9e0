"""CSV tables, read and written, beside polars and pyarrow on the same cores."""

import gzip
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Result, compare
from tensorfmt import columns, parallel, storage
from tensorfmt.formats.base import Pick, Rows, Target
from tensorfmt.formats.csv.options import CsvOptions, CsvWriteOptions
from tensorfmt.formats.csv.reading import FORMAT, CsvReader

VALUES = 3_000_000
WIDE = 150_528


def _tables() -> Iterator[tuple[str, pa.RecordBatch]]:
    rng = np.random.default_rng(0)

    def tensor(values: np.ndarray, width: int) -> pa.RecordBatch:
        rows = values[: len(values) // width * width].reshape(-1, width)
        return columns.batch_of({"x": columns.from_numpy(rows)})

    floats = rng.standard_normal(VALUES)
    pixels = rng.integers(0, 256, 3 * VALUES, "u1") * (rng.random(3 * VALUES) < 0.2)
    yield "rows of 128 float32", tensor(floats.round(6).astype("f4"), 128)
    yield "rows of 3 float64 of 17 digits", tensor(floats, 3)
    yield "rows of 784 uint8", tensor(pixels, 784)
    words = pa.array([f"{n:08x}" for n in rng.integers(0, 2**32, 1000)])
    phrases = pa.array([f'Well, "{n}" is{" very" * (n % 12)} good' for n in range(1000)])
    rows = VALUES // 20
    counts = {f"n{i}": pa.array(rng.zipf(1.6, rows) % 10_000) for i in range(13)}
    ids = {f"s{i}": words.take(rng.integers(0, 1000, rows)) for i in range(26)}
    yield "rows of 13 int64 and 26 ids", columns.batch_of(counts | ids)
    texts = {f"s{i}": phrases.take(rng.integers(0, 1000, rows)) for i in range(4)}
    yield "quoted text", columns.batch_of({"n": counts["n0"], **texts})
    # Last, since the peers' many columns leave the allocator slow for whoever comes next.
    yield f"rows of {WIDE:,} uint8", tensor(pixels[: 4 * WIDE], WIDE)


def _flattened(batch: pa.RecordBatch) -> pa.Table:
    """The peers have a column for each value."""
    if batch.num_columns > 1:
        return pa.table(batch)
    values = np.ascontiguousarray(columns.to_numpy(batch[0]).T)
    return pa.table({f"x{i}": columns.from_numpy(column) for i, column in enumerate(values)})


def _picks(table: pa.Table) -> list[Pick]:
    """The numbers come first, then any text."""
    numbers = sum(type_ != pa.string() for type_ in table.schema.types)
    picks = [Pick("x", (range(numbers),), table[0].to_numpy().dtype.name)]
    if numbers < table.num_columns:
        picks.append(Pick("s", (range(numbers, table.num_columns),), "string", ""))
    return picks


def _read(work: str, path: Path, table: pa.Table, types: pl.Schema, repeat: int = 1) -> Result:
    options, picks = CsvOptions(header=False), _picks(table)
    naming = pa.csv.ReadOptions(column_names=table.column_names)
    typing = pa.csv.ConvertOptions(column_types=table.schema)

    def ours() -> None:
        reader = CsvReader(storage.open_input(path), options, parallel.cores())
        assert sum(len(block.batch) for block in list(reader.pick(picks))) == len(table)

    peers = {
        "polars": lambda: pl.read_csv(path, has_header=False, schema=types),
        "pyarrow": lambda: pa.csv.read_csv(path, naming, convert_options=typing),
    }
    repeated = {name: lambda f=f: [f() for _ in range(repeat)] for name, f in peers.items()}
    return compare(f"read CSV, {work}", lambda: [ours() for _ in range(repeat)], repeated, 1)


def _write(work: str, path: Path, batch: pa.RecordBatch, table: pa.Table) -> Result:
    frame = pl.from_arrow(table)

    def ours() -> None:
        with ExitStack() as files:
            target = Target(str(path), files, True)
            FORMAT.writer(target, Rows(batch.schema, [batch]), CsvWriteOptions(header=False))

    def synced(write) -> None:  # ours are on the disk when they appear
        with open(path.with_suffix(".peer"), "wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())

    headless = pa.csv.WriteOptions(include_header=False)
    peers = {
        "polars": lambda: synced(lambda file: frame.write_csv(file, include_header=False)),
        "pyarrow": lambda: synced(lambda file: pa.csv.write_csv(table, file, headless)),
    }
    return compare(f"write CSV, {work}", ours, peers, 1)


def run(folder: Path) -> Iterator[Result]:
    path = folder / "table.csv"
    for index, (work, batch) in enumerate(_tables()):
        table = _flattened(batch)
        types = pl.from_arrow(table).schema
        yield _write(work, path, batch, table)
        yield _read(work, path, table, types)
        if index == 0:
            packed, tiny = folder / "table.csv.gz", folder / "tiny.csv"
            packed.write_bytes(gzip.compress(path.read_bytes(), 1))
            yield _read(f"{work}, gzip", packed, table, types)
            tiny.write_bytes(b"".join(path.read_bytes().splitlines(True)[:4]))
            yield _read(f"{work}, 200 files of 4 rows", tiny, table[:4], types, 200)
