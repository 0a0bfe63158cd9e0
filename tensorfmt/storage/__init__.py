"""The only user of fsspec: list, fingerprint, ranged read and all-or-nothing write."""

from tensorfmt.storage.listing import Match, find, fixed_prefix, is_pattern
from tensorfmt.storage.operations import (
    exists,
    link,
    list_files,
    move_folder,
    read_bytes,
    remove,
    remove_files,
    remove_folder,
    requests_at_once,
    stat,
    update,
)
from tensorfmt.storage.reading import Input, content_digest, open_input, open_inputs
from tensorfmt.storage.store import Bytes, File
from tensorfmt.storage.urls import (
    Location,
    compression_suffix,
    is_local,
    join,
    normalize,
    parent,
    real,
    without_compression,
)
from tensorfmt.storage.writers import require_closed
from tensorfmt.storage.writing import Sink, compressing, create, refuse_existing, write_bytes

__all__ = [
    "Bytes",
    "File",
    "Input",
    "Location",
    "Match",
    "Sink",
    "compressing",
    "compression_suffix",
    "content_digest",
    "create",
    "exists",
    "find",
    "fixed_prefix",
    "is_local",
    "is_pattern",
    "join",
    "link",
    "list_files",
    "move_folder",
    "normalize",
    "open_input",
    "open_inputs",
    "parent",
    "read_bytes",
    "real",
    "refuse_existing",
    "remove",
    "remove_files",
    "remove_folder",
    "requests_at_once",
    "require_closed",
    "stat",
    "update",
    "without_compression",
    "write_bytes",
]
