"""Any file as one row: its ``path`` below the source's root, and its stored ``bytes``."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.errors import DataError
from tensorfmt.formats.base import START, Block, Format, Reader, SeekPoint
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.settings import Settings

_SCHEMA = columns.schema_of({"path": pa.string(), "bytes": pa.binary()})


class FilesReader(Reader[Settings]):
    @property
    def schema(self) -> pa.Schema:
        return _SCHEMA

    def known_rows(self) -> int:
        return 1

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        if self.source.size > MAX_RECORD_BYTES:
            cause = f"one row can hold at most {MAX_RECORD_BYTES:,} bytes"
            raise DataError(cause, path=self.source.url, remedy="Leave the file out, or cut it up")
        content = np.frombuffer(self.source.read(), np.uint8)
        arrays = [
            columns.text_array([self.name.encode(errors="backslashreplace")]),
            columns.from_text_buffers(np.array([0, len(content)]), content, pa.binary()),
        ]
        yield Block(pa.RecordBatch.from_arrays(arrays, schema=_SCHEMA))


def _always(options: Settings) -> bool:
    return True


FORMAT = Format(FilesReader, per_file=_always)
