"""How Numba loops are compiled: on first use, cached, without the GIL and without fastmath."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    """A loop that Python calls. Its cache notices edits to its own file only."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.BOUNDSCHECK:  # checked and unchecked code would share one cache entry
        with suppress(RuntimeError):  # raised where no cache folder is writable
            compiled.enable_caching()
    return cast(Callable[P, R], compiled)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A step that only kernels call."""
    return cast(Callable[P, R], numba.njit(error_model="numpy", forceinline=True)(function))


def bare_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A ``kernel`` that makes and returns no array, and so counts no references.

    Counting is atomic, and Numba does it whenever an array is passed to a step with branches.
    """
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


def bare_inline(function: Callable[P, R]) -> Callable[P, R]:
    """A step that only bare kernels call."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", forceinline=True, **options)(function)
    return cast(Callable[P, R], compiled)
