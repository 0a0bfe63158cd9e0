"""Turn tensor dumps and tables into exact, training-ready datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorfmt.errors import (
    CheckError,
    DamagedError,
    DataError,
    Error,
    NotFoundError,
    StorageError,
    TransientError,
    UsageError,
)

if TYPE_CHECKING:
    from tensorfmt import recordio, slots
    from tensorfmt.formats.convert import convert
    from tensorfmt.formats.tensors.files import read_tensor, write_tensor
    from tensorfmt.pipeline.direct import build
    from tensorfmt.reading.dataset import open_dataset
    from tensorfmt.reading.serving import open_transforms

# Imported on first use, so that the command starts without NumPy, Arrow or Numba.
_HOMES = {
    "build": "pipeline.direct",
    "convert": "formats.convert",
    "open_dataset": "reading.dataset",
    "open_transforms": "reading.serving",
    "read_tensor": "formats.tensors.files",
    "write_tensor": "formats.tensors.files",
}

__all__ = [
    "CheckError",
    "DamagedError",
    "DataError",
    "Error",
    "NotFoundError",
    "StorageError",
    "TransientError",
    "UsageError",
    "build",
    "convert",
    "open_dataset",
    "open_transforms",
    "read_tensor",
    "recordio",
    "slots",
    "write_tensor",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tensorfmt.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"tensorfmt.{name}")
    raise AttributeError(f"module 'tensorfmt' has no attribute {name!r}")
