import json
import struct

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import columns
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.formats.schema import TypeParts, describe, from_json, to_json
from tensorfmt.recordio import Records
from tests.formats.random_columns import FORMS, random_batch

# Stored datasets hold these: a change here breaks them.
GOLDEN = [
    ('"dtype": "int32", "shape": []', -2, "feffffff"),
    ('"dtype": "bool", "shape": []', True, "01"),
    ('"dtype": "bool", "shape": [3]', [True, False, True], "01 00 01"),
    ('"dtype": "bfloat16", "shape": []', b"\x80\x3f", "803f"),
    ('"dtype": "uint16", "shape": [2, 2]', [1, 2, 3, 4], "0100 0200 0300 0400"),
    ('"dtype": "float32", "shape": [1], "slot": "dense", "dim": 1', [1.0], "0000803f"),
    ('"dtype": "string", "shape": []', "é", "02000000 c3a9"),
    ('"dtype": "binary", "shape": []', b"\xff", "01000000 ff"),
    ('"dtype": "string", "shape": [2]', ["a", ""], "01000000 61 00000000"),
    ('"dtype": "int16", "shape": [], "lists": 1', [1, 2], "02000000 0100 0200"),
    ('"dtype": "uint8", "shape": [], "lists": 2', [[7], []], "02000000 01000000 07 00000000"),
    ('"dtype": "string", "shape": [], "lists": 1', ["ab"], "01000000 02000000 6162"),
    (
        '"dtype": "uint8", "shape": [-1, 2, -1]',
        {"sizes": [1, 3], "data": [1, 2, 3, 4, 5, 6]},
        "01000000 03000000 010203040506",
    ),
    (
        '"dtype": "float32", "shape": [], "sparse_ids": "int16"',
        [{"id": 5, "value": 1.0}, {"id": 6, "value": -2.0}],
        "02000000 0500 0600 0000803f 000000c0",
    ),
    ('"dtype": "int16", "shape": [], "nullable": true', 3, "01 0300"),
    ('"dtype": "int16", "shape": [], "nullable": true', None, "00"),
    ('"dtype": "string", "shape": [], "lists": 1, "nullable": true', None, "00"),
]


def records_of(*payloads):
    frames = [struct.pack("<I", len(payload)) + payload for payload in payloads]
    offsets = np.cumsum([0, *map(len, frames)])
    return Records(np.frombuffer(b"".join(frames), np.uint8), offsets)


def codec_of(form, nullable=False):
    return SampleCodec(pa.schema([pa.field("x", form.type(), nullable)]))


def test_golden_schema_and_record():
    entries = [json.loads(f'{{"name": "f{i}", {keys}}}') for i, (keys, _, _) in enumerate(GOLDEN)]
    schema = from_json(entries)
    assert json.dumps(to_json(schema)) == json.dumps(entries)
    assert schema.field("f5").metadata == {b"slot": b"dense", b"dim": b"1"}
    row = {f"f{i}": value for i, (_, value, _) in enumerate(GOLDEN)}
    records = records_of(*[bytes.fromhex("".join(text for _, _, text in GOLDEN))] * 2)
    codec = SampleCodec(schema)
    assert codec.decode(records).to_pylist() == [row, row]
    encoded = codec.encode(pa.RecordBatch.from_pylist([row, row], schema))
    assert encoded.data.tobytes() == records.data.tobytes()
    assert encoded.offsets.tolist() == records.offsets.tolist()


@pytest.mark.parametrize("nullable", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 40])
def test_every_type_comes_back_also_from_a_slice(rows, nullable):
    batch = random_batch(FORMS, rows + 5, nullable=nullable).slice(3, rows)
    assert from_json(to_json(batch.schema)) == batch.schema
    codec = SampleCodec(batch.schema)
    records = codec.encode(batch)
    codec.check(records)
    back = codec.decode(records)
    back.validate(full=True)
    assert back.equals(batch)
    assert codec.encode(back).data.tobytes() == records.data.tobytes()


@pytest.mark.parametrize("nullable", [False, True])
def test_chosen_rows_and_fields_come_in_the_order_asked(nullable):
    batch = random_batch(FORMS, 20, nullable=nullable)
    codec, rows, fields = SampleCodec(batch.schema), np.array([7, 0, 19, 7]), ["c30", "c2", "c20"]
    chosen = codec.decode(codec.encode(batch), fields=fields, rows=rows)
    assert chosen.equals(batch.select(fields).take(rows))


@pytest.mark.parametrize("width", range(35))
def test_every_small_width(width):
    batch = random_batch([TypeParts("uint8", (width,)), TypeParts("uint8", (width,), lists=1)], 9)
    codec = SampleCodec(batch.schema)
    assert codec.decode(codec.encode(batch)).equals(batch)


def test_sizes():
    fixed = SampleCodec(random_batch([TypeParts("float32", (128,)), TypeParts("int32")], 0).schema)
    assert (fixed.record_bytes, fixed.least_bytes) == (516, 516)
    cells = codec_of(TypeParts("string", (3,)))
    assert (cells.record_bytes, cells.least_bytes) == (None, 12)


@pytest.mark.parametrize(
    ("form", "nullable", "payload", "message"),
    [
        (TypeParts("int32"), False, "010203", "has 3 bytes, but its fields take 4"),
        (TypeParts("int32"), False, "0102030405", "has 5 bytes"),
        (TypeParts("bool"), False, "02", "neither 0 nor 1"),
        (TypeParts("int8"), True, "0200", "presence byte"),
        (TypeParts("int8"), True, "0000", "has 2 bytes, but its fields take 1"),
        (TypeParts("uint8", (1 << 30,)), True, "01", "record 1"),
        (TypeParts("string"), False, "01000000 ff", "not UTF-8"),
        (TypeParts("int64", lists=1), False, "ffffffff", "ends inside"),
        (TypeParts("int64", lists=2), False, "ffffffff 00000000", "ends inside"),
        (TypeParts("int64", (0,), lists=1), False, "ffffffff", "more items"),
        (TypeParts("uint8", (-1,) * 4), False, "00000100" * 4, "ends inside"),
    ],
)
def test_a_record_that_does_not_fit_is_refused(form, nullable, payload, message):
    codec = codec_of(form, nullable)
    for read in (codec.decode, codec.check):
        with pytest.raises(DataError, match=f"^a.recordio.*{message}"):
            read(records_of(bytes.fromhex(payload)), "a.recordio")


def test_a_changed_record_is_refused_or_encodes_to_itself():
    rng = np.random.default_rng(1)
    for form in FORMS[-16:]:
        batch = random_batch([form, TypeParts("int8")], 1, seed=2, nullable=form.lists == 1)
        codec = SampleCodec(batch.schema)
        payload = codec.encode(batch).data.tobytes()[4:]
        for cut in range(len(payload)):
            with pytest.raises(DataError):
                codec.check(records_of(payload[:cut]))
            changed = bytearray(payload)
            changed[cut] ^= 1 << rng.integers(8)
            try:
                back = codec.decode(records_of(changed))
            except DataError:
                continue
            assert codec.encode(back).data.tobytes()[4:] == changed


@pytest.mark.parametrize("values", [[1, None], [[1, None]], [[1], None], [["a", None]]])
def test_a_null_with_no_place_is_refused(values):
    batch = columns.batch_of({"x": pa.array(values)})
    with pytest.raises(DataError, match=r"column 'x'.*null"):
        SampleCodec(batch.schema).encode(batch)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TypeParts("int32"), TypeParts("int64")),
        (TypeParts("float8_e5m2"), TypeParts("float8_e4m3fn")),
        (TypeParts("int8", (2, -1)), TypeParts("int8", (3, -1))),
    ],
)
def test_a_batch_of_another_type_is_refused(one, other):
    with pytest.raises(UsageError, match="schema says"):
        codec_of(one).encode(random_batch([other], 2))


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "object"},
        {"dtype": 4},
        {"shape": [1.5]},
        {"shape": [-2]},
        {"shape": [1] * 33},
        {"shape": [1 << 40, 0]},
        {"lists": 9},
        {"lists": True},
        {"sparse_ids": "float32"},
        {"dtype": "string", "shape": [-1]},
        {"name": "first"},
        {"name": "\ud800"},
        {"packed": True},
    ],
)
def test_bad_json_is_refused(change):
    first = {"name": "first", "dtype": "int8", "shape": []}
    with pytest.raises(DataError, match=r"^m\.json, schema field 2: "):
        from_json([first, first | {"name": "x"} | change], "m.json")


@pytest.mark.parametrize("entries", [None, {}, [], [3], [{"name": "x"}]])
def test_json_that_is_no_list_of_fields_is_refused(entries):
    with pytest.raises(DataError):
        from_json(entries)


def test_a_type_with_no_layout_is_refused():
    with pytest.raises(DataError, match=r"column 'when'.*timestamp"):
        SampleCodec(pa.schema({"when": pa.timestamp("s")}))


def test_describe():
    assert describe(TypeParts("float32", (28, 28)).type()) == "float32[28, 28]"
    assert describe(pa.list_(pa.int64())) == "list<int64>"
    assert describe(columns.sparse_type(pa.int32(), pa.float32())) == "sparse<int32, float32>"
    assert describe(pa.date32()) == "date32[day]"
