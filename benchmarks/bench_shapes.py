"""Shards from inputs that baseline.py cannot take, beside polars writing Snappy Parquet.

``build_dataset`` is called with a Prefect server running, less its time on a few rows. polars
streams, makes the same columns, and neither syncs nor reads its output back.
"""

import gzip
import io
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES, clear
from tests.servers import prefect_server

FILES = 8
RNG = np.random.default_rng(0)
IDS = {"separator": " ", "dtype": "int32"}
CELL = pl.col("c0")


class Shape(NamedTuple):
    text: Callable[[], bytes]  # a few MB of rows, which the files repeat
    field: dict
    types: list
    column: pl.Expr | None = None
    suffix: str = ".csv"


def matrix(values: np.ndarray, spelling: str) -> bytes:
    np.savetxt(text := io.BytesIO(), values, spelling, ",")
    return text.getvalue()


def floats(spelling: str, width: int) -> bytes:
    return matrix(RNG.standard_normal((600_000 // width, width)), spelling)


def sequence(most: int) -> str:
    return " ".join(map(str, RNG.zipf(1.2, RNG.integers(1, most)) % 1_000_000))


def lines(count: int, line: Callable[[], str]) -> bytes:
    return "".join(f"{line()}\n" for _ in range(count)).encode()


def numbers(dtype: str) -> dict:
    return {"columns": "0:", "dtype": dtype}


TOKENS = CELL.str.split(" ")
SHAPES = {
    "gzip, 128 float32": Shape(
        partial(floats, "%f", 128), numbers("float32"), [pl.Float32] * 128, suffix=".csv.gz"
    ),
    "16 float64 with exponents": Shape(
        partial(floats, "%.16e", 16), numbers("float64"), [pl.Float64] * 16
    ),
    "3 int64": Shape(
        lambda: matrix(RNG.integers(-(2**63), 2**63, (100_000, 3)), "%d"),
        numbers("int64"),
        [pl.Int64] * 3,
    ),
    "sequences of up to 2,000 ids": Shape(
        partial(lines, 2000, partial(sequence, 2000)),
        {"columns": 0, **IDS},
        [pl.String],
        TOKENS.cast(pl.List(pl.Int32)),
    ),
    "hashed sequences of up to 40 ids": Shape(
        partial(lines, 80_000, partial(sequence, 40)),
        {"columns": 0, "separator": " ", "transform": [{"hash": 1_000_001}]},
        [pl.String],
        TOKENS.list.eval((pl.element().hash() % 1_000_001).cast(pl.Int32)),
    ),
    "nested sequences, 8 of up to 20 ids": Shape(
        partial(lines, 20_000, lambda: "|".join(sequence(20) for _ in range(8))),
        {"columns": 0, **IDS, "separator": ["|", " "]},
        [pl.String],
        CELL.str.split("|").list.eval(pl.element().str.split(" ").cast(pl.List(pl.Int32))),
    ),
}


def write_inputs(folder: Path, text: bytes, files: int, repeats: int, suffix: str) -> Path:
    folder.mkdir()
    stored = gzip.compress(text, 6) if suffix.endswith(".gz") else text
    for number in range(files):
        (folder / f"part-{number}{suffix}").write_bytes(stored * repeats)
    return folder


def race(folder: Path, name: str, shape: Shape) -> Result:
    from tensorfmt.flows import build_dataset

    text, megabytes = shape.text(), MEGABYTES // 8
    repeats = max(round(megabytes * 1e6 / FILES / len(text)), 1)
    large = write_inputs(folder / "large", text, FILES, repeats, shape.suffix)
    tiny = write_inputs(folder / "tiny", text[: text.index(b"\n") + 1], 1, 1, shape.suffix)

    def ours(inputs: Path) -> object:
        source = {"paths": f"{inputs}/part-*", "format": "csv", "header": False, "delimiter": ","}
        spec = {"output": f"{inputs}/out", "source": [source], "fields": {"x": shape.field}}
        return build_dataset(spec)

    def polars() -> None:
        types = {f"c{i}": type_ for i, type_ in enumerate(shape.types)}
        rows = pl.scan_csv(large / "part-*", has_header=False, schema=types)
        rows = rows if shape.column is None else rows.select(shape.column)
        rows.sink_parquet(large / "out/a.parquet", compression="snappy", mkdir=True)

    contenders = {"tiny": partial(ours, tiny), "ours": partial(ours, large), "polars": polars}
    fixed, whole, theirs = medians(contenders, partial(clear, tiny, large)).values()
    for inputs in (tiny, large):
        shutil.rmtree(inputs)
    return Result(f"{megabytes} MB of {name}", whole - fixed, "polars", theirs, 1)


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_LOGGING_LEVEL"] = "ERROR"
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        for name, shape in SHAPES.items():
            yield race(folder, name, shape)
