"""Parquet, through pyarrow. Tensor types travel in the Arrow schema that the footer holds."""

from collections.abc import Iterator
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from tensorfmt import storage
from tensorfmt.columns import step_bytes
from tensorfmt.columns.rebatching import rebatched
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow.reading import PyArrowReader
from tensorfmt.formats.base import BLOCK_BYTES, Format, Rows, SeekPoint, Target
from tensorfmt.formats.schema import parts_of
from tensorfmt.parallel import cached
from tensorfmt.settings import ByteSize, Settings

_FIRST_BATCH_ROWS = 16
_COLUMN_BUFFER_BYTES = 256 << 10
_FETCHED_WHOLE_BYTES = 128 << 20  # from a bucket, a row group up to this size comes in few requests


class ParquetReader(PyArrowReader):
    kind = "Parquet"
    expansion = 10.0

    @cached
    def _metadata(self) -> pq.FileMetaData:
        with self._open() as file:
            return pq.read_metadata(file)

    def _stored_schema(self, file: pa.NativeFile) -> pa.Schema:
        return pq.ParquetFile(file, metadata=self._metadata).schema_arrow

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
        remote, rows = not storage.is_local(self.source.url), _FIRST_BATCH_ROWS
        parts = self._listed_parts or []
        reader = pq.ParquetFile(
            file,
            metadata=self._metadata,
            buffer_size=_COLUMN_BUFFER_BYTES,
            pre_buffer=remote and all(size <= _FETCHED_WHOLE_BYTES for _, size in parts),
            page_checksum_verification=True,
        ).reader
        leaves = [leaf for leaf, path in enumerate(reader.column_paths) if path[0] in names]
        for group, (left, _) in list(enumerate(parts))[start.offset :]:
            for batch in reader.iter_batches(rows, [group], leaves, use_threads=self.threads > 1):
                # The file does not say how large its values are unpacked, so batches grow to fit.
                row_bytes = batch.get_total_buffer_size() // max(len(batch), 1) + 1
                rows = min(step_bytes(len(wanted), BLOCK_BYTES) // row_bytes + 1, 64 * rows)
                reader.set_batch_size(rows)
                left -= len(batch)
                yield batch
            if left:
                raise self._unreadable(f"row group {group} does not hold the rows that it states")

    def details(self) -> dict[str, Any]:
        with self._open():
            writer = self._metadata.created_by
        return {"row_groups": self._metadata.num_row_groups, "written_by": writer}


class WriteOptions(Settings):
    compression: Literal["none", "snappy", "gzip", "zstd", "lz4", "brotli"] = "snappy"
    row_group: ByteSize = 32 << 20  # of unpacked values


def _leaves_that_repeat(schema: pa.Schema) -> list[str]:
    """The columns worth a dictionary: all but floats, for which trying one doubles the time."""
    probe = pa.BufferOutputStream()
    pq.ParquetWriter(probe, schema).close()
    stored = pq.read_metadata(pa.BufferReader(probe.getvalue())).schema
    return [leaf.path for leaf in stored if leaf.physical_type not in ("FLOAT", "DOUBLE")]


def write(target: Target, rows: Rows, options: WriteOptions) -> None:
    for field in rows.schema:
        if (form := parts_of(field.type)) and 0 in form.shape and -1 not in form.shape:
            cause = "Parquet cannot hold tensors with no values"
            raise DataError(cause, path=target.url, place=field.name, remedy="Write arrow")
    try:
        with pq.ParquetWriter(
            target.sink,
            rows.schema,
            compression=options.compression,
            use_dictionary=_leaves_that_repeat(rows.schema),
            write_page_checksum=True,
        ) as writer:
            for group in rebatched(rows.batches, options.row_group):
                writer.write_batch(group, row_group_size=len(group))
    except pa.ArrowException as failure:
        cause = f"Parquet cannot hold these columns ({failure})"
        raise DataError(cause, path=target.url, remedy="Write arrow") from None


FORMAT = Format(ParquetReader, Settings, write, WriteOptions, typed_header=True)
