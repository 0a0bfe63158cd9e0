"""Writes TOML with a comment beside each key."""

import json
import re
from typing import NamedTuple

COMMENT_COLUMN = 30


class Section(NamedTuple):
    title: str
    keys: list[tuple[str, object, str]]  # key, value and comment; a comment is one printable line


def text_of(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {text_of(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(text_of, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def field_title(name: str) -> str:
    return f"[fields.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else text_of(name)}]"


def write(section: Section) -> str:
    lines = [
        f"{f'{key} = {text_of(value)}':{COMMENT_COLUMN}} # {comment}"
        if comment
        else f"{key} = {text_of(value)}"
        for key, value, comment in section.keys
    ]
    return "\n".join(["", section.title, *lines, ""])
