"""The conversion flow: what Prefect shows, and two stores with settings of their own."""

import json
import uuid

import httpx
import pytest
import s3fs
from prefect.blocks.system import Secret

import tensorfmt
from tensorfmt import storage
from tensorfmt.flows import convert_files
from tests.guides import run_guide
from tests.loopback import free_port
from tests.servers import BIN, serving
from tests.storage.quirks import answering, s3_error


def test_failures_are_listed_in_an_artifact_and_fail_the_run(tmp_path, prefect):
    for name, value in {"a": "x", "b": 2, "c": "y"}.items():
        (tmp_path / f"{name}.csv").write_text(f"4,1,1,{value}")
    state = convert_files(tmp_path / "*.csv", tmp_path / "out", "npy", "rml-csv", return_state=True)
    assert state.is_failed() and "2 of 3 files" in state.message
    assert tensorfmt.read_tensor(tmp_path / "out/b.npy") == [2]
    table = httpx.get(f"{prefect}/artifacts/tensorfmt-convert-failures/latest").json()
    assert (table["type"], len(json.loads(table["data"]))) == ("table", 2)
    result = convert_files(tmp_path / "{date}/*.csv", tmp_path / "out", "npy", "rml-csv")
    assert result["converted"] == 0 and "nothing to convert" in result["notes"][0]


@pytest.fixture
def two_stores(s3_port, prefect):
    """Buckets on two servers. The old one wants the key that only a Prefect block holds."""
    port, name = free_port(), uuid.uuid4().hex

    def guarded(request):
        known = "Credential=old-key/" in request.headers["Authorization"]
        return request.forward(s3_port) if known else s3_error(403, "InvalidAccessKeyId", "No.")

    with (
        serving([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], port),
        answering(guarded) as old,
    ):
        Secret(value={"key": "old-key", "secret": "hunter2"}).save(name)
        for bucket, at in (("old", s3_port), ("new", port)):
            s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{at}").mkdir(f"{bucket}-{name}")
        yield {
            f"s3://old-{name}": {
                "endpoint_url": f"http://127.0.0.1:{old}",
                "block": f"secret/{name}",
            },
            f"s3://new-{name}": {"endpoint_url": f"http://127.0.0.1:{port}"},
        }


@pytest.mark.parametrize("engine", ["threads", pytest.param("dask", marks=pytest.mark.slow)])
def test_source_and_target_have_their_own_endpoints_and_keys(two_stores, prefect, engine):
    (old, new), flow = two_stores, convert_files
    if engine == "dask":
        from prefect_dask import DaskTaskRunner

        cluster = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
        cluster["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
        flow = flow.with_options(task_runner=DaskTaskRunner(cluster_kwargs=cluster))
    with storage.using(two_stores):
        storage.write_bytes(f"{old}/in/a.csv", b"4,1,1,7")
    assert flow(f"{old}/in", f"{new}/out", "npy", "rml-csv", stores=two_stores)["converted"] == 1
    with storage.using(two_stores):
        storage.link(f"{new}/out/a.npy", f"{old}/copy.npy")
        assert tensorfmt.read_tensor(f"{old}/copy.npy") == [7]
    assert storage.stores_in_use() == {}
    for kind in ("flow_runs", "task_runs", "logs", "artifacts"):
        assert "hunter2" not in httpx.post(f"{prefect}/{kind}/filter").text


@pytest.mark.parametrize(
    "stores",
    [
        {"s3://b": {"secret": "hunter2"}},
        {"s3://b": {"client_kwargs": {"aws_access_key_id": "hunter2"}}},
        {"s3://b": {"endpoint_url": "http://me:hunter2@127.0.0.1"}},
        {"gs://b": {"token": {"private_key": "hunter2"}}},
        {"s3://me:hunter2@b": {}},
    ],
)
def test_a_secret_is_refused_before_prefect_stores_it(prefect, stores):
    with pytest.raises(tensorfmt.UsageError) as caught:
        convert_files("a", "b", "npy", stores=stores)
    assert "hunter2" not in str(caught.value)
    newest = httpx.post(f"{prefect}/flow_runs/filter", json={"sort": "START_TIME_DESC"})
    assert "hunter2" not in newest.text


def test_a_missing_block_is_named(prefect):
    with pytest.raises(tensorfmt.UsageError, match="no block 'absent'"):
        convert_files("a", "b", "npy", stores={"s3://b": {"block": "absent"}})


@pytest.mark.slow
def test_the_guide_runs_as_written(tmp_path, s3, prefect):
    s3fs.S3FileSystem().mkdir("my-bucket")
    storage.write_bytes("s3://my-bucket/dumps/a.csv", b"4,1,1,7")
    assert "a.recordio  new" in run_guide("cloud.md", tmp_path)
    assert tensorfmt.read_tensor("s3://my-bucket/records/a.recordio") == [7]
