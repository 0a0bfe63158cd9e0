import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DataError, UsageError, columns, recordio
from tensorfmt.formats.recordio import salvage_with_schema
from tests.formats.files import read, reader, write

BATCH = columns.batch_of({"n": pa.array(np.arange(50))})
CHUNK_BYTES = 20 + 10 * 12


@pytest.fixture
def source(tmp_path):
    write("recordio", tmp_path / "a.recordio", BATCH, chunk=80, compression="none")
    return tmp_path / "a.recordio"


def salvaged(source):
    saved = source.with_name("saved.recordio")
    report = salvage_with_schema(source, saved)
    losses = [(loss.offset, loss.size, loss.records) for loss in report.lost]
    return read("recordio", saved)["n"].to_pylist(), losses


@pytest.mark.parametrize("chunk", [0, 2])
@pytest.mark.parametrize("at", [5, 40])
def test_the_salvaged_file_opens_as_samples(source, chunk, at):
    data = bytearray(source.read_bytes())
    data[chunk * CHUNK_BYTES + at] ^= 1
    source.write_bytes(data)
    kept = [n for n in range(50) if n // 10 != chunk]
    assert salvaged(source) == (kept, [(chunk * CHUNK_BYTES, CHUNK_BYTES, 10)])


@pytest.mark.parametrize("chunks", [0, 2])
@pytest.mark.parametrize("more", [0, 7, 60])
def test_a_missing_end_is_lost(source, chunks, more):
    source.write_bytes(source.read_bytes()[: chunks * CHUNK_BYTES + more])
    loss = chunks * CHUNK_BYTES, (5 - chunks) * CHUNK_BYTES, 50 - 10 * chunks
    assert salvaged(source) == (list(range(10 * chunks)), [loss])


def test_a_shard_takes_its_manifests_schema(source, tmp_path):
    stated = json.loads(source.with_name("a.recordio.schema.json").read_text())
    entry = {"path": "train/records/part-00000.recordio", "rows": 50, "bytes": stated["bytes"]}
    manifest = {"schema": stated["schema"], "splits": {"train": {"records": [entry]}}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    shard = tmp_path / entry["path"]
    shard.parent.mkdir(parents=True)
    shard.write_bytes(source.read_bytes()[:CHUNK_BYTES])
    report = salvage_with_schema(shard, tmp_path / "saved.recordio")
    assert [loss.records for loss in report.lost] == [40]
    assert read("recordio", tmp_path / "saved.recordio").equals(pa.table(BATCH[:10]))


def test_another_files_schema_is_refused_with_nothing_written(source, tmp_path):
    write("recordio", tmp_path / "b.recordio", BATCH[1:])
    shutil.copy(tmp_path / "b.recordio", source)
    with pytest.raises(DataError, match="starts with other bytes"):
        salvaged(source)
    assert not list(tmp_path.glob("saved*"))


def test_an_earlier_schema_does_not_stay_beside_the_target(source, tmp_path):
    with recordio.Writer(tmp_path / "raw") as out:
        out.write(b"one")
    with pytest.raises(UsageError):
        salvage_with_schema(tmp_path / "raw", source)
    salvage_with_schema(tmp_path / "raw", source, overwrite=True)
    assert reader("recordio", source).schema.names == ["record"]


def test_a_compressed_tfrecord_is_compressed_once(tmp_path):
    with recordio.Writer(tmp_path / "a.gz", "gzip", "tfrecord") as out:
        out.write(b"one")
    salvage_with_schema(tmp_path / "a.gz", tmp_path / "b.gz")
    assert list(recordio.Reader(tmp_path / "b.gz")) == [b"one"]


@pytest.mark.parametrize("parts", [[], [[b"a"]], [[b"a", b""], [], [b"bcd"]]])
def test_records_join(parts):
    joined = recordio.Records.join([recordio.Records.of(part) for part in parts])
    assert joined.to_list() == [record for part in parts for record in part]
