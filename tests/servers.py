"""Real servers on loopback: Prefect, S3 and GCS."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.loopback import free_port

BIN = Path(sys.executable).parent


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, port=None, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([str(part) for part in command], **quiet, **options)
    try:
        wait_until(lambda: port is None or listens(port) or process.poll() is not None)
        assert process.poll() is None, f"{command[0]} did not start"
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def prefect_server(home, ui=False, **settings):
    """`prefect server start`, as a user would run it. Gives its API's URL."""
    port = free_port()
    command = [BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    url = f"http://127.0.0.1:{port}/api"
    settings |= {"PREFECT_HOME": str(home), "PREFECT_API_URL": url}
    settings |= {
        "PREFECT_SERVER_UI_ENABLED": str(ui),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": f"{home}/ui",
    }
    with serving([*command, "--analytics-off"], port, env=os.environ | settings):
        yield url


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    # Storing each event of hundreds of builds would take longer than the builds.
    services = ("EVENT_PERSISTER", "TASK_RUN_RECORDER", "TRIGGERS")
    lean = {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in services}
    with prefect_server(tmp_path_factory.mktemp("prefect"), **lean) as url:
        yield url
        from prefect.logging.handlers import APILogWorker

        APILogWorker.drain_all(10)  # or it complains at exit that the server is gone


@pytest.fixture
def prefect(prefect_api, monkeypatch):
    """Flows in this process, and commands started from it, use the session's server."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    with temporary_settings({PREFECT_API_URL: prefect_api}):
        yield prefect_api


def point_at(monkeypatch, variable, port):
    import gcsfs
    import s3fs

    monkeypatch.setenv(variable, f"http://127.0.0.1:{port}")
    s3fs.S3FileSystem.clear_instance_cache()
    gcsfs.GCSFileSystem.clear_instance_cache()


@pytest.fixture(scope="session")
def s3_port():
    port = free_port()
    with serving([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], port):
        yield port


@pytest.fixture
def s3(s3_port, monkeypatch):
    """The URL of a new bucket."""
    import s3fs

    point_at(monkeypatch, "AWS_ENDPOINT_URL", s3_port)
    s3fs.S3FileSystem().mkdir(name := f"bucket-{uuid.uuid4().hex}")
    return f"s3://{name}"


@pytest.fixture(scope="session")
def gcs_port(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("gcs")
    command = [BIN / "gcp-storage-emulator", "-d", folder, "start", "-H", "127.0.0.1"]
    with serving([*command, "--port", port], port, cwd=folder):
        yield port


@pytest.fixture
def gcs(gcs_port, monkeypatch):
    import gcsfs

    point_at(monkeypatch, "STORAGE_EMULATOR_HOST", gcs_port)
    gcsfs.GCSFileSystem(token="anon", project="test").mkdir(name := f"bucket-{uuid.uuid4().hex}")
    return f"gs://{name}"


@pytest.fixture(params=["local", "s3", "gcs"])
def anywhere(request, tmp_path):
    """An empty folder in each kind of store."""
    return (
        str(tmp_path / "store")
        if request.param == "local"
        else request.getfixturevalue(request.param)
    )
