"""Writes keys as a spec's TOML has them, for messages that say what to add."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def one_or_more(values: Sequence[str]) -> str | Sequence[str]:
    return values[0] if len(values) == 1 else values


def toml_key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _toml(key)


def toml_line(key: str, value: Any) -> str:
    return f"{toml_key(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_line(*item) for item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
