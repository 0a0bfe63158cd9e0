import runpy
import shutil
from pathlib import Path

import pytest

import tensorfmt

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ROWS = {
    "clicks": 2000,
    "digits": 2000,
    "dumps": 200,
    "flowers": 150,
    "movies": 6000,
    "reviews": 500,
    "sequences": 2000,
    "sounds": 40,
    "tensor-folder": 200,
    "wide": 3,
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy") / "examples"
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("out", "data"))
    runpy.run_path(folder / "generate.py")["generate"](folder)
    return folder


@pytest.mark.parametrize("name", ROWS)
def test_each_example_builds(examples, name):
    summary = tensorfmt.build(examples / name / "dataset.toml")
    assert summary.rows + summary.rejected + summary.filtered == ROWS[name]
    assert bool(summary.rejected) == (name == "reviews")
    assert tensorfmt.open_dataset(summary.output).batch_files
