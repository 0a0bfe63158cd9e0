"""Paddle's enums. Its C and C++ data types swap the numbers of INT32 and INT64."""

from enum import IntEnum
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import DType
from tensorfmt.errors import UsageError

_DTYPE_NAMES = {
    "kFloat32": "float32",
    "kInt8": "int8",
    "kHalf": "float16",
    "Bfloat16": "bfloat16",
}


class ErrorCode(IntEnum):
    """The legacy C API's ``paddle_error``."""

    NO_ERROR = 0
    NULLPTR = 1
    OUT_OF_RANGE = 2
    PROTOBUF_ERROR = 3
    NOT_SUPPORTED = 4
    UNDEFINED_ERROR = -1


class PaddleError(UsageError):
    """A call for which Paddle's C API returns ``code``."""

    def __init__(self, code: ErrorCode, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy=remedy)
        self.code = code


class _NumberType(IntEnum):
    """Conversions go by what a member means, never by its number."""

    @property
    def _dtype_name(self) -> str:
        return _DTYPE_NAMES.get(self.name, self.name.lower())

    def to_numpy(self) -> DType:
        if self._dtype_name not in columns.DTYPE_NAMES:
            cause = f"{type(self).__name__}.{self.name} stands for no type"
            raise PaddleError(ErrorCode.NOT_SUPPORTED, cause, "Use a known type")
        return columns.dtype_named(self._dtype_name)

    def to_arrow(self) -> pa.DataType:
        return columns.type_of(self.to_numpy())

    @classmethod
    def of(cls, given: Any) -> Self:
        """The member for a NumPy dtype, an Arrow type or a member of another of these enums."""
        name = _name_of(given)
        for member in cls:
            if member._dtype_name == name:
                return member
        remedy = f"Cast to one of {', '.join(member.name for member in cls)}"
        cause = f"{cls.__name__} has no member for {given!r}"
        raise PaddleError(ErrorCode.NOT_SUPPORTED, cause, remedy)


def _name_of(given: Any) -> str | None:
    if isinstance(given, _NumberType):
        return given.to_numpy().name
    if isinstance(given, pa.DataType):
        layout = columns.fixed_layout(given)
        return layout[0].name if layout and not layout[1] else None
    if isinstance(given, str) and given in columns.DTYPE_NAMES:
        return given
    try:
        dtype = np.dtype(given)
    except TypeError:
        return None
    return str(dtype.name) if given is not None and dtype.isnative else None


class PD_DataType(_NumberType):
    """Of the 2019 C API."""

    FLOAT32 = 0
    INT32 = 1
    INT64 = 2
    UINT8 = 3
    UNKDTYPE = 4


class PaddleDType(_NumberType):
    """Of the C++ inference API."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class Precision(_NumberType):
    kFloat32 = 0
    kInt8 = 1
    kHalf = 2
    Bfloat16 = 3
