"""A flow whose spec holds its rows."""

import httpx
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.flows import build_dataset


def test_rows_in_memory_are_built_and_not_stored_as_a_parameter(tmp_path, prefect):
    rows = pa.table({"name": ["private", "rows"]})
    for number, data in enumerate([rows.to_pydict(), rows.to_pandas(), iter(rows.to_batches())]):
        spec = {"output": str(tmp_path / str(number)), "source": [{"data": data}]}
        assert pa.table(tensorfmt.open_dataset(build_dataset(spec).output)).equals(rows)
    with pytest.raises(tensorfmt.UsageError, match="holds a secret"):
        build_dataset(spec | {"stores": {"s3://bucket": {"secret": "private"}}})
    runs = httpx.post(f"{prefect}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 4})
    assert "<data>" in runs.text
    assert "private" not in str([run["parameters"] for run in runs.json()])
