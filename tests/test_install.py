"""The package as a user gets it: outside the checkout, read-only, beside their own modules."""

import os
import platform
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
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


@pytest.mark.timeout(900)
def test_the_worker_images_commands_leave_nothing_to_compile(tmp_path):
    """Docker is not needed: its commands run in a new venv that sees this one's libraries."""
    venv, source = tmp_path / "venv", tmp_path / "src"
    run("git", "clone", ROOT, source)
    run(sys.executable, "-m", "venv", venv)
    libraries = sysconfig.get_path("purelib")
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(libraries)
    environment = os.environ | {"PATH": f"{venv}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    recipe = (ROOT / "deployments/Dockerfile").read_text()
    recipe = recipe.replace("/src", str(source)).replace("/opt/", f"{tmp_path}/")
    for instruction, text in re.findall(r"^(RUN|ENV) (.*)", recipe, re.MULTILINE):
        if instruction == "ENV":
            settings = dict(pair.split("=") for pair in text.split())
            fits = platform.machine() == "x86_64"
            environment |= settings if fits else {"NUMBA_CACHE_DIR": settings["NUMBA_CACHE_DIR"]}
        elif not text.startswith("useradd"):
            run(text, shell=True, cwd=tmp_path, env=environment)

    compiled = set(tmp_path.glob("kernels/**/*.nbc"))
    run(sys.executable, source / "examples/generate.py")
    for name in ("clicks", "digits", "dumps", "flowers"):
        spec = source / "examples" / name / "dataset.toml"
        run(venv / "bin/tensorfmt", "build", spec, "--no-prefect", cwd=tmp_path, env=environment)
    assert compiled
    assert set(tmp_path.glob("kernels/**/*.nbc")) == compiled
