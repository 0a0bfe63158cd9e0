"""Reads a version's files back and checks them against the manifest and their own checksums."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import xxhash

from tensorfmt import storage
from tensorfmt.errors import DataError, Error, NotFoundError
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.formats.slots import check_slots
from tensorfmt.recordio import Records, read_chunks
from tensorfmt.versions.layout import MANIFEST, VERSION_FILE
from tensorfmt.versions.manifest import RESTORE, Entry, Version, read_entry, read_version


def encode_index(chunks: Sequence[tuple[int, int]]) -> bytes:
    offsets, rows = zip(*chunks, strict=True)
    return json.dumps({"offsets": offsets, "rows": rows}, separators=(",", ":")).encode() + b"\n"


def read_index(folder: str, index: Entry) -> list[tuple[int, int]]:
    """Each chunk's offset and row count."""
    try:
        plain = json.loads(read_entry(folder, index))
        chunks = [(int(o), int(n)) for o, n in zip(plain["offsets"], plain["rows"], strict=True)]
    except (ValueError, LookupError, TypeError, OverflowError):
        chunks = []
    if sum(rows for _, rows in chunks) != index.rows:
        cause = f"it does not list chunks of {index.rows:,} rows"
        raise DataError(cause, path=storage.join(folder, index.path), remedy=RESTORE)
    return chunks


class _Digesting(io.RawIOBase):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream: Any = stream
        self.hash = xxhash.xxh3_128()

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self.hash.update(memoryview(buffer).cast("B")[:count])
        return count

    def readable(self) -> bool:
        return True


@contextmanager
def _checked(folder: str, entry: Entry) -> Iterator[tuple[Any, str]]:
    """A stream of the file and its URL. Once it has been read, its digest is compared."""
    source = storage.open_input(storage.join(folder, entry.path))
    _require(source.url, "size in bytes", source.size, entry.bytes)
    with source.open() as stream:
        digesting = _Digesting(stream)
        try:
            yield digesting, source.url
        except DataError as damage:
            damage.remedy = RESTORE
            raise
    source.uncache()  # or a large build would push everything else out of memory
    _require(source.url, "digest", f"xxh3_128:{digesting.hash.hexdigest()}", entry.digest)


def _require(url: str, what: str, found: object, recorded: object) -> None:
    if found != recorded:
        raise DataError(
            f"its {what} is {found}, not the recorded {recorded}", path=url, remedy=RESTORE
        )


def read_shard(folder: str, shard: Entry, index: Entry) -> Iterator[Records]:
    chunks = []
    with _checked(folder, shard) as (stream, url):
        for chunk in read_chunks(stream, url, shard.bytes):
            chunks.append((chunk.offset, len(chunk.records)))
            yield chunk.records
    if chunks != read_index(folder, index):
        raise DataError(f"its chunks are not those of {index.path}", path=url, remedy=RESTORE)


def check_file(folder: str, entry: Entry, schema: pa.Schema) -> None:
    """Any file but a shard."""
    if not entry.path.endswith((".slots", ".multislot")):
        read_entry(folder, entry)
        return
    with _checked(folder, entry) as (stream, url):
        if entry.path.endswith(".slots"):
            rows = check_slots(read_chunks(stream, url, entry.bytes), url)
        else:
            from tensorfmt.formats.token_text.multislot import check_multislot

            rows = check_multislot(stream, url, sum(b"slot" in (f.metadata or {}) for f in schema))
    _require(url, "row count", rows, entry.rows)


@dataclass(frozen=True)
class Item:
    """One file to audit."""

    folder: str
    schema: pa.Schema
    entry: Entry
    index: Entry | None = None  # a shard's


def items_of(version: Version) -> list[Item]:
    splits = version.manifest.splits.values()
    indexes = {s: i for files in splits for s, i in zip(files.records, files.index, strict=True)}
    with_shards = set(indexes.values())
    entries = (entry for entry in version.manifest.entries() if entry not in with_shards)
    return [Item(version.url, version.schema, entry, indexes.get(entry)) for entry in entries]


def damage_in(item: Item) -> Error | None:
    try:
        if item.index is None:
            check_file(item.folder, item.entry, item.schema)
        else:
            codec = SampleCodec(item.schema)
            for records in read_shard(item.folder, item.entry, item.index):
                codec.check(records, storage.join(item.folder, item.entry.path))
    except (DataError, NotFoundError) as damage:
        damage.remedy = RESTORE
        return damage
    return None


def against_manifest(url: str) -> list[Error]:
    """A file cut between two chunks looks whole by itself; its dataset, if it has one, can tell."""
    folder = storage.parent(storage.parent(storage.parent(url)))
    if not VERSION_FILE.search(url) or not storage.exists(storage.join(folder, MANIFEST)):
        return []
    version = read_version(folder)
    items = (item for item in items_of(version) if version.url_of(item.entry) == url)
    return list(filter(None, map(damage_in, items)))


def strays_in(version: Version) -> list[Error]:
    """Files that a glob over the version's data folders would hand to a trainer by mistake."""
    listed = {version.url_of(entry) for entry in version.manifest.entries()}
    return [
        DataError("the manifest does not list this file", path=file.url, remedy="Move it elsewhere")
        for file in storage.list_files(version.url)
        if file.url not in listed and storage.parent(file.url).endswith(("/records", "/batches"))
    ]
