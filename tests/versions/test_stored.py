"""What format version 1 stored still opens whole, and is still what a build gives."""

import shutil
from pathlib import Path

import numpy as np

import tensorfmt
from tensorfmt.tools import inspection
from tensorfmt.versions import catalog
from tests.projects import Project

STORED = Project(Path(__file__).resolve().parents[1] / "fixtures/dataset-v1")
TRAIN = {
    "n": np.float32([0.35, 0.2, 1, 0]).tolist(),
    "words": [[3, 2], [2], [2, 2], []],
    "user": [4, 47, 95, 71],
    "label": [0, 1, 1, 0],
}


def test_it_opens_whole():
    assert inspection.validate(str(STORED.out), None, {})[1:] == (5, [])
    assert [each.status for each in catalog.list_versions(STORED.out)] == ["current"]
    assert STORED.samples() == TRAIN
    served = tensorfmt.open_transforms(STORED.out).arrow([["1.5", "a b", "u1", "0"]]).to_pydict()
    assert served == {name: values[:1] for name, values in TRAIN.items()}


def test_the_same_input_gives_the_same_shards_and_batches(project):
    shutil.copytree(STORED.folder, project.folder, ignore=shutil.ignore_patterns("out"))
    project.build()
    assert project.manifest["splits"] == STORED.manifest["splits"]
