"""Folders named ``key=value``, by which Hive and Spark keep a column out of a table's files."""

from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from tensorfmt import columns

_NULL_MARKER = "__HIVE_DEFAULT_PARTITION__"


def folder_values(name: str) -> dict[str, bytes | None]:
    """What the folders in a file's name say. Of a repeated key, the innermost holds."""
    values = {}
    for folder in name.split("/")[:-1]:
        key, sign, value = folder.partition("=")
        if key and sign and "=" not in value:  # writers escape any other "="
            values[_unescaped(key).decode()] = None if value == _NULL_MARKER else _unescaped(value)
    return values


def _unescaped(text: str) -> bytes:
    return unquote(text, errors="backslashreplace").encode(errors="backslashreplace")


def repeated(text: bytes | None, rows: int) -> pa.Array:
    """A column of one text."""
    if text is None:
        return pa.nulls(rows, pa.string())
    offsets = np.arange(rows + 1) * len(text)
    return columns.from_text_buffers(offsets, np.frombuffer(text * rows, np.uint8), pa.string())
