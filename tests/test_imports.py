"""Imports point one way, and each library that shapes the design has one user."""

import ast
import graphlib
import tomllib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "tensorfmt"
# Lowest first. "" is the modules at the top of the package, which serve every layer.
LAYERS = [
    *("", "kernels", "columns", "storage", "recordio", "slots", "formats", "spec", "versions"),
    *("reading", "loaders", "pipeline", "tools", "tasks", "flows", "cli"),
]
USERS = {
    "fsspec": ("storage.",),
    "prefect": ("tasks.", "flows.", "cli.", "storage.blocks"),
    "duckdb": ("spec.",),
    "paddle": ("loaders.",),
    "torch": ("loaders.",),
}
MODULES = {
    ".".join((layer, *path.relative_to(PACKAGE / layer).with_suffix("").parts)): path
    for layer in LAYERS
    for path in (PACKAGE / layer).glob("**/*.py" if layer else "[a-z]*.py")
}


def imports(module):
    """Every dotted name that it imports, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    for name in imports(module):
        if name.startswith("tensorfmt."):
            name = name.removeprefix("tensorfmt.")
            homes = (
                n for h in (name, name.rpartition(".")[0]) for n in (h, f"{h}.__init__", f".{h}")
            )
            yield next(home for home in homes if home in MODULES)


def layer_of(module):
    return LAYERS.index(module.partition(".")[0])


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS[1:])


def test_imports_point_one_way():
    upward = [(m, used) for m in MODULES for used in own_imports(m) if layer_of(used) > layer_of(m)]
    assert upward == []


def test_no_modules_import_in_a_circle():
    order = graphlib.TopologicalSorter({module: set(own_imports(module)) for module in MODULES})
    assert set(order.static_order()) == set(MODULES)


def test_each_library_stays_with_its_users():
    libraries = ((m, name.partition(".")[0]) for m in MODULES for name in imports(m))
    assert [(m, name) for m, name in libraries if not m.startswith(USERS.get(name, ""))] == []


def test_every_package_is_installed():
    listed = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join(p.parent.relative_to(PACKAGE.parent).parts) for p in PACKAGE.rglob("__init__.py")
    }
    assert set(listed["packages"]) == found | {"tensorfmt.flows", "tensorfmt.tasks"}
