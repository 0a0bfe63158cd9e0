"""docs/first-build.md runs as written, and lists every command."""

import re

import pytest
import typer

from tensorfmt.cli import app
from tests.guides import ROOT, run_guide


@pytest.mark.slow
def test_the_guide_runs(tmp_path):
    assert run_guide("first-build.md", tmp_path).endswith("2000 (64, 64) int64\n")
    assert (tmp_path / "report.html").exists()


def test_the_table_lists_every_command():
    table = (ROOT / "docs/first-build.md").read_text().split("## Commands")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?`) \|", table, re.M)
    listed = {name for cell in cells for name in re.findall(r"`([a-z-]+)[ `]", cell)}
    assert listed == set(typer.main.get_command(app).commands)
