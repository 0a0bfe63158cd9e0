"""Imports point one way, and each library that shapes the design has one user."""

import ast
import tomllib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "tensorfmt"
LAYERS = ["storage", "recordio", "slots", "formats", "dataset", "loaders", "tasks", "flows", "cli"]
USERS = {
    "fsspec": {"storage"},
    "prefect": {"tasks", "flows", "cli"},
    "paddle": {"loaders"},
    "torch": {"loaders"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, path
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    files = [
        (layer, path) for layer in LAYERS for path in (PACKAGE / layer).resolve().rglob("*.py")
    ]
    files += [("", path) for path in PACKAGE.glob("[a-z]*.py")]
    assert {layer for layer, _ in files} == {"", *LAYERS}
    wrong = []
    for layer, path in files:
        above = LAYERS[LAYERS.index(layer) + 1 :] if layer else LAYERS
        for package, *inner in imports(path):
            upward = package == "tensorfmt" and inner and inner[0] in above
            if upward or layer not in USERS.get(package, {layer}):
                wrong.append(f"{path} imports {'.'.join([package, *inner])}")
    assert wrong == []


def test_every_package_is_installed():
    listed = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join(p.parent.relative_to(PACKAGE.parent).parts) for p in PACKAGE.rglob("__init__.py")
    }
    assert set(listed["packages"]) == found | {"tensorfmt.flows", "tensorfmt.tasks"}
