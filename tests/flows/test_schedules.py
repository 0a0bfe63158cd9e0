"""Deployments, on a real Prefect server with its UI."""

import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.browser import open_page
from tests.projects import TABLE, X_AND_Y, Project
from tests.servers import BIN, prefect_server

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def api(tmp_path, monkeypatch):
    with prefect_server(tmp_path / "home", ui=True) as url, httpx.Client(base_url=url) as client:
        monkeypatch.setenv("PREFECT_API_URL", url)
        yield client


def prefect(*arguments, cwd):
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [BIN / "prefect", "--no-prompt", *arguments],
        cwd=cwd,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_worker_runs_a_backfill_of_the_deployed_build(api, tmp_path):
    from playwright.sync_api import expect

    project = Project(tmp_path / "<i>_my_*data")
    project.write("2026-03-04/a.csv", "1,2\n")
    project.set_spec(TABLE.replace("*.csv", "{date}/*.csv") + X_AND_Y)
    # Starting a worker makes the pool without the server asking the internet for worker types.
    worker = [
        "worker",
        "start",
        "--pool",
        "tensorfmt",
        "--type",
        "process",
        "--install-policy",
        "never",
        "--run-once",
    ]
    prefect(*worker, cwd=tmp_path)
    prefect("deploy", "--all", "--prefect-file", "deployments/prefect.yaml", cwd=ROOT)
    deployments = {each["name"]: each for each in api.post("/deployments/filter").json()}
    assert deployments.keys() == {"nightly", "cloud-conversion", "weekly-audit"}
    for each in deployments.values():
        assert (len(each["schedules"]), each["global_concurrency_limit"]["limit"]) == (1, 1)
        assert each["parameters"].keys() <= each["parameter_openapi_schema"]["properties"].keys()
        api.patch(
            f"/deployments/{each['id']}/schedules/{each['schedules'][0]['id']}",
            json={"active": False},
        ).raise_for_status()

    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2026-03-04T02:00:00Z"}}
    request = {"parameters": {"spec": str(project.spec), "workers": 1}, "state": state}
    run = api.post(
        f"/deployments/{deployments['nightly']['id']}/create_flow_run", json=request
    ).json()
    prefect(*worker, cwd=tmp_path)
    assert api.get(f"/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED"
    assert project.samples() == {"x": [[1]], "y": [2]}

    artifacts = {each["type"]: each for each in api.post("/artifacts/filter").json()}
    assert artifacts["progress"]["data"] == 100
    ui = str(api.base_url).removesuffix("api/")
    with open_page(f"{ui}artifacts/artifact/{artifacts['markdown']['id']}") as (page, _):
        expect(page.get_by_role("table")).to_contain_text(str(project.version), timeout=30_000)
