"""The Prefect flows. They are imported on first use, so that a server can start meanwhile."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorfmt.flows.build import build_dataset
    from tensorfmt.flows.convert import convert_files
    from tensorfmt.flows.validate import validate_dataset

__all__ = ["build_dataset", "convert_files", "validate_dataset"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tensorfmt.flows' has no attribute {name!r}")
    return getattr(import_module(f"tensorfmt.flows.{name.partition('_')[0]}"), name)
