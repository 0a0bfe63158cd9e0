"""Reads a converted file back, and compares it by value with the rows it was written from."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns, storage
from tensorfmt.columns.casts import is_integer
from tensorfmt.columns.rebatching import Cutter
from tensorfmt.errors import DataError
from tensorfmt.formats import registry
from tensorfmt.formats.base import NoFeaturesError, Rows, good_batches
from tensorfmt.formats.conversion.comparing import compare_rows, side_of
from tensorfmt.formats.conversion.read_backs import READ_BACKS, Columns, ReadBack
from tensorfmt.formats.sourcing.sources import read_settings
from tensorfmt.parallel import prefetched


def _lined_up(rows: Rows, choose: Columns | None) -> Rows:
    if choose is None:
        return rows
    schema = pa.record_batch(choose(columns.no_rows(rows.schema))).schema
    return Rows(schema, (pa.record_batch(choose(batch)) for batch in rows.batches))


def _within_rounding(expected: Rows, found: Rows, decimals: int) -> tuple[Rows, Rows]:
    """Where the file's number is the source's after rounding, it is replaced by the source's."""
    ours, theirs = itertools.tee(filter(len, expected.batches))
    cutter = Cutter(found.batches)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in theirs:
            if parts := list(cutter.take(rows=len(batch))):
                stored = columns.to_numpy(pa.concat_batches(parts)[0])
                given = columns.to_numpy(batch[0])[: len(stored)].reshape(stored.shape)
                with np.errstate(invalid="ignore", over="ignore"):
                    error = np.abs(stored.astype("g") - given.astype("g"))
                    # Half a last digit, and the rounding of the digits as they are read back.
                    near = error <= np.longdouble(10) ** -decimals / 2 + np.abs(np.spacing(stored))
                column = columns.from_numpy(np.where(near & (stored != given), given, stored))
                yield columns.batch_of({found.schema.names[0]: column})
        yield from cutter.take()

    return expected._replace(batches=ours), found._replace(batches=batches())


def verify(
    rows: Rows, written: storage.Input, name: str, write: Mapping[str, Any], threads: int = 1
) -> None:
    """Raise a ``DataError`` unless a file of the format ``name`` holds the values of ``rows``."""
    format_ = registry.load(name)
    options: Any = format_.write_options.parse(write)
    if name in READ_BACKS:
        back = READ_BACKS[name](rows.schema, options)
    else:
        shared = format_.read_options.model_fields
        back = ReadBack({key: value for key, value in write.items() if key in shared})
    reader = format_.reader(written, read_settings(format_, back.read), threads)
    try:
        schema = reader.stored_schema if format_.any_type else reader.schema
    except NoFeaturesError:  # rows of only nulls; a stated feature lets the records be counted
        read = {**back.read, "features": "features:float32?"}
        reader = format_.reader(written, read_settings(format_, read), threads)
        schema = reader.schema
    blocks = reader.stored_blocks() if format_.any_type else reader.blocks()
    batches = prefetched(good_batches(blocks, written.url), threads)
    found = _lined_up(Rows(schema, batches), back.found)
    expected = _lined_up(rows, back.expected)
    decimals = getattr(options, "decimals", None)
    if (
        decimals is not None
        and (layout := columns.fixed_layout(schema.types[0]))
        and not is_integer(layout[0])
    ):
        expected, found = _within_rounding(expected, found, decimals)
    cells = ([options.missing], options.separator) if name == "csv" else ()
    side = side_of(found, *cells)._replace(floats_are_text=format_.floats_are_text)
    comparison = compare_rows(expected, side, shown=1)
    if not comparison.equal and (comparison.first_rows or comparison.second_rows):
        raise DataError(
            f"it does not read back as its source: {comparison.describe('the source', 'it')}",
            path=written.url,
            remedy="Run again, and if that fails too, choose another format",
        )
