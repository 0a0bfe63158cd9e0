"""What the two writers that take every Arrow type have in common."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from tensorfmt.columns.rebatching import rebatched
from tensorfmt.formats.arrow import stand_ins
from tensorfmt.formats.arrow.retyping import retyped_batch


def compacted(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, size: int | None
) -> Iterator[pa.RecordBatch]:
    """Batches that hold no text but their own, cut anew to about ``size`` bytes if it is given."""
    plain = stand_ins.noted(schema, stand_ins.for_copying)
    has_views = plain != schema
    if has_views:
        batches = (retyped_batch(batch, plain) for batch in batches)
    for batch in rebatched(batches, size) if size and len(schema) else filter(len, batches):
        yield retyped_batch(batch, schema) if has_views else batch
