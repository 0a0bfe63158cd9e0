"""Where a file of samples keeps its schema.

A lone file has ``<file>.schema.json`` beside it: an object with ``format_version`` (1), ``schema``,
``rows``, and the file's ``bytes`` and ``head``, its first 20 bytes in hex. Those hold the first
chunk's checksum, so a schema left from another file is noticed. A dataset's shard, at
``<split>/records/<name>``, is described by the ``manifest.json`` beside ``<split>``.
"""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.formats.schema import from_json, to_json

SUFFIX = ".schema.json"
HEAD_BYTES = 20
_VERSION = 1
_REMEDY = "Restore the two files as they were written, or read the records as bytes with raw=true"


class Description(NamedTuple):
    codec: SampleCodec
    url: str  # of the file that holds the schema
    rows: int | None = None
    size: int | None = None
    head: str | None = None  # in hex


def companion_bytes(schema: pa.Schema, rows: int, size: int, head: bytes) -> bytes:
    facts = {"format_version": _VERSION, "rows": rows, "bytes": size, "head": head.hex()}
    return json.dumps(facts | {"schema": to_json(schema)}, indent=2).encode() + b"\n"


def description_of(source: storage.Input) -> Description | None:
    description = stated_for(source.url)
    if description:
        check_head(description, source)
        if (size := description.size) not in (None, source.size):
            cause = (
                f"the file has {source.size} bytes, but {description.url} describes one of {size}"
            )
            raise DataError(cause, path=source.url, remedy=_REMEDY)
    return description


def check_head(description: Description, source: storage.Input) -> None:
    head = description.head
    if head is not None and head != source.read(0, HEAD_BYTES).hex():
        cause = f"{description.url} was written for a file that starts with other bytes"
        raise DataError(cause, path=source.url, remedy=_REMEDY)


def stated_for(url: str) -> Description | None:
    """What is said about the file, without holding the file to it."""
    if companion := _stat(url + SUFFIX):
        document = _load(companion)
        if document.get("format_version") != _VERSION:
            cause = f"its format_version is not {_VERSION}"
            raise DataError(cause, path=companion.url, remedy="Restore it, or upgrade tensorfmt")
        codec = SampleCodec(from_json(document.get("schema"), companion.url))
        rows, size = _counts(document, companion.url)
        return Description(codec, companion.url, rows, size, str(document.get("head")))
    version, *path = url.rsplit("/", 3)
    if path[1:2] == ["records"] and (manifest := _stat(f"{version}/manifest.json")):
        codec, entries = _shards_of(manifest)
        if (entry := entries.get("/".join(path))) is None:
            return Description(codec, manifest.url)
        return Description(codec, manifest.url, *_counts(entry, manifest.url))
    return None


def _stat(url: str) -> storage.File | None:
    try:
        return storage.stat(url)
    except NotFoundError:
        return None


def _load(file: storage.File) -> dict[str, Any]:
    try:
        document = json.loads(storage.read_bytes(file.url))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise DataError("not a JSON object", path=file.url, remedy=_REMEDY)
    return document


@lru_cache(maxsize=4)  # by fingerprint: every shard of a dataset asks
def _shards_of(manifest: storage.File) -> tuple[SampleCodec, dict[str, dict[str, Any]]]:
    document = _load(manifest)
    codec = SampleCodec(from_json(document.get("schema"), manifest.url))
    try:
        splits = document["splits"].values()
        return codec, {entry["path"]: entry for split in splits for entry in split["records"]}
    except (AttributeError, KeyError, TypeError):
        raise DataError("it does not list its shards", path=manifest.url, remedy=_REMEDY) from None


def _counts(entry: dict[str, Any], url: str) -> tuple[int, int]:
    size, rows = entry.get("bytes"), entry.get("rows")
    if type(size) is not int or type(rows) is not int or rows < 0:
        raise DataError("`rows` and `bytes` must be counts", path=url, remedy=_REMEDY)
    return rows, size
