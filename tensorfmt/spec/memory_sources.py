"""``data = ...``: a source's rows come from Python, and pass through a temporary Arrow file."""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

from tensorfmt.errors import UsageError


class MemorySources:
    """The files last as long as this does."""

    def __init__(self) -> None:
        self.urls: dict[str, str] = {}  # by what stands for each in `paths`
        self._folders: list[tempfile.TemporaryDirectory[str]] = []

    def replaced_in(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        """The spec with `paths` in place of each `data`."""
        plain = dict(spec)
        for key in ("source", "lookup"):
            tables = [spec[key]] if isinstance(spec.get(key), Mapping) else spec.get(key)
            if isinstance(tables, list | tuple):
                plain[key] = [self._stored(t, f"{key}[{n}]") for n, t in enumerate(tables, 1)]
        return plain

    def _stored(self, table: Any, place: str) -> Any:
        if not isinstance(table, Mapping) or "data" not in table:
            return table
        import pyarrow as pa

        from tensorfmt.formats.convert import convert
        from tensorfmt.formats.sourcing.memory import is_location, rows_from, without_row_numbers

        if table.keys() & {"paths", "format"} or is_location(table["data"]):
            remedy = "Give files as `paths` and `format`, or a table in memory as `data` alone"
            raise UsageError("`data` stands in place of files", place=place, remedy=remedy)
        self._folders.append(tempfile.TemporaryDirectory(prefix="tensorfmt-"))
        path, url = f"<data {len(self._folders)}>", os.path.join(self._folders[-1].name, "data")
        rows = without_row_numbers(rows_from(table["data"]))  # or a range of columns takes them
        stream = pa.RecordBatchReader.from_batches(rows.schema, rows.batches)
        convert(stream, url, target_format="arrow")
        self.urls[path] = url
        others = {key: value for key, value in table.items() if key != "data"}
        return others | {"paths": path, "format": "arrow"}
