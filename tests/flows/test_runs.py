"""What an operator sees of the command's runs, on a real server with its UI."""

import subprocess

import httpx
import pytest

from tests.browser import open_page
from tests.flows.test_embedded import DAWDLE
from tests.projects import COMMAND, TABLE, X_AND_Y, Project, tensorfmt_command
from tests.servers import BIN, prefect_server, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ui_server(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("home"), ui=True) as url:
        yield url


@pytest.fixture
def api(ui_server, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", ui_server)
    with httpx.Client(base_url=ui_server, timeout=60) as client:
        yield client


def last_run(api):
    return api.post("/flow_runs/filter", json={"sort": "EXPECTED_START_TIME_DESC"}).json()[0]


def page_of(api, run):
    return open_page(f"{str(api.base_url).removesuffix('api/')}runs/flow-run/{run['id']}")


def test_a_run_has_names_edges_logs_and_events(api, tmp_path):
    from playwright.sync_api import expect

    project = Project(tmp_path / "clicks")
    project.write_tables(files=3, rows=100)
    spec = TABLE + X_AND_Y + '[shards]\nsize = "6KiB"\n'
    assert tensorfmt_command("build", project.set_spec(spec), "--var", "date=2026-03-04").stdout
    run = last_run(api)
    assert run["name"] == "clicks/out 2026-03-04"

    def tasks():
        mine = {"flow_runs": {"id": {"any_": [run["id"]]}}}
        found = {task["id"]: task for task in api.post("/task_runs/filter", json=mine).json()}
        return any(task["name"] == "publish" for task in found.values()) and found

    found = wait_until(tasks)
    after = {
        task["name"]: {found[edge["id"]]["name"] for edge in task["task_inputs"]["after"]}
        for task in found.values()
    }
    assert after["write shards 001.csv"] == {"prepare"}
    assert after["write batches 001.csv"] == {"write shards 001.csv"}
    assert after["validate 001.csv"] == {"write batches 001.csv"}
    assert [name for name, upstream in after.items() if not upstream] == ["prepare"]

    logs = api.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    (shards,) = (id for id, task in found.items() if task["name"] == "write shards 001.csv")
    assert any("100 rows" in log["message"] for log in logs if log["task_run_id"] == shards)
    with page_of(api, run) as (page, _):
        expect(page.get_by_text("Wrote 100 rows of 000.csv")).to_be_visible(timeout=60_000)

    assert "unchanged" in tensorfmt_command("build", project.spec).stdout
    project.set_spec(spec + "[checks]\nmin_rows = 1000")
    assert tensorfmt_command("build", project.spec).returncode == 1

    def events():
        query = {"filter": {"resource": {"id": [str(project.out)]}, "order": "ASC"}}
        names = [
            event["event"] for event in api.post("/events/filter", json=query).json()["events"]
        ]
        return len(names) >= 3 and names

    outcomes = ["published", "unchanged", "check-failed"]
    assert wait_until(events) == [f"tensorfmt.dataset.{outcome}" for outcome in outcomes]


def cancel(api, run):
    subprocess.run([BIN / "prefect", "flow-run", "cancel", run["id"]], check=True)


def delete_in_the_ui(api, run):
    with page_of(api, run) as (page, _):
        page.get_by_role("button", name="Open menu").first.click(timeout=60_000)
        page.get_by_role("menuitem", name="Delete").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
        wait_until(lambda: api.get(f"/flow_runs/{run['id']}").status_code == 404)


@pytest.mark.parametrize("stop", [cancel, delete_in_the_ui])
def test_an_operator_stops_the_command(api, tmp_path, stop):
    project = Project(tmp_path)
    project.write_tables(files=300, rows=20)
    project.write("slow.py", DAWDLE.replace("SECONDS", "1"))
    fields = '[fields.x]\ncolumns = 0\ntransform = [{ function = "slow.py:dawdle" }]\n'
    project.set_spec(TABLE + fields + "[shards]\nsize = 4000")
    command = [*COMMAND, "build", "dataset.toml", "--workers", "1"]
    build = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: list(project.out.glob(".work/running/*")))
        stop(api, run := last_run(api))
        _, messages = build.communicate(timeout=60)
    finally:
        build.kill()
    assert (build.returncode, "cancelled" in messages, "Traceback" in messages) == (1, True, False)
    assert api.get(f"/flow_runs/{run['id']}").json().get("state_type", "CANCELLED") == "CANCELLED"
    assert project.visible() == {}
