from itertools import pairwise
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DamagedError, DataError, UsageError, columns, slots, storage
from tensorfmt.formats.slots import SlotSpec, check_slots, header_for, slot_bad_rows
from tensorfmt.recordio import ChunkWriter, Records
from tests.slots import plain
from tests.slots.plain import words


def tensor(values, dtype):
    return columns.from_numpy(np.array(values, dtype))


@pytest.mark.parametrize("seed", range(4))
def test_files_match_a_plain_encoder_however_the_rows_arrive(tmp_path, seed):
    random, path = Random(seed), tmp_path / "a.slots"
    for _ in range(40):
        count, size = random.randint(0, 20), random.choice([1, 2, 3, 7])
        kinds, depths, values, rows, specs = plain.random_table(random, count)
        cuts = [0, *sorted(random.choices(range(count + 1), k=random.randint(0, 4))), count]
        assert plain.write(path, [rows[a:b] for a, b in pairwise(cuts)], specs, size) == count
        header, *batches = plain.records_of(path)
        assert slots.decode_header(header) == header_for(rows.schema, specs)
        assert batches == [
            plain.encode(kinds, depths, [slot[at : at + size] for slot in values])
            for at in range(0, count, size)
        ]
        chunks = plain.chunks_of(path)
        assert len(chunks[0].records) == 1
        assert check_slots(chunks, str(path)) == count


@pytest.mark.parametrize(
    ("column", "kind", "depth", "rows"),
    [
        (tensor([[[1], [2]], [[3], [4]]], "u1"), "dense", 0, [[1, 2], [3, 4]]),
        (tensor([True, False], bool), "dense", 0, [[1], [0]]),
        (tensor([1.5, 2], columns.dtype_named("bfloat16")), "dense", 0, [[1.5], [2]]),
        (pa.array([[1], [2, 3]]), "dense", 1, [[[1]], [[2], [3]]]),
        (tensor([[1], [2]], "u8"), "index", 0, [1, 2]),
        (tensor([[1, 2], [3, 4]], "i2"), "index", 1, [[1, 2], [3, 4]]),
        (
            columns.nest(np.array([0, 1, 3]), tensor([[1, 2], [3, 4], [0, 0]], "i8")),
            "index",
            2,
            [[[1, 2]], [[3, 4], [0, 0]]],
        ),
        (pa.array([1, 2]), "sparse", 0, [[1], [2]]),
        (tensor([[1, 2], [3, 4]], "i8"), "sparse", 0, [[1, 2], [3, 4]]),
        (
            columns.nest(np.array([0, 0, 2]), tensor([[1, 2], [3, 4]], "i8")),
            "sparse",
            1,
            [[], [[1, 2], [3, 4]]],
        ),
        (pa.array([["a", ""]] * 2, pa.list_(pa.string(), 2)), "string", 1, [[b"a", b""]] * 2),
    ],
)
@pytest.mark.parametrize("size", [1, 2])
def test_column_types(tmp_path, column, kind, depth, rows, size):
    spec = SlotSpec("x", kind, None if kind in ("dense", "string") else 5)
    plain.write(tmp_path / "a", [columns.batch_of({"x": column})], [spec], size)
    expected = [plain.encode([kind], [depth], [rows[i : i + size]]) for i in range(0, 2, size)]
    assert plain.records_of(tmp_path / "a")[1:] == expected


@pytest.mark.parametrize(
    ("type_", "spec", "cause"),
    [
        (pa.int32(), ("index", None), "needs a dim"),
        (pa.int64(), ("sparse", 2**31), "holds ids from 0"),
        (pa.float32(), ("index", 3), "take integers"),
        (pa.string(), ("dense", None), "take real numbers"),
        (pa.float32(), ("dense", 2), "has 1 values"),
        (pa.float32(), ("dens", None), "Perhaps you meant 'dense'"),
        (pa.list_(pa.list_(pa.int8())), ("index", 3), "must come before"),
        (pa.list_(pa.list_(pa.list_(pa.int8()))), ("index", 3), "at most 2"),
    ],
)
def test_what_slots_cannot_hold_is_refused_by_name(type_, spec, cause):
    schema = columns.schema_of({"first": pa.float32(), "x": type_})
    with pytest.raises(UsageError, match=cause) as caught:
        header_for(schema, [SlotSpec("first", "dense"), SlotSpec("x", *spec)])
    assert caught.value.place == "x"


def test_nullable_fields_are_refused():
    with pytest.raises(UsageError, match="nulls"):
        header_for(pa.schema({"x": pa.float32()}), [SlotSpec("x", "dense")])


@pytest.mark.parametrize(
    ("column", "kind", "dim", "bad_rows"),
    [
        (tensor([[1, 2], [2**24 + 1] * 2, [2**25, 0]], "i4"), "dense", None, {1: "16777217"}),
        (pa.array([0.5, float("nan"), 0.1]), "dense", None, {2: "0.1"}),
        (pa.array([0, -1, 9, 10]), "index", 10, {1: "-1", 3: "10"}),
        (pa.array([0, -128], pa.int8()), "index", 1000, {1: "-128"}),
        (pa.array([[], [1], [2, 2**32]]), "sparse", 10, {2: "4294967296"}),
        (
            pa.array(
                [[(1, 1.0)], [(10, 0.1)], [(2, 0.1)]], columns.sparse_type(pa.int8(), pa.float64())
            ),
            "sparse-value",
            10,
            {1: "10", 2: "0.1"},
        ),
        (pa.array([[[]], [[], [1]], [[1], []], [], [[1]]]), "index", 10, {2: "", 3: ""}),
    ],
)
def test_values_that_would_change_are_bad_rows_and_never_written(
    tmp_path, column, kind, dim, bad_rows
):
    spec = SlotSpec("x", kind, dim)
    assert [(bad_row.row, bad_row.text) for bad_row in slot_bad_rows(column, spec)] == list(
        bad_rows.items()
    )
    with pytest.raises(DataError, match=f"row {min(bad_rows) + 1}, column x"):
        plain.write(tmp_path / "a", [columns.batch_of({"x": column})], [spec], 2)
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "no slot header"),
        ([b"hello"], "not a slot header"),
        ([words(1, 0, 3, 2), words(1, 1, 1), words(1, 1, 2)], "id 2.*byte 8 of .* batch 1"),
    ],
)
def test_validation_names_the_bad_batch(tmp_path, records, cause):
    with storage.create(str(tmp_path / "a")) as sink:
        writer = ChunkWriter(sink)
        writer.write(Records.of(records))
        writer.flush()
    with pytest.raises(DamagedError, match=cause):
        check_slots(plain.chunks_of(tmp_path / "a"), "a")
