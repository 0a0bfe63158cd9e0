"""The published message types as the protobuf library sees them, and records made by hand."""

import json

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tensorfmt import recordio


def _field(name, number, type_, more=""):
    kind = f"type: TYPE_{type_.upper()}" if type_.islower() else f'type_name: "{type_}"'
    return f'field {{ name: "{name}" number: {number} {kind} {more} }}'


def _many(name, number, type_):
    return _field(name, number, type_, "label: LABEL_REPEATED")


def _map(name, number, type_):
    entry = name.title().replace("_", "") + "Entry"
    parts = _field("key", 1, "string") + _field("value", 2, type_)
    nested = f'nested_type {{ name: "{entry}" {parts} options {{ map_entry: true }} }}'
    return nested + _many(name, number, entry)


def _one_of(*members):
    fields = "".join(_field(*member, "oneof_index: 0") for member in members)
    return 'oneof_decl { name: "kind" }' + fields


def _tensor(type_):
    return _many("values", 1, type_) + _many("keys", 2, "uint64") + _many("shape", 3, "uint64")


_TYPES = {
    "BytesList": _many("value", 1, "bytes"),
    "FloatList": _many("value", 1, "float"),
    "Int64List": _many("value", 1, "int64"),
    "Feature": _one_of(
        ("bytes_list", 1, "BytesList"),
        ("float_list", 2, "FloatList"),
        ("int64_list", 3, "Int64List"),
    ),
    "Features": _map("feature", 1, "Feature"),
    "FeatureList": _many("feature", 1, "Feature"),
    "FeatureLists": _map("feature_list", 1, "FeatureList"),
    "Example": _field("features", 1, "Features"),
    "SequenceExample": _field("context", 1, "Features")
    + _field("feature_lists", 2, "FeatureLists"),
    "Float32Tensor": _tensor("float"),
    "Float64Tensor": _tensor("double"),
    "Int32Tensor": _tensor("int32"),
    "Bytes": _many("value", 1, "bytes") + _field("content_type", 2, "bytes"),
    "Value": _one_of(
        ("float32_tensor", 2, "Float32Tensor"),
        ("float64_tensor", 3, "Float64Tensor"),
        ("int32_tensor", 7, "Int32Tensor"),
        ("bytes", 9, "Bytes"),
    ),
    "Record": _map("features", 1, "Value") + _map("label", 2, "Value") + _field("uid", 3, "bytes"),
}
_text = "".join(f'message_type {{ name: "{name}" {body} }}' for name, body in _TYPES.items())
_pool = descriptor_pool.DescriptorPool()
_pool.Add(
    text_format.Parse(f'name: "a" syntax: "proto3" {_text}', descriptor_pb2.FileDescriptorProto())
)
Example, SequenceExample, Record = (
    message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))
    for name in ("Example", "SequenceExample", "Record")
)


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def delimited(number, *parts):
    body = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def store(path, records):
    dialect = {".rec": "mxnet", ".pbr": "sagemaker", ".tfrecord": "tfrecord"}[path.suffix]
    with recordio.Writer(path, dialect=dialect) as out:
        out.write_many([r if isinstance(r, bytes) else r.SerializeToString() for r in records])
    return path


def stored(path):
    return recordio.Reader(path)[:]


def bad_rows_of(reader):
    return {(f.row, f.column): f.cause for block in reader.blocks() for f in block.bad_rows}


def vectors(shared, family):
    folder = shared / "vectors" / family
    files = json.loads((folder / "expected.json").read_text())["files"]
    return [(folder / name, facts) for name, facts in files.items()]


def as_list(value):
    return value if isinstance(value, list) else [value]


def bits(values):
    """Comparable also where they are NaN or -0.0."""
    return np.array([float(value) for value in values]).tobytes()
