"""The flows, called from Python."""

import datetime
import http.server
import threading

import cloudpickle
import httpx
import pytest

import tensorfmt
from tensorfmt.flows import backfill, build_dataset, convert_files, validate_dataset
from tests.projects import TABLE, X_AND_Y, tensorfmt_command

pytestmark = pytest.mark.usefixtures("prefect")


def test_the_audit_fails_its_run_on_damage(project):
    project.write_tables(files=1, rows=50)
    project.build(TABLE + X_AND_Y)
    assert validate_dataset(project.out) == 50
    (project.version / "train/batches/part-00000.slots").write_bytes(b"")
    state = validate_dataset(project.out, return_state=True)
    assert state.is_failed()
    assert "part-00000.slots: its size in bytes is 0" in state.message


def test_no_credential_reaches_prefect(project, prefect):
    source = {"paths": "s3://bucket/a.csv", "format": "csv", "header": False}
    for flow, arguments in [
        (build_dataset, ["s3://me:hunter2@bucket/dataset.toml"]),
        (
            build_dataset.with_options(name="renamed"),
            [{"output": "out", "source": [source | {"secret": "hunter2"}]}],
        ),
        (validate_dataset, ["out", None, None, {"s3://bucket": {"secret": "hunter2"}}]),
        (convert_files, ["a", "s3://me:hunter2@bucket/out", "npy"]),
    ]:
        with pytest.raises(tensorfmt.UsageError) as caught:
            flow(*arguments)
        assert "hunter2" not in str(caught.value)
    assert (
        "hunter2"
        not in httpx.post(f"{prefect}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).text
    )


def test_the_flow_gives_the_bytes_of_a_direct_build(project):
    project.write_tables(files=3, rows=200)
    fitted = X_AND_Y.replace('"dense"', '"dense"\ntransform = ["standardize"]')
    project.set_spec(TABLE + fitted + '[shards]\nsize = "8KiB"\n[shuffle]\nseed = 1')
    direct = tensorfmt.build(project.spec, project.folder.parent / "direct", workers=1)
    summary = build_dataset(project.spec, workers=3)
    assert vars(summary) | {"output": "", "seconds": 0} == vars(direct) | {
        "output": "",
        "seconds": 0,
    }


@pytest.mark.parametrize(("zone", "day"), [("UTC", "2026-03-04"), ("Asia/Tokyo", "2026-03-05")])
def test_date_is_the_scheduled_day_in_the_zone(project, zone, day):
    from prefect import get_client
    from prefect.flow_engine import run_flow
    from prefect.states import Scheduled

    project.write(f"{day}/a.csv", "1,2\n")
    project.set_spec(TABLE.replace("*.csv", "{date}/*.csv"))
    parameters = {"spec": str(project.spec), "timezone": zone}
    due = Scheduled(scheduled_time=datetime.datetime(2026, 3, 4, 17, tzinfo=datetime.UTC))
    with get_client(sync_client=True) as client:
        run = client.create_flow_run(build_dataset, parameters=parameters, state=due)
        assert run_flow(build_dataset, run, parameters).rows == 1
        assert client.read_flow_run(run.id).name == f"project/out {day}"


def test_a_subflow_builds_the_day_for_which_its_parent_was_scheduled(project):
    from prefect import flow, get_client
    from prefect.flow_engine import run_flow
    from prefect.states import Scheduled

    @flow
    def parent():
        return build_dataset(project.spec).rows

    project.write("2026-03-04/a.csv", "1,2\n")
    project.set_spec(TABLE.replace("*.csv", "{date}/*.csv"))
    due = Scheduled(scheduled_time=datetime.datetime(2026, 3, 4, 17, tzinfo=datetime.UTC))
    with get_client(sync_client=True) as client:
        assert run_flow(parent, client.create_flow_run(parent, state=due)) == 1


def test_a_backfill_builds_each_day_in_order_and_names_the_one_that_fails(project):
    for day in (1, 2):
        project.write(f"2026-03-0{day}/a.csv", "1,2\n" * day)
    project.set_spec(TABLE.replace("*.csv", "{date}/*.csv"))
    assert [day.rows for day in backfill(project.spec, "2026-03-01", "2026-03-02")] == [1, 2]
    with pytest.raises(tensorfmt.NotFoundError, match="stopped at 2026-03-03"):
        backfill(project.spec, "2026-03-02", "2026-03-04")
    assert project.manifest["rows_written"] == 2


CANCEL = """
from prefect.context import FlowRunContext
from prefect.states import Cancelling

def cancel(batch):
    if len(batch) and (run := FlowRunContext.get()):
        run.client.set_flow_run_state(run.flow_run.id, Cancelling())
    return batch["x"]
"""


def test_a_run_that_is_cancelled_at_the_last_moment_publishes_nothing(project):
    project.write("a.csv", "1,2\n")
    project.write("mine.py", CANCEL)
    project.set_spec(TABLE + '[fields.x]\ncolumns = 0\ntransform = [{function = "mine.py:cancel"}]')
    assert build_dataset(project.spec, return_state=True).is_cancelled()
    assert project.visible() == {}


def test_the_failure_command_learns_what_failed(project, monkeypatch):
    project.write("a.csv", "1,$(date)\n")
    project.set_spec(TABLE + X_AND_Y)
    told = project.folder / "told"
    monkeypatch.setenv("TENSORFMT_ON_FAILURE", f'echo "$TENSORFMT_RUN: $TENSORFMT_ERROR" > {told}')
    assert build_dataset(project.spec, return_state=True).is_failed()
    assert told.read_text().startswith("project/out ")
    assert "'$(date)' is not" in told.read_text()


def test_a_server_that_is_unavailable_gets_a_plain_error(project, monkeypatch):
    class Unavailable(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

        do_POST = do_GET

    project.write("a.csv", "1,2\n")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{server.server_port}/api")
        monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
        done = tensorfmt_command("build", project.set_spec(TABLE))
        server.shutdown()
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "answers 503 Service Unavailable" in done.stderr


@pytest.mark.parametrize("flow", [backfill, build_dataset, convert_files, validate_dataset])
def test_a_flow_can_be_sent_to_a_cluster(flow):
    assert cloudpickle.loads(cloudpickle.dumps(flow)).name == flow.name


def test_a_deployments_run_waits_for_a_late_day_and_shows_drift(project, prefect, monkeypatch):
    from prefect import get_client
    from prefect.flow_engine import run_flow

    spec = TABLE.replace("*.csv", "{day}/*.csv") + X_AND_Y + "[window]\ndays = 1"
    project.write("2026-03-01/a.csv", "1,2\n" * 200)
    project.build(spec, variables={"date": "2026-03-02"})
    parameters = {"spec": str(project.spec), "variables": {"date": "2026-03-03"}}
    with pytest.raises(tensorfmt.errors.LateError):
        build_dataset(**parameters)

    def arrive(seconds):
        project.write("2026-03-02/a.csv", "1,7\n" * 200)

    monkeypatch.setattr("tensorfmt.pipeline.planning.inventory.pause", arrive)
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow(build_dataset), "late")
        run = client.create_flow_run_from_deployment(deployment, parameters=parameters)
    assert run_flow(build_dataset, run, parameters).status == "published"
    mine = {"flow_runs": {"id": {"any_": [str(run.id)]}}}
    artifacts = httpx.post(f"{prefect}/artifacts/filter", json=mine).json()
    (drift,) = (each["data"] for each in artifacts if each["key"] == "tensorfmt-drift")
    assert drift.splitlines()[2].startswith("| y |")
