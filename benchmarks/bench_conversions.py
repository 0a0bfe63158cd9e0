"""``tensorfmt.convert`` from Arrow to every format and back, beside copying the larger file.

A file is 32 MB as Arrow, and the copy is synced.
The rows are those of the formats' contract test: mostly 3 floats, or short lists and strings.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

import tensorfmt
from benchmarks.buckets import BUCKET, copy, minio, remove
from benchmarks.harness import Figure, Result, compare, medians
from tensorfmt import storage
from tensorfmt.formats import registry
from tests.formats.test_contract import CASES

ARROW_BYTES = 32 << 20
FOR_SMALL_TESTS = ("row_group", "chunk", "size")


def conversions(place: str, name: str, rows: pa.Table) -> tuple[str, str, partial, partial]:
    case, arrow = CASES[name], f"{place}/rows.arrow"
    stored = f"{place}/stored{registry.FORMATS[name].suffixes[0]}"
    with storage.create(arrow) as sink, pa.ipc.new_file(sink, rows.schema) as writer:
        writer.write_table(rows)
    options = {key: value for key, value in case.write.items() if key not in FOR_SMALL_TESTS}
    convert = partial(tensorfmt.convert, overwrite=True)
    write = partial(convert, arrow, stored, target_format=name, write=options)
    read = partial(convert, stored, f"{place}/back.arrow", source_format=name, read=case.read)
    assert write().rows == read().rows == len(rows)
    return arrow, stored, write, read


def race(place: str, label: str) -> Iterator[Result | Figure]:
    tiny = {}
    for name, case in CASES.items():
        batch = case.batch(20_000)
        _, _, write, read = conversions(place, name, pa.table(batch[:10]))
        for way, seconds in medians({"to": write, "from": read}, least_seconds=0).items():
            tiny[f"{way} `{name}`"] = seconds
        rows = pa.Table.from_batches([batch] * (ARROW_BYTES // batch.nbytes))
        *files, write, read = conversions(place, name, rows)
        size, larger = max((storage.stat(url).size, url) for url in files)
        peers = {f"copying {size / 1e6:.0f} MB": partial(copy, larger, f"{place}/copy")}
        for way, ours in (("To", write), ("From", read)):
            yield compare(f"{way} `{name}`, {label}", ours, peers, least_seconds=0)
        remove(place)
    slowest = max(tiny, key=tiny.get)
    yield Figure(f"The slowest on 10 rows, {label}: {slowest}", tiny[slowest], "s")


def run(folder: Path) -> Iterator[Result | Figure]:
    yield from race(f"{folder}/local", "local")
    with minio(folder):
        yield from race(f"{BUCKET}/files", "S3")
