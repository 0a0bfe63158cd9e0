"""Stages in helper processes give what they give in threads, and no helper outlives its build."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import tensorfmt
from tensorfmt import errors, storage
from tensorfmt.pipeline import processes, runner, spreading
from tensorfmt.pipeline.converting import job
from tensorfmt.pipeline.converting.planning import ConvertOptions
from tensorfmt.storage import access
from tests.projects import TABLE, X_AND_Y, Project
from tests.servers import point_at, wait_until

FITTED = X_AND_Y.replace('"dense"', '"dense"\ntransform = ["standardize"]')
SHUFFLED = TABLE + FITTED + "[shuffle]\nseed = 5\n[shards]\nsize = 4000\n"
WITH_FUNCTION = TABLE + '[fields.x]\ncolumns = 0\ntransform = [{ function = "prep.py:f" }]'
UNITS = "\n[shards]\nsize = 1000\n"  # about one for each file of 20 rows
# In a helper, it leaves its process id at the path in `HOLD`, and waits.
HOLDING = """
import os, sys, time
def f(batch):
    hold = os.environ.get("HOLD", "")
    if len(batch) and "tensorfmt.pipeline.processes" in " ".join(sys.orig_argv) and hold:
        os.symlink(str(os.getpid()), hold)
        time.sleep(60)
    return batch["x"]
"""
BUILD = """
import signal, tensorfmt
from tensorfmt.pipeline import spreading
signal.signal(signal.SIGINT, signal.default_int_handler)
spreading.PROCESS_BYTES, spreading._has_functions = 1, lambda inventory: False
tensorfmt.build("dataset.toml", workers=2)
"""


@pytest.fixture
def helpers(monkeypatch):
    """Any build is worth processes. Gives the helper of each call that went to one."""
    monkeypatch.setattr(spreading, "PROCESS_BYTES", 1)
    used, real = [], processes._Seat.call

    def call(seat, *arguments):
        used.append(seat.process)
        return real(seat, *arguments)

    monkeypatch.setattr(processes._Seat, "call", call)
    yield used
    assert all(process.returncode is not None for process in used)


@pytest.fixture
def only_helpers(helpers, monkeypatch):
    real = processes.Seats
    monkeypatch.setattr(processes, "Seats", lambda here, elsewhere: real(0, elsewhere))
    return helpers


@pytest.fixture(scope="module")
def run():
    """Runs Python text in one helper, and gives the ``result`` that it sets."""
    with processes._helper(1) as (seat,):
        program = "(names := {}, exec(text, names))[0].get('result')"
        yield lambda text: seat.call(eval, program, {"text": text})


def shards(project):
    return {name: data for name, data in project.visible().items() if "part-" in name}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_processes_give_the_bytes_and_the_log_of_one(tmp_path, helpers, caplog):
    caplog.set_level(logging.INFO, "tensorfmt")
    built = []
    for workers in (1, 2):
        caplog.clear()
        project = Project(tmp_path / str(workers))
        project.write_tables(files=4, rows=100)
        project.build(SHUFFLED, workers)
        built.append((shards(project), sorted(m for m in caplog.messages if "Observed" in m)))
    assert built[0] == built[1]
    assert all(built[0])
    assert {record.process for record in caplog.records} == {os.getpid(), helpers[0].pid}


def test_a_large_state_makes_the_processes_fewer(project, only_helpers, monkeypatch):
    monkeypatch.setattr(spreading, "LARGE_STATE_BYTES", 0)
    monkeypatch.setattr(spreading, "WORKERS_IN_PROCESS", 2)
    project.write_tables(files=6, rows=20)
    assert project.build(TABLE + FITTED + UNITS, workers=3).rows == 120
    assert len(set(only_helpers)) == 3  # two to fit, and then a new one to write


def test_a_bad_row_has_the_same_message(project, only_helpers):
    project.write("a.csv", "1,2\n")
    project.write("b.csv", "1,oops\n")
    project.write("c.csv", "1,2\n")
    message = project.refuse(TABLE + X_AND_Y)
    assert only_helpers
    assert message == project.refuse(workers=1)


def test_a_function_sees_what_its_caller_has_set_up(project, only_helpers, monkeypatch):
    project.write_tables(files=2, rows=3)
    project.write("prep.py", "import numpy\ndef f(batch): return numpy.full(len(batch), numpy.e)")
    monkeypatch.setattr(np, "e", 3.0)
    project.build(WITH_FUNCTION, workers=2)
    assert tensorfmt.open_dataset(project.folder / "out")[:]["x"].tolist() == [3] * 6


def test_a_helper_finds_data_in_memory_and_a_store_of_the_spec(only_helpers, s3, monkeypatch):
    stores = {s3: {"endpoint_url": os.environ["AWS_ENDPOINT_URL"]}}
    point_at(monkeypatch, "AWS_ENDPOINT_URL", 9)
    spec = {"source": {"data": {"x": np.arange(50)}}, "stores": stores}
    tensorfmt.build(spec, f"{s3}/out", workers=2)
    assert only_helpers
    with storage.using(stores):
        assert tensorfmt.open_dataset(f"{s3}/out", "train")[:]["x"].tolist() == list(range(50))


def test_the_threads_of_one_helper_work_at_once(tmp_path):
    os.mkfifo(meeting := tmp_path / "meeting")
    with processes._helper(2) as (one, other), ThreadPoolExecutor(1) as pool:
        heard = pool.submit(one.call, meeting.read_text)
        other.call(meeting.write_text, "here")
        assert heard.result() == "here"


def test_a_build_stays_here_if_a_helper_could_not_do_it(project, helpers, monkeypatch, caplog):
    project.write_tables(files=2, rows=3)
    source = {"paths": str(project.folder / "*.csv"), "format": "csv", "header": False}
    field = {"columns": 0, "transform": [{"function": {"name": lambda batch: batch["x"]}}]}
    given = {"source": [source], "fields": {"x": field}}
    assert tensorfmt.build(given, project.folder / "given", workers=2).rows == 6
    assert project.build(TABLE, output=f"memory://{project.folder.parent.name}").rows == 6
    with monkeypatch.context() as patch:
        patch.setitem(storage.defaults(), "s3", {"session": threading.Lock()})
        assert project.build(output=project.folder / "unpicklable").rows == 6
    monkeypatch.setattr(sys, "executable", str(project.folder / "absent"))
    assert project.build().rows == 6
    assert sum("fewer processes" in message for message in set(caplog.messages)) == 2
    assert not helpers


def test_a_small_build_starts_no_process(project, helpers, monkeypatch):
    project.write_tables(files=2, rows=3)
    size = sum(path.stat().st_size for path in project.folder.glob("*.csv"))
    monkeypatch.setattr(spreading, "PROCESS_BYTES", size // 2 + 1)
    assert project.build(TABLE).rows == 6
    assert not helpers


def test_an_error_keeps_its_kind_and_fields(run):
    with pytest.raises(errors.DamagedError) as caught:
        run("from tensorfmt.errors import *; raise DamagedError('cut', path='a', offset=7)")
    assert (caught.value.offset, str(caught.value)) == (7, "a, byte 7: cut. Copy the file again.")


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("raise SystemExit('enough')", SystemExit, "enough"),
        ("raise EOFError('short')", EOFError, "short"),
        ("raise ValueError(lambda: 1)", RuntimeError, "ValueError: <function"),
        ("import urllib.error as e; raise e.ContentTooShortError('cut', 1)", RuntimeError, "cut"),
        ("import threading; result = threading.Lock()", TypeError, "pickle"),
    ],
)
def test_any_failure_comes_back_and_the_helper_goes_on(run, text, kind, message):
    with pytest.raises(kind, match=message):
        run(text)
    assert run("result = 5") == 5


def test_lines_of_any_logger_and_thread_come_back(run, caplog):
    run(
        "import logging, threading\n"
        "thread = threading.Thread(target=logging.getLogger('mine').warning, args=['%d odd', 3])\n"
        "thread.start(); thread.join()"
    )
    assert caplog.record_tuples == [("mine", logging.WARNING, "3 odd")]


def test_a_functions_child_does_not_wait_for_input(run):
    assert run("import subprocess; result = subprocess.check_output('cat', timeout=5)") == b""


def test_a_helper_gets_a_blocks_options_without_asking_prefect(run, monkeypatch):
    monkeypatch.setattr(access, "options_in_block", lambda block: {"key": "of-the-block"})
    with storage.using({"s3://bucket": {"block": "archive"}}):
        asked = "from tensorfmt.storage.access import *; result = options_for('s3://bucket/a')"
        assert run(asked) == {"key": "of-the-block"}
    assert run(asked) == {}


def test_a_transient_error_in_a_helper_is_retried(run, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "RETRY_DELAYS", [0])
    text = f"""
import os, tensorfmt.errors
if not (result := os.path.exists({str(tmp_path / "tried")!r})):
    os.mkdir({str(tmp_path / "tried")!r})
    raise tensorfmt.errors.TransientError("busy")
"""
    assert runner.retrying(run, text) is True


def test_an_interrupted_call_leaves_its_answer_to_no_other(monkeypatch):
    def interrupt(record):
        raise KeyboardInterrupt

    monkeypatch.setattr(logging.getLogger("mine"), "filters", [SimpleNamespace(filter=interrupt)])
    with processes._helper(1) as elsewhere:
        seats = processes.Seats(0, elsewhere)
        with pytest.raises(KeyboardInterrupt):
            seats.call(exec, "import logging; logging.getLogger('mine').error('now')")
        assert seats.call(abs, -2) == 2


def test_a_helper_ends_although_a_fork_holds_its_pipe():
    with processes._helper(1) as (seat,):
        assert seat.call(abs, -2) == 2
        held = os.dup(seat.process.stdin.fileno())
    os.close(held)
    assert seat.process.returncode == 0


@pytest.mark.parametrize(
    ("victim", "number", "message"),
    [
        ("helper", signal.SIGKILL, "a worker process ended with status -9"),
        pytest.param("parent", signal.SIGKILL, "", marks=pytest.mark.slow),
        pytest.param("parent", signal.SIGINT, "KeyboardInterrupt", marks=pytest.mark.slow),
    ],
)
def test_a_kill_leaves_no_process_and_no_version(project, tmp_path, victim, number, message):
    clean = Project(tmp_path / "clean")
    for each in (project, clean):
        each.write_tables(files=3, rows=20)
        each.write("prep.py", HOLDING)
        each.set_spec(WITH_FUNCTION + UNITS)
    hold, command = tmp_path / "hold", [sys.executable, "-c", BUILD]
    options = {"cwd": project.folder, "env": os.environ | {"HOLD": str(hold)}, "text": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as parent:
        wait_until(lambda: hold.is_symlink() or parent.poll() is not None, 30)
        helper, started = int(os.readlink(hold)), time.monotonic()
        os.kill(helper if victim == "helper" else parent.pid, number)
        assert message in parent.communicate(timeout=20)[1]
    wait_until(lambda: not is_running(helper), 10)
    assert parent.returncode and time.monotonic() - started < 15
    assert not {"latest.json", "manifest.json"} & set(map(os.path.basename, project.visible()))
    project.build(), clean.build()
    assert shards(project) == shards(clean) != {}


def test_a_bad_file_stops_no_other_in_a_job(project, helpers, monkeypatch):
    monkeypatch.setattr(job, "FILES_IN_PROCESS", 1)
    monkeypatch.setattr(job, "SHARE_BYTES", 1)
    for name, value in {"a": "x", "b": "y", "c": 3, "d": 4}.items():
        project.write(f"in/{name}.csv", f"4,1,1,{value}")
    monkeypatch.chdir(project.folder)

    def convert():
        options = ConvertOptions("npy", "rml-csv")
        return job.run_job("in", "out", options, runner.Runner(2), variables={})

    summary = convert()
    assert helpers
    assert (summary.converted, tensorfmt.read_tensor("out/d.npy").item()) == (2, 4)
    assert [isinstance(each.error, tensorfmt.DataError) for each in summary.failures] == [True] * 2
    assert convert().skipped == 2


def test_the_flow_spreads_its_tasks_and_gives_the_same_bytes(project, tmp_path, helpers, prefect):
    from tensorfmt.flows import build_dataset

    direct = Project(tmp_path / "direct")
    for each in (project, direct):
        each.write_tables(files=3, rows=100)
        each.set_spec(SHUFFLED)
    direct.build(workers=1)
    build_dataset(str(project.spec), workers=2)
    assert helpers
    assert shards(project) == shards(direct) != {}
