import hashlib
import json
import pickle
import shutil
import struct

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import columns, recordio
from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.schema import TypeParts, describe, to_json
from tests.formats.files import read, reader, write
from tests.formats.random_columns import FORMS, random_batch

BATCH = random_batch([TypeParts("float32", (3,)), TypeParts("int32")], 50)


@pytest.mark.parametrize("dialect", ["paddle", "fluid", "elasticdl"])
def test_samples_come_back_in_each_dialect(dialect, tmp_path):
    batch = random_batch(FORMS, 40, nullable=True)
    url = write("recordio", tmp_path / "a.recordio", batch, dialect=dialect, chunk="2KiB")
    assert read("recordio", url).equals(pa.table(batch))
    details = reader("recordio", url).details()
    assert (details["dialect"], details["compression"]) == (dialect, "snappy")
    assert details["chunks"] > 1


def test_the_schema_file_is_as_documented(tmp_path):
    batch = columns.batch_of({"y": pa.array([7], pa.int8())})
    write("recordio", tmp_path / "a.recordio", batch, compression="none")
    assert json.loads((tmp_path / "a.recordio.schema.json").read_text()) == {
        "format_version": 1,
        "rows": 1,
        "bytes": 25,
        "head": (tmp_path / "a.recordio").read_bytes()[:20].hex(),
        "schema": [{"name": "y", "dtype": "int8", "shape": []}],
    }


def test_a_schema_left_from_another_file_of_the_same_size_is_noticed(tmp_path):
    other = random_batch([TypeParts("int32", (4,))], 50, seed=1)
    write("recordio", tmp_path / "a.recordio", BATCH, compression="none")
    write("recordio", tmp_path / "b.recordio", other, compression="none")
    shutil.copy(tmp_path / "b.recordio", tmp_path / "a.recordio")
    with pytest.raises(DataError, match="other bytes"):
        read("recordio", tmp_path / "a.recordio")
    assert len(read("recordio", tmp_path / "a.recordio", raw=True)) == 50


def test_a_cut_between_chunks_is_noticed(tmp_path):
    path = tmp_path / "a.recordio"
    offset = (
        reader("recordio", write("recordio", path, BATCH, chunk=64))
        .survey(1)
        .seek_points[-1]
        .offset
    )
    path.write_bytes(path.read_bytes()[:offset])
    with pytest.raises(DataError, match="describes one of"):
        read("recordio", path)


def test_raw_records_replace_samples_and_their_schema(tmp_path):
    write("recordio", tmp_path / "a.recordio", BATCH)
    with recordio.Writer(tmp_path / "b.recordio") as out:
        out.write_many([b"one", b""])
    tensorfmt.convert(tmp_path / "b.recordio", tmp_path / "a.recordio", overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.recordio", "b.recordio"]
    assert read("recordio", tmp_path / "a.recordio").to_pydict() == {"record": [b"one", b""]}


def test_a_shard_finds_its_schema_in_the_manifest(tmp_path):
    shard = tmp_path / "train/records/part-00000.recordio"
    write("recordio", shard, BATCH)
    shard.with_suffix(".recordio.schema.json").unlink()
    entry = {"path": "train/records/part-00000.recordio", "rows": 50, "bytes": shard.stat().st_size}
    manifest = {"schema": to_json(BATCH.schema), "splits": {"train": {"records": [entry]}}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert reader("recordio", shard).known_rows() == 50
    tensorfmt.convert(shard.parent, tmp_path / "a.arrow")
    assert read("arrow", tmp_path / "a.arrow").equals(pa.table(BATCH))
    (tmp_path / "manifest.json").write_text(json.dumps(manifest)[:-1])
    with pytest.raises(DataError, match=r"manifest\.json"):
        read("recordio", shard)


@pytest.mark.parametrize("family", ["recordio-go", "recordio-fluid", "recordio-elasticdl"])
def test_vectors_convert_to_another_dialect_or_are_refused(family, shared, tmp_path):
    folder, out = shared / "vectors" / family, tmp_path / "out.recordio"
    options = {"source_format": "recordio", "write": {"dialect": "fluid"}, "overwrite": True}
    for name, expected in json.loads((folder / "expected.json").read_text())["files"].items():
        if not expected["valid"]:
            with pytest.raises(DataError):
                tensorfmt.convert(folder / name, out, **options)
            continue
        tensorfmt.convert(folder / name, out, **options)
        frames = b"".join(struct.pack("<I", len(r)) + r for r in recordio.Reader(out, "fluid"))
        assert hashlib.sha256(frames).hexdigest() == expected["records_sha256"], name
        assert reader("recordio", folder / name).survey(1).rows == expected["count"]


def test_a_compression_that_the_dialect_lacks_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no compression"):
        write("recordio", tmp_path / "a", BATCH, dialect="fluid", compression="gzip")


def test_paddle_v2_vectors_become_columns(shared):
    def plain(value):
        if isinstance(value, dict):
            return value.get("values") or bytes.fromhex(value["bytes_hex"])
        return value

    folder = shared / "vectors/recordio-go"
    files = json.loads((folder / "expected.json").read_text())["files"]
    for name in [name for name in files if name.startswith("v2-")]:
        rows = [
            list(row.values()) for row in read("recordio", folder / name, pickled=True).to_pylist()
        ]
        assert rows == [list(map(plain, s["tuple"])) for s in files[name]["pickled_samples"]]


def pickled(folder, samples):
    with recordio.Writer(folder / "a") as out:
        out.write_many([pickle.dumps(sample, 0) for sample in samples])
    return read("recordio", folder / "a", pickled=True)


@pytest.mark.parametrize(
    ("values", "type_"),
    [
        ([1, 2.5, None], "float64"),
        ([1, 2**64 - 1], "uint64"),
        ([[], [[1, 2], []]], "list<list<int64>>"),
        ([[0.5, 1, float("inf")], []], "list<float64>"),
        ([[], [(3, 0.5)]], "sparse<int64, float64>"),
        ([["é"], []], "list<string>"),
    ],
)
def test_the_column_holds_every_pickled_value(values, type_, tmp_path):
    column = pickled(tmp_path, [{"x": value} for value in values])["x"]
    assert describe(column.type) == type_
    assert column.to_pylist() == (
        values if "sparse" not in type_ else [[], [{"id": 3, "value": 0.5}]]
    )


def test_pickled_arrays_keep_the_axes_that_agree(tmp_path):
    table = pickled(tmp_path, [(np.ones((n, 2), "f4"), np.ones((2, n), "u1")) for n in (1, 3)])
    assert list(map(describe, table.schema.types)) == ["list<float32[2]>", "uint8[2, -1]"]
    assert table["field_0"].to_pylist() == [[[1, 1]], [[1, 1]] * 3]


@pytest.mark.parametrize(
    "samples",
    [
        [(1,), (1, 2)],
        [(1,), ("a",)],
        [(1,), ([1],)],
        [(0.5,), (2**53 + 1,)],
        [([0.5],), ([0.5, 2**53 + 1],)],
        [(2**63,), (-1,)],
        [(1,), (range(2),)],
    ],
)
def test_pickles_that_no_column_holds_exactly_are_refused(samples, tmp_path):
    with pytest.raises(DataError, match="record 2"):
        pickled(tmp_path, samples)
