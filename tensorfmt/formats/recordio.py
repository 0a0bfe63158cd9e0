"""RecordIO files of samples, of Paddle v2's pickles, or of records that are only bytes.

``tensorfmt.recordio`` gives the container, ``samples`` the layout of a record, and
``samples_files`` where the schema is kept. Without a schema there is one binary column, "record".
"""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import count
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.errors import DataError
from tensorfmt.formats import samples_files
from tensorfmt.formats.base import (
    BLOCK_BYTES,
    START,
    Block,
    Format,
    Mark,
    Reader,
    Rows,
    Survey,
    Target,
)
from tensorfmt.formats.cutting import survey_of
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.formats.samples_pickled import PickledLayout
from tensorfmt.parallel import cores
from tensorfmt.recordio import ChunkWriter, Records, read_chunks
from tensorfmt.recordio.chunked import HEADER, MAGIC, Chunked, Header
from tensorfmt.recordio.dialect import HEAD_BYTES, cut
from tensorfmt.recordio.dialects import dialect_of_chunk
from tensorfmt.recordio.pickles import load_sample
from tensorfmt.settings import ByteSize, Settings

RAW_SCHEMA = columns.schema_of({"record": pa.binary()})


class ReadOptions(Settings):
    pickled: bool = False
    raw: bool = False  # ignore any schema


def _joined(runs: list[Records]) -> Records:
    if len(runs) == 1:
        return runs[0]
    starts = np.cumsum([0, *(len(run.data) for run in runs)])
    offsets = [run.offsets[:-1] + start for run, start in zip(runs, starts, strict=False)]
    data = np.concatenate([run.data for run in runs], out=columns.empty(int(starts[-1])))
    return Records(data, np.concatenate([*offsets, starts[-1:]]))


class RecordIOReader(Reader[ReadOptions]):
    splittable = True
    expansion = 4.0

    @cached_property
    def _description(self) -> samples_files.Description | None:
        ignored = self.options.raw or self.options.pickled
        return None if ignored else samples_files.description_of(self.source)

    @cached_property
    def _pickled(self) -> PickledLayout:
        numbers = count()
        samples = (self._load(r, next(numbers)) for run in self._runs(0) for r in run.to_list())
        return PickledLayout(samples, self.source.url)

    def _load(self, record: bytes, number: int) -> Any:
        return load_sample(record, self.source.url, f"record {number + 1}")

    @property
    def schema(self) -> pa.Schema:
        if self.options.pickled:
            return self._pickled.schema
        return self._description.codec.schema if self._description else RAW_SCHEMA

    def _runs(self, offset: int) -> Iterator[Records]:
        """The records, with small chunks joined and large ones divided."""
        source, held, size = self.source, [], 0
        with source.open(offset) as stream:
            chunks = read_chunks(stream, source.url, source.size, offset, threads=self.threads)
            with closing(chunks):
                for records in (chunk.records for chunk in chunks):
                    step = max(len(records) // max(len(records.data) // BLOCK_BYTES, 1), 1)
                    for first in range(0, len(records), step):
                        held.append(records[first : first + step])
                        size += len(held[-1].data)
                        if size >= BLOCK_BYTES // 4:
                            yield _joined(held)
                            held, size = [], 0
        if held:
            yield _joined(held)

    def blocks(self, start: Mark = START) -> Iterator[Block]:
        codec = self._description.codec if self._description else None
        codec = SampleCodec(self.schema) if self.options.pickled else codec
        row = start.row
        for records in self._runs(start.offset):
            if self.options.pickled:
                numbered = enumerate(records.to_list(), row)
                records = Records.of(self._pickled.record(self._load(r, n), n) for n, r in numbered)
            if codec:
                yield Block(codec.decode(records, self.source.url, first=row))
            else:
                yield Block(pa.RecordBatch.from_arrays([records.to_arrow()], schema=RAW_SCHEMA))
            row += len(records)
        if (stated := self.known_rows()) not in (None, row):
            cause = f"the file holds {row} records, but the file with its schema says {stated}"
            raise DataError(cause, path=self.source.url, remedy="Restore both files")

    def known_rows(self) -> int | None:
        return self._description.rows if self._description else None

    @cached_property
    def _is_chunked(self) -> bool:
        """The other dialects have formats of their own, and are read here only as bytes."""
        return MAGIC.startswith(self.source.read(0, len(MAGIC)))

    def _headers(self) -> Iterator[tuple[int, Chunked, Header]]:
        offset, url, size = 0, self.source.url, self.source.size
        with self.source.open() as stream:
            while offset < size:
                stream.seek(offset)
                dialect = dialect_of_chunk(head := stream.read(HEAD_BYTES))
                header = dialect.parse_header(head[: HEADER.size], url, offset)
                if header.size > size - offset - HEADER.size:
                    raise cut(url, offset, f"a chunk declares {header.size:,} bytes")
                yield offset, dialect, header
                offset += HEADER.size + header.size

    def survey(self, step: int) -> Survey:
        if not self._is_chunked or (step >= self.source.size and self.known_rows() is not None):
            return super().survey(step)
        return survey_of(
            ((at, h.records, HEADER.size + h.size) for at, _, h in self._headers()), step
        )

    def details(self) -> dict[str, Any]:
        if not self._is_chunked:
            return {}
        kinds = [(d.name, d.codecs[header.compressor].name) for _, d, header in self._headers()]
        found = {
            "dialect": ", ".join(sorted({dialect for dialect, _ in kinds})),
            "compression": ", ".join(sorted({compression for _, compression in kinds})),
            "chunks": len(kinds),
        }
        return found | ({"schema_from": self._description.url} if self._description else {})


class WriteOptions(Settings):
    dialect: Literal["paddle", "fluid", "elasticdl"] = "paddle"
    compression: Literal["none", "snappy", "gzip"] = "snappy"
    chunk: ByteSize | None = None


class _HeadKeeper:
    """Passes bytes on, and remembers the first few."""

    def __init__(self, sink: storage.Sink) -> None:
        self._sink, self.head = sink, b""

    def write(self, data: memoryview) -> None:
        self.head += data[: samples_files.HEAD_BYTES - len(self.head)]
        self._sink.write(data)


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    is_raw = (rows.schema.names, rows.schema.types) == (RAW_SCHEMA.names, RAW_SCHEMA.types)
    codec = None if is_raw else SampleCodec(rows.schema)
    companion_url = target.url + samples_files.SUFFIX
    if codec:
        companion = target.beside(companion_url)
    else:
        target.without(companion_url)
    keeper = _HeadKeeper(target.sink)
    sink = storage.Sink(target.url, keeper)
    writer = ChunkWriter(sink, options.dialect, options.compression, options.chunk, cores())
    written = 0
    for batch in rows.batches:
        writer.write(codec.encode(batch) if codec else Records.from_arrow(batch[0]), reused=False)
        written += len(batch)
    writer.flush()
    if codec:
        companion.write(samples_files.companion_bytes(rows.schema, written, sink.size, keeper.head))


FORMAT = Format(RecordIOReader, ReadOptions, write, WriteOptions)
