"""What more cores could gain

One `tensorfmt.build` with one worker, in a new process. The serial part is all but the stages that
workers share: start-up, planning, merging what was fitted, and publishing. The GIL's share of the
other stages is sampled by py-spy; four workers in a process would hold it four times as long. A
projection is the serial part and an eighth of the rest, and supposes a disk that keeps up.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import workloads
from benchmarks.bench_builds import SEED, WORKLOADS
from benchmarks.harness import Figure
from benchmarks.workloads import MEGABYTES, TENSORFMT, clear, make, warm

SAMPLES_A_SECOND = 200
BUILD = """
import sys, time, tensorfmt
from tensorfmt.pipeline.runner import Runner

def timed(*arguments, map=Runner.map):
    global shared
    began = time.perf_counter()
    results = map(*arguments)
    shared += time.perf_counter() - began
    return results

shared, Runner.map = 0, timed
tensorfmt.build(sys.argv[1], workers=1)
print("shared", shared)
"""


def shared_seconds(inputs: Path, *profiler: object) -> float:
    printed = workloads.run(*profiler, sys.executable, "-c", BUILD, inputs / "dataset.toml")
    return float(printed.partition("shared ")[2].split()[0])


def measure(inputs: Path, work: str, samples: Path) -> Iterator[Figure]:
    warm(inputs)
    began = time.perf_counter()
    shared = shared_seconds(inputs)
    serial = time.perf_counter() - began - shared
    yield Figure(f"{work}: the serial part, of {serial + shared:.1f} s", serial, "s")
    yield Figure(f"{work}: projected for 8 cores", serial + shared / 8, "s")
    clear(inputs)
    options = f"record --gil --nonblocking --format raw --rate {SAMPLES_A_SECOND} --output"
    shared = shared_seconds(inputs, TENSORFMT.with_name("py-spy"), *options.split(), samples, "--")
    stacks = (line.rpartition(" ") for line in samples.read_text().splitlines())
    held = sum(int(count) for stack, _, count in stacks if "_worker (" in stack)
    yield Figure(f"{work}: the GIL's share", 100 * held / SAMPLES_A_SECOND / shared, "%")
    clear(inputs)


def run(folder: Path) -> Iterator[Figure]:
    for kind in WORKLOADS:
        inputs, work = make(folder, kind, MEGABYTES, *SEED), f"`{kind}`, {MEGABYTES / 1000:g} GB"
        yield from measure(inputs, work, folder / "samples.txt")
