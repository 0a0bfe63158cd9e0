"""How Numba loops are compiled: on first use, cached, without the GIL and without fastmath."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba
import numpy.ma  # noqa: F401
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock as _compiling
from numba.core.runtime import rtsys

from tensorfmt.kernels.sources import sources_digest

# A loader may fork while another thread makes its first call. The child would then find Numba's
# lock taken for ever, or numpy.ma, which Numba imports on that call, half imported.
_take, _give = _compiling.acquire, _compiling.release
os.register_at_fork(before=_take, after_in_parent=_give, after_in_child=_give)

P = ParamSpec("P")
R = TypeVar("R")


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # In the files' names, so that not even a kill between two writes can leave old code in use.
        digest = sources_digest(function.__code__.co_filename)
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, digest)

    def load_overload(self, signature: object, context: object) -> object:
        # Numba would first import its whole compiler, and SciPy. Compiled code needs neither.
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    """A loop that Python calls."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.BOUNDSCHECK:  # checked and unchecked code would share one cache entry
        with suppress(RuntimeError):  # raised where no cache folder is writable
            compiled._cache = _Cache(function)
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
