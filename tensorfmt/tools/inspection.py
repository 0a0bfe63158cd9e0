"""Looking at a dataset or at files of any format: an overview, the first rows, or all of it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.errors import DataError, Error, excerpt
from tensorfmt.formats import registry
from tensorfmt.formats.base import Reader
from tensorfmt.formats.schema import describe
from tensorfmt.formats.sources import find_sources, open_rows, read_settings
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.reading.arrays import sample_at
from tensorfmt.reading.dataset import dataset_at, files_of
from tensorfmt.versions import audit
from tensorfmt.versions.manifest import Version

SHOWN_COLUMNS = 50
SHOWN_VALUES = 8


class Overview(NamedTuple):
    facts: dict[str, Any]
    schema: pa.Schema

    def _described(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        for field in itertools.islice(self.schema, limit):
            notes = {key: (field.metadata or {}).get(key.encode(), b"") for key in ("slot", "dim")}
            plain = {"name": field.name, "type": describe(field.type), "nullable": field.nullable}
            yield plain | {
                k: int(v) if v.isdigit() else v.decode(errors="replace")
                for k, v in notes.items()
                if v
            }

    def plain(self) -> dict[str, Any]:
        return self.facts | {"fields": list(self._described())}

    def readable(self) -> dict[str, str]:
        def text(value: Any) -> str:
            if isinstance(value, dict):
                return ", ".join(f"{key} {text(each)}" for key, each in value.items())
            return f"{value:,}" if type(value) is int else str(value)

        facts = self.facts | {"bytes": decimal(self.facts["bytes"])}
        return {key.replace("_", " ").capitalize(): text(value) for key, value in facts.items()}

    def columns(self) -> list[tuple[str, str, str]]:
        rows = [("Field", "Type", "Slot")]
        for field in self._described(SHOWN_COLUMNS):
            slot = field.get("slot", "") + (f", dim {field['dim']:,}" if "dim" in field else "")
            rows.append((field["name"], field["type"] + " or null" * field["nullable"], slot))
        more = len(self.schema) - SHOWN_COLUMNS
        return [*rows, (f"and {more:,} more", "", "")] if more > 0 else rows


def _readers(
    path: str, name: str | None, options: Mapping[str, Any]
) -> Iterator[tuple[str, Reader[Any]]]:
    for source in storage.open_inputs([match.file for match in find_sources(path)]):
        own = name or registry.name_for(source.url, "--from")
        kind = registry.load(own)
        yield own, kind.reader(source, read_settings(kind, options), cores())


def _dataset_overview(version: Version) -> Overview:
    manifest = version.manifest
    facts = {
        "path": version.url,
        "version": manifest.version,
        "rows": manifest.rows_written,
        "splits": {name: split.rows for name, split in manifest.splits.items()},
        "rejected": manifest.rows_rejected,
        "shards": sum(len(split.records) for split in manifest.splits.values()),
        "batch_files": sum(len(split.batches) for split in manifest.splits.values()),
        "bytes": sum(entry.bytes for entry in manifest.entries()),
        "inputs": len(manifest.inputs),
        "content_digest": manifest.content_digest,
    }
    return Overview(facts, version.schema)


def overview(path: str, name: str | None, options: Mapping[str, Any]) -> Overview:
    if version := dataset_at(path):
        return _dataset_overview(version)
    schema = open_rows(path, name, options).schema
    facts: dict[str, Any] = {
        "path": storage.normalize(path),
        "format": "",
        "files": 0,
        "rows": 0,
        "bytes": 0,
    }
    for own, reader in _readers(path, name, options):
        facts["format"] = own
        facts["files"] += 1
        facts["rows"] += reader.survey(max(reader.source.size, 1)).rows
        facts["bytes"] += reader.source.size
    return Overview(facts | (reader.details() if facts["files"] == 1 else {}), schema)


def first_rows(
    path: str, count: int, split: str | None, name: str | None, options: Mapping[str, Any]
) -> list[dict[str, Any]]:
    batches = open_rows(files_of(path, split), name, options).batches
    samples = (sample_at(batch, row) for batch in batches for row in range(len(batch)))
    return list(itertools.islice(samples, count))


def validate(
    path: str, name: str | None, options: Mapping[str, Any]
) -> tuple[int, int, list[Error]]:
    """The numbers of files and rows, and the first fault in each file."""
    if version := dataset_at(path):
        found = map_ahead(audit.damage_in, audit.items_of(version), cores())
        damage = [*filter(None, found), *audit.strays_in(version)]
        return len(list(version.manifest.entries())), version.manifest.rows_written, damage
    files, rows, damage = 0, 0, []
    for _, reader in _readers(path, name, options):
        files += 1
        try:
            rows += sum(map(len, reader.batches()))
            damage += audit.against_manifest(reader.source.url)
        except DataError as failure:
            damage.append(failure)
    return files, rows, damage


def plain(value: Any) -> Any:
    """For JSON. Bytes are hex; what JSON's numbers cannot hold exactly is text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, bytes):
        return value.hex()
    exact = isinstance(value, int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if exact else str(value)


def brief(value: Any) -> str:
    """One short line."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {brief(each)}" for key, each in value.items())
    if isinstance(value, np.ndarray | list):
        flat = value.reshape(-1) if isinstance(value, np.ndarray) else value
        shown = " ".join(map(brief, flat[:SHOWN_VALUES]))
        shape = " x ".join(map(str, getattr(value, "shape", [len(value)])))
        return f"[{shown} ...] ({shape})" if len(flat) > SHOWN_VALUES else f"[{shown}]"
    return excerpt(value, 70) if isinstance(value, str | bytes) else str(value)
