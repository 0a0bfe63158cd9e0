"""An Arrow file has one dictionary for each column, to which later batches can only add."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns
from tensorfmt.formats.arrow.nested import map_children, types_in


def has_dictionary(type_: pa.DataType) -> bool:
    return any(map(pa.types.is_dictionary, types_in(type_)))


def _unused_entry(type_: pa.DataType) -> pa.Array:
    """pyarrow cannot add to an empty dictionary, so that starts with a zero or an empty text."""
    null = pa.nulls(1, type_)
    return (
        null if type_.num_fields else pa.Array.from_buffers(type_, 1, [None, *null.buffers()[1:]])
    )


class GrowingDictionaries:
    """Recodes batches so that each dictionary begins with that of the batch before."""

    def __init__(self, schema: pa.Schema) -> None:
        self._coded = [n for n, type_ in enumerate(schema.types) if has_dictionary(type_)]
        self._known: dict[tuple[int, ...], pa.Array] = {}

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for position in self._coded:
            column = self._recoded(batch.column(position), (position,))
            batch = batch.set_column(position, batch.field(position), column)
        return batch

    def _recoded(self, array: pa.Array, path: tuple[int, ...]) -> pa.Array:
        type_ = array.type
        if not has_dictionary(type_):
            return array
        if isinstance(type_, pa.BaseExtensionType):
            return type_.wrap_array(self._recoded(array.storage, path))
        if not pa.types.is_dictionary(type_):
            return map_children(array, type_, lambda n, child: self._recoded(child, (*path, n)))
        own = array.dictionary
        known = self._known.setdefault(path, own if len(own) else _unused_entry(own.type))
        if known is own or known[: len(own)].equals(own):
            indices = array.indices
        else:
            if own.type.num_fields or isinstance(own.type, pa.BaseExtensionType):
                # Arrow cannot look such values up, so all count as new.
                places = columns.from_numpy(np.arange(len(own)) + len(known))
                known = pa.concat_arrays([known, own])
            else:
                known = pa.concat_arrays([known, own.filter(pc.invert(pc.is_in(own, known)))])
                places = pc.index_in(own, known)
            self._known[path] = known
            indices = places.take(array.indices).cast(type_.index_type)
        return pa.DictionaryArray.from_arrays(indices, known, ordered=type_.ordered)
