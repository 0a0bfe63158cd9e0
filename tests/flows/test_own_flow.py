"""tensorfmt inside a user's own flow."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tensorfmt
from tests.projects import TABLE

pytestmark = pytest.mark.usefixtures("prefect")
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/own-flow/flow.py"


def test_the_example_learns_and_alerts(tmp_path, capsys):
    dumps_to_model = runpy.run_path(EXAMPLE)["dumps_to_model"]
    assert dumps_to_model(tmp_path / "good") > 0.95
    assert len(list(tmp_path.glob("good/records/*.recordio"))) == 2

    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/records").touch()
    with pytest.raises(tensorfmt.Error):
        dumps_to_model(tmp_path / "bad")
    assert "ALERT" in capsys.readouterr().err


@pytest.mark.slow
def test_a_subflow_uses_its_parents_server_even_an_ephemeral_one(project, monkeypatch):
    project.write("a.csv", "1,2\n")
    project.set_spec(TABLE)
    monkeypatch.delenv("PREFECT_API_URL")
    program = """
from prefect import flow
from tensorfmt.flows import build_dataset, server
server.launched = None
print(flow(lambda: build_dataset("dataset.toml").rows, name="mine")())
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=project.folder) == b"1\n"
