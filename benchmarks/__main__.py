"""Print the benchmark table: ``python -m benchmarks [NAME ...]``, for bench_NAME.py or all."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.loopback import SWITCHES

os.environ.update(SWITCHES)
everything = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
print("| Work | tensorfmt | Fastest peer | Peer | Ratio | Target |\n" + "| --- " * 6 + "|")
for name in sys.argv[1:] or everything:
    with tempfile.TemporaryDirectory() as folder:
        for result in import_module(f"benchmarks.bench_{name}").run(Path(folder)):
            print(result, flush=True)
