import json
from itertools import pairwise
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DamagedError, DataError, Error, UsageError, columns, slots
from tensorfmt.slots import Batch, Header, Slot, SlotData, SlotType
from tests.slots import plain
from tests.slots.plain import words

UNEQUAL = {"simple.batch0.bin", "simple-nested.batch0.bin"}


@pytest.fixture(scope="module")
def vectors(shared):
    """Each batch's name, description, header and bytes."""
    folder = shared / "vectors" / "slot-batches"
    files = json.loads((folder / "expected.json").read_text())["files"]
    found = []
    for name, entry in files.items():
        data = (folder / name).read_bytes()
        if entry["kind"] == "header":
            header = slots.decode_header(data)
            assert header.sequence_flag == entry["sequence_flag"]
            assert list(header.slots) == [(slot["type"], slot["dim"]) for slot in entry["slots"]]
            assert slots.encode_header(header) == data
        else:
            header = slots.decode_header((folder / entry["header"]).read_bytes())
            found.append((name, entry, header, data))
    return found


def samples_of(data):
    if data.strings is not None:
        return [text.hex() for text in data.strings.to_pylist()]
    if data.ids is None:
        return [[v if np.isfinite(v) else str(v) for v in row] for row in data.values.tolist()]
    entries = data.ids.tolist()
    if data.values is not None:
        entries = [list(pair) for pair in zip(entries, data.values.tolist(), strict=True)]
    if data.row_starts is None:
        return entries
    return [entries[a:b] for a, b in pairwise([*data.row_starts, len(entries)])]


def test_vectors_decode_to_their_values_and_encode_unchanged(vectors):
    assert len(vectors) > 20
    for _, entry, header, data in vectors:
        if not entry["valid"]:
            with pytest.raises(DamagedError, match="slot"):
                slots.decode_batch(header, data)
            continue
        batch = slots.decode_batch(header, data)
        assert (batch.size, batch.is_end) == (entry["batch_size"], "end_marker" in entry)
        for found, expected in zip(batch.slots, entry.get("slots", []), strict=True):
            assert samples_of(found) == expected["samples"]
            for key, starts in ("seq", found.sequence_starts), ("subseq", found.subsequence_starts):
                assert (None if starts is None else list(starts)) == expected.get(f"{key}_starts")
        assert slots.encode_batch(header, batch) == data


def test_vectors_pass_through_arrow(vectors):
    for name, entry, header, data in vectors:
        if name in UNEQUAL:
            with pytest.raises(DataError, match="unequal numbers of rows"):
                slots.to_arrow(header, slots.decode_batch(header, data))
        elif entry["valid"]:
            rows = slots.to_arrow(header, slots.decode_batch(header, data))
            rows.validate(full=True)
            again = slots.encode_batch(header, slots.from_arrow(header, rows))
            assert again == words(len(rows)) + data[4:]


def test_cut_and_flipped_batches_are_refused_or_kept_exactly():
    random, refused = Random(1), 0
    for _ in range(25):
        kinds, depths, rows, _, _ = plain.random_table(random, 3)
        header = Header(
            tuple(Slot(slots.header.KINDS[kind], plain.DIM) for kind in kinds), int(any(depths))
        )
        data = plain.encode(kinds, depths, rows)
        variants = [data[:end] for end in range(len(data))] + [data + b"\0"]
        for at in range(len(data)):
            flipped = data[at] ^ random.choice([1, 2, 4, 128, 255])
            variants.append(data[:at] + bytes([flipped]) + data[at + 1 :])
        for variant in variants:
            try:
                batch = slots.decode_batch(header, variant)
                assert slots.encode_batch(header, batch) == variant
                slots.to_arrow(header, batch).validate(full=True)
            except DataError:
                refused += 1
    assert refused > 1000


@pytest.mark.parametrize(
    ("type_", "flag", "data", "cause"),
    [
        (SlotType.INDEX, 0, words(1, 1, 4), "id 4, outside its dim of 4"),
        (SlotType.INDEX, 0, words(1, 1, -1), "id -1"),
        (SlotType.INDEX, 0, words(1, 1, 0, 0), "bytes remain"),
        (SlotType.INDEX, 1, words(1, 1, 0, 1, 1), "do not rise"),
        (SlotType.DENSE, 0, words(1, -1), "ends inside slot 0"),
        (SlotType.STRING, 0, words(1, -1, -1), "ends inside slot 0"),
        (SlotType.SPARSE, 0, words(2, 2, 0, 2, 1, 0), "do not rise"),
        (SlotType.SPARSE_VALUE, 0, words(1, 1, 0, 1, 0, 2, 0, 0), "ids and values"),
        (SlotType.INDEX, 1, words(2, 1, 0, 2, 0, 0, 1, 0), "no sub-sequence"),
    ],
)
def test_each_kind_of_damage_is_named(type_, flag, data, cause):
    with pytest.raises(DamagedError, match=cause):
        slots.decode_batch(Header((Slot(type_, 4),), flag), data)


@pytest.mark.parametrize(
    "data", [b"", words(0, 0), words(2, 0, 0, 1), words(1, 0, 4, 1), words(1, 0, 0, 0), words(-1)]
)
def test_bad_headers_are_refused(data):
    with pytest.raises(DamagedError):
        slots.decode_header(data)


def test_only_flag_1_means_sequences():
    header = slots.decode_header(words(1, 2, 3, 9))
    assert slots.encode_header(header) == words(1, 2, 3, 9)
    assert slots.decode_batch(header, words(1, 1, 8)).slots[0].sequence_starts is None


@pytest.mark.parametrize(
    ("type_", "data"),
    [
        (SlotType.DENSE, SlotData(values=np.zeros((2, 3), np.float32))),
        (SlotType.DENSE, SlotData(values=np.full((2, 4), 0.1))),
        (SlotType.DENSE, SlotData(values=np.full((2, 4), 2**60 + 1))),
        (SlotType.INDEX, SlotData(ids=np.array([2**32]))),
        (SlotType.INDEX, SlotData(ids=np.array([4]))),
        (SlotType.INDEX, SlotData(ids=np.array([1]), sequence_starts=np.array([0]))),
        (SlotType.SPARSE, SlotData(ids=np.array([1]))),
    ],
)
def test_encoding_refuses_what_does_not_fit(type_, data):
    with pytest.raises(Error):
        slots.encode_batch(Header((Slot(type_, 4),)), Batch(1, (data,)))


def test_from_arrow_never_changes_a_value():
    index, dense = (Header((Slot(type_, 4),)) for type_ in (SlotType.INDEX, SlotType.DENSE))
    with pytest.raises(DataError, match="outside dim"):
        slots.from_arrow(index, columns.batch_of({"y": pa.array([2**32])}))
    with pytest.raises(DataError, match=r"cannot hold 0\.1 exactly"):
        slots.from_arrow(dense, columns.batch_of({"x": columns.from_numpy(np.full((1, 4), 0.1))}))
    with pytest.raises(UsageError, match="dim"):
        slots.from_arrow(dense, columns.batch_of({"x": pa.array([1], pa.float32())}))


@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_from_arrow_takes_the_values_that_a_file_takes(dtype):
    rows = columns.batch_of({"x": columns.from_numpy(np.array([[1, 2**24]], dtype))})
    batch = slots.from_arrow(Header((Slot(SlotType.DENSE, 2),)), rows)
    assert batch.slots[0].values.tolist() == [[1, 2**24]]
