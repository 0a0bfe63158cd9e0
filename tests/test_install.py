"""The package as a user gets it: outside the checkout, read-only, beside their own modules."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_main_job_runs_from_an_install(tmp_path, prefect, way):
    pip, site, work = [sys.executable, "-m", "pip"], tmp_path / "site", tmp_path / "work"
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run("git", "clone", ROOT, tmp_path / "clone")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "clone")
        (source,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", site, source)
    assert not (site / "flows").exists()
    for path in [*site.rglob("__pycache__"), *site.rglob("*")]:
        if path.name == "__pycache__" and path.is_dir():  # a file in its place stops even root
            shutil.rmtree(path)
            path.touch()
        if path.exists():
            path.chmod(path.stat().st_mode & ~stat.S_IWUSR)

    shutil.copytree(ROOT / "examples/dumps", work, ignore=shutil.ignore_patterns("out"))
    (work / "flows").mkdir()
    for name in ("flows/__init__.py", "tasks.py"):
        (work / name).write_text("raise SystemExit('the wrong module')")
    options = {
        "cwd": work,
        "env": os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path)},
    }
    program = (
        "import tensorfmt.flows.build as b; print(b.__file__, b.build_dataset('dataset.toml').rows)"
    )
    assert run(sys.executable, "-c", program, **options).split() == [
        f"{site}/tensorfmt/flows/build.py",
        "200",
    ]
    assert "report.html" in run(site / "bin/tensorfmt", "report", "out", **options)
    assert list(tmp_path.glob("numba/**/*.nbi"))
