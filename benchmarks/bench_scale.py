"""Memory, shuffling, and inputs that are one huge file or very many tiny files.

A Prefect server is running, and times are less the same command on 1 MB. Memory is that of the
building process with two workers.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Figure, Result, medians
from benchmarks.workloads import MEGABYTES, TENSORFMT, build, clear, make, net_seconds
from tests.servers import prefect_server

SHUFFLE = "\n[shuffle]\nseed = 1\n"
GIGABYTES = f"{MEGABYTES / 1000:g} GB"


def add_specs(folder: Path) -> None:
    plain = (folder / "dataset.toml").read_text()
    (folder / "shuffled.toml").write_text(plain + SHUFFLE)
    (folder / "fitted.toml").write_text(
        plain.replace('"log1p"', '"log1p", "standardize"') + SHUFFLE
    )
    (folder / "one.toml").write_text(plain.replace("part-*.csv", "one.csv"))


def by_spec(spec: str):
    return lambda folder: build(folder, spec=f"{spec}.toml")


def memory(folder: Path, kind: str, spec: str, label: str, limit: int) -> Iterator[Figure]:
    for megabytes in (MEGABYTES // 10, MEGABYTES):
        add_specs(inputs := make(folder, kind, megabytes))
        peak = workloads.peak_memory(
            TENSORFMT, "build", inputs / f"{spec}.toml", "--workers", 2, "--no-prefect"
        )
        yield Figure(f"Peak memory, `{kind}`{label}, {megabytes / 1000:g} GB", peak, "MB", limit)
        clear(inputs)


def table_shapes(folder: Path) -> Iterator[Result]:
    large, tiny = make(folder, "table", MEGABYTES), make(folder, "table", 1)
    for inputs in (large, tiny):
        add_specs(inputs)
        with (inputs / "one.csv").open("wb") as one:
            for part in sorted(inputs.glob("part-*.csv")):
                one.write(part.read_bytes())

    specs = ("dataset", "one", "shuffled")
    net = net_seconds({spec: by_spec(spec) for spec in specs}, large, tiny)
    yield Result(
        f"Build `table` from one {GIGABYTES} file", net["one"], "from 250 MB files", net["dataset"]
    )
    yield Result(
        f"Build `table` shuffled, {GIGABYTES}", net["shuffled"], "unshuffled", net["dataset"], 0.4
    )
    shutil.rmtree(large)


def many_files(folder: Path, count: int) -> Path:
    source, inputs = make(folder, "table", 1), folder / f"table-{count}-files"
    inputs.mkdir()
    shutil.copy(source / "dataset.toml", inputs)
    lines = (source / "part-000.csv").read_bytes().splitlines(keepends=True)
    for number in range(count):
        (inputs / f"part-{number:05}.csv").write_bytes(b"".join(lines[number % 800 :][:2]))
    return inputs


def file_counts(folder: Path) -> Iterator[Result | Figure]:
    tiny = make(folder, "table", 1)
    for count in (2_000, 20_000):
        inputs = many_files(folder, count)
        net = net_seconds({"ours": build, "baseline": workloads.baseline}, inputs, tiny)
        yield Result(
            f"Build {count:,} files of 2 rows", net["ours"], "baseline.py", net["baseline"]
        )
        peak = workloads.peak_memory(TENSORFMT, "build", inputs / "dataset.toml", "--no-prefect")
        yield Figure(f"Peak memory, {count:,} files", peak, "MB")
    build(inputs := many_files(folder, 10_000))
    plan = medians({"": lambda: workloads.run(TENSORFMT, "plan", inputs / "dataset.toml")})
    yield Figure("`plan` on 10,000 unchanged inputs", plan[""], "s", 2)


def run(folder: Path) -> Iterator[Result | Figure]:
    with prefect_server(folder / "prefect") as os.environ["PREFECT_API_URL"]:
        yield from file_counts(folder)
        yield from memory(folder, "table", "dataset", "", 700)
        yield from table_shapes(folder)
        yield from memory(folder, "clicks", "fitted", " fitted and shuffled", 1000)
        large, tiny = make(folder, "clicks", MEGABYTES // 4), make(folder, "clicks", 1)
        add_specs(large)
        add_specs(tiny)
        net = net_seconds({spec: by_spec(spec) for spec in ("dataset", "shuffled")}, large, tiny)
        yield Result(
            f"Build `clicks` shuffled, {MEGABYTES / 4000:g} GB",
            net["shuffled"],
            "unshuffled",
            net["dataset"],
            0.4,
        )
    del os.environ["PREFECT_API_URL"]
