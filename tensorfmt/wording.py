"""Users' text and lists of names, as messages show them."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """With control characters escaped, so that the data's text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as ``a, b and 7 more``."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
