"""SageMaker's RecordIO-protobuf: each record is one row of a matrix.

    Record   1: features, 2: label, both maps of name to Value; 3: uid, 4: metadata,
             5: configuration, all strings
    Value    one of 2: float32 tensor, 3: float64 tensor, 7: int32 tensor, 9: Bytes
    tensor   1: values, 2: uint64 keys if it is sparse, 3: uint64 shape
    Bytes    1: values, 2: content type

The name in each map is usually "values". ``tensorfmt.recordio.mxnet`` gives the framing.
"""

import numpy as np

from tensorfmt.formats.base import Format
from tensorfmt.formats.features import sagemaker_writing
from tensorfmt.formats.features.protobuf import Grammar, Spans
from tensorfmt.formats.features.reading import FeatureReader, ReadOptions
from tensorfmt.formats.features.sagemaker_writing import MAPS, STRINGS, USUAL_KEY, VALUES
from tensorfmt.formats.features.values import KINDS, Found, Key, Lists, by_name, kinds_of

_KINDS = {number: kind for kind, number in VALUES.items()}
_GRAMMAR = Grammar(
    {
        # Repeated, so that an empty string stays apart from an absent one.
        "Record": {1: "Entry*", 2: "Entry*", 3: "bytes*", 4: "bytes*", 5: "bytes*"},
        "Entry": {1: "string", 2: "Value"},
        "Value": {2: "Float32|", 3: "Float64|", 7: "Int32|", 9: "Bytes|"},
        "Float32": {1: "float*", 2: "uint64*", 3: "uint64*"},
        "Float64": {1: "double*", 2: "uint64*", 3: "uint64*"},
        "Int32": {1: "int32*", 2: "uint64*", 3: "uint64*"},
        "Bytes": {1: "bytes*"},
    }
)


class SageMakerReader(FeatureReader):
    dialect = "sagemaker"
    grammar = _GRAMMAR
    dtypes = (*VALUES, "string")
    strings = tuple(STRINGS)

    def _walk(self, records: Spans) -> dict[Key, Found]:
        found = {}
        for column, number in MAPS.items():
            entries, names = by_name(records.many(number)[1])
            tensors = entries.one(*_KINDS)
            values = Lists.of(tensors, 1, kinds_of(tensors, _KINDS))
            tensors = tensors.emptied(tensors.numbers == VALUES["binary"])
            unsigned = np.full(len(values.kinds), KINDS.index("uint64"))
            lists = values, Lists.of(tensors, 2, unsigned), Lists.of(tensors, 3, unsigned)
            for key, first, stop in names:
                own, ids, shapes = (each.run(first, stop) for each in lists)
                name = column if key == USUAL_KEY else f"{column}.{key}"
                found[name, False] = Found(own.records, own, None, ids, shapes)
        for name, number in STRINGS.items():
            texts = records.one(number)
            texts = texts.take(np.flatnonzero(texts.numbers))
            if count := len(texts.records):
                kinds, ones = np.full(count, KINDS.index("binary")), np.ones(count, np.int64)
                values = Lists(texts.records, kinds, ones, np.arange(count + 1), texts)
                found[name, False] = Found(texts.records, values)
        return found


FORMAT = Format(
    SageMakerReader,
    ReadOptions,
    sagemaker_writing.write,
    sagemaker_writing.WriteOptions,
    joins_columns=True,
)
