"""``tensorfmt.convert``: files, a dataset or data in memory, written in any format."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tensorfmt import storage
from tensorfmt.errors import UsageError
from tensorfmt.formats import convert as files
from tensorfmt.formats.sourcing.choosing import Cast
from tensorfmt.formats.sourcing.memory import is_location
from tensorfmt.formats.sourcing.sources import Sources
from tensorfmt.reading.dataset import files_of


def convert(
    src: Sources | Any,
    dst: storage.Location,
    *,
    source_format: str | None = None,
    target_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    write: Mapping[str, Any] | None = None,
    split: str | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    overwrite: bool = False,
    shard_rows: int | None = None,
    shard_size: int | str | None = None,
) -> files.Conversion:
    """Write the rows of ``src`` to the file ``dst`` or, with a shard limit, to parts in it.

    ``src`` is a file, folder or glob, or a list of them; a dataset, of which ``split`` is read; or
    data: anything with an Arrow stream, a dict of arrays, or an iterable of those. ``read`` and
    ``write`` are the formats' options. ``cast`` names a dtype for every column, or for some, and is
    the only consent to round. On failure nothing is written or replaced.
    """
    if is_location(src):
        src = files_of(os.fspath(src), split)  # type: ignore[arg-type]
    elif split:
        raise UsageError("the source is not a dataset's path", remedy="Leave `split` out")
    return files.convert(
        src,
        dst,
        source_format=source_format,
        target_format=target_format,
        read=read,
        write=write,
        columns=columns,
        cast=cast,
        overwrite=overwrite,
        shard_rows=shard_rows,
        shard_size=shard_size,
    )
