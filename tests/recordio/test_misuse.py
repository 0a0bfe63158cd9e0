"""Arrays that disagree, or change afterwards, raise an error. Kernels check no bounds, so most of
these calls would otherwise crash the process."""

import io
import pickle
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DataError, Error, UsageError, columns, recordio, slots
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.recordio import Records
from tensorfmt.recordio.dialect import Scratch
from tensorfmt.slots import Batch, Header, Slot, SlotData, SlotType

FAR = 1 << 30
ZEROS = np.zeros(16, "u1")


def with_offsets(type_, offsets):
    """Two valid values, whose offsets are then overwritten."""
    wide = type_ in (pa.large_binary(), pa.large_string())
    memory = np.array([0, 8, 16], "i8" if wide else "i4")
    if pa.types.is_list(type_):
        items = [pa.array([0] * 16).cast(type_.value_type)]
        array = pa.Array.from_buffers(type_, 2, [None, pa.py_buffer(memory)], children=items)
    else:
        array = pa.Array.from_buffers(type_, 2, [None, pa.py_buffer(memory), pa.py_buffer(ZEROS)])
    batch = pa.record_batch({"x": array})
    memory[:] = offsets
    return batch


BAD_OFFSETS = [[0, FAR, 16], [0, -FAR, 16], [0, 12, 4], [0, 8, FAR]]


@pytest.mark.parametrize("make", [Records, Records.from_bounds])
@pytest.mark.parametrize(
    ("data", "offsets"),
    [
        *((ZEROS, offsets) for offsets in BAD_OFFSETS),
        (ZEROS, [-FAR, 0, 16]),
        (ZEROS, np.array([0, 2**64 - 1, 16], "u8")),
        (ZEROS, [0.0, 16.0]),
        (ZEROS, [[0, 16]]),
        (ZEROS, np.empty(0, int)),
        (ZEROS.view("f4"), [0, 4]),
        (ZEROS.reshape(16, 1)[:, :0], [0, 16]),
        (None, [0]),
    ],
)
def test_records_refuse_arrays_that_disagree(make, data, offsets):
    with pytest.raises(UsageError):
        make(data, np.asarray(offsets))


@pytest.mark.parametrize("offsets", [[0, 2, 16], [0, 16], [4, 8], [0, 4, 4, 8], [0, 4, 7]])
def test_offsets_must_be_those_of_the_prefixes(offsets):
    with pytest.raises(UsageError, match="prefixes"):
        Records(ZEROS, offsets)


def test_strided_arrays_are_read_by_value():
    spread = np.frombuffer(b"\1.\0.\0.\0.a.", "u1")[::2]
    assert Records(spread, np.array([5, 0], ">i2")[::-1]).to_list() == [b"a"]
    assert Records.from_bounds(np.broadcast_to(np.uint8(97), 9999), [1, 3]).to_list() == [b"aa"]


def test_records_never_change():
    data, offsets = ZEROS.copy(), np.arange(0, 17, 4)
    records = Records(data, offsets)
    data[:], offsets[1] = 255, FAR
    for each in (records, pickle.loads(pickle.dumps(records)), Records.of([b""] * 4)):
        with pytest.raises(AttributeError):
            each.offsets = offsets
        for array in (each.data, each.offsets):
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
        assert (each.data.tobytes(), each.to_list()) == (bytes(16), [b""] * 4)


def test_a_decoded_chunk_does_not_share_the_callers_buffer(tmp_path):
    with recordio.Writer(tmp_path / "a", "none") as out:
        out.write(b"abc")
    stored = bytearray((tmp_path / "a").read_bytes())
    records = recordio.decode_chunk(stored, "a", 0).records
    stored[20:24] = b"\xff\xff\xff\x0f"
    assert records.data.tobytes() == b"\3\0\0\0abc"


@pytest.mark.parametrize("offsets", BAD_OFFSETS)
@pytest.mark.parametrize("type_", [pa.binary(), pa.string(), pa.large_binary()])
def test_bad_arrow_text_is_refused(tmp_path, type_, offsets):
    array = with_offsets(type_, offsets)[0]
    with pytest.raises((Error, pa.ArrowInvalid)):
        Records.from_arrow(array)
    with pytest.raises((Error, pa.ArrowInvalid)), recordio.Writer(tmp_path / "a") as out:
        out.write_many(array)
    with pytest.raises((Error, pa.ArrowInvalid)):
        slots.encode_batch(
            Header((Slot(SlotType.STRING, 1),)), Batch(1, (SlotData(strings=array),))
        )


@pytest.mark.parametrize("offsets", BAD_OFFSETS)
@pytest.mark.parametrize(
    ("type_", "kind"),
    [
        (pa.binary(), SlotType.STRING),
        (pa.list_(pa.string()), SlotType.STRING),
        (pa.list_(pa.int32()), SlotType.SPARSE),
        (pa.list_(pa.float32()), SlotType.DENSE),
    ],
)
def test_bad_arrow_columns_are_refused(type_, kind, offsets):
    rows = with_offsets(type_, offsets)
    for nullable in (False, True):
        with pytest.raises(Error, match="offsets"):
            SampleCodec(pa.schema([pa.field("x", type_, nullable)])).encode(rows)
    with pytest.raises(Error, match="offsets"):
        slots.from_arrow(Header((Slot(kind, 1),), 1), rows)


def test_a_null_inside_a_list_is_refused():
    with pytest.raises(DataError, match="nulls"):
        slots.from_arrow(Header((Slot(SlotType.SPARSE, 9),)), pa.record_batch({"x": [[1, None]]}))


def test_row_numbers():
    rows = columns.batch_of({"x": pa.array([[1], [], [2, 3]])})
    codec = SampleCodec(rows.schema)
    records = codec.encode(rows)
    for chosen in (np.array([0, 9, 2], ">u8")[::2], [0, -1], np.array([True, False, True])):
        assert codec.decode(records, rows=chosen)[0].to_pylist() == [[1], [2, 3]]
    for chosen in ([3], [-4], [FAR], np.array([2**64 - 1], "u8")):
        with pytest.raises(IndexError):
            codec.decode(records, rows=chosen)
    for chosen in (1, [[0, 1]], [0.0], [True], slice(2)):
        with pytest.raises(UsageError):
            codec.decode(records, rows=chosen)
    with pytest.raises(UsageError, match="Records"):
        codec.decode([b""])


@pytest.mark.parametrize(
    "header",
    [Header(()), *(Header((Slot(*slot),)) for slot in [(0, -FAR), (0, 0), (0, 1 << 62), (5, 1)])],
)
def test_headers_made_by_hand_are_checked(header):
    values = SlotData(values=np.zeros((1, 1), "f4"))
    for call, argument in [
        (slots.decode_batch, np.array([1, 1, 0], "<i4").tobytes()),
        (slots.encode_batch, Batch(1, (values,))),
        (slots.to_arrow, Batch(0)),
        (slots.from_arrow, pa.record_batch({"x": [1]})),
    ]:
        with pytest.raises(UsageError, match="slot header"):
            call(header, argument)


def test_pointers_are_not_bytes():
    for call in (lambda objects: Records.of([objects]), slots.PaddleBuf.borrow):
        with pytest.raises(UsageError):
            call(np.array([None]))


@pytest.mark.parametrize("name", recordio.DIALECTS)
def test_a_dialect_stays_within_the_body_that_it_is_given(name):
    dialect = recordio.DIALECTS[name]
    assert dialect.find_header(bytes(64), -FAR) == -1
    for body in (np.full(16, 63, "u1"), ZEROS, np.broadcast_to(ZEROS[0], FAR)):
        with suppress(UsageError, ValueError, TypeError, BufferError):
            stored = b"".join(dialect.encode(body, 9999, dialect.compressions[0], Scratch()).parts)
            with pytest.raises(DataError):
                list(recordio.read_chunks(io.BytesIO(stored), "a", len(stored), dialect=name))
