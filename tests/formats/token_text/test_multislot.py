import io
import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DataError, UsageError, columns
from tensorfmt.formats.slots import SlotSpec
from tensorfmt.formats.token_text.multislot import check_multislot, check_schema, multislot_bad_rows
from tests.formats.token_text.files import blocks_of, ragged, read, tensor, written


def test_vectors(shared, tmp_path):
    folder = shared / "vectors" / "multislot"
    for name, entry in json.loads((folder / "expected.json").read_text())["files"].items():
        dtypes = [slot["dtype"].replace("int", "uint") for slot in entry["slots"]]
        widths = ["" if slot["lod_level"] else f":{slot['shape'][1]}" for slot in entry["slots"]]
        stated = ",".join(f"s{i}:{dtype}{widths[i]}" for i, dtype in enumerate(dtypes))
        if not entry["valid"]:
            for options in {"slots": stated}, {}:
                with pytest.raises(DataError, match="line 1"):
                    read(folder / name, "multislot", **options)
            continue
        table = read(folder / name, "multislot", slots=stated)
        for row, sample in zip(table.to_pylist(), entry["samples"], strict=True):
            for found, expected, dtype in zip(row.values(), sample, dtypes, strict=True):
                np.testing.assert_array_equal(
                    np.array(found, dtype, ndmin=1), np.array(expected, dtype)
                )
        if entry["origin"] == "original":
            for rows in table, read(folder / name, "multislot"):
                fields = {name: rows[name].combine_chunks() for name in rows.column_names}
                again = written(tmp_path / "a", "multislot", fields, keep_zeros=True)
                assert again == (folder / name).read_bytes()


def test_any_values_read_back(tmp_path):
    random = np.random.default_rng(0)
    fields = {dtype: ragged(random, 500, dtype, 1) for dtype in ("uint64", "int64", "float32")}
    written(tmp_path / "a.gz", "multislot", fields, keep_zeros=True)
    assert [column.combine_chunks() for column in read(tmp_path / "a.gz", "multislot")] == list(
        fields.values()
    )


def test_floats_are_spelled_for_float32(tmp_path):
    fields = {"h": tensor([0.1], "f2"), "d": pa.array([2.0**-30]), "b": pa.array([True])}
    assert written(tmp_path / "a", "multislot", fields) == b"1 0.099975586 1 9.313226e-10 1 1\n"
    with pytest.raises(DataError, match=r"cannot hold 0\.1 exactly"):
        written(tmp_path / "a", "multislot", {"d": [0.1]})


def test_empty_slots_take_their_stated_padding(tmp_path):
    fields = {"ids": pa.array([[], [1, 2], []], pa.list_(pa.uint8())), "w": [[0.5], [], [1.0]]}
    with pytest.raises(DataError, match=r"row 1, column ids.*aborts"):
        written(tmp_path / "a", "multislot", fields)
    text = written(tmp_path / "a", "multislot", fields, padding={"ids": 300, "w": 0})
    assert text == b"1 300 1 0.5\n2 1 2 1 0.0\n1 300 1 1.0\n"


@pytest.mark.parametrize(
    ("column", "spec", "dropped", "always"),
    [
        (pa.array([[0], [1, 0], [0, 0], [], [7]]), ("sparse",), [1, 2], [3]),
        (
            pa.array([[0], [1e-7], [2e-6, 1], [1e-6, 1]], pa.list_(pa.float32())),
            ("dense",),
            [1, 3],
            [],
        ),
        (tensor([[0, 0], [0, -1]], "i8"), ("sparse",), [], []),
        (tensor([[0, 0], [0, -1], [5, 0]], "i8"), ("index", 5), [], [1, 2]),
        (pa.array([2**24 + 1, 0]), ("dense",), [], [0]),
    ],
)
def test_what_paddle_would_misread_is_a_bad_row(column, spec, dropped, always):
    for keep_zeros, rows in (False, sorted(dropped + always)), (True, always):
        bad_rows = multislot_bad_rows(column, SlotSpec("x", *spec), {}, keep_zeros)
        assert [bad_row.row for bad_row in bad_rows] == rows


@pytest.mark.parametrize(
    ("type_", "spec", "padding"),
    [
        (pa.string(), ("string",), {}),
        (pa.list_(pa.list_(pa.int8())), ("index",), {}),
        (columns.sparse_type(pa.int8(), pa.float32()), ("sparse-value", 4), {}),
        (pa.float32(), ("index",), {}),
        (pa.list_(pa.int8()), ("sparse", 4), {"x": 4}),
        (pa.list_(pa.int8()), ("sparse",), {"x": 0.5}),
        (pa.list_(pa.int8()), ("sparse",), {"x": float("nan")}),
        (pa.list_(pa.uint64()), ("sparse",), {"x": -1}),
        (pa.list_(pa.float32()), ("dense",), {"x": 1e-9}),
        (pa.list_(pa.float32()), ("dense",), {"x": 1e99}),
    ],
)
def test_unfit_fields_and_paddings_are_refused(type_, spec, padding):
    with pytest.raises(UsageError) as caught:
        check_schema(columns.schema_of({"x": type_}), [SlotSpec("x", *spec)], padding)
    assert caught.value.place == "x"


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        (b"", "ids", "ends before"),
        (b"1 5", "x", "ends before"),
        (b"0 2 1 2", "ids", "aborts"),
        (b"1.0 5 2 1 2", "ids", "not a count"),
        (b"99999999999999999999999 5 2 1 2", "ids", "fewer values"),
        (b"1 5 2 1 2 3", "", "follows the last"),
        (b"1 5 3 1 2 3", "x", "3 values, not 2"),
        (b"1 1.5 2 1 2", "ids", "not an integer"),
        (b"1 5 2 1 2\r3", "x", "not one number"),
    ],
)
def test_a_bad_line_is_a_bad_row_between_good_rows(tmp_path, line, column, cause):
    text = b"1 7 2 1 2\n%s\n2 8 9 2 3 4\n" % line
    (block,) = blocks_of(tmp_path, text, "multislot", slots="ids:int64,x:float32:2")
    (bad_row,) = block.bad_rows
    assert (bad_row.row, bad_row.column, cause in bad_row.cause) == (1, column, True)
    assert block.batch.to_pylist()[::2] == [{"ids": [7], "x": [1, 2]}, {"ids": [8, 9], "x": [3, 4]}]


def test_unstated_slots_never_round_an_id(tmp_path):
    with pytest.raises(UsageError, match="fractions and integers"):
        blocks_of(tmp_path, b"1 123456789\n1 1.5\n", "multislot")


def test_validation_reads_forward_and_names_the_line():
    def check(text):
        return check_multislot(SimpleNamespace(readinto=io.BytesIO(text).readinto), "a", 2)

    assert (check(b""), check(b"1 2 2 0.5 nan\n" * 3)) == (0, 3)
    for line in b"1 2\n", b"1 2 1 x\n", b"1 2 0\n":
        with pytest.raises(DataError, match="line 2"):
            check(b"1 2 1 3\n" + line)


def test_like_slots_keep_their_places_and_names(tmp_path):
    fields = {"a": [[1], [2, 3]], "b": [[4, 5], [6]], "c": [[7], []], "x": [8, 9], "y": [0, 1]}
    text = written(tmp_path / "a", "multislot", fields, padding=0)
    assert text == b"1 1 2 4 5 1 7 1 8 1 0\n2 2 3 1 6 1 0 1 9 1 1\n"
    with pytest.raises(DataError, match="row 2, column c"):
        written(tmp_path / "a", "multislot", fields)
