"""Any format to any other that can hold the data, streaming."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tensorfmt import storage
from tensorfmt.errors import Error, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.base import Format, Rows, Target
from tensorfmt.formats.conversion.sharding import ShardLimits, Writer, existing_parts, write_parts
from tensorfmt.formats.conversion.source import ConvertSource
from tensorfmt.formats.sourcing.choosing import Cast, Choice
from tensorfmt.formats.sourcing.sources import Sources, listed, open_rows
from tensorfmt.parallel import cores

__all__ = ["Conversion", "convert", "open_rows"]


@dataclass(frozen=True)
class Conversion:
    rows: int
    files: tuple[str, ...]  # all that were written, each followed by its schema or index
    bytes: int
    notes: tuple[str, ...] = ()  # what the caller may not expect, such as a column left out


def convert(
    src: Sources | Any,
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
    """``tensorfmt.convert`` for files and for data in memory. It knows nothing of datasets."""
    url = storage.normalize(dst)
    name = target_format or registry.name_for(url, "target_format")
    writer, format_ = writer_named(name, write or {}, url), registry.load(name)
    limits = ShardLimits.parse({"shard_rows": shard_rows, "shard_size": shard_size})
    sharded = bool(limits.shard_rows or limits.shard_size)
    source, suffix = ConvertSource(src), _suffix(format_, url)
    if storage.exists(url) and sharded:
        raise UsageError("this is a file", path=url, remedy="Name a folder for the parts")
    old = [storage.stat(url)] if storage.exists(url) else []
    old = existing_parts(url, suffix) if sharded else old
    _check_replaceable(old, source.files, overwrite)

    with source.blamed():
        choice = Choice(listed(columns), cast, format_)
        rows = source.rows(source_format, read, choice, suffix, cores())
        if sharded:
            files = write_parts(writer, rows, url, suffix, limits, [file.url for file in old])
        else:
            with ExitStack() as stack:
                target = Target(url, stack, overwrite)
                writer(target, rows)
            files = [(sink.url, sink.size) for sink in target.stored]
    urls, sizes = zip(*files, strict=True)
    return Conversion(source.count, urls, sum(sizes), tuple(source.notes))


def writer_named(name: str, options: Mapping[str, Any], url: str) -> Writer:
    format_ = registry.load(name)
    if (write := format_.writer) is None:
        raise UsageError(f"{name} can only be read", path=url, remedy="Choose another format")
    if (packing := storage.compression_suffix(url)) and not format_.compressible:
        cause = f"{name} files are not compressed as a whole"
        raise UsageError(cause, path=url, remedy=f"Drop {packing} from the name")
    settings = format_.write_options.parse(options, place="write")

    def writer(target: Target, rows: Rows) -> None:
        try:
            write(target, rows, settings)
        except Error as failure:
            failure.path = failure.path or target.url
            raise

    return writer


def _suffix(format_: Format, folder: str) -> str:
    """The suffix of the parts: the folder's own if the format has it, as in ``out.tsv.gz``."""
    suffixes, plain = format_.suffixes or ("",), storage.without_compression(folder).lower()
    return next(filter(plain.endswith, suffixes), suffixes[0]) + storage.compression_suffix(folder)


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
