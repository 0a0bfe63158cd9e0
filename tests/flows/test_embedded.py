"""The command with no Prefect server configured."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from tests.loopback import free_port
from tests.projects import COMMAND, TABLE, X_AND_Y, Project, tensorfmt_command
from tests.servers import wait_until

pytestmark = pytest.mark.slow

# Keeps a build in its first stage of real work for minutes.
DAWDLE = """
import pathlib, time

def dawdle(batch):
    if len(batch):
        pathlib.Path("working").touch()
        time.sleep(SECONDS)
    return batch["x"]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def alone(tmp_path, home, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(home))
    return Project(tmp_path)


def query(home, statement):
    with closing(sqlite3.connect(home / "prefect.db")) as database, database:
        return database.execute(statement).fetchall()


def processes_of(home):
    found = psutil.process_iter(["environ", "status"])
    return [p for p in found if (p.info["environ"] or {}).get("PREFECT_HOME") == str(home)]


def test_a_build_is_quiet_and_recorded_even_behind_a_proxy(alone, home, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    alone.write_tables(files=20, rows=100)
    alone.set_spec(TABLE + X_AND_Y + '[shards]\nsize = "6KiB"')
    done = tensorfmt_command("build", alone.spec)
    assert (done.returncode, done.stderr, processes_of(home)) == (0, "", [])

    ((run, state),) = query(
        home, "SELECT id, state_type FROM flow_run ORDER BY created DESC LIMIT 1"
    )
    tasks = query(home, f"SELECT name, state_type FROM task_run WHERE flow_run_id = '{run}'")
    assert {state, *dict(tasks).values()} == {"COMPLETED"}
    assert {"prepare", "publish"} < dict(tasks).keys()
    assert sum(name.startswith("write shards") for name, _ in tasks) == 20

    program = "import sys; sys.modules['prefect'] = None; from tensorfmt.cli import main; main()"
    again = subprocess.run(
        [sys.executable, "-c", program, "build", alone.spec], capture_output=True, text=True
    )
    assert (again.returncode, "unchanged" in again.stdout) == (0, True)


def test_only_its_owner_gets_in(alone):
    program = """
import httpx, prefect
from tensorfmt.flows.server import configured_url, server
with server():
    print(httpx.post(configured_url() + "/flow_runs/count", trust_env=False).status_code)
    print(prefect.get_client(sync_client=True).hello().status_code)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"401", b"200"]


@pytest.mark.parametrize("revision", ["f00dfeedf00d", "9725c1cbee35"], ids=["newer", "older"])
def test_a_database_of_another_prefect_is_left_alone(
    alone, tmp_path_factory, monkeypatch, revision
):
    home = tmp_path_factory.getbasetemp() / "other-home"
    home.mkdir(exist_ok=True)
    monkeypatch.setenv("PREFECT_HOME", str(home))
    query(home, "CREATE TABLE IF NOT EXISTS alembic_version (version_num TEXT)")
    query(home, "DELETE FROM alembic_version")
    query(home, f"INSERT INTO alembic_version VALUES ('{revision}')")
    alone.write("a.csv", "1,2\n")
    done = tensorfmt_command("build", alone.set_spec(TABLE))
    (private,) = home.glob("tensorfmt-*.db")
    assert (done.returncode, str(private) in done.stderr) == (0, True)
    assert query(home, "SELECT name FROM sqlite_master") == [("alembic_version",)]
    assert query(home, "SELECT * FROM alembic_version") == [(revision,)]


def test_serve_builds_on_its_schedule_and_schedules_nothing_else(alone, home):
    program = """
from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from tensorfmt.flows.server import server
with server(), get_client(sync_client=True) as client:
    hourly = DeploymentScheduleCreate(schedule={"cron": "0 * * * *"}, active=True)
    flow = client.create_flow_from_name("mine")
    print(client.create_deployment(flow, "mine", schedules=[hourly]))
"""
    theirs = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
    alone.set_spec(TABLE)
    alarm = 'echo "$TENSORFMT_ERROR" > alarm; echo 1,2 > a.csv'
    command = [*COMMAND, "serve", "dataset.toml", "--cron", "* * * * * */20", "--on-failure", alarm]
    served = subprocess.Popen([*command, "--timezone", "Asia/Tokyo"], cwd=alone.folder)
    try:
        wait_until(lambda: (alone.out / "latest.json").exists() or served.poll(), 250)
    finally:
        served.send_signal(signal.SIGTERM)
        served.wait(60)
    assert "*.csv" in (alone.folder / "alarm").read_text()
    assert alone.samples() == {"0": ["1"], "1": ["2"]}
    assert query(home, f"SELECT id FROM flow_run WHERE deployment_id = '{theirs}'") == []
    assert wait_until(lambda: not processes_of(home), 30)


def test_the_flow_called_from_python_starts_and_stops_one_too(alone, home):
    alone.write("a.csv", "1,2\n")
    alone.set_spec(TABLE)
    program = "from tensorfmt.flows import build_dataset; print(build_dataset('dataset.toml').rows)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=alone.folder, capture_output=True, text=True
    )
    assert (done.stdout, processes_of(home)) == ("1\n", [])


@pytest.mark.parametrize(
    ("number", "when"),
    [
        (signal.SIGINT, "working"),
        (signal.SIGTERM, "working"),
        (signal.SIGKILL, "working"),
        (signal.SIGINT, "starting"),
        (signal.SIGTERM, "stuck"),
        (signal.SIGINT, "working --no-prefect"),
        (signal.SIGTERM, "stuck --no-prefect"),
    ],
)
def test_signals_end_the_command_and_its_server(alone, home, number, when):
    when, *flags = when.split()
    alone.write_tables(files=400, rows=20)
    alone.write("slow.py", DAWDLE.replace("SECONDS", "600" if when == "stuck" else "0.5"))
    fields = '[fields.x]\ncolumns = 0\ntransform = [{ function = "slow.py:dawdle" }]\n'
    alone.set_spec(TABLE + fields + "[shards]\nsize = 4000")
    build = subprocess.Popen(
        [*COMMAND, "build", "dataset.toml", *flags],
        cwd=alone.folder,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    wait_until(
        psutil.Process(build.pid).children
        if when == "starting"
        else (alone.folder / "working").exists
    )
    os.killpg(build.pid, number)
    _, messages = build.communicate(timeout=30)
    assert build.returncode in (128 + number, -number)
    assert "Traceback" not in messages
    assert wait_until(lambda: not processes_of(home), 30)
    assert not (alone.out / "latest.json").exists()
