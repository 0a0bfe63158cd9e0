"""Print the benchmark table: ``python -m benchmarks [NAME ...]``, for bench_NAME.py or all."""

import multiprocessing
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.loopback import SWITCHES


def measure(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for result in import_module(f"benchmarks.bench_{name}").run(Path(folder)):
            print(result, flush=True)


os.environ.update(SWITCHES)
everything = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
print("| Work | tensorfmt | Compared with | Its time | Ratio | Target |", flush=True)
print("| --- " * 6 + "|", flush=True)
for name in sys.argv[1:] or everything:
    # A process each, so that one's libraries, settings and memory do not touch the next.
    process = multiprocessing.get_context("fork").Process(target=measure, args=[name])
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"bench_{name}.py failed")
