"""Files to Arrow batches and back.

``base`` is what a format provides and ``registry`` finds one by name. ``sourcing`` makes one
stream of a source's files, and ``convert`` writes it. The rest is one module or folder for each
format or family. The names below are all that a format of your own needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorfmt.formats.registry import register

if TYPE_CHECKING:
    from tensorfmt.formats.base import START, Block, Format, Reader, Rows, SeekPoint, Survey, Target
    from tensorfmt.settings import Settings

__all__ = [
    "START",
    "Block",
    "Format",
    "Reader",
    "Rows",
    "SeekPoint",
    "Settings",
    "Survey",
    "Target",
    "register",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command starts without Arrow."""
    if name in __all__:
        return getattr(import_module("tensorfmt.formats.base"), name)
    raise AttributeError(f"module 'tensorfmt.formats' has no attribute {name!r}")
