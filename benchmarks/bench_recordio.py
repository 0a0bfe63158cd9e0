"""RecordIO against ArrayRecord: Snappy, groups of 1 MiB, each side with its default threads.

ArrayRecord takes and gives Python lists, so the rows for lists are the like-for-like ones. A
tensorfmt file is synced before it appears, so ArrayRecord's is synced too.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from benchmarks.harness import Result, compare
from tensorfmt import recordio

TOTAL_BYTES = int(os.environ.get("BENCH_MB", 64)) << 20
SIZES = {"100 B": (100, 2.0), "1 KiB": (1 << 10, 1.0), "128 KiB": (128 << 10, 1.0)}


def contents() -> Iterator[tuple[str, bytes]]:
    random = np.random.default_rng(1)
    yield "floats", random.standard_normal(TOTAL_BYTES // 4, np.float32).tobytes()
    pixels = random.integers(0, 256, TOTAL_BYTES, np.uint8).reshape(-1, 16)
    pixels[random.random(len(pixels)) < 0.8] = 0
    yield "pixels", pixels.tobytes()


def race(folder: Path, what: str, records: list[bytes], target: float) -> Iterator[Result]:
    ours, theirs = folder / "ours.recordio", str(folder / "theirs.array_record")
    array = pa.array(records, pa.binary())

    def write(given: object) -> None:
        with recordio.Writer(ours) as out:
            out.write_many(given)

    def write_each() -> None:
        with recordio.Writer(ours) as out:
            for record in records:
                out.write(record)

    def peer_write() -> None:
        out = ArrayRecordWriter(theirs, f"group_size:{(1 << 20) // len(records[0])},snappy")
        for record in records:
            out.write(record)
        out.close()
        with open(theirs) as file:
            os.fsync(file.fileno())

    def read_each() -> None:
        with recordio.Reader(ours) as reader:
            while reader.read() is not None:
                pass

    def peer_read_each() -> None:
        reader = ArrayRecordReader(theirs)
        for _ in range(reader.num_records()):
            reader.read()
        reader.close()

    def peer_read() -> list[bytes]:
        reader = ArrayRecordReader(theirs)
        found = reader.read_all()
        reader.close()
        return found

    for work, contender, peer, least in (
        ("write Arrow", lambda: write(array), peer_write, target),
        ("write a list", lambda: write(records), peer_write, target),
        ("write one by one", write_each, peer_write, None),
        ("read to Arrow", lambda: recordio.Reader(ours).read_arrow(), peer_read, target),
        ("read to a list", lambda: recordio.Reader(ours)[:], peer_read, None),
        ("read one by one", read_each, peer_read_each, None),
    ):
        yield compare(
            f"RecordIO, {what}: {work}", contender, {"ArrayRecord": peer}, least, least_seconds=0.5
        )
    assert recordio.Reader(ours)[:] == peer_read() == records


def run(folder: Path) -> Iterator[Result]:
    for content, data in contents():
        for label, (size, target) in SIZES.items():
            records = [data[at : at + size] for at in range(0, len(data) - size + 1, size)]
            yield from race(folder, f"{label} of {content}", records, target)
