"""Keeps every test on loopback, and offers the fixtures that all of them share."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.loopback import SWITCHES

for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "FSSPEC_"))]:
    del os.environ[name]
os.environ.update(SWITCHES)
_prefect_home = tempfile.TemporaryDirectory(prefix="prefect-home-")
os.environ["PREFECT_HOME"] = _prefect_home.name

pytest_plugins = ["tests.projects", "tests.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A Prefect server starts slowly, and then takes a share of a core until the session ends."""
    for item in items:
        if "prefect_api" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of conformance vectors and public samples beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
