"""MultiSlot, PaddleRec and libsvm text, each on one thread and without waiting for a disk.

The slot formats' peers work on Python lists. So does tensorfmt in the rows that say "lists", which
include the way to or from Arrow.
"""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.bench_slots import from_lists
from benchmarks.harness import Result, compare
from tensorfmt import columns, storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows

RANDOM = np.random.default_rng(0)
race = partial(compare, least_seconds=0.5)


def write(format_: str, rows: pa.RecordBatch, **options: Any) -> io.BytesIO:
    found, sink = registry.load(format_), io.BytesIO()
    sink.url = ""  # type: ignore[attr-defined]
    target: Any = SimpleNamespace(url="", sink=sink)
    assert found.writer
    found.writer(target, Rows(rows.schema, [rows]), found.write_options.parse(options))
    return sink


def batches_of(format_: str, path: Path, **options: Any) -> Iterator[pa.RecordBatch]:
    found = registry.load(format_)
    reader = found.reader(storage.open_input(path), found.read_options.parse(options))
    return reader.batches()


def read(format_: str, path: Path, **options: Any) -> int:
    return sum(map(len, batches_of(format_, path, **options)))


def write_lists(format_: str, schema: pa.Schema, lists: list[list[Any]]) -> None:
    write(format_, from_lists(schema, lists))


def read_lists(format_: str, path: Path, **options: Any) -> None:
    for batch in batches_of(format_, path, **options):
        batch.to_pydict()


def generate(samples: list[list[tuple[str, list[Any]]]]) -> str:
    """Paddle's generator, from Python lists that are made outside the timing."""
    from paddle.distributed.fleet import MultiSlotDataGenerator

    generator, out = MultiSlotDataGenerator(), io.StringIO()
    generator.generate_sample = lambda line: lambda: samples
    with redirect_stdout(out):
        generator.run_from_memory()
    return out.getvalue()


def join_pairs(samples: list[list[tuple[str, list[Any]]]]) -> str:
    lines = (" ".join([f"{name}:{v}" for name, values in s for v in values]) for s in samples)
    return "\n".join(lines)


def split_counts(path: Path, types: list[type]) -> None:
    with path.open() as lines:
        for line in lines:
            tokens, at, sample = line.split(), 0, []
            for type_ in types:
                end = at + 1 + int(tokens[at])
                sample.append(list(map(type_, tokens[at + 1 : end])))
                at = end


def split_pairs(path: Path, types: dict[str, type]) -> None:
    with path.open() as lines:
        for line in lines:
            sample: dict[str, list[Any]] = {name: [] for name in types}
            for token in line.split():
                name, value = token.split(":")
                sample[name].append(types[name](value))


def slot_workloads() -> Iterator[tuple[str, dict[str, pa.Array]]]:
    def floats(*shape: int) -> pa.Array:
        return columns.from_numpy(RANDOM.random(shape, np.float32))

    def ids(count: int, end: int) -> pa.Array:
        return columns.from_numpy(RANDOM.integers(1, end, count, np.uint64))

    def lists(rows: int, most: int, end: int) -> pa.Array:
        offsets = np.append(0, RANDOM.integers(1, most + 1, rows).cumsum())
        return columns.nest(offsets, ids(offsets[-1], end))

    criteo = {f"c{i}": lists(10_000, 1, 10**6) for i in range(26)}
    yield "13 floats and 27 id slots", {"y": ids(10_000, 3), "x": floats(10_000, 13), **criteo}
    yield "128 floats and a label", {"x": floats(4000, 128), "y": ids(4000, 10)}
    yield "1 to 40 64-bit ids", {"ids": lists(20_000, 40, 2**64), "y": ids(20_000, 3)}
    yield "200 slots of 1 to 3 ids", {f"c{i}": lists(2000, 3, 10**9) for i in range(200)}
    yield "3 floats and a label", {"x": floats(50_000, 3), "y": ids(50_000, 10)}


def slot_results(path: Path) -> Iterator[Result]:
    for name, slots in slot_workloads():
        rows = columns.batch_of(slots)
        samples = [
            [(slot, v if isinstance(v, list) else [v]) for slot, v in row.items()]
            for row in rows.to_pylist()
        ]
        types = {slot: type(values[0]) for slot, values in samples[0]}
        stated = ",".join(f"{s}:{'uint64' if t is int else 'float32'}" for s, t in types.items())
        for format_, writer, peer, target, reader in (
            (
                "multislot",
                generate,
                "MultiSlotDataGenerator",
                10,
                partial(split_counts, path, [*types.values()]),
            ),
            ("paddlerec", join_pairs, "Python loop", None, partial(split_pairs, path, types)),
        ):
            ours, writers = partial(write, format_, rows), {peer: partial(writer, samples)}
            listed = partial(write_lists, format_, rows.schema, [*rows.to_pydict().values()])
            yield race(f"write {format_} from Arrow: {name}", ours, writers, target)
            yield race(f"write {format_} from lists: {name}", listed, writers)
            path.write_bytes(ours().getvalue())
            for result, way in ("Arrow", read), ("lists", read_lists):
                reading = partial(way, format_, path, slots=stated)
                yield race(f"read {format_} to {result}: {name}", reading, {"Python loop": reader})


def libsvm_results(path: Path) -> Iterator[Result]:
    from sklearn.datasets import dump_svmlight_file, load_svmlight_file

    for name, count, width, spread, values in (
        ("22 ones a row", 30_000, 22, 6, np.ones),
        ("200 six-digit floats a row", 3000, 200, 5000, lambda n: RANDOM.random(n).round(6)),
        ("3 float64 a row", 100_000, 3, 1000, RANDOM.random),
    ):
        ids = RANDOM.integers(1, spread, (count, width)).cumsum(axis=1).ravel()
        parts = map(columns.from_numpy, (ids, values(len(ids))))
        features = columns.nest(
            np.arange(count + 1) * width, pa.StructArray.from_arrays(parts, ["id", "value"])
        )
        labels = columns.from_numpy(RANDOM.integers(0, 2, count))
        ours = partial(write, "libsvm", columns.batch_of({"label": labels, "x": features}), base=1)
        path.write_bytes(ours().getvalue().replace(b":1.0 ", b":1 "))
        theirs = partial(load_svmlight_file, str(path), zero_based=False)
        reading = partial(read, "libsvm", path, base=1)
        yield compare(f"read libsvm: {name}", reading, {"scikit-learn": theirs}, 3)
        dump = partial(dump_svmlight_file, *theirs(), zero_based=False)
        peers = {"scikit-learn": lambda dump=dump: dump(io.BytesIO())}
        yield compare(f"write libsvm: {name}", ours, peers)


def run(folder: Path) -> Iterator[Result]:
    yield from slot_results(folder / "slots.txt")
    yield from libsvm_results(folder / "features.libsvm")
