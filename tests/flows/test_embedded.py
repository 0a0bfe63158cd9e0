"""The command with no Prefect server configured."""

import os
import signal
import subprocess
import sys
from collections import Counter

import httpx
import psutil
import pytest

from tests.projects import COMMAND, TABLE, X_AND_Y, Project, tensorfmt_command
from tests.servers import prefect_server, wait_until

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


def processes_of(home):
    found = psutil.process_iter(["environ", "status"])
    return [p for p in found if (p.info["environ"] or {}).get("PREFECT_HOME") == str(home)]


def test_a_build_is_quiet_and_recorded(alone, home):
    alone.write_tables(files=40, rows=100)
    alone.set_spec(TABLE + X_AND_Y + '[shards]\nsize = "6KiB"')
    done = tensorfmt_command("build", alone.spec)
    assert (done.returncode, done.stderr, processes_of(home)) == (0, "", [])
    assert [line.split()[0] for line in done.stdout.splitlines()] == [
        "Status",
        "Rows",
        "Files",
        "Units",
        "Speed",
        "Output",
    ]

    with prefect_server(home) as url:
        run = httpx.post(f"{url}/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()[0]
        tasks = httpx.post(
            f"{url}/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}
        ).json()
    assert {each["state_type"] for each in [run, *tasks]} == {"COMPLETED"}
    stages = Counter(task["name"].rpartition("-")[0] for task in tasks)
    assert stages == {
        "plan": 1,
        "write-shards": 40,
        "write-batches": 40,
        "validate": 40,
        "publish": 1,
    }

    program = "import sys; sys.modules['prefect'] = None; from tensorfmt.cli import main; main()"
    again = subprocess.run(
        [sys.executable, "-c", program, "build", alone.spec], capture_output=True, text=True
    )
    assert (again.returncode, "unchanged" in again.stdout) == (0, True)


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
    ],
)
def test_signals_end_the_command_and_its_server(alone, home, number, when):
    alone.write_tables(files=400, rows=20)
    alone.write("slow.py", DAWDLE.replace("SECONDS", "600" if when == "stuck" else "0.5"))
    fields = '[fields.x]\ncolumns = 0\ntransform = [{ function = "slow.py:dawdle" }]\n'
    alone.set_spec(TABLE + fields + "[shards]\nsize = 4000")
    build = subprocess.Popen(
        [*COMMAND, "build", "dataset.toml"],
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
