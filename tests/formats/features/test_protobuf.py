"""The vectorised reader against the protobuf library, on records that no usual writer makes."""

import random
import struct

import pytest
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.formats.features.messages import Record, SequenceExample, delimited, store, varint
from tests.formats.files import read, reader

UNKNOWN = [
    b"\x58\x05",
    b"\x65abcd",
    b"\x69abcdefgh",
    delimited(14, b"\xff"),
    delimited(300, b"x"),
    b"\x5b\x08\x01\x5c",  # a group
]


class Maker(random.Random):
    def message(self, number, parts, entry=False):
        """With unknown fields and repeats. The library's maps drop entries that have the former."""
        parts = list(parts)
        if not entry and self.random() < 0.04:
            parts.insert(self.randint(0, len(parts)), self.choice(UNKNOWN))
        if parts and self.random() < 0.04:
            parts.append(self.choice(parts))
        if self.random() < 0.1:
            self.shuffle(parts)
        return delimited(number, *parts) if number else b"".join(parts)

    def numbers(self, number, code, count=None):
        count = self.randrange(4) if count is None else count
        if code == "v":
            items = [
                varint(self.choice([1, -1]) * self.getrandbits(self.randint(1, 63)))
                for _ in range(count)
            ]
        else:
            items = [struct.pack(code, self.randint(-9, 9) / 4) for _ in range(count)]
        if self.random() < 0.05:
            return [bytes([number << 3 | {"v": 0, "d": 1, "f": 5}[code]]) + item for item in items]
        cut = self.randint(0, count) if self.random() < 0.2 else count
        return [delimited(number, *part) for part in (items[:cut], items[cut:]) if part]

    def texts(self):
        return [
            delimited(1, self.randbytes(self.choice([0, 3, 200]))) for _ in range(self.randrange(3))
        ]

    def entries(self, number, names, value):
        for name in self.choices(names, k=self.randrange(4)):
            parts = [delimited(1, name.encode()), self.message(2, value(name))]
            yield self.message(number, parts, entry=True)

    def feature(self, name):
        kinds = (
            ["bfi".index(name) + 1]
            if self.random() < 0.9
            else self.choices([1, 2, 3], k=self.randrange(3))
        )
        return [
            self.message(k, self.texts() if k == 1 else self.numbers(1, " xfv"[k])) for k in kinds
        ]

    def steps(self, name):
        return [self.message(1, self.feature("i")) for _ in range(self.randrange(3))]

    def example(self):
        context = self.message(1, self.entries(1, "bfi", self.feature))
        return self.message(0, [context, self.message(2, self.entries(1, "s", self.steps))])

    def value(self, name):
        if name == "b":
            return [self.message(9, [*self.texts(), delimited(2, b"\xff")])]
        count, (number, code) = (
            self.randrange(3),
            {"f": (2, "f"), "d": (3, "d"), "i": (7, "v")}[name],
        )
        keys = self.numbers(2, "v", count) if name == "d" else []
        return [self.message(number, self.numbers(1, code, count) + keys)]

    def record(self):
        return self.message(
            0, [*self.entries(1, "bfd", self.value), *self.entries(2, "i", self.value)]
        )

    def damaged(self, record):
        at = self.randrange(len(record) + 1)
        if self.random() < 0.7:
            return record
        return record[:at] + self.choice([b"", self.randbytes(1) + record[at + 1 :]])


BAD = "a bad row"


def listed(feature, kind):
    return list(getattr(feature, kind).value) if feature.WhichOneof("kind") == kind else BAD


def example_row(message):
    kinds = {"b": "bytes_list", "f": "float_list", "i": "int64_list"}
    context, lists = message.context.feature, message.feature_lists.feature_list
    row = {n: listed(context[n], kind) if n in context else None for n, kind in kinds.items()}
    steps = [listed(step, "int64_list") for step in lists["s"].feature] if "s" in lists else None
    return row | {"s": BAD if BAD in (steps or ()) else steps}


def tensor(values, key, kind):
    if key not in values:
        return None
    if values[key].WhichOneof("kind") != kind:
        return BAD
    found = getattr(values[key], kind)
    if kind == "bytes":
        return list(found.value)
    if found.shape:
        return ...  # made by damage; other tests hold shapes to their values
    if len(found.keys) != (len(found.values) if key == "d" else 0):
        return BAD
    pairs = [{"id": id_, "value": v} for id_, v in zip(found.keys, found.values, strict=False)]
    return pairs if key == "d" else list(found.values)


def record_row(message):
    kinds = {"b": "bytes", "f": "float32_tensor", "d": "float64_tensor"}
    row = {f"features.{key}": tensor(message.features, key, kind) for key, kind in kinds.items()}
    return row | {"label.i": tensor(message.label, "i", "int32_tensor")}


def drops_an_entry(message):
    """The library sets a map entry with an unknown field aside whole, as an unknown field."""
    if isinstance(message, Record):
        return any(
            field.field_number < 3 and field.wire_type == 2 for field in UnknownFieldSet(message)
        )
    fields = [*UnknownFieldSet(message.context), *UnknownFieldSet(message.feature_lists)]
    return any((field.field_number, field.wire_type) == (1, 2) for field in fields)


CASES = {
    "tfrecord": (
        Maker.example,
        SequenceExample,
        example_row,
        "b:list<binary>?,f:list<float32>?,i:list<int64>?,s:steps<list<int64>>?",
    ),
    "sagemaker": (
        Maker.record,
        Record,
        record_row,
        "features.b:list<binary>?,features.f:list<float32>?,features.d:sparse<uint64,float64>?,"
        "label.i:list<int32>?",
    ),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CASES)
def test_each_record_reads_as_the_library_reads_it(name, seed, tmp_path):
    make, message_type, row_of, features = CASES[name]
    maker = Maker(seed)
    records = [maker.damaged(make(maker)) for _ in range(2500)]
    path = store(tmp_path / {"tfrecord": "a.tfrecord", "sagemaker": "a.pbr"}[name], records)
    (block,) = reader(name, path, features=features).blocks()
    block.batch.validate(full=True)
    rows, outcomes = block.batch.to_pylist(), set()
    for bad_row in block.bad_rows:
        rows[bad_row.row][bad_row.column] = BAD
    for record, row in zip(records, rows, strict=True):
        try:
            message = message_type.FromString(record)
        except DecodeError:
            assert "" in row, record
            outcomes.add("malformed")
            continue
        if drops_an_entry(message):
            continue
        message.DiscardUnknownFields()
        if "" in row:
            assert record and not message.ByteSize(), record
            continue
        expected = row_of(message)
        assert repr(row) == repr({k: row[k] if v is ... else v for k, v in expected.items()}), (
            record
        )
        outcomes.add(BAD if BAD in row.values() else "read")
    assert outcomes == {"malformed", BAD, "read"}


def test_an_entry_with_an_unknown_field_is_kept(tmp_path):
    value = delimited(2, delimited(3, delimited(1, b"\x07")))
    records = [delimited(1, delimited(1, delimited(1, b"n"), extra, value)) for extra in UNKNOWN]
    table = read("tfrecord", store(tmp_path / "a.tfrecord", records))
    assert table.to_pydict() == {"n": [7] * len(UNKNOWN)}


@pytest.mark.parametrize("packed", [b"\x80", b"\x01\xff", b"\xff" * 10 + b"\x01"])
def test_a_broken_varint_makes_a_bad_row(packed, tmp_path):
    entry = delimited(1, delimited(1, b"n"), delimited(2, delimited(3, delimited(1, packed))))
    with pytest.raises(DecodeError):
        SequenceExample.FromString(delimited(1, entry))
    path = store(tmp_path / "a.tfrecord", [delimited(1, entry)])
    (block,) = reader("tfrecord", path, features="other:int64?").blocks()
    assert [(bad_row.row, bad_row.column) for bad_row in block.bad_rows] == [(0, "")]
