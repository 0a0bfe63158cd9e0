"""What the ``validate_path`` task does, without Prefect."""

from collections.abc import Mapping
from typing import Any

from tensorfmt.errors import UsageError
from tensorfmt.formats.sourcing.sources import find_sources
from tensorfmt.pipeline.file_tasks import (
    Files,
    Source,
    location_of,
    log,
    parts_of,
    require_all_rows,
)
from tensorfmt.reading.dataset import dataset_at
from tensorfmt.tools import inspection


def validate_files(source: Source, source_format: str | None, read: Mapping[str, Any]) -> Files:
    """Read everything back, and raise the first damage. A dataset's files are its shards."""
    parts = parts_of(source)
    if not parts:
        raise UsageError("there is no source", remedy="Name at least one file")
    checked = [_validate(part, source_format, read) for part in parts]
    formats = {each.format for each in checked}
    files, rows = [url for each in checked for url in each.files], sum(e.rows for e in checked)
    log.info("Read %s rows back from %s files: all are valid", f"{rows:,}", f"{len(files):,}")
    return Files(checked[0].location, files, rows, formats.pop() if len(formats) == 1 else None)


def _validate(part: str | Files, format_: str | None, read: Mapping[str, Any]) -> Files:
    if isinstance(part, Files):
        paths = files = part.files
        format_ = format_ or part.format
    elif version := dataset_at(part):
        paths, splits = [version.url], version.manifest.splits.values()
        files = [version.url_of(entry) for split in splits for entry in split.records]
    else:
        paths, files = [part], [match.file.url for match in find_sources(part)]
    rows = 0
    for path in paths:
        _, own_rows, damage = inspection.validate(path, format_, read)
        if damage:
            raise damage[0]
        rows += own_rows
    require_all_rows([part], rows)
    return Files(location_of(part), files, rows, format_)
