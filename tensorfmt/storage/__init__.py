"""The only user of fsspec: list, fingerprint, ranged read and all-or-nothing write."""

from tensorfmt.storage.access import (
    KeptStores,
    StoreOptions,
    Stores,
    check_stores,
    stores_in_use,
    using,
)
from tensorfmt.storage.compression import compression_of, compression_suffix, without_compression
from tensorfmt.storage.connect import defaults, is_shared
from tensorfmt.storage.failures import DeniedError
from tensorfmt.storage.listing import Match, find, first_changed, fixed_prefix, is_pattern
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
    require_bucket,
    stat,
    update,
)
from tensorfmt.storage.reading import Input, content_digest, load_input, open_input, open_inputs
from tensorfmt.storage.store import Bytes, File
from tensorfmt.storage.urls import (
    Location,
    is_local,
    join,
    normalize,
    parent,
    real,
)
from tensorfmt.storage.writers import await_writers, require_closed, still_open
from tensorfmt.storage.writing import Sink, compressing, create, refuse_existing, write_bytes

__all__ = [
    "Bytes",
    "DeniedError",
    "File",
    "Input",
    "KeptStores",
    "Location",
    "Match",
    "Sink",
    "StoreOptions",
    "Stores",
    "await_writers",
    "check_stores",
    "compressing",
    "compression_of",
    "compression_suffix",
    "content_digest",
    "create",
    "defaults",
    "exists",
    "find",
    "first_changed",
    "fixed_prefix",
    "is_local",
    "is_pattern",
    "is_shared",
    "join",
    "link",
    "list_files",
    "load_input",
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
    "require_bucket",
    "require_closed",
    "stat",
    "still_open",
    "stores_in_use",
    "update",
    "using",
    "without_compression",
    "write_bytes",
]
