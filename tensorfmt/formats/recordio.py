"""RecordIO files of samples, of Paddle v2's pickles, or of records that are only bytes.

``tensorfmt.recordio`` gives the container, ``samples`` the layout of a record, and
``samples.files`` where the schema is kept. Without a schema there is one binary column, "record".
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count
from typing import Any, Literal

import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.errors import DataError
from tensorfmt.formats import mxnet_index
from tensorfmt.formats.base import (
    BLOCK_BYTES,
    START,
    Block,
    Format,
    Reader,
    Rows,
    SeekPoint,
    Survey,
    Target,
    survey_of,
)
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.formats.samples import files as sample_files
from tensorfmt.formats.samples.pickled import PickledLayout
from tensorfmt.parallel import cached, cores
from tensorfmt.recordio import ChunkWriter, Loss, Records, SalvageReport, read_chunks
from tensorfmt.recordio.chunked import HEADER, MAGIC, Chunked, ChunkHeader
from tensorfmt.recordio.dialect import HEAD_BYTES, cut
from tensorfmt.recordio.dialects import dialect_of_chunk
from tensorfmt.recordio.pickles import load_sample
from tensorfmt.recordio.records import join_small
from tensorfmt.recordio.salvaging import salvage_into
from tensorfmt.settings import ByteSize, Settings

RAW_SCHEMA = columns.schema_of({"record": pa.binary()})


def is_raw(schema: pa.Schema) -> bool:
    return bool((schema.names, schema.types) == (RAW_SCHEMA.names, RAW_SCHEMA.types))


class ReadOptions(Settings):
    pickled: bool = False
    raw: bool = False  # ignore any schema


class RecordIOReader(Reader[ReadOptions]):
    splittable = True
    expansion = 4.0

    @cached
    def _description(self) -> sample_files.Description | None:
        ignored = self.options.raw or self.options.pickled
        return None if ignored else sample_files.description_of(self.source)

    @cached
    def _pickled(self) -> PickledLayout:
        numbers = count()
        samples = (
            self._load(r, next(numbers)) for part in self._records(0) for r in part.to_list()
        )
        return PickledLayout(samples, self.source.url)

    def _load(self, record: bytes, number: int) -> Any:
        return load_sample(record, self.source.url, f"record {number + 1}")

    @property
    def schema(self) -> pa.Schema:
        if self.options.pickled:
            return self._pickled.schema
        return self._description.codec.schema if self._description else RAW_SCHEMA

    def _records(self, offset: int) -> Iterator[Records]:
        """The records, with small chunks joined and large ones divided."""
        return join_small(self._parts(offset), lambda: BLOCK_BYTES // 4)

    def _parts(self, offset: int) -> Iterator[Records]:
        source = self.source
        with source.open(offset) as stream:
            chunks = read_chunks(stream, source.url, source.size, offset, threads=self.threads)
            with closing(chunks):
                for records in (chunk.records for chunk in chunks):
                    step = max(len(records) // max(len(records.data) // BLOCK_BYTES, 1), 1)
                    yield from (records[at : at + step] for at in range(0, len(records), step))

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        codec = self._description.codec if self._description else None
        codec = SampleCodec(self.schema) if self.options.pickled else codec
        row = start.row
        for records in self._records(start.offset):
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

    @cached
    def _is_chunked(self) -> bool:
        """The other dialects have formats of their own, and are read here only as bytes."""
        return MAGIC.startswith(self.source.read(0, len(MAGIC)))

    def _headers(self) -> Iterator[tuple[int, Chunked, ChunkHeader]]:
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
        self.head += data[: sample_files.HEAD_BYTES - len(self.head)]
        self._sink.write(data)


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    codec = None if is_raw(rows.schema) else SampleCodec(rows.schema)
    companion_url = target.url + sample_files.SUFFIX
    if codec:
        companion = target.beside(companion_url)
    else:
        target.without(companion_url)
    keeper = _HeadKeeper(target.sink)
    sink = storage.Sink(target.url, keeper)
    writer = ChunkWriter(sink, options.dialect, options.compression, options.chunk, cores())
    written = 0
    for batch in rows.batches:
        writer.write(codec.encode(batch) if codec else Records.from_arrow(batch[0]))
        written += len(batch)
    writer.flush()
    if codec:
        companion.write(sample_files.companion_bytes(rows.schema, written, sink.size, keeper.head))


def salvage_with_schema(
    src: storage.Location,
    dst: storage.Location,
    overwrite: bool = False,
    dialect: str | None = None,
) -> SalvageReport:
    """``recordio.salvage``, with a schema file or an MXNet index where the source has one.

    Records that these list, and that the source ends before, are reported as lost.
    """
    source = storage.open_input(src)
    stated, found = sample_files.stated_for(source.url), mxnet_index.Collector()
    with ExitStack() as stack:
        target = Target(storage.normalize(dst), stack, overwrite, packed=True)
        keeper = _HeadKeeper(target.sink)
        report = salvage_into(source, storage.Sink(target.url, keeper), dialect, found.add)
        if report.dialect == "mxnet":
            mxnet_index.salvage_index(source, target, found, report)
        if stated is None:
            target.without(target.url + sample_files.SUFFIX)
            return report
        # Damage at the start explains a head that differs. Otherwise it is another file's schema.
        if source.size and not (report.lost and report.lost[0].offset == 0):
            sample_files.check_head(stated, source)
        facts = stated.codec.schema, report.records, target.sink.size, keeper.head
        target.beside(target.url + sample_files.SUFFIX).write(sample_files.companion_bytes(*facts))
    _add_missing_end(report, source.size, stated)
    return report


def _add_missing_end(report: SalvageReport, size: int, stated: sample_files.Description) -> None:
    if stated.rows is None or stated.size is None or stated.size <= size:
        return
    reason = f"the file has {size:,} of the {stated.size:,} bytes that {stated.url} states"
    if report.lost and report.lost[-1].offset + report.lost[-1].size == size:
        size = report.lost.pop().offset
    counts = [loss.records for loss in report.lost]
    left = stated.rows - report.records - sum(filter(None, counts))
    records = None if None in counts or left < 0 else left
    report.lost.append(Loss(size, stated.size - size, reason, records))


FORMAT = Format(RecordIOReader, ReadOptions, write, WriteOptions)
