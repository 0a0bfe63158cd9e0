import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import columns
from tests.formats.token_text.files import ragged, tensor, written
from tests.slots.plain import joined

pytestmark = pytest.mark.slow
ROWS, SIZE = 100, 32


@pytest.mark.parametrize(
    ("kind", "keep_zeros", "name"),
    [("QueueDataset", True, "a.gz"), ("QueueDataset", False, "a"), ("InMemoryDataset", False, "a")],
)
def test_paddle_reads_the_batches_that_were_meant(tmp_path, kind, keep_zeros, name):
    random = np.random.default_rng(0)
    least = float(np.nextafter(np.float32(1e-6), np.float32(1)))
    weights = [[least, -least], [0], [], [np.inf, 3.4e38], [0, 1e-7] if keep_zeros else [0.1]]
    dense = np.frombuffer(random.bytes(ROWS * 32), np.float32).reshape(ROWS, 8).copy()
    dense[0, :4] = 0, 1e-45, np.nan, -np.inf
    fields = {
        "wide": ragged(random, ROWS, "uint64"),
        "signed": ragged(random, ROWS, "int64", 1),
        "small": pa.array([[0], [0, 1] if keep_zeros else [2, 1]] * (ROWS // 2)),
        "weights": pa.array(weights * (ROWS // 5), pa.list_(pa.float32())),
        "dense": columns.from_numpy(dense),
        "half": tensor(random.random((ROWS, 2)), np.float16),
        "label": tensor(random.integers(0, 2, (ROWS, 3)), np.uint8),
    }
    padding = {"wide": 0, "weights": -1}
    written(tmp_path / name, "multislot", fields, padding=padding, keep_zeros=keep_zeros)
    slots = [(name, "int64", None) for name in ("wide", "signed", "small")]
    slots += [("weights", "float32", None), ("dense", "float32", 8), ("half", "float32", 2)]
    slots += [("label", "int64", 3)]
    script = Path(__file__).with_name("paddle_batches.py")
    result = subprocess.run(
        [sys.executable, script, kind, tmp_path / name, str(SIZE), json.dumps(slots)],
        env=os.environ | {"FLAGS_enable_pir_api": "0"},
        capture_output=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode()
    batches = json.loads(result.stdout.splitlines()[-1])
    for batch, at in zip(batches, range(0, ROWS, SIZE), strict=True):
        for slot, dtype, width in slots:
            rows = [row or [padding[slot]] for row in fields[slot][at : at + SIZE].to_pylist()]
            values = np.array(joined(rows), np.uint64 if slot == "wide" else dtype)
            np.testing.assert_array_equal(np.array(batch[slot][0], dtype), values.astype(dtype))
            assert batch[slot][1] == ([] if width else [np.cumsum([0, *map(len, rows)]).tolist()])
