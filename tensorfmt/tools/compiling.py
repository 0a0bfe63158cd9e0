"""Fills Numba's cache ahead of time, by putting small files through every format and transform.

Numba compiles a kernel once for each combination of argument types, and only a call tells those.
"""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt.errors import Error
from tensorfmt.formats import registry
from tensorfmt.formats.convert import convert, open_rows
from tensorfmt.pipeline.direct import build
from tensorfmt.reading.dataset import open_dataset

ROWS = 300
DTYPES = ("float32", "float64", "int32", "int64", "uint8")

_WRITE: dict[str, dict[str, Any]] = {"libsvm": {"base": 0}}
_READ: dict[str, dict[str, Any]] = {"csv": {"header": True}, "libsvm": {"base": 0}}

_DENSE = {"dtype": "float32", "slot": "dense"}
_FIELDS: dict[str, dict[str, Any]] = {
    "scaled": {
        "columns": ["real", "whole"],
        "transform": [{"clip": {"min": 0}}, "log1p"],
        **_DENSE,
    },
    "standard": {"columns": ["real", "gaps"], "missing": 0, "transform": ["standardize"], **_DENSE},
    "unit": {"columns": "real", "transform": ["minmax"]},
    "hashed": {"columns": ["word", "gaps"], "missing": "", "transform": [{"hash": 100}]},
    "salted": {
        "columns": "word",
        "transform": [{"hash": {"size": 100, "salt": False}}],
        "slot": "index",
    },
    "known": {"columns": "word", "transform": ["vocab"]},
    "words": {
        "columns": "text",
        "separator": " ",
        "transform": ["vocab", {"last": 2}],
        "slot": "index",
    },
    "ids": {
        "columns": "ids",
        "separator": " ",
        "dtype": "int64",
        "dim": ROWS + 1,
        "slot": "sparse",
    },
    "label": {"columns": "whole", "dtype": "int64", "dim": ROWS, "slot": "index"},
}


def _table() -> str:
    rows = (
        f'{n / 7},{n},{n if n % 2 else ""},w{n % 9},"a b{n % 5}, c",{n + 1} {n // 2 + 1}\n'
        for n in range(ROWS)
    )
    return "real,whole,gaps,word,text,ids\n" + "".join(rows)


def _samples() -> list[dict[str, Any]]:
    """Small tables of every kind of column. Each format can hold only some of them."""
    matrix, lists = np.arange(ROWS * 4).reshape(ROWS, 4) % 200, [[n, n + 1] for n in range(ROWS)]
    tensors = [{"x": matrix.astype(dtype)} for dtype in DTYPES]
    columns = {dtype: matrix[:, 0].astype(dtype) for dtype in DTYPES}
    labelled = {"label": matrix[:, 0].astype("f4"), "features": matrix.astype("f4")}
    words = {"text": pa.array([f'a "b", {n}' for n in range(ROWS)])}
    ids = {"ids": pa.array(lists, pa.list_(pa.int64())), "x": matrix.astype("f4")}
    blobs = {"label": matrix[:, 0].astype("f4"), "data": pa.array([b"\n#\xd7\xce" * 9] * ROWS)}
    return [*tensors, columns, labelled, words, ids, blobs]


def _round_trips(folder: Path, name: str) -> None:
    for number, sample in enumerate(_samples()):
        path = folder / f"{name}-{number}"
        read = _READ.get(name, {})
        if name.startswith("rml-") and name != "rml-csv":
            read = {"dtype": DTYPES[number % len(DTYPES)]}
        with suppress(Error):  # the format cannot hold this sample
            convert(sample, path, target_format=name, write=_WRITE.get(name))
            list(open_rows(path, name, read).batches)


def _build(folder: Path, source: dict[str, Any], **sections: Any) -> None:
    output = tempfile.mkdtemp(dir=folder)
    build({"source": [source], "output": output, **sections}, workers=1)
    data = open_dataset(output)
    data.take(range(2))
    list(data.batches(32, seed=1))


def _builds(folder: Path) -> None:
    (folder / "table.csv").write_text(_table())
    table = {"paths": str(folder / "table.csv"), "format": "csv", "header": True}
    ratios = {"ratios": {"train": 0.8, "test": 0.2}, "seed": 1}
    _build(folder, table, fields=_FIELDS, batches={"size": 32}, split=ratios, shuffle={"seed": 1})
    by_word = {**ratios, "by": "word"}
    multislot = {"size": 32, "format": "multislot", "keep_zeros": True}
    _build(folder, table, fields=_FIELDS, batches=multislot, split=by_word, shards={"size": "4KiB"})
    for dtype in DTYPES:
        values = np.arange(ROWS * 4).reshape(ROWS, 4) % 200
        dump, numbers = folder / f"{dtype}.dump", folder / f"{dtype}.table"
        convert({"x": values.astype(dtype)}, dump, target_format="rml-csv")
        np.savetxt(numbers, values, "%d", ",")
        field = {"dtype": dtype} if dtype == "float64" else {**_DENSE, "dtype": dtype}
        rest: dict[str, Any] = {"shards": {"size": "2KiB"}} | (
            {"batches": {"size": 32}} if "slot" in field else {}
        )
        tensors = {"paths": str(dump), "format": "rml-csv", "name": "x"}
        _build(folder, tensors, fields={"x": field}, **rest)
        table = {"paths": str(numbers), "format": "csv", "header": False}
        _build(folder, table, fields={"x": {"columns": "0:", **field}}, **rest)


def _special_cases(folder: Path) -> None:
    """Kernels that run only under some option, or on more data."""
    for name, text, read in [
        ("csv", "1  2\n", {"header": False, "delimiter": "whitespace"}),
        ("libsvm", "1 0:2 # a comment\n", _READ["libsvm"]),
    ]:
        (folder / name).write_text(text)
        list(open_rows(folder / name, name, read).batches)
    words = {"x": np.random.default_rng(0).integers(0, 50, (100, 1000)).astype("f4")}
    for dialect in ("paddle", "fluid"):
        convert(words, folder / f"{dialect}.recordio", write={"dialect": dialect})
        list(open_rows(folder / f"{dialect}.recordio").batches)


def compile_kernels(announce: Callable[[str], object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        announce("builds")
        _builds(Path(folder))
        _special_cases(Path(folder))
        for name in registry.FORMATS:
            announce(name)
            _round_trips(Path(folder), name)
