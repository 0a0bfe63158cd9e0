"""MXNet's ``.rec`` files: records of a header, labels and a payload, or of bytes alone.

``tensorfmt.recordio.mxnet`` gives the framing, ``header`` a record's layout, ``mxnet_index``
the ``.idx`` file, and ``faces`` the records of InsightFace's files that are not samples.
"""

import math
from collections.abc import Hashable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic

from tensorfmt import columns, storage
from tensorfmt.columns import Array, DType, Shape
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.errors import UsageError
from tensorfmt.formats.base import Block, Format, SeekPoint
from tensorfmt.formats.framed import FramedOptions, FramedReader
from tensorfmt.formats.mxnet import writing
from tensorfmt.formats.mxnet.faces import Ranges, range_records
from tensorfmt.formats.mxnet.header import Headers
from tensorfmt.formats.mxnet_index import Index, index_of, joined_integers
from tensorfmt.formats.schema import TypeParts
from tensorfmt.kernels.stretches import gather, gather_binary, starts_of
from tensorfmt.limits import MAX_RECORD_BYTES
from tensorfmt.parallel import cached
from tensorfmt.recordio import Chunk, Records

_FLOAT32 = np.dtype(np.float32)
_MOST_BLOCK_BYTES = 64 << 20  # a bad row takes the room of a good one, however short it is


class ReadOptions(FramedOptions):
    # How many follow the header: 0 for the header's own label, -1 for any number.
    labels: Annotated[int, pydantic.Field(ge=-1, le=MAX_RECORD_BYTES // 4)] | None = None
    layout: Literal["plain", "insightface"] | None = None
    index: bool = True
    dtype: str | None = None  # with `shape`, of one payload
    shape: tuple[int, ...] | None = None


class _Contents(NamedTuple):
    labels: int
    insightface: bool


def _one_count(counts: set[int]) -> int:
    """The value of ``labels`` that fits records with these numbers of labels after the header."""
    return min(counts) if len(counts) == 1 else 0 if counts <= {0, 1} else -1


def _column_from(values: Array, offsets: Array, shape: Shape, good: Array) -> pa.Array:
    """A column from the good rows' flat values, with zeros or an empty list in the others."""
    if shape[:1] == (-1,):
        ends = offsets[starts_of(good)] // math.prod(shape[1:])
        return columns.nest(ends, columns.from_numpy(values.reshape(-1, *shape[1:])))
    table = values.reshape(-1, *shape)
    if len(table) < len(good):
        table, found = np.zeros((len(good), *shape), values.dtype), table
        table[good] = found
    return columns.from_numpy(table)


class MXNetReader(FramedReader[ReadOptions, _Contents]):
    dialect = "mxnet"
    disagreement = "State their number of labels with the option `labels`; -1 allows any"

    @cached
    def _index_file(self) -> storage.File | None:
        return index_of(self.source.url) if self.options.index else None

    def _files(self) -> Hashable:
        return self.source.file, self._index_file

    def _chunks(self, offset: int = 0) -> Iterator[Chunk]:
        starts = []
        for chunk in super()._chunks(offset):
            starts += [np.asarray(chunk.starts)] if self._index_file else []
            yield chunk
        if self._index_file:
            Index.read(self._index_file).check(joined_integers(starts), offset, self.source.size)

    def _scan(self) -> _Contents:
        ranges, counts = Ranges(), set[int]()
        for chunk in self._chunks():
            headers = Headers(chunk.records)
            others = headers.label_counts[headers.whole & ~ranges.add(headers, chunk)]
            counts.update((int(others.min()), int(others.max())) if len(others) else ())
        if self.options.layout is None:
            insightface = ranges.are_insightface(self.source.url, self._index_file)
        else:
            insightface = self.options.layout == "insightface"
        return _Contents(
            _one_count(counts | ({2} if ranges and not insightface else set())), insightface
        )

    @cached
    def _contents(self) -> _Contents:
        labels, layout = self.options.labels, self.options.layout
        return _Contents(
            self._scanned.labels if labels is None else labels,
            self._scanned.insightface if layout is None else layout == "insightface",
        )

    @property
    def _label_shape(self) -> Shape:
        return (self._contents.labels,) if self._contents.labels else ()

    @cached
    def _tensor(self) -> tuple[DType, Shape] | None:
        """The payload's type, unless it stays bytes."""
        name, shape = self.options.dtype, self.options.shape
        if name is None and shape is None:
            return None
        shape = (-1,) if shape is None else shape
        if name is None or 0 in shape or -1 in shape[1:] or TypeParts("uint8", shape).flaw():
            cause = "a payload's shape needs a dtype, and sizes above 0 but for a first axis of -1"
            raise UsageError(cause, path=self.source.url, remedy="Correct `dtype` or `shape`")
        return columns.dtype_named(name), shape

    def _sample_schema(self) -> pa.Schema:
        payload = columns.type_of(*self._tensor) if self._tensor else pa.binary()
        label = columns.type_of(_FLOAT32, self._label_shape)
        return columns.schema_of(
            {"label": label, "id": pa.uint64(), "id2": pa.uint64(), "payload": payload}
        )

    def _row_starts(self, chunk: Chunk) -> Array:
        starts = super()._row_starts(chunk)
        if self.options.raw or not self._contents.insightface:
            return starts
        return starts[~range_records(Headers(chunk.records))]

    def _sample_blocks(self, start: SeekPoint) -> Iterator[Block]:
        row_bytes = 4 * abs(self._contents.labels)
        if self._tensor:
            row_bytes += self._tensor[0].itemsize * abs(math.prod(self._tensor[1]))
        step = _MOST_BLOCK_BYTES // max(row_bytes, 1) + 1
        for chunk in self._chunks(start.offset):
            for first in range(0, len(chunk.records), step):
                if len((block := self._block(chunk.records[first : first + step])).batch):
                    yield block

    def _block(self, records: Records) -> Block:
        headers = Headers(records)
        if self._contents.insightface and (ranges := range_records(headers)).any():
            headers = Headers(Records.from_arrow(records.to_arrow().filter(~ranges)))
        cause = "the record is too short for a header and the labels that it declares"
        remedy = "If the records have no IRHeader, read them with raw=true"
        bad_rows = [
            BadRow(row, "", "", cause, remedy) for row in np.flatnonzero(~headers.whole).tolist()
        ]
        ids = (columns.from_numpy(headers.fields[name]) for name in ("id", "id2"))
        arrays = [self._labels(headers, bad_rows), *ids, self._payloads(headers, bad_rows)]
        return Block(pa.RecordBatch.from_arrays(arrays, schema=self.schema), bad_rows)

    def _labels(self, headers: Headers, bad_rows: list[BadRow]) -> pa.Array:
        counts, wanted = np.maximum(headers.label_counts, 1), self._contents.labels or 1
        good = headers.whole & ((counts == wanted) | (wanted == -1))
        for row in np.flatnonzero(headers.whole & ~good).tolist():
            cause = f"it has {counts[row]} labels, not {wanted}"
            bad_rows.append(BadRow(row, "label", "", cause, "Correct it, or set labels=-1"))
        offsets, values = headers.labels(good)
        return _column_from(values, offsets, self._label_shape, good)

    def _payloads(self, headers: Headers, bad_rows: list[BadRow]) -> pa.Array:
        starts, sizes = headers.payload_starts, headers.payload_sizes
        if not self._tensor:
            return gather_binary(headers.data, starts, sizes)
        dtype, shape = self._tensor
        unit, varies = dtype.itemsize * abs(math.prod(shape)), -1 in shape
        good = sizes % unit == 0 if varies else sizes == unit
        for row in np.flatnonzero(headers.whole & ~good).tolist():
            cause = f"it has {sizes[row]} bytes, not {'a multiple of ' * varies}{unit}"
            bad_rows.append(BadRow(row, "payload", "", cause, "Correct `dtype` or `shape`"))
        bounds, data = gather(headers.data, starts[good], sizes[good])
        return _column_from(data.view(dtype), bounds // dtype.itemsize, shape, good)

    def details(self) -> dict[str, Any]:
        found = {"index": self._index_file.url if self._index_file else "none"}
        if not self.options.raw:
            found["layout"] = "insightface" if self._contents.insightface else "plain"
        return found


FORMAT = Format(MXNetReader, ReadOptions, writing.write, writing.WriteOptions, joins_columns=True)
