"""Every expected failure: it names the file, the place, the cause and the remedy."""

import difflib
from collections.abc import Iterable
from functools import partial
from typing import Any


class Error(Exception):
    """Prints as ``<path>, <place>: <cause>. <remedy>.`` and keeps the parts as attributes."""

    exit_status = 1

    def __init__(self, cause: str, *, path: str = "", place: str = "", remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        where = ", ".join(part for part in (self.path, self.place) if part)
        text = f"{where}: {self.cause}." if where else f"{self.cause}."
        return f"{text} {self.remedy}." if self.remedy else text

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries, and subclasses choose their own arguments.
        return partial(type(self).__new__, type(self), *self.args), (), self.__dict__


class UsageError(Error):
    """A wrong call, option or spec."""

    exit_status = 2


class DataError(Error):
    """Input that cannot be read, or a value that cannot be kept exactly."""


class CheckError(DataError):
    """A build that fails one of its spec's ``[checks]``."""


class DamagedError(DataError):
    """A binary file that is cut short or fails its own checks, at byte ``offset``."""

    def __init__(
        self, cause: str, *, path: str = "", offset: int, remedy: str = "Copy the file again"
    ) -> None:
        super().__init__(cause, path=path, place=f"byte {offset}", remedy=remedy)
        self.offset = offset


class StorageError(Error):
    """A path that cannot be listed, read or written."""


class NotFoundError(StorageError):
    """A file that does not exist, or a pattern that matches nothing."""


class LateError(NotFoundError):
    """A day or an hour of a window whose data is not there yet."""


class TransientError(StorageError):
    """A storage failure that may pass: the only kind of error that is retried."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A remedy for a name that is not among ``known``."""
    names = list(known)
    if near := difflib.get_close_matches(word.lower(), [name.lower() for name in names], n=1):
        return f"Perhaps you meant {next(name for name in names if name.lower() == near[0])!r}"
    if not names:
        return "Leave it out, since there is none to choose from"
    return f"Choose from {', '.join(map(repr, names[:20]))}{', ...' if len(names) > 20 else ''}"


def excerpt(text: bytes | str, limit: int = 40) -> str:
    """Quote a piece of the user's data for a message, with control characters escaped."""
    shown = text[:limit].decode(errors="replace") if isinstance(text, bytes) else text[:limit]
    return repr(shown + ("..." if len(text) > limit else ""))
