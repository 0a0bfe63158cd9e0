"""A run's summary, as Prefect's UI shows it."""

import re
from collections.abc import Mapping

from prefect.artifacts import create_markdown_artifact


def _as_text(value: object) -> str:
    """Markdown in which a user's path or message stays text."""
    return re.sub(r"[^\w ,]|_", lambda found: f"&#{ord(found[0])};", str(value))


def show_summary(key: str, title: str, facts: Mapping[str, object]) -> None:
    rows = [f"| {_as_text(name)} | {_as_text(value)} |" for name, value in facts.items()]
    table = "\n".join([f"| {title} | |", "| --- | --- |", *rows])
    create_markdown_artifact(table, key=key, description=title)
