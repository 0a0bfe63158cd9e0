"""The files and packages that a user's code names, which count even if Python never opens them.

No audit hook sees a file that native code opens, that a glob would now match, or that
``os.path.exists`` did not find. A name taken for a file by mistake only costs a rebuild.
"""

import ast
import glob
import importlib.metadata
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence

_FILE_NAME = re.compile(r"[^\n]{1,255}\.[A-Za-z]\w{0,11}")
_FOLDER_NAME = re.compile(r"[^\n*]{0,255}\w/?")
_QUOTED = re.compile(r"'([^'\n]+)'")  # as in SQL


def _parsed(code: bytes) -> ast.AST:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError):  # a .py file that the function reads as data
        return ast.parse("")


def _texts(node: ast.AST) -> Iterator[str]:
    """Every string in the code. What an f-string fills in becomes a wildcard."""
    if isinstance(node, ast.JoinedStr):
        text = "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)
        yield from (re.sub(r"\*+", "*", text).removeprefix("*/"), *_QUOTED.findall(text))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from (node.value, *_QUOTED.findall(node.value))
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


def files_named(code: bytes, folder: str) -> set[str]:
    """The local files whose names or globs, with a suffix, stand in the code.

    They are looked for in the code's ``folder``, in the working folder, and in the folders below
    those that the code names too, as in ``HERE / "tables" / "prices.parquet"``.
    """
    texts = {text.removeprefix("*/") for text in _texts(_parsed(code)) if "\0" not in text}
    steps = [text for text in texts if _FOLDER_NAME.fullmatch(text)]
    folders = list({folder, os.getcwd()})
    for parent in folders:
        below = {os.path.realpath(os.path.join(parent, step)) for step in steps}
        folders += filter(os.path.isdir, below - set(folders))
    found = set()
    for name in filter(_FILE_NAME.fullmatch, texts):
        # A wildcard at the root, left by an f-string, would search the whole machine.
        for parent in folders if not name.startswith("/*") else ():
            matches = glob.glob(name, root_dir=parent, recursive=True)
            found |= {os.path.abspath(os.path.join(parent, match)) for match in matches}
    return set(filter(os.path.isfile, found))


def late_packages(codes: Sequence[bytes], loaded: Collection[str]) -> list[tuple[str, str]]:
    """The name and version of each installed package that the code imports only when called."""
    modules = set[str]()
    for node in (node for code in codes for node in ast.walk(_parsed(code))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    late = {name.partition(".")[0] for name in modules} - {*loaded, *sys.stdlib_module_names}
    providers = importlib.metadata.packages_distributions() if late else {}
    packages = {package for name in late for package in providers.get(name, ())}
    return [(package, importlib.metadata.version(package)) for package in sorted(packages)]
