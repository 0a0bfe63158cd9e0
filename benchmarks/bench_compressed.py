"""Compressed tables, beside polars. It reads neither bzip2 nor xz, so Python unpacks those."""

import bz2
import lzma
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.bench_jobs import small_table
from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES
from tensorfmt import storage
from tensorfmt.formats.convert import open_rows
from tensorfmt.parallel import cores

UNPACKERS = {".gz": None, ".zst": None, ".bz2": bz2, ".xz": lzma}
SCHEMA = {str(number): pl.Float32 for number in range(8)}


def race(path: Path, rows: bytes) -> Result:
    unpacker = UNPACKERS[path.suffix]
    with storage.create(str(path)) as stored, storage.compressing(stored) as sink:
        for _ in range(max(MEGABYTES // (2000 if unpacker else 200), 1)):
            sink.write(rows)

    def ours() -> int:
        found = open_rows(path, "csv", {"header": False}, cores(), cast="float32")
        return sum(map(len, found.batches))

    def polars() -> int:
        source = unpacker.decompress(path.read_bytes()) if unpacker else path
        return len(pl.read_csv(source, has_header=False, schema=SCHEMA))

    assert ours() == polars()
    seconds = medians({"ours": ours, "polars": polars}, warm_up=False)
    work = f"Read a `csv{path.suffix}` table, {sink.size / 1e6:.0f} MB unpacked"
    return Result(work, seconds["ours"], "polars", seconds["polars"], 1)


def run(folder: Path) -> Iterator[Result]:
    rows = b"".join(small_table(seed).partition(b"\n")[2] for seed in range(min(MEGABYTES, 500)))
    for suffix in UNPACKERS:
        yield race(folder / f"table.csv{suffix}", rows)
