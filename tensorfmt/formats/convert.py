"""Any format to any other that can hold the data, streaming."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import fixed_layout
from tensorfmt.errors import Error, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.base import Block, Pick, Rows, Target
from tensorfmt.formats.picks import Picker
from tensorfmt.formats.sharding import ShardLimits, Writer, existing_parts, write_parts
from tensorfmt.formats.sources import Cast, Sources, find_sources, open_rows, rows_of
from tensorfmt.parallel import cores

__all__ = ["Conversion", "convert", "open_rows"]


@dataclass(frozen=True)
class Conversion:
    rows: int
    files: tuple[str, ...]  # all that were written, each followed by its schema or index
    bytes: int


def convert(
    src: Sources,
    dst: storage.Location,
    *,
    source_format: str | None = None,
    target_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    write: Mapping[str, Any] | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    overwrite: bool = False,
    shard_rows: int | None = None,
    shard_size: int | str | None = None,
) -> Conversion:
    """Write the rows of ``src`` to the file ``dst`` or, with a shard limit, to parts in it.

    ``read`` and ``write`` are the formats' options. ``cast`` names a dtype for every column, or
    for some, and is the only consent to round. On failure nothing is written or replaced.
    """
    url = storage.normalize(dst)
    name = target_format or registry.name_for(url, "--to")
    writer = writer_named(name, write or {}, url)
    limits = ShardLimits.parse({"shard_rows": shard_rows, "shard_size": shard_size})
    sharded = bool(limits.shard_rows or limits.shard_size)
    sources = [match.file for match in find_sources(src)]
    suffix = _suffix(name, url)
    if storage.exists(url) and sharded:
        raise UsageError("this is a file", path=url, remedy="Name a folder for the parts")
    old = [storage.stat(url)] if storage.exists(url) else []
    old = existing_parts(url, suffix) if sharded else old
    _check_replaceable(old, sources, overwrite)

    rows = rows_of(sources, source_format, read, cores(), columns=columns, cast=cast)
    if name.startswith("rml-") or suffix == ".npy":
        rows = _as_one_tensor(rows)
    counter = _Counter(rows.batches)
    rows = rows._replace(batches=counter)
    if sharded:
        files = write_parts(writer, rows, url, suffix, limits, [file.url for file in old])
    else:
        with ExitStack() as stack:
            target = Target(url, stack, overwrite)
            writer(target, rows)
        files = [(sink.url, sink.size) for sink in target.stored]
    return Conversion(counter.rows, tuple(url for url, _ in files), sum(size for _, size in files))


def _as_one_tensor(rows: Rows) -> Rows:
    """A table of numbers of one type as a matrix. Other rows are left for the writer to judge."""
    types = rows.schema.types
    layout = fixed_layout(types[0]) if types else None
    if len(types) < 2 or len(set(types)) > 1 or not (layout and layout[1] == ()):
        return rows
    picker = Picker(rows.schema, [Pick("tensor", (range(len(types)),), nullable=True)], "")
    return Rows(picker.schema, (picker(Block(batch)).batch for batch in rows.batches), rows.count)


class _Counter:
    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches, self.rows = batches, 0

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self._batches:
            self.rows += len(batch)
            yield batch


def writer_named(name: str, options: Mapping[str, Any], url: str) -> Writer:
    format_ = registry.load(name)
    if (write := format_.writer) is None:
        raise UsageError(f"{name} can only be read", path=url, remedy="Choose another format")
    if url.lower().endswith(".gz") and not registry.FORMATS[name].compressible:
        cause = f"{name} files are not compressed as a whole"
        raise UsageError(cause, path=url, remedy="Drop .gz from the name")
    settings = format_.write_options.parse(options, place="write")

    def writer(target: Target, rows: Rows) -> None:
        try:
            write(target, rows, settings)
        except Error as failure:
            failure.path = failure.path or target.url
            raise

    return writer


def _suffix(name: str, folder: str) -> str:
    """The parts end as their folder does, if that is a way of this format: ``out.tsv.gz``."""
    suffixes, plain = registry.FORMATS[name].suffixes, folder.lower().removesuffix(".gz")
    return next(filter(plain.endswith, suffixes), suffixes[0]) + folder.lower()[len(plain) :]


def _check_replaceable(
    old: Sequence[storage.File], sources: Sequence[storage.File], overwrite: bool
) -> None:
    def identity(file: storage.File) -> str:
        # A local fingerprint has the inode, and so sees through links.
        return file.fingerprint if storage.is_local(file.url) else file.url

    read = set(map(identity, sources))
    for file in old:
        if identity(file) in read:
            raise UsageError("this is also a source", path=file.url, remedy="Write to another name")
    if old:
        storage.refuse_existing(old[0].url, overwrite)
