import itertools
import shutil
import struct

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import DataError, UsageError, columns
from tensorfmt.formats.mxnet_index import rebuild_index
from tensorfmt.formats.recordio import salvage_with_schema
from tests.formats.features.messages import as_list, bad_rows_of, store, stored, vectors
from tests.formats.files import read, reader, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.rec"


def pack(label, id_=0, payload=b""):
    if isinstance(label, list):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, id_, 0, *label) + payload
    return struct.pack("<IfQQ", 0, label, id_, 0) + payload


def index_lines(path):
    return [line.split("\t") for line in path.with_suffix(".idx").read_text().splitlines()]


IMAGES = [pack(key // 3, key, b"image") for key in range(1, 5)]
ROOT, IDENTITIES = pack([5, 7], 0), [pack([1, 3], 5), pack([3, 5], 6)]


def test_every_vector_reads_as_expected(shared, path):
    for file, facts in vectors(shared, "mxnet"):
        if file.suffix == ".idx":
            continue
        if not facts["valid"]:
            with pytest.raises(tensorfmt.DamagedError):
                read("mxnet", file, raw=True)
            continue
        records = [record.hex() for record in read("mxnet", file, raw=True)["record"].to_pylist()]
        assert (len(records), records) == (facts["count"], facts.get("records_hex", records))
        tensorfmt.convert(file, path, read={"raw": True}, overwrite=True)
        assert path.read_bytes() == file.read_bytes()
        if "irheader" in facts:
            samples = facts["irheader"][: facts.get("image_keys", [0, 99])[1] - 1]
            assert [
                (as_list(row["label"]), row["id"], row["id2"], row["payload"].hex())
                for row in read("mxnet", file).to_pylist()
            ] == [(as_list(h["label"]), h["id"], h["id2"], h["payload_hex"]) for h in samples]
        elif records:
            with pytest.raises(DataError, match="raw=true"):
                read("mxnet", file)


@pytest.mark.parametrize("name", ["insightface-layout", "magic-inside"])
def test_a_rebuilt_index_is_the_original(shared, name, path):
    shutil.copyfile(shared / f"vectors/mxnet/{name}.rec", path)
    original = (shared / f"vectors/mxnet/{name}.idx").read_text()
    assert rebuild_index(path) == (str(path.with_suffix(".idx")), original.count("\n"))
    assert path.with_suffix(".idx").read_text() == original
    with pytest.raises(UsageError, match="exists"):
        rebuild_index(path)


def test_the_public_sample(shared, path):
    table = read("mxnet", shared / "samples/dmlc_sample.rec")
    assert (table["label"].to_pylist(), table["id"].to_pylist()) == ([1, 0] * 5, [*range(1, 11)])
    tensorfmt.convert(shared / "samples/dmlc_sample.rec", path)
    assert path.read_bytes() == (shared / "samples/dmlc_sample.rec").read_bytes()


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("at", [0, 2, 4, 6])
def test_insightfaces_ranges_are_not_samples_wherever_key_0_lies(at, indexed, path):
    records = IMAGES + IDENTITIES
    store(path, [*records[:at], ROOT, *records[at:]])
    if indexed:
        rebuild_index(path)
    source = reader("mxnet", path)
    assert source.details()["layout"] == "insightface"
    assert read("mxnet", path)["label"].to_pylist() == [0, 0, 1, 1]
    rows, seek_points = source.survey(1)
    assert rows == 4
    for mark in seek_points:
        ids = [id_ for block in source.blocks(mark) for id_ in block.batch["id"].to_pylist()]
        assert ids == [1, 2, 3, 4][mark.row :]


@pytest.mark.parametrize(
    "records",
    [
        [ROOT, *IMAGES],
        [*IMAGES, *IDENTITIES],
        [ROOT, *IMAGES[1:], *IDENTITIES],
        [ROOT, *IMAGES, IDENTITIES[0], pack([3, 4], 6)],
        [pack([5, 5], 0), *IMAGES],
    ],
)
def test_a_partial_likeness_stops_and_names_the_option(records, path):
    with pytest.raises(DataError, match='layout to "insightface"'):
        read("mxnet", store(path, records))
    assert len(read("mxnet", path, layout="plain")) == len(records)
    assert len(read("mxnet", path, layout="insightface")) == sum(r in IMAGES for r in records)


@pytest.mark.parametrize(
    "records",
    [
        [pack([5, 7], 0, b"image"), *IMAGES],
        [pack(0, 0, b"image"), *IMAGES],
        [pack([0.5, 7], 0), *IMAGES],
        [pack([0, 1], 0), pack([1, 1], 1)],
    ],
)
def test_an_ordinary_file_keeps_every_record(records, path):
    assert len(read("mxnet", store(path, records))) == len(records)


def test_labels_follow_from_every_record_or_are_stated(path):
    store(path, [pack(1), pack([2.5, 3]), b"short", pack([4])[:-1], pack([5])])
    assert reader("mxnet", path).schema.field("label").type == pa.list_(pa.float32())
    assert set(bad_rows_of(reader("mxnet", path))) == {(2, ""), (3, "")}
    (block,) = reader("mxnet", path, labels=0).blocks()
    assert {bad_row.row for bad_row in block.bad_rows} == {1, 2, 3}
    assert block.batch["label"].to_pylist()[::4] == [1, 5]


def test_a_tensor_is_written_as_the_payload(path):
    x = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
    write("mxnet", path, columns.batch_of({"x": columns.from_numpy(x), "y": pa.array([7, 8])}))
    assert stored(path) == [pack(7, 0, x[0].tobytes()), pack(8, 1, x[1].tobytes())]
    assert index_lines(path) == [["0", "0"], ["1", "44"]]
    for shape in [(2, 3), (-1, 3)]:
        (batch,) = reader("mxnet", path, dtype="int16", shape=shape).batches()
        assert np.array_equal(np.reshape(batch["payload"].to_pylist(), x.shape), x)
    bad_rows = bad_rows_of(reader("mxnet", path, dtype="int64"))
    assert bad_rows[0, "payload"] == "it has 12 bytes, not a multiple of 8"


def test_vector_labels_are_written(path):
    batch = columns.batch_of({"boxes": pa.array([[1.5], [2, 3]]), "jpeg": pa.array([b"a", b"b"])})
    with pytest.raises(UsageError, match="Name the label with"):
        write("mxnet", path, batch)
    write("mxnet", path, batch, label="boxes")
    assert stored(path) == [pack([1.5], 0, b"a"), pack([2, 3], 1, b"b")]
    write("mxnet", path, batch, label="boxes", index=False)
    assert not path.with_suffix(".idx").exists()


@pytest.mark.parametrize("labels", [[1, 25130987], [1, 0.1], [[1], []]])
def test_a_label_that_would_change_is_refused(labels, path):
    with pytest.raises(DataError, match="row 2, column label"):
        write("mxnet", path, columns.batch_of({"label": pa.array(labels)}))
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\t0\n", "lacks the record at byte 32"),
        ("", "lacks the record at byte 0"),
        ("0\t0\n1\t32\n2\t60\n", "byte 60, where none starts"),
        ("0\t0\n1\t32\n2\t32\n", "twice"),
        ("0\t0\n0\t32\n", "same key"),
        ("0\t0\n1\n", "not a key"),
        ("0\t0\n1\t\n", "not a key"),
    ],
)
def test_a_wrong_index_is_reported_and_can_be_rebuilt(text, cause, path):
    store(path, [pack(1), pack(2)]).with_suffix(".idx").write_text(text)
    for options in ({}, {"raw": True}, {"labels": 0, "layout": "plain"}):
        with pytest.raises(DataError, match=f"a.idx: .*{cause}.*reindex"):
            read("mxnet", path, **options)
    assert len(read("mxnet", path, index=False)) == 2
    rebuild_index(path, overwrite=True)
    assert len(read("mxnet", path)) == 2


def test_the_index_shows_a_cut_between_records(path):
    store(path, [pack(1)]).with_suffix(".idx").write_text("0\t0\n1\t32\n2\t64\n")
    with pytest.raises(DataError, match=r"2 records past the end.*salvage"):
        read("mxnet", path)


def test_an_index_may_have_any_order_and_keys_which_a_rebuild_keeps(path):
    store(path, [pack(1), pack(2)]).with_suffix(".idx").write_bytes(b"dog\t32\r\ncat\t0")
    assert len(read("mxnet", path)) == 2
    rebuild_index(path, overwrite=True)
    assert index_lines(path) == [["cat", "0"], ["dog", "32"]]


def test_salvage_writes_a_matching_index(path, tmp_path):
    store(path, [pack(n) for n in range(6)])
    path.with_suffix(".idx").write_text("".join(f"{n + 10}\t{32 * n}\n" for n in range(6)))
    whole = path.read_bytes()
    for hit, cut in itertools.product(range(4), (160, 170, 192)):
        data = bytearray(whole[:cut])
        data[32 * hit] ^= 1
        path.write_bytes(data)
        report = salvage_with_schema(path, saved := tmp_path / "b.rec", overwrite=True)
        kept = [n for n in range(cut // 32) if n != hit]
        assert read("mxnet", saved)["label"].to_pylist() == kept
        assert [int(key) - 10 for key, _ in index_lines(saved)] == kept
        assert sum(loss.records for loss in report.lost) == 6 - len(kept)
