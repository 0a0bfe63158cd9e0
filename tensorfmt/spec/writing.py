"""Writes keys and values as TOML, for ``init`` and for messages that say what to add to a spec."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any


def one_or_more(values: Sequence[str]) -> str | Sequence[str]:
    return values[0] if len(values) == 1 else values


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def toml_line(key: str, value: Any) -> str:
    return f"{toml_key(key)} = {toml_value(value)}"


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(toml_line(*item) for item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # TOML has no bare DEL
