import hashlib
import json
from pathlib import Path

import pytest

import tensorfmt
from tensorfmt import recordio, storage
from tests.recordio.files import chunks_of, written

FIXTURES = Path(__file__).parents[1] / "fixtures" / "recordio"
FAMILIES = {
    "recordio-go": "paddle",
    "recordio-fluid": "fluid",
    "recordio-elasticdl": "elasticdl",
    "mxnet": "mxnet",
    "sagemaker": "sagemaker",
    "tfrecord": "tfrecord",
}


def vectors(shared, family):
    folder = shared / "vectors" / family
    files = json.loads((folder / "expected.json").read_text())["files"]
    return [(folder / name, about) for name, about in files.items() if "index_of" not in about]


def digest(records):
    return hashlib.sha256(b"".join(len(r).to_bytes(4, "little") + r for r in records)).hexdigest()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("named", [False, True])
def test_every_vector_is_read_or_refused(shared, family, named):
    for path, about in vectors(shared, family):
        reader = recordio.Reader(path, FAMILIES[family] if named else None)
        if not about["valid"]:
            for use in (list, len, lambda reader: reader[:]):
                with pytest.raises(tensorfmt.DamagedError) as caught:
                    use(reader)
                assert ("cut short" in caught.value.cause) == ("cut" in path.name), path.name
            continue
        records = list(reader)
        assert len(records) == len(reader) == about["count"], path.name
        assert digest(records) == about.get("records_sha256", digest(records)), path.name
        if "chunks" in about:
            found = [(c.offset, len(c.records), c.dialect) for c in chunks_of(path.read_bytes())]
            assert found == [(c["offset"], c["records"], FAMILIES[family]) for c in about["chunks"]]


@pytest.mark.parametrize("family", FAMILIES)
def test_uncompressed_output_matches_byte_for_byte(shared, family, tmp_path):
    plain = [
        (path, about)
        for path, about in vectors(shared, family)
        if about["valid"]
        and about.get("compression", "none") == "none"
        and "mixed" not in path.name
    ]
    assert len(plain) >= 4
    for path, about in plain:
        limits = {key: about.get(f"max_{key}") for key in ("chunk_bytes", "chunk_records")}
        records = recordio.Reader(path)
        assert written(tmp_path / "a", records, FAMILIES[family], **limits) == path.read_bytes()


def test_path_lists_follow_the_c_binding_but_skip_nothing(shared, monkeypatch):
    monkeypatch.chdir(shared / "vectors" / "recordio-go")
    for case in json.loads(Path("expected.json").read_text())["path_lists"]:
        if "missing" in case["spec"] or " " in case["spec"]:
            with pytest.raises(tensorfmt.NotFoundError):
                recordio.Reader(case["spec"])
        else:
            assert digest(recordio.Reader(case["spec"])) == case["records_sha256"]


def test_record_offsets_are_those_of_mxnets_index(shared, tmp_path):
    for name in ("magic-inside", "irheader", "insightface-layout"):
        path = shared / "vectors" / "mxnet" / f"{name}.rec"
        expected = [int(word) for word in path.with_suffix(".idx").read_text().split()[1::2]]
        (chunk,) = chunks_of(path.read_bytes())
        starts = []
        with storage.create(str(tmp_path / name)) as sink:
            out = recordio.ChunkWriter(sink, "mxnet", chunk_records=2, on_starts=starts.extend)
            out.write(chunk.records)
            out.flush()
        assert starts == chunk.starts.tolist() == expected


def test_sagemaker_parts_join_without_the_magic(shared):
    whole, parts = (shared / "samples" / f"sagemaker_dense{end}.pbr" for end in ("", "_multipart"))
    assert list(recordio.Reader(parts)) == list(recordio.Reader(whole))
    assert len(recordio.Reader(parts)) == 5


def test_files_from_the_original_writers(tmp_path):
    names = ("go", "fluid", "elasticdl")
    go, fluid, elasticdl = (list(recordio.Reader(FIXTURES / f"{n}.recordio")) for n in names)
    assert len(go) == 5
    assert go == fluid == elasticdl
    for name, dialect in (("magic-inside.rec", "mxnet"), ("raw.tfrecord", "tfrecord")):
        records = recordio.Reader(FIXTURES / name)
        assert written(tmp_path / name, records, dialect) == (FIXTURES / name).read_bytes()
