"""Turn tensor dumps and tables into exact, training-ready datasets."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    from tensorfmt import formats, recordio, slots
    from tensorfmt.formats.tensors.files import read_tensor, write_tensor
    from tensorfmt.pipeline.direct import build
    from tensorfmt.reading.dataset import Dataset, open_dataset
    from tensorfmt.reading.serving import open_transforms
    from tensorfmt.tools.converting import convert
    from tensorfmt.tools.diff import diff
    from tensorfmt.versions.copying import copy

# Imported on first use, so that the command starts without NumPy, Arrow or Numba.
_HOMES = {
    "Dataset": "reading.dataset",
    "build": "pipeline.direct",
    "convert": "tools.converting",
    "copy": "versions.copying",
    "diff": "tools.diff",
    "open_dataset": "reading.dataset",
    "open_transforms": "reading.serving",
    "read_tensor": "formats.tensors.files",
    "write_tensor": "formats.tensors.files",
}

__all__ = [
    "CheckError",
    "DamagedError",
    "DataError",
    "Dataset",
    "Error",
    "NotFoundError",
    "StorageError",
    "TransientError",
    "UsageError",
    "build",
    "convert",
    "copy",
    "diff",
    "formats",
    "open_dataset",
    "open_transforms",
    "read_tensor",
    "recordio",
    "slots",
    "write_tensor",
]


def __dir__() -> list[str]:
    return sorted([*__all__, "flows", "tasks"])


if not TYPE_CHECKING:  # or editors would accept any name

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(f"tensorfmt.{_HOMES[name]}"), name)
        if name in __dir__():
            return import_module(f"tensorfmt.{name}")
        raise AttributeError(f"module 'tensorfmt' has no attribute {name!r}")
