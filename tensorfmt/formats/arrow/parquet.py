"""Parquet, through pyarrow. The types that it lacks are stored under ``stand_ins``."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from tensorfmt import columns, storage
from tensorfmt.columns import step_bytes
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow import stand_ins
from tensorfmt.formats.arrow.nested import types_in
from tensorfmt.formats.arrow.reading import PyArrowReader, validated
from tensorfmt.formats.arrow.remembering import by_schema
from tensorfmt.formats.arrow.retyping import retyped_batch
from tensorfmt.formats.arrow.writing import compacted
from tensorfmt.formats.base import BLOCK_BYTES, Format, Rows, SeekPoint, Target
from tensorfmt.parallel import cached
from tensorfmt.settings import ByteSize, Settings

_FIRST_BATCH_ROWS = 16
_COLUMN_BUFFER_BYTES = 256 << 10
_FETCHED_WHOLE_BYTES = 128 << 20  # from a bucket, a row group up to this size comes in few requests
# Parquet counts rows only through its columns, so this one stands in for none.
_NO_COLUMNS = pa.schema([pa.field("", pa.null(), metadata={stand_ins.ORIGINAL: b""})])


def _restored(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if batch.schema == schema or not len(schema):
        yield batch
        return
    try:
        yield retyped_batch(batch, schema)
    except pa.ArrowInvalid:  # fewer rows may fit in narrow indices or run ends
        if len(batch) < 2:
            raise
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from _restored(half, schema)


class ReadOptions(Settings):
    int96: Literal["ns", "us", "ms"] = "ns"  # the unit for the timestamps of Spark and Impala


class ParquetReader(PyArrowReader[ReadOptions]):
    kind = "Parquet"
    expansion = 10.0

    @cached
    def _metadata(self) -> pq.FileMetaData:
        with self._lending() as file:
            return pq.read_metadata(file())

    def _file(self, file: pa.NativeFile, int96: str, prefetch: bool = False) -> pq.ParquetFile:
        return pq.ParquetFile(
            file,
            metadata=self._metadata,
            buffer_size=_COLUMN_BUFFER_BYTES,
            pre_buffer=prefetch,
            coerce_int96_timestamp_unit=int96,
            page_checksum_verification=True,
        )

    def _stored_schema(self, file: pa.NativeFile) -> pa.Schema:
        schema = self._file(file, self.options.int96).schema_arrow
        if len(schema) == 1 and schema.field(0).metadata == _NO_COLUMNS.field(0).metadata:
            return pa.schema([])
        return stand_ins.restored(
            schema, stand_ins.for_parquet, stand_ins.for_parquet_keeping_invalid
        )

    def _parts(self) -> list[tuple[int, int]]:
        groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        if sum(group.num_rows for group in groups) != self._metadata.num_rows:
            raise self._unreadable("its row groups do not add up to its row count")
        # A row group states only its plain size.
        shrinks = self.source.size / max(sum(group.total_byte_size for group in groups), 1)
        return [(group.num_rows, int(group.total_byte_size * shrinks)) for group in groups]

    def _stored_batches(
        self, file: pa.NativeFile, start: SeekPoint, wanted: list[int]
    ) -> Iterator[pa.RecordBatch]:
        names = {self._stored.field(position).name for position in wanted}
        remote = not (self.source.is_loaded or storage.is_local(self.source.url))
        parts = self._listed_parts or []
        prefetch = remote and all(size <= _FETCHED_WHOLE_BYTES for _, size in parts)
        reader = self._file(file, self.options.int96, prefetch).reader
        leaves = [leaf for leaf, path in enumerate(reader.column_paths) if path[0] in names]
        stored = self._metadata.schema
        int96_leaves = [leaf for leaf in leaves if stored.column(leaf).physical_type == "INT96"]
        schema = pa.schema(map(self._stored.field, wanted), self._stored.metadata)
        step = step_bytes(len(wanted), BLOCK_BYTES)
        are_numbers = all(map(pa.types.is_primitive, schema.types))  # of at most 16 bytes
        rows = step // (16 * len(wanted) + 1) + 1 if are_numbers else _FIRST_BATCH_ROWS
        for group, (left, _) in list(enumerate(parts))[start.offset :]:
            for leaf in int96_leaves:
                self._check_int96(file, group, leaf)
            for batch in reader.iter_batches(rows, [group], leaves, use_threads=self.threads > 1):
                # The file does not say how large its values are unpacked, so batches grow to fit.
                row_bytes = batch.get_total_buffer_size() // max(len(batch), 1) + 1
                rows = min(step // row_bytes + 1, 64 * rows)
                reader.set_batch_size(rows)
                left -= len(batch)
                yield from _restored(validated(batch), schema)
            if left:
                raise self._unreadable(f"row group {group} does not hold the rows that it states")

    def _check_int96(self, file: pa.NativeFile, group: int, leaf: int) -> None:
        """In nanoseconds, pyarrow lets a time before 1677 or after 2262 wrap without a word."""
        if self.options.int96 != "ns":
            return
        for batch in self._file(file, "ms").reader.iter_batches(1 << 16, [group], [leaf], False):
            times = batch.column(0)
            while times.type.num_fields:  # only this leaf was read, so there is one child
                times = times.field(0) if pa.types.is_struct(times.type) else times.values
            counts = columns.to_numpy(times.drop_null().view(pa.int64()))
            if (abs(counts) >= 2**63 // 10**6).any():
                raise DataError(
                    "a time lies outside the years 1677 to 2262, which nanoseconds can count",
                    path=self.source.url,
                    place=f"column {self._metadata.schema.column(leaf).path!r}",
                    remedy="Set the read option `int96` to us, which drops digits below that",
                )

    def details(self) -> dict[str, Any]:
        with self._explained():
            writer = self._metadata.created_by
        return {"row_groups": self._metadata.num_row_groups, "written_by": writer}


class WriteOptions(Settings):
    compression: Literal["none", "snappy", "gzip", "zstd", "lz4", "brotli"] = "snappy"
    row_group: ByteSize = 32 << 20  # of unpacked values


@by_schema
def _leaves_that_repeat(schema: pa.Schema) -> list[str]:
    """The columns worth a dictionary: all but floats, for which trying one doubles the time."""
    probe = pa.BufferOutputStream()
    pq.ParquetWriter(probe, schema).close()
    stored = pq.read_metadata(pa.BufferReader(probe.getvalue())).schema
    return [leaf.path for leaf in stored if leaf.physical_type not in ("FLOAT", "DOUBLE")]


@by_schema
def _with_dates_or_decimals(schema: pa.Schema) -> list[int]:
    return [
        position
        for position, type_ in enumerate(schema.types)
        if any(pa.types.is_date64(t) or pa.types.is_decimal(t) for t in types_in(type_))
    ]


def _is_invalid(column: pa.Array) -> bool:
    """Whether a date has a time of day or a decimal too many digits, which Parquet would cut."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return True
    return False


def _storable(rows: Rows) -> Rows:
    """The rows under their stand-ins. The first batch tells which columns hold invalid values."""
    if not len(rows.schema):
        return Rows(
            _NO_COLUMNS, (pa.record_batch([pa.nulls(len(b))], _NO_COLUMNS) for b in rows.batches)
        )
    fields, batches = list(stand_ins.noted(rows.schema, stand_ins.for_parquet)), iter(rows.batches)
    watched = list(_with_dates_or_decimals(rows.schema))
    firsts = list(islice(filter(len, batches), bool(watched)))
    for position in [n for n in watched for first in firsts if _is_invalid(first.column(n))]:
        alone = pa.schema([rows.schema.field(position)])
        (fields[position],) = stand_ins.noted(alone, stand_ins.for_parquet_keeping_invalid)
        watched.remove(position)
    schema = pa.schema(fields, rows.schema.metadata)
    is_same = schema == rows.schema

    def stored(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name in (fields[n].name for n in watched if _is_invalid(batch.column(n))):
            cause = "Parquet would cut a date with a time of day, or a decimal of too many digits"
            raise DataError(cause, place=f"the column {name!r}", remedy="Write arrow")
        return batch if is_same else retyped_batch(batch, schema)

    return Rows(schema, map(stored, chain(firsts, batches)))


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    rows = _storable(rows)
    try:
        with pq.ParquetWriter(
            target.sink,
            rows.schema,
            compression=options.compression,
            use_dictionary=_leaves_that_repeat(rows.schema),
            write_page_checksum=True,
        ) as writer:
            for group in compacted(rows.batches, rows.schema, options.row_group):
                writer.write_batch(group, row_group_size=len(group))
    except pa.ArrowException as failure:
        cause = f"Parquet cannot hold these columns ({failure})"
        raise DataError(cause, path=target.url, remedy="Write arrow") from None


FORMAT = Format(ParquetReader, ReadOptions, write, WriteOptions, typed_header=True, any_type=True)
