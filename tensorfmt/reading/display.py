"""A dataset as a line of text, and as a notebook shows it. Users' text stays text in both."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt.formats.schema import describe

_FIELDS_IN_A_LINE, _FIELDS_IN_A_TABLE = 12, 50
_LONGEST_CELL = 80


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _type_of(field: pa.Field) -> str:
    return describe(field.type) + (" or null" if field.nullable else "")


def as_line(title: str, schema: pa.Schema) -> str:
    fields = [f"{field.name}: {_type_of(field)}" for field in list(schema)[:_FIELDS_IN_A_LINE]]
    if left := len(schema) - len(fields):
        fields.append(f"and {left:,} more")
    return _printable(f"<Dataset {title} of {', '.join(fields)}>")


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_cell(part)}" for name, part in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value[:_LONGEST_CELL]))}]"
    if isinstance(value, np.ndarray):
        return " ".join(np.array2string(value, threshold=6, edgeitems=2).split())
    return repr(value[:_LONGEST_CELL]) if isinstance(value, str | bytes) else str(value)


def _row(tag: str, texts: Iterable[str]) -> str:
    cut = (text[:_LONGEST_CELL] + "..." * (len(text) > _LONGEST_CELL) for text in texts)
    return f"<tr>{''.join(f'<{tag}>{escape(_printable(text))}</{tag}>' for text in cut)}</tr>"


def as_html(title: str, schema: pa.Schema, samples: Sequence[Mapping[str, Any]]) -> str:
    """A row for each field, with its type and its value in each of the first samples."""
    rows = [_row("th", ["Field", "Type", "Slot", *(f"[{n}]" for n in range(len(samples)))])]
    for field in list(schema)[:_FIELDS_IN_A_TABLE]:
        slot = " ".join(value.decode() for value in (field.metadata or {}).values())
        values = (_cell(sample[field.name]) for sample in samples)
        rows.append(_row("td", [field.name, _type_of(field), slot, *values]))
    if len(schema) > _FIELDS_IN_A_TABLE:
        rows.append(_row("td", [f"and {len(schema) - _FIELDS_IN_A_TABLE:,} more"]))
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'  # or Jupyter typesets text between dollars
        f"<p>Dataset {escape(_printable(title))}</p><table>{''.join(rows)}</table></div>"
    )
