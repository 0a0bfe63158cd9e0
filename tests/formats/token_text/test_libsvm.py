import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DataError, UsageError, columns
from tests.formats.token_text.files import blocks_of, read, tensor, written
from tests.slots import plain

SPARSE = columns.sparse_type(pa.int32(), pa.float32())


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("agaricus_test.libsvm", 1),
        ("svmlight_comments.libsvm", 1),
        ("criteo_small_train.libffm", 0),
    ],
)
def test_public_samples(shared, name, base):
    path, expected = shared / "samples" / name, []
    for line in path.read_text().splitlines():
        if tokens := line.partition("#")[0].split():
            parts = [token.split(":") for token in tokens[1:]]
            features = [{"id": int(p[-2]) - base, "value": float(p[-1])} for p in parts]
            expected.append({"label": float(tokens[0]), "features": features})
            if name.endswith("ffm"):
                expected[-1]["fields"] = [int(part[0]) for part in parts]
    assert read(path, "libsvm", base=base).to_pylist() == expected


def test_the_base_is_required(tmp_path):
    with pytest.raises(UsageError, match=r"base.*required"):
        blocks_of(tmp_path, b"1 1:1\n", "libsvm")
    with pytest.raises(UsageError, match=r"base.*required"):
        written(tmp_path / "a", "libsvm", {"label": [1], "x": [1]})


def test_qids_comments_and_line_numbers(tmp_path):
    text = b"# top\n\n+1 qid:7 2:0.5#x 3:1\r\n  # more\n-1\tqid:8\n"
    (block,) = blocks_of(tmp_path, text, "libsvm", base=1, label_dtype="int8")
    assert block.lines.tolist() == [3, 5] and not block.bad_rows
    fields = {name: block.batch[name] for name in ("label", "qid", "features")}
    assert written(tmp_path / "a", "libsvm", fields, base=0) == b"1 qid:7 1:0.5\n-1 qid:8\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 0:1", "is not 1 to 9"),
        (b"1 10:1", "is not 1 to 9"),
        (b"1 -9223372036854775808:1", "is not 1 to 9"),
        (b"1 3", "not index:value"),
        (b"1 3:", "not index:value"),
        (b"1 :3", "empty"),
        (b"1 2:3:4", "not a number"),
        (b"2:3 4:5", "a row with no label"),
        (b"1,2 4:5", "several labels"),
        (b"1 qid:1 4:5", "unlike the first"),
        (b"\0\0\0", "not a number"),
    ],
)
def test_a_bad_line_is_a_bad_row(tmp_path, line, cause):
    (block,) = blocks_of(tmp_path, b"1 1:2\n%s\n3 9:4\n" % line, "libsvm", base=1, dim=9)
    assert [(bad_row.row, cause in bad_row.cause) for bad_row in block.bad_rows] == [(1, True)]
    assert block.batch["features"].to_pylist()[2] == [{"id": 8, "value": 4}]


def test_indices_are_written_rising_and_once(tmp_path):
    features = pa.array([[(5, 0.1), (2, 0)], [], [(5, 1)]], SPARSE)
    text = written(tmp_path / "a", "libsvm", {"x": features, "y": [1, 2, 3]}, base=1)
    assert text == b"1 3:0.0 6:0.1\n2\n3 6:1.0\n"
    for pairs, cause in ([(1, 1), (1, 2)], "twice"), ([(-1, 1)], "negative"):
        with pytest.raises(DataError, match=f"row 2.*{cause}"):
            written(
                tmp_path / "a", "libsvm", {"y": [1, 2], "x": pa.array([[], pairs], SPARSE)}, base=1
            )


def test_a_tensor_is_written_without_its_zeros(tmp_path):
    fields = {"x": tensor([[0, 2, -0.0], [0, 0, 0]], np.float32), "y": [1, 0]}
    assert written(tmp_path / "a", "libsvm", fields, base=1) == b"1 2:2.0 3:-0.0\n0\n"
    with pytest.raises(UsageError, match="one number as the label"):
        written(tmp_path / "a", "libsvm", fields | {"z": [1, 2]}, base=1)


def test_features_fill_a_sparse_value_slot(tmp_path):
    (tmp_path / "a").write_bytes(b"1 3:0.5\n")
    reader = plain.reader_of(tmp_path / "a", "libsvm", base=1, dim=4, dtype="float32")
    plain.write_as(tmp_path / "b", "slots", reader.schema, reader.batches())
    expected = [{"slot0": [1], "slot1": [{"id": 2, "value": 0.5}]}]
    assert read(tmp_path / "b", "slots").to_pylist() == expected


def test_weights(tmp_path):
    (path := tmp_path / "a").write_text("1:0.5 qid:3 2:3\n0 qid:4\n")
    with pytest.raises(DataError, match=r"'1:0\.5' is a label with a weight.*`weights = true`"):
        read(path, "libsvm", base=1)
    assert read(path, "libsvm", base=1, weights=True).to_pydict() == {
        "label": [1, 0],
        "weight": [0.5, 1],
        "qid": [3, 4],
        "features": [[{"id": 1, "value": 3}], []],
    }
    (block,) = blocks_of(tmp_path, b"1:\n1:x\n:1\n1:2\n", "libsvm", base=1, weights=True)
    assert [bad_row.row for bad_row in block.bad_rows] == [0, 1, 2]


def test_several_labels(tmp_path):
    (path := tmp_path / "a").write_text("3,7 2:3\n 1:4 2:5\n9\n")
    with pytest.raises(DataError, match=r"'3,7' is several labels. Set `multilabel = true`"):
        read(path, "libsvm", base=1)
    table = read(path, "libsvm", base=1, multilabel=True, label_dtype="int32").to_pydict()
    assert table["label"] == [[3, 7], [], [9]]
    assert [[pair["value"] for pair in row] for row in table["features"]] == [[3], [4, 5], []]
    (block,) = blocks_of(tmp_path, b"1,\n2:1\n1,x\n1,2\n", "libsvm", base=1, multilabel=True)
    assert [bad_row.row for bad_row in block.bad_rows] == [0, 2]
