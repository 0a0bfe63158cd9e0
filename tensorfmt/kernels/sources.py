"""A digest of all the source text that a kernel's machine code can depend on."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import xxhash

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^ *from (tensorfmt[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    text = file.read_bytes()
    return xxhash.xxh3_128_digest(text), list(_imported(text))


def _imported(text: bytes) -> Iterator[Path]:
    for module, names in _IMPORT.findall(text):
        home = _ROOT.joinpath(*module.decode().split("."))
        if not home.is_dir():
            yield home.with_suffix(".py")
            continue
        for name in re.findall(r"(?<!as )\b\w+", names.decode()):
            inner = (home / f"{name}.py", home / name / "__init__.py", home / "__init__.py")
            yield next(filter(Path.exists, inner))


@functools.cache
def sources_digest(file: str) -> str:
    """Of this file and of every file of tensorfmt that it imports, directly or not.

    Numba compiles the steps and constants of other files into a kernel, yet watches only its own.
    """
    digests, pending = {}, [Path(file)]
    while pending:
        if (each := pending.pop()) not in digests:
            digests[each], imported = _read(each)
            pending += imported
    return xxhash.xxh3_64_hexdigest(b"".join(sorted(digests.values())))
