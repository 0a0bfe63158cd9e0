import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.formats.arrow.remembering import by_schema


def test_only_the_very_same_schema_is_remembered():
    field = pa.field("x", pa.list_(pa.int32()))
    fields = [
        field.with_name("y"),
        field.with_nullable(False),
        field.with_metadata({"a": "1", "b": "2"}),
        field.with_metadata({"b": "2", "a": "1"}),
        field.with_type(pa.list_(pa.field("element", pa.int32()))),
        field.with_type(columns.type_of(np.dtype("uint8"), (2, -1))),
        field.with_type(columns.type_of(np.dtype("uint8"), (3, -1))),
    ]
    schemas = [*(pa.schema([each]) for each in fields), pa.schema(fields[:1], {"by": "me"})]
    calls = []
    number = by_schema(lambda schema: calls.append(schema) or len(calls))
    copies = [pa.schema(list(schema), schema.metadata) for schema in schemas]
    assert list(map(number, schemas + copies)) == 2 * list(range(1, 9))
