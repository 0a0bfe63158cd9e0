import json

import numpy as np
import pytest

from tensorfmt import DataError, UsageError
from tests.formats.token_text.files import blocks_of, ragged, read, tensor, written


def test_vectors(shared):
    folder = shared / "vectors" / "paddlerec"
    for name, entry in json.loads((folder / "expected.json").read_text())["files"].items():
        stated = ",".join(f"{slot}:int64" for slot in entry["sparse_slots"])
        stated += ",dense_feature:float32:13"
        table = read(folder / name, "paddlerec", slots=stated, skip_unknown=True, padding=0)
        assert table.to_pylist() == entry["samples"]


@pytest.mark.parametrize(
    ("name", "options", "slot"),
    [("criteo_slots", {}, 0), ("feasign_slots", {"order": "value:slot"}, 1)],
)
def test_public_samples_without_stated_slots(shared, name, options, slot):
    path = shared / "samples" / f"paddlerec_{name}.txt"
    rows = read(path, "paddlerec", **options).to_pylist()
    for row, line in zip(rows, path.read_text().splitlines(), strict=True):
        expected = {name: [] for name in row}
        for pair in (token.split(":") for token in line.split()):
            expected[pair[slot]].append(json.loads(pair[1 - slot]))
        assert {k: v if isinstance(v, list) else [v] for k, v in row.items()} == expected


@pytest.mark.parametrize("order", ["slot:value", "value:slot"])
def test_any_values_read_back(tmp_path, order):
    random = np.random.default_rng(0)
    fields = {f"é{dtype}": ragged(random, 2000, dtype) for dtype in ("uint64", "int8", "float64")}
    assert b"\n\n" in written(tmp_path / "a", "paddlerec", fields, order=order)
    stated = ",".join(f"{name}:{name[1:]}" for name in fields)
    table = read(tmp_path / "a", "paddlerec", slots=stated, order=order)
    assert {name: table[name].combine_chunks() for name in fields} == fields


def test_the_text_is_what_paddlerec_splits(tmp_path):
    fields = {"click": [1, 0], "x": tensor([[0.1, 0], [2, 3]], "f4"), "7": [[5, 6], []]}
    text = written(tmp_path / "a", "paddlerec", fields)
    assert text == b"click:1 x:0.1 x:0.0 7:5 7:6\nclick:0 x:2.0 x:3.0\n"
    with pytest.raises(UsageError, match="colons"):
        written(tmp_path / "a", "paddlerec", {"a:b": [1]})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"y:1 z:1", "none of the slots"),
        (b"y:1 x", "not slot:value"),
        (b"x:1", "0 values, not 1"),
        (b"y:1:2", "not a number"),
    ],
)
def test_a_bad_line_is_a_bad_row(tmp_path, line, cause):
    text = b"x:3 y:1 x:4\n%s\ny:2\n" % line
    (block,) = blocks_of(tmp_path, text, "paddlerec", slots="y:int8:1,x:int8")
    assert [(bad_row.row, cause in bad_row.cause) for bad_row in block.bad_rows] == [(1, True)]
    assert block.batch.to_pylist()[::2] == [{"y": 1, "x": [3, 4]}, {"y": 2, "x": []}]


def test_the_order_is_not_guessed(tmp_path):
    with pytest.raises(UsageError, match="either may be the slot"):
        blocks_of(tmp_path, b"0:1 123:3\n", "paddlerec")
    (tmp_path / "a").write_bytes(b"y:1\n")
    with pytest.raises(DataError, match="line 1"):
        read(tmp_path / "a", "paddlerec", slots="y:int8", order="value:slot")


def test_a_slot_that_first_appears_late_is_a_list(tmp_path):
    (tmp_path / "a").write_bytes(b"y:1\n" * 2**19 + b"y:2 late:3\n")
    assert read(tmp_path / "a", "paddlerec")[-2:].to_pydict() == {"y": [1, 2], "late": [[], [3]]}
