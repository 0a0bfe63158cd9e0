"""A record is one sample: its fields in order, in their own dtypes, unpadded, little-endian.

number, fixed-shape tensor  row-major bytes; a bool is one byte, 0 or 1
tensor with varying axes    u32 for each varying axis, then row-major bytes
string, binary              u32 length, then the bytes; a string is UTF-8
text cells                  each cell as a string, with no count
list                        u32 count, then the items
sparse values               u32 count, the ids, then the values
nullable field              one byte: 0 for null, with nothing after it, or 1 and the value
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from tensorfmt import columns, limits
from tensorfmt.columns import Array
from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.formats.samples import kernels as kernels
from tensorfmt.formats.samples.fields import Cursor, Fixed, Misfit, field_codec
from tensorfmt.formats.schema import describe, storable_forms
from tensorfmt.recordio.records import PREFIX, Records, adopt_records, require_records


class SampleCodec:
    """Batches of one schema to records and back. Threads can share it."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self._names, self._types = schema, schema.names, schema.types
        types = dict(zip(self._names, storable_forms(schema), strict=True))
        self._fields = {f.name: field_codec(types[f.name], f.nullable) for f in schema}
        # Any bytes are a valid value of the other types.
        self._checked = {name for name, parts in types.items() if parts.dtype in ("bool", "string")}
        self.least_bytes = sum(field.least_bytes for field in self._fields.values())
        is_fixed = all(isinstance(field, Fixed) for field in self._fields.values())
        self.record_bytes = self.least_bytes if is_fixed else None

    def encode(self, batch: pa.RecordBatch) -> Records:
        """One record for each row, in memory of their own."""
        if not isinstance(batch, pa.RecordBatch):
            cause = f"this takes a RecordBatch, not {type(batch).__name__}"
            raise UsageError(cause, remedy="Encode each of a table's to_batches()")
        if batch.schema.types != self._types:
            given, wanted = (", ".join(map(describe, s.types)) for s in (batch.schema, self.schema))
            cause = f"the batch holds {given}, but the schema says {wanted}"
            raise UsageError(cause, remedy="Cast the batch to the schema")
        packings = []
        for (name, field), column in zip(self._fields.items(), batch.columns, strict=True):
            try:
                packings.append(field.pack(column))
            except Misfit as misfit:
                remedy = "Fill the gaps, or correct the column"
                raise DataError(misfit.cause, place=f"column {name!r}", remedy=remedy) from None
        offsets = _frame_offsets(len(batch), [packing.sizes for packing in packings])
        frames = columns.empty(int(offsets[-1]))
        kernels.put_lengths(frames, offsets)
        cursor = Cursor(frames, offsets[:-1], PREFIX, offsets[1:])
        for packing in packings:
            packing.put(cursor)
        return adopt_records(frames, offsets)

    def decode(
        self,
        records: Records,
        url: str = "",
        fields: Sequence[str] | None = None,
        rows: Array | None = None,
        first: int | None = None,
    ) -> pa.RecordBatch:
        """A batch in memory of its own: all ``fields`` of all ``rows``, or those, in that order.

        ``first`` is how many records of the file lie before these, for messages.
        """
        schema = self.schema if fields is None else self.schema_of(fields)
        names = self._names if fields is None else fields
        found = self._read(records, url, set(names), rows, first)
        return pa.RecordBatch.from_arrays([found[name] for name in names], schema=schema)

    def check(self, records: Records, url: str = "", first: int | None = None) -> None:
        """Raise what ``decode`` would."""
        self._read(records, url, self._checked, None, first)

    def schema_of(self, fields: Sequence[str]) -> pa.Schema:
        for name in fields:
            if name not in self._fields:
                raise UsageError(f"there is no field {name!r}", remedy=suggest(name, self._names))
        return pa.schema([self.schema.field(name) for name in fields])

    def _read(
        self,
        records: Records,
        url: str,
        wanted: Collection[str],
        rows: Array | None,
        first: int | None,
    ) -> dict[str, pa.Array]:
        records = require_records(records)
        starts, ends = records.offsets[:-1], records.offsets[1:]
        if rows is not None:
            rows = _row_numbers(rows, len(records))
            starts, ends = starts[rows], ends[rows]
        cursor, found, place = Cursor(records.data, starts, PREFIX, ends), {}, ""
        try:
            self._check_sizes(cursor)
            for name, field in self._fields.items():
                place = name
                if name in wanted:
                    found[name] = field.take(cursor)
                else:
                    field.skip(cursor)
            place = ""
            if self.record_bytes is None and (spare := cursor.ends - cursor.positions()).any():
                row = int(np.flatnonzero(spare)[0])
                size = int(ends[row] - starts[row]) - PREFIX
                raise Misfit(f"it has {size} bytes, but its fields take {size - spare[row]}", row)
        except Misfit as misfit:
            places = [f"field {place!r}"] if place else []
            if misfit.row is not None:
                row = misfit.row if rows is None else int(rows[misfit.row])
                within = " of its chunk" if first is None else ""
                places.insert(0, f"record {(first or 0) + row + 1}{within}")
            raise DataError(
                f"a record does not fit the schema: {misfit.cause}",
                path=url,
                place=", ".join(places),
                remedy="Check that the schema is the one that the records were written with",
            ) from None
        return found

    def _check_sizes(self, cursor: Cursor) -> None:
        least = self.least_bytes + PREFIX
        most = limits.MAX_RECORD_BYTES + PREFIX if self.record_bytes is None else least
        row = kernels.first_misfit(cursor.at, cursor.ends, len(cursor.frames), least, most)
        if row >= 0:
            size = cursor.ends[row] - cursor.at[row] - PREFIX
            needed = f"{'at least ' if self.record_bytes is None else ''}{self.least_bytes}"
            raise Misfit(f"it has {size} bytes, but its fields take {needed}", row)


def _row_numbers(rows: Array, count: int) -> Array:
    """Rows chosen by number or by a mask. NumPy raises an ``IndexError`` for one out of range."""
    rows = np.asarray(rows)
    if rows.shape == (count,) and rows.dtype == bool:
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise UsageError("`rows` is not one row of integers", remedy="Give the records' numbers")
    if rows.dtype == np.uint64 and rows.max(initial=0) > count:  # it would wrap to a negative one
        raise IndexError(f"there is no row {rows.max()} among {count:,}")
    return rows.astype(np.intp, copy=False)


def _frame_offsets(rows: int, sizes: Sequence[int | Array]) -> Array:
    """Where each frame starts, and where the last ends, given each field's sizes."""
    frame = sum(sorted(sizes, key=np.ndim), start=PREFIX)  # the constant ones first
    if (largest := int(np.max(frame, initial=0)) - PREFIX) > limits.MAX_RECORD_BYTES:
        raise DataError(
            f"a sample takes {largest} bytes, and a record holds at most {limits.MAX_RECORD_BYTES}",
            remedy="Split the sample, or choose a narrower dtype",
        )
    if isinstance(frame, int):
        return np.arange(0, (rows + 1) * frame, frame, dtype=np.int64)
    offsets = np.zeros(rows + 1, np.int64)
    np.cumsum(frame, out=offsets[1:])
    return offsets
