"""A real Dask scheduler and two worker processes that share nothing but S3."""

import json
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from tensorfmt import storage
from tests.flows.test_cloud import upload
from tests.loopback import free_port
from tests.projects import COMMAND, TABLE, X_AND_Y, tensorfmt_command
from tests.servers import BIN, serving, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect")]
SPEC = (
    TABLE
    + X_AND_Y.replace('"dense"', '"dense"\ntransform = ["standardize"]')
    + '[shards]\nsize = "16KiB"\n'
)


@pytest.fixture
def cluster(s3, tmp_path):
    port = free_port()
    address, quiet = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(serving([BIN / "dask", "scheduler", "--port", port, *quiet], port))
        workers = []
        for name in "ab":
            # A user's own modules of these names must not get in the way.
            (tmp_path / name / "flows").mkdir(parents=True)
            (tmp_path / name / "tasks.py").write_text("raise SystemExit")
            command = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *quiet]
            workers.append(stack.enter_context(serving(command, cwd=tmp_path / name)))
        yield address, workers


@pytest.mark.parametrize("more", ["", "[shuffle]\nseed = 1"])
def test_a_worker_is_killed_midway(project, s3, cluster, prefect, more):
    address, workers = cluster
    project.write_tables(files=12, rows=300)
    local = project.build(SPEC + more)
    command = [*COMMAND, "build", upload(project, s3), "--dask", address, "--json"]
    build = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    wait_until(lambda: len(storage.list_files(f"{s3}/job/out/.work/done")) >= 3 or build.poll())
    assert not storage.exists(f"{s3}/job/out/latest.json")
    workers[0].kill()
    assert json.loads(build.communicate()[0])["content_digest"] == local.content_digest

    run = httpx.post(f"{prefect}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()[0]
    query = {"logs": {"flow_run_id": {"any_": [run["id"]]}}}
    logs = httpx.post(f"{prefect}/logs/filter", json=query).json()
    assert any(log["task_run_id"] and log["message"].startswith("Observed") for log in logs)


def test_bad_data_on_a_worker_is_a_plain_error_with_an_embedded_server(
    project, s3, cluster, monkeypatch
):
    project.write("a.csv", "1,2\n3,x\n")
    project.set_spec(SPEC)
    monkeypatch.delenv("PREFECT_API_URL")
    done = tensorfmt_command("build", upload(project, s3), "--dask", cluster[0])
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "a.csv, line 2, column 1: 'x' is not a number" in done.stderr


def test_any_other_task_runner_plugs_in(project):
    project.write_tables(files=2, rows=900)  # enough to be counted first
    threads = project.build(SPEC)
    program = (
        "from prefect.task_runners import ProcessPoolTaskRunner as Runner\n"
        "from tensorfmt.flows import build_dataset\n"
        "print(build_dataset.with_options(task_runner=Runner(2))('dataset.toml', 'other'))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=project.folder, text=True
    )
    assert threads.content_digest in printed
