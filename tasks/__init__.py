"""Prefect tasks. ``files`` has those that users compose, and ``stages`` the build's own."""

from tensorfmt.pipeline.file_tasks import Files
from tensorfmt.tasks.files import (
    convert_file,
    stage_arrow,
    validate_path,
    write_recordio_shards,
    write_slot_batches,
)

__all__ = [
    "Files",
    "convert_file",
    "stage_arrow",
    "validate_path",
    "write_recordio_shards",
    "write_slot_batches",
]
