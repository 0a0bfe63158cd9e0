"""``read_tensor`` and ``write_tensor`` against the fastest way to do the same with other tools."""

import binascii
import io
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Result, compare
from tensorfmt import read_tensor, write_tensor
from tensorfmt.parallel import cores

TEXT_BYTES = 100_000_000
WIDTH = 128
DISTINCT = 1024 * WIDTH  # values that are spelled by Python, and then repeated


def run(folder: Path) -> Iterator[Result]:
    yield from read_text(folder)
    yield from write_text(folder)
    yield from hex_and_binary(folder)


def read_text(folder: Path) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    normal = rng.standard_normal(DISTINCT)
    pixels = rng.integers(0, 256, DISTINCT) * (rng.random(DISTINCT) < 0.2)
    for spelling, values, dtype, size, target in [
        ("%f", normal, "float32", TEXT_BYTES, 4),
        ("%f", normal, "float32", 10_000, None),
        ("%e", normal, "float32", TEXT_BYTES // 2, 1),
        ("%.17g", normal, "float64", TEXT_BYTES // 2, 1),
        ("%.18e", normal, "float64", TEXT_BYTES, 1),
        ("%d", rng.integers(-(2**63), 2**63, DISTINCT), "int64", TEXT_BYTES // 2, 1),
        ("%d", pixels, "uint8", TEXT_BYTES // 5, 1),
    ]:
        sample = io.BytesIO()
        np.savetxt(sample, values.reshape(-1, WIDTH), spelling, ",")
        text = sample.getvalue() * (size // sample.tell() + 1)
        text = text[: text.index(b"\n", size) + 1]
        yield _read_result(folder, text, dtype, f"`{spelling}` text", target)


def _read_result(
    folder: Path, table: bytes, dtype: str, label: str, target: float | None
) -> Result:
    """We read one long line. Peers are given the layouts they are best at, ready made."""
    dump, rows, column = (folder / name for name in ("dump.csv", "rows.csv", "column.csv"))
    lines = table.count(b"\n")
    dump.write_bytes(table[:-1].replace(b"\n", b","))
    rows.write_bytes(table)
    column.write_bytes(table.replace(b",", b"\n"))
    polars_type = pl.Series(np.empty(0, dtype)).dtype

    def polars(path: Path, width: int) -> object:
        schema = {f"c{i}": polars_type for i in range(width)}
        return pl.read_csv(path, has_header=False, schema=schema).to_numpy(order="c")

    def arrow() -> object:
        names = pa.csv.ReadOptions(column_names=["v"])
        types = pa.csv.ConvertOptions(column_types={"v": pa.from_numpy_dtype(dtype)})
        return pa.csv.read_csv(column, names, convert_options=types)["v"].to_numpy()

    peers: dict[str, Callable[[], object]] = {
        "polars": partial(polars, rows, WIDTH),
        "polars, one column": partial(polars, column, 1),
        "pyarrow": arrow,
    }
    if len(table) < TEXT_BYTES // 100:  # it has one thread, so it only leads on small files
        peers["NumPy"] = partial(np.loadtxt, rows, dtype, delimiter=",")
    ours = partial(read_tensor, dump, "rml-csv-raw", dtype, (lines, WIDTH))
    assert np.array_equal(ours().ravel(), arrow())
    work = f"`read_tensor`, {len(table) / 1e6:.3g} MB of {label} to {dtype}"
    return compare(work, ours, peers, target)


def _store(path: Path, parts: Iterable[Any]) -> None:
    """As durable as our own writes."""
    with path.open("wb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())


def write_text(folder: Path) -> Iterator[Result]:
    def cast(part: np.ndarray) -> pa.Array:
        return pa.array(part).cast(pa.string())

    def cast_and_store(x: np.ndarray) -> None:
        with ThreadPoolExecutor(cores()) as pool:
            parts = pool.map(cast, np.array_split(x, 32))
            _store(folder / "theirs", (part.buffers()[2] for part in parts))

    for dtype in ("float32", "float64"):
        x = np.random.default_rng(1).standard_normal(4_000_000).astype(dtype)
        stored = partial(write_tensor, folder / "ours", x, "rml-csv")
        peers = {"pyarrow cast, stored": partial(cast_and_store, x)}
        yield compare(f"`write_tensor`, 4 million {dtype} as rml-csv", stored, peers, 1)


def hex_and_binary(folder: Path) -> Iterator[Result]:
    ours, theirs = folder / "ours", folder / "theirs"
    data = np.random.default_rng(2).bytes(32_000_000)

    def hexlify(x: np.ndarray) -> None:
        _store(theirs, [binascii.hexlify(x.byteswap().data, "\n", x.itemsize), b"\n"])

    def unhexlify(dtype: str) -> np.ndarray:
        return np.frombuffer(binascii.unhexlify(theirs.read_bytes()), dtype).byteswap()

    for dtype in ("uint8", "float32"):
        x = np.frombuffer(data, dtype)
        write = partial(write_tensor, ours, x, "rml-hex")
        yield compare(f"write 32 MB of {dtype} as hex", write, {"binascii": partial(hexlify, x)}, 1)
        theirs.write_bytes(binascii.hexlify(x.byteswap().data))
        read = partial(read_tensor, ours, "rml-hex", dtype)
        peers = {"binascii, given no newlines": partial(unhexlify, dtype)}
        yield compare(f"read 32 MB of {dtype} from hex", read, peers, 1)

    x = np.frombuffer(data * 4, "float32")
    write = partial(write_tensor, ours, x, "rml-bin")
    yield compare(
        "write 128 MB as rml-bin", write, {"a plain write": partial(_store, theirs, [x.data])}
    )
    read = partial(read_tensor, ours, "rml-bin", "float32")
    yield compare("read 128 MB of rml-bin", read, {"np.fromfile": partial(np.fromfile, ours, "f4")})
