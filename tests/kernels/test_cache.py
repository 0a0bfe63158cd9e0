"""A cached kernel is never older than any of its sources."""

import shutil
import subprocess
import sys
from pathlib import Path

import tensorfmt

KERNEL = """
from tensorfmt.kernels.jit import kernel
from tensorfmt.step import step

@kernel
def answer():
    return step()
"""
STEP = """
from tensorfmt.constant import (
    VALUE,
)
from tensorfmt.kernels.jit import inline

@inline
def step():
    return VALUE
"""
CALL = "from tensorfmt.loop import answer; print(answer(), len(answer.stats.cache_hits))"


def test_an_edit_two_imports_away_is_compiled(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)
    package, real = tmp_path / "tensorfmt", Path(tensorfmt.__file__).parent
    shutil.copytree(real / "kernels", package / "kernels", ignore=shutil.ignore_patterns("*.nb?"))
    for name, text in {"__init__": "", "loop": KERNEL, "step": STEP}.items():
        (package / f"{name}.py").write_text(text)
    answers = []
    for value in (1, 1, 2):
        (package / "constant.py").write_text(f"VALUE = {value}\n")
        answers.append(subprocess.check_output([sys.executable, "-Bc", CALL], cwd=tmp_path).split())
    assert answers == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
