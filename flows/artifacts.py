"""A run's summary, as Prefect's UI shows it."""

import re
from collections.abc import Iterable, Mapping, Sequence

from prefect.artifacts import create_markdown_artifact


def _as_text(value: object) -> str:
    """Markdown in which a user's path or message stays text."""
    return re.sub(r"[^\w ,]|_", lambda found: f"&#{ord(found[0])};", str(value))


def _show(key: str, title: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [header, ["---"] * len(header), *([_as_text(cell) for cell in row] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    create_markdown_artifact(table, key=key, description=title)


def show_summary(key: str, title: str, facts: Mapping[str, object]) -> None:
    _show(key, title, [title, ""], facts.items())


def show_table(key: str, title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """All rows have the first one's keys. With no rows, nothing is shown."""
    if rows:
        _show(key, title, list(rows[0]), (row.values() for row in rows))
