"""The Prefect flows. They are imported on first use, so that a server can start meanwhile."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorfmt.flows.build import backfill, build_dataset
    from tensorfmt.flows.convert import convert_files
    from tensorfmt.flows.validate import validate_dataset

_HOMES = {
    "backfill": "build",
    "build_dataset": "build",
    "convert_files": "convert",
    "validate_dataset": "validate",
}

__all__ = ["backfill", "build_dataset", "convert_files", "validate_dataset"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tensorfmt.flows' has no attribute {name!r}")
    return getattr(import_module(f"tensorfmt.flows.{_HOMES[name]}"), name)
