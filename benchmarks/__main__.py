"""``python -m benchmarks [NAME ...]`` runs bench_NAME.py, or all, and updates the docs."""

import multiprocessing
import os
import sys
import tempfile
from importlib import import_module, metadata
from pathlib import Path

from benchmarks import page
from tests.loopback import SWITCHES

# A trial at another size, or of some workloads, is printed and not kept.
IS_TRIAL = any(name.startswith("BENCH_") and name != "BENCH_INPUTS" for name in os.environ)


def measure(name: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for row in import_module(f"benchmarks.bench_{name}").run(Path(folder)):
            print(row, flush=True)
            rows.append(row)
    if not IS_TRIAL:
        page.save(name, rows, metadata.version("tensorfmt"))


os.environ.update(SWITCHES)
everything = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
print(page.HEADER, flush=True)
failed = []
for name in sys.argv[1:] or everything:
    # A process each, so that one's libraries, settings and memory do not touch the next.
    process = multiprocessing.get_context("fork").Process(target=measure, args=[name])
    process.start()
    process.join()
    failed += [f"bench_{name}.py"] if process.exitcode else []
if not IS_TRIAL:
    page.write_pages()
if failed:
    sys.exit(f"{', '.join(failed)} failed")
