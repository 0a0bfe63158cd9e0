"""Lets a preview take a file's columns from its start, where a build scans all of it."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

from tensorfmt.errors import Error

GLANCE_BYTES = 2 << 20

T = TypeVar("T")
is_glancing = ContextVar("is_glancing", default=False)


class BeyondGlanceError(Error):
    """Rows are wanted from a part of the file that was not scanned."""


def at_a_glance(work: Callable[[], T]) -> T:
    """``work`` with short scans. If it then fails, perhaps on a later key, with whole ones."""
    context = copy_context()
    context.run(is_glancing.set, True)
    try:
        return context.run(work)
    except Error:
        return work()
