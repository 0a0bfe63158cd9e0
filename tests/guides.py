"""Runs the shell commands of a page of docs/, in a copy of the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_guide(page, folder, blocks=None):
    """What the page's ``sh`` blocks print: all of them, or those at these positions."""
    ignored = shutil.ignore_patterns("out", "data")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=ignored)
    found = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    script = "".join(found if blocks is None else [found[position] for position in blocks])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
