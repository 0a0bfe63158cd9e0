"""Quicker imports, for processes that are tensorfmt's own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Collecting garbage frees nothing during imports, and later would walk all their classes."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
