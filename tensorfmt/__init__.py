"""Turn tensor dumps and tables into exact, training-ready datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorfmt.errors import (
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
    from tensorfmt.dataset.reader import open_dataset
    from tensorfmt.dataset.serving import open_transforms
    from tensorfmt.formats.convert import convert
    from tensorfmt.formats.tensor_files import read_tensor, write_tensor

# Imported on first use, so that the command starts without NumPy, Arrow or Numba.
_HOMES = {
    "convert": "formats.convert",
    "open_dataset": "dataset.reader",
    "open_transforms": "dataset.serving",
    "read_tensor": "formats.tensor_files",
    "write_tensor": "formats.tensor_files",
}

__all__ = [
    "DamagedError",
    "DataError",
    "Error",
    "NotFoundError",
    "StorageError",
    "TransientError",
    "UsageError",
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
