"""Respells Python's parameters in a message as the command line's flags.

A remedy names a parameter in backticks, as it is passed in Python, and ``...`` stands for a value
that the user chooses:

    `overwrite=True`            --overwrite
    `source_format=...`         --from ...
    `columns=["a", "b"]`        --column a --column b
    `write={"dim": ...}`        --write dim=...
    `read={"header": False}`    --no-header
"""

import ast
import re
import shlex
from collections.abc import Iterator
from typing import Any

_PARAMETER = re.compile(r"`(\w+)=([^`]+)`")
_FLAGS = {  # the others are spelled as their parameters are
    "columns": "--column",
    "format": "--from",
    "options": "--read",
    "source_format": "--from",
    "target_format": "--to",
    "variables": "--var",
}


def as_flags(message: str) -> str:
    return _PARAMETER.sub(_respell, message)


def _respell(found: re.Match[str]) -> str:
    try:
        value = ast.literal_eval(found[2])
    except (ValueError, SyntaxError):
        return found[0]
    return " ".join(_flags(_FLAGS.get(found[1], f"--{found[1].replace('_', '-')}"), value))


def _flags(flag: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
    elif isinstance(value, list):
        yield from (f"{flag} {_word(each)}" for each in value)
    elif not isinstance(value, dict):
        yield f"{flag} {_word(value)}"
    else:
        for key, each in value.items():
            if flag == "--read" and key in ("header", "dtype"):
                yield from _flags(f"--{key}", each)
            else:
                yield f"{flag} {_word(key)}={_word(each)}"


def _word(value: Any) -> str:
    if value is ...:
        return "..."
    return str(value).lower() if isinstance(value, bool) else shlex.quote(str(value))
