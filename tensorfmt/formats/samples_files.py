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
    rows: int | None


def companion_bytes(schema: pa.Schema, rows: int, size: int, head: bytes) -> bytes:
    facts = {"format_version": _VERSION, "rows": rows, "bytes": size, "head": head.hex()}
    return json.dumps(facts | {"schema": to_json(schema)}, indent=2).encode() + b"\n"


def description_of(source: storage.Input) -> Description | None:
    if companion := _stat(source.url + SUFFIX):
        document = _load(companion)
        if document.get("format_version") != _VERSION:
            cause = f"its format_version is not {_VERSION}"
            raise DataError(cause, path=companion.url, remedy="Restore it, or upgrade tensorfmt")
        if document.get("head") != source.read(0, HEAD_BYTES).hex():
            cause = f"{companion.url} was written for a file that starts with other bytes"
            raise DataError(cause, path=source.url, remedy=_REMEDY)
        codec = SampleCodec(from_json(document.get("schema"), companion.url))
        return Description(codec, companion.url, _rows(document, source, companion.url))
    version, *path = source.url.rsplit("/", 3)
    if path[1:2] == ["records"] and (manifest := _stat(f"{version}/manifest.json")):
        codec, entries = _shards_of(manifest)
        entry = entries.get("/".join(path))
        rows = None if entry is None else _rows(entry, source, manifest.url)
        return Description(codec, manifest.url, rows)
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


def _rows(entry: dict[str, Any], source: storage.Input, url: str) -> int:
    size, rows = entry.get("bytes"), entry.get("rows")
    if type(size) is not int or type(rows) is not int or rows < 0:
        raise DataError("`rows` and `bytes` must be counts", path=url, remedy=_REMEDY)
    if size != source.size:
        cause = f"the file has {source.size} bytes, but {url} describes one of {size}"
        raise DataError(cause, path=source.url, remedy=_REMEDY)
    return rows
