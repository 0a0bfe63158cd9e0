"""Paddle's two buffers, with its rules of ownership.

Unlike the originals, fresh memory is zeroed, and a view keeps alive the memory that it shows.
"""

from typing import Any, Self

import numpy as np
import numpy.typing as npt

from tensorfmt.columns import Array
from tensorfmt.slots.enums import ErrorCode, PaddleError

_INT32 = np.dtype(np.int32)


def _checked(size: int) -> int:
    if size < 0:
        raise PaddleError(ErrorCode.OUT_OF_RANGE, f"a size cannot be {size}", "Give 0 or more")
    return size


def _unsupported(cause: str, remedy: str) -> PaddleError:
    return PaddleError(ErrorCode.NOT_SUPPORTED, cause, remedy)


class IVector:
    """The legacy C API's ``paddle_ivector``. Without values it is that of ``create_none``."""

    def __init__(self, values: npt.ArrayLike | None = None, *, copy: bool = True) -> None:
        """``copy=False`` borrows a contiguous int32 array."""
        self._memory: Array | None = None
        self._size, self._owned = 0, copy
        if values is None:
            return
        given = np.asarray(values)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise _unsupported("an IVector holds one row of integers", "Flatten or cast the values")
        if not copy and not (
            given.dtype == _INT32 and given.flags.c_contiguous and not isinstance(values, list)
        ):
            raise _unsupported("only a contiguous int32 array can be borrowed", "Pass copy=True")
        self._memory, self._size = given.astype(_INT32, copy=copy), len(given)
        if given.dtype != _INT32 and (self._memory != given).any():
            raise PaddleError(ErrorCode.OUT_OF_RANGE, "a value is no int32", "Narrow the values")

    def _present(self) -> Array:
        if self._memory is None:
            cause = "this IVector was made empty or has been released"
            raise PaddleError(ErrorCode.NULLPTR, cause, "Make one from values")
        return self._memory

    def get(self) -> Array:
        """The values, not copied."""
        return self._present()[: self._size]

    def size(self) -> int:
        return len(self.get())

    def resize(self, size: int) -> None:
        """Borrowed or too small memory is replaced by zeros; the values are not carried over."""
        if len(self._present()) < _checked(size) or not self._owned:
            self._memory, self._owned = np.zeros(size, _INT32), True
        self._size = size

    def release(self) -> None:
        self._memory = None

    def __len__(self) -> int:
        return self.size()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.get(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        values = self.get()
        # DLPack cannot mark memory as read-only before its version 1, nor ever as unaligned.
        marks_read_only = (options.get("max_version") or (0, 0)) >= (1, 0)
        if not (values.flags.aligned and (values.flags.writeable or marks_read_only)):
            if options.get("copy") is False:
                raise BufferError("read-only or unaligned memory can only be exported as a copy")
            values = values.copy()
        return values.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.get().__dlpack_device__()


class PaddleBuf:
    """The inference API's ``PaddleBuf``: bytes that it owns, or borrows from the caller."""

    def __init__(self, length: int = 0) -> None:
        self._memory: Array = np.zeros(_checked(length), np.uint8)
        self._owned = True

    @classmethod
    def borrow(cls, memory: Any) -> Self:
        buffer = cls()
        buffer.reset(memory)
        return buffer

    @classmethod
    def copy_of(cls, memory: Any) -> Self:
        buffer = cls.borrow(memory)
        buffer._memory, buffer._owned = buffer._memory.copy(), True
        return buffer

    @property
    def owned(self) -> bool:
        return self._owned

    def reset(self, memory: Any) -> None:
        """Borrow anything that exposes contiguous memory."""
        try:
            if memoryview(memory).format == "O":  # writing to pointers would crash the process
                raise TypeError
            self._memory, self._owned = np.frombuffer(memory, np.uint8), False
        except (TypeError, ValueError, BufferError):
            raise _unsupported("only contiguous memory can be borrowed", "Copy it first") from None

    def resize(self, length: int) -> None:
        """Growing replaces the contents by zeros. Any other length changes nothing."""
        if _checked(length) <= self.length():
            return
        if not self._owned:
            raise _unsupported("borrowed memory cannot grow", "Make a new PaddleBuf")
        self._memory = np.zeros(length, np.uint8)

    def empty(self) -> bool:
        return not self.length()

    def data(self) -> memoryview:
        return self._memory.data

    def length(self) -> int:
        return len(self._memory)

    def __len__(self) -> int:
        return self.length()

    def __bytes__(self) -> bytes:
        return self._memory.tobytes()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._memory.view(), dtype, copy=copy)

    def __copy__(self) -> Self:
        """Owned bytes are copied, and borrowed ones shared."""
        return (self.copy_of if self._owned else self.borrow)(self._memory)
