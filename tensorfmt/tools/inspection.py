"""Looking at a dataset or at files of any format: an overview, the first rows, or all of it."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.errors import DataError, Error, excerpt
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.schema import describe, describe_slot, parts_of, slot_of
from tensorfmt.formats.sourcing.remedies import as_read_options, without_spec
from tensorfmt.formats.sourcing.sources import open_readers, open_rows
from tensorfmt.parallel import cores, map_ahead
from tensorfmt.reading.arrays import value_at
from tensorfmt.reading.dataset import dataset_at, files_of
from tensorfmt.versions import audit
from tensorfmt.versions.manifest import Version

SHOWN_COLUMNS = 50
SHOWN_VALUES = 8


class Overview(NamedTuple):
    facts: dict[str, Any]
    schema: pa.Schema

    def plain(self) -> dict[str, Any]:
        fields = [
            {"name": f.name, "type": describe(f.type), "nullable": f.nullable} | slot_of(f)
            for f in self.schema
        ]
        return self.facts | {"fields": fields}

    def readable(self) -> dict[str, str]:
        def text(value: Any) -> str:
            if isinstance(value, dict):
                return ", ".join(f"{key} {text(each)}" for key, each in value.items())
            return f"{value:,}" if type(value) is int else str(value)

        facts = self.facts | {"bytes": decimal(self.facts["bytes"])}
        return {key.replace("_", " ").capitalize(): text(value) for key, value in facts.items()}

    def columns(self) -> list[tuple[str, str, str]]:
        rows = [("Field", "Type", "Slot")]
        for field in itertools.islice(self.schema, SHOWN_COLUMNS):
            type_ = describe(field.type) + " or null" * field.nullable
            rows.append((field.name, type_, describe_slot(field)))
        more = len(self.schema) - SHOWN_COLUMNS
        return [*rows, (f"and {more:,} more", "", "")] if more > 0 else rows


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


@without_spec()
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
    for own, reader in open_readers(path, name, options, cores()):
        facts["format"] = own
        facts["files"] += 1
        facts["rows"] += reader.survey(max(reader.source.size, 1)).rows
        facts["bytes"] += reader.source.size
    return Overview(facts | (reader.details() if facts["files"] == 1 else {}), schema)


@without_spec()
def first_rows(
    path: str, count: int, split: str | None, name: str | None, options: Mapping[str, Any]
) -> list[dict[str, Any]]:
    batches = open_rows(files_of(path, split), name, options, as_stored=True).batches
    rows = (batch.slice(row, 1) for batch in batches for row in range(len(batch)))
    return [
        dict(zip(row.schema.names, map(_shown, row.columns), strict=True))
        for row in itertools.islice(rows, count)
    ]


def _shown(one: pa.Array) -> Any:
    """As a sample would hold the value; or, if none can, as near to it as Python comes."""
    usual = Normalizer(pa.schema({"value": one.type}))(pa.record_batch([one], ["value"]))
    if parts_of(usual.batch[0].type) and not usual.bad_rows:
        return value_at(usual.batch[0], 0)
    if pa.types.is_temporal(one.type) and not one.null_count:  # Python has no nanoseconds
        return value_at(one, 0).strip()
    try:
        return one.to_pylist()[0]
    except (ValueError, OverflowError):  # such as a date past the year 9999
        return one.to_string(skip_new_lines=True)[1:-1]


@without_spec()
def validate(
    path: str, name: str | None, options: Mapping[str, Any]
) -> tuple[int, int, list[Error]]:
    """The numbers of files and rows, and the first fault in each file."""
    if version := dataset_at(path):
        found = map_ahead(audit.damage_in, audit.items_of(version), cores())
        damage = [*filter(None, found), *audit.strays_in(version)]
        return len(list(version.manifest.entries())), version.manifest.rows_written, damage
    files, rows, damage = 0, 0, []
    for _, reader in open_readers(path, name, options, cores(), as_stored=True):
        files += 1
        try:
            rows += sum(map(len, reader.batches()))
            damage += audit.against_manifest(reader.source.url)
        except DataError as failure:
            failure.remedy = as_read_options(failure.remedy)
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
