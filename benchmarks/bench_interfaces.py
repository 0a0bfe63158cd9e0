"""Each feature through each interface, on the `table` workload, beside copying what it reads.

A Prefect server is running. Times include start-up, which the time on 1 MB in each row shows.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tensorfmt
from benchmarks import workloads
from benchmarks.buckets import BUCKET, copy, minio, remove
from benchmarks.harness import Result, medians
from benchmarks.workloads import MEGABYTES, TENSORFMT, make
from tensorfmt import storage
from tests.servers import prefect_server

SIZES = 1, MEGABYTES // 8
CSV = {"source_format": "csv", "read": {"header": False, "dtype": "float32"}}


def command(*words: object) -> None:
    workloads.run(TENSORFMT, *words)


def features(home: str, local: Path) -> dict[str, dict[str, Callable[[], object]]]:
    """By the folder that they read, what can be done with the inputs and dataset in ``home``."""
    from tensorfmt import tasks
    from tensorfmt.flows import build_dataset, convert_files, validate_dataset

    spec, tables, out, new = (
        f"{home}/{name}" for name in ("dataset.toml", "part-*.csv", "out", "new")
    )
    build_dataset(spec)
    data, arrow = tensorfmt.open_dataset(out), f"{new}/all.arrow"
    as_floats = "--from", "csv", "--no-header", "--dtype", "float32"
    return {
        tables: {
            "`tensorfmt init`": partial(command, "init", tables, "--spec", local / "new/a.toml"),
            "`tensorfmt plan`": partial(command, "plan", spec, "--output", new),
            "`tensorfmt build`": partial(command, "build", spec, "--output", new),
            "`tensorfmt build --no-prefect`": partial(
                command, "build", spec, "--output", new, "--no-prefect"
            ),
            "`build`": partial(tensorfmt.build, spec, new),
            "`stage_arrow`": partial(tasks.stage_arrow, tables, new, **CSV),
            "`write_recordio_shards`": partial(tasks.write_recordio_shards, tables, new, **CSV),
            "`write_slot_batches`": partial(tasks.write_slot_batches, tables, new, **CSV),
            "`build_dataset`": partial(build_dataset, spec, new),
            "`tensorfmt convert`": partial(command, "convert", tables, arrow, *as_floats),
            "`convert`": partial(tensorfmt.convert, tables, arrow, **CSV),
            "`convert_files`": partial(convert_files, tables, new, "arrow", **CSV),
        },
        f"{data.url}/train/*/*": {
            "`tensorfmt validate`": partial(command, "validate", out),
            "`validate_dataset`": partial(validate_dataset, out),
            "`validate_path`": partial(tasks.validate_path, out),
            "`tensorfmt copy`": partial(command, "copy", out, new),
        },
        f"{data.url}/train/records/*": {
            "`tensorfmt inspect`": partial(command, "inspect", out),
            "`tensorfmt head`": partial(command, "head", out),
            "`tensorfmt report`": partial(command, "report", out, "--output", f"{new}/a.html"),
            "A shuffled epoch": lambda: sum(1 for _ in data.batches(256, seed=1)),
        },
        data.shards[0]: {
            "`tensorfmt salvage`": partial(command, "salvage", data.shards[0], f"{new}/a.recordio"),
        },
    }


def race(homes: list[str], local: Path, label: str) -> Iterator[Result]:
    tiny, large = (features(home, local) for home in homes)

    def timed(runs: dict) -> dict[str, float]:
        clear = partial(remove, *(f"{home}/new" for home in (*homes, local)))
        return medians(runs, clear, runs=3, warm_up=False, least_seconds=0)

    for few, (pattern, many) in zip(tiny.values(), large.items(), strict=True):
        files = [match.file for match in storage.find(pattern)]
        peer = f"copying {sum(file.size for file in files) / 1e6:.0f} MB"
        copying = {peer: lambda files=files: [copy(f.url, f"{homes[1]}/copy") for f in files]}
        fixed, whole = timed(few), timed(many | copying)
        for work, seconds in fixed.items():
            name = f"{work}, {label}; {seconds:.2g} s on 1 MB"
            yield Result(name, whole[work], peer, whole[peer])


def run(folder: Path) -> Iterator[Result]:
    os.environ["PREFECT_LOGGING_LEVEL"] = "ERROR"
    inputs = [make(folder, "table", megabytes) for megabytes in SIZES]
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"], minio(folder) as s3:
        for each in inputs:
            s3.put(f"{each}/", f"{BUCKET}/{each.name}/", recursive=True)
        yield from race(list(map(str, inputs)), folder, "local")
        yield from race([f"{BUCKET}/{each.name}" for each in inputs], folder, "S3")
