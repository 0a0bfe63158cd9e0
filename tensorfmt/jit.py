"""How Numba loops are compiled: on first use, cached, without the GIL and without fastmath."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A loop that Python calls. Its cache notices edits to its own file only."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.BOUNDSCHECK:  # checked and unchecked code would share one cache entry
        with suppress(RuntimeError):  # raised where no cache folder is writable
            compiled.enable_caching()
    return cast(Callable[P, R], compiled)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A step that only kernels call."""
    return cast(Callable[P, R], numba.njit(error_model="numpy", forceinline=True)(function))
