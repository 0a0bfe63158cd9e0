import gzip
import struct
import zlib

import pytest

import tensorfmt
from tensorfmt import recordio
from tensorfmt.recordio import chunked, resuming
from tests.recordio.files import PLAIN_STREAMS, flipped, records_of, some_records, written


@pytest.fixture
def salvaged(tmp_path, monkeypatch):
    """Salvages bytes, checking that each is either copied or reported."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)

    def run(data, plain=True):
        (tmp_path / "bad").write_bytes(data)
        report = recordio.salvage(tmp_path / "bad", tmp_path / "good", overwrite=True)
        kept, rest = (tmp_path / "good").read_bytes(), bytearray(data)
        for loss in reversed(report.lost):
            del rest[loss.offset : loss.offset + loss.size]
        assert kept == rest or not plain
        records = records_of(kept)
        assert len(records) == report.records
        return records, report

    return run


def units(tmp_path, records, kind):
    """Each record as a file of its own. Joined, they are a file too."""
    return [written(tmp_path / "unit", [record], *kind) for record in records]


def spans(report):
    return [(loss.offset, loss.size, loss.records) for loss in report.lost]


@pytest.mark.parametrize("kind", [k for k in PLAIN_STREAMS if k[0] not in ("mxnet", "sagemaker")])
def test_one_flip_costs_exactly_one_chunk(kind, tmp_path, salvaged):
    records = [
        b"a" * 8,
        b"b" * 8,
        b"c" * 8,
        b"d" * 8,
    ]  # plain, a chunk is 32 bytes: one bit's worth
    parts = units(tmp_path, records, kind)
    for which in (0, 1, 3):
        start = sum(map(len, parts[:which]))
        for at in range(start, start + min(len(parts[which]), 24)):
            found, report = salvaged(flipped(b"".join(parts), at, 32))
            assert found == records[:which] + records[which + 1 :], at
            assert [span[:2] for span in spans(report)] == [(start, len(parts[which]))]
            assert report.lost[0].records in (1, None)


@pytest.mark.parametrize("kind", PLAIN_STREAMS)
def test_cuts_holes_and_noise(kind, tmp_path, salvaged):
    records = [record + bytes(range(60)) for record in some_records(5)]
    a, b, c, d, e = units(tmp_path, records, kind)
    found, report = salvaged(a + b + c + d + e)
    assert (found, report.lost) == (records, [])
    assert report.chunks == (5 if a.startswith(chunked.MAGIC) else 0)
    found, report = salvaged(a + b + c[:-9])
    assert (found, spans(report)) == (records[:2], [(len(a + b), len(c) - 9, 1)])
    assert "cut short" in report.lost[0].reason
    found, report = salvaged(a + b[:30] + c + d + e)
    assert (found, spans(report)) == (records[:1] + records[2:], [(len(a), 30, None)])
    found, report = salvaged(b"\xee" * 5000 + a + b)
    assert (found, spans(report)) == (records[:2], [(0, 5000, None)])
    found, report = salvaged(a + flipped(b, 0) + flipped(c, 1) + d + e[:3])
    assert found == [records[0], records[3]]
    assert [span[:2] for span in spans(report)] == [(len(a), len(b + c)), (len(a + b + c + d), 3)]


@pytest.mark.parametrize(
    "kind", [("paddle", "none"), ("fluid", "none"), ("paddle", "snappy"), ("tfrecord", "none")]
)
def test_a_file_inside_a_record_is_not_taken_for_chunks(kind, tmp_path, salvaged):
    inner = written(tmp_path / "inner", some_records(3, 900, 4), kind[0], chunk_records=1)
    first, last = units(tmp_path, [b"first", b"last"], kind)
    (outer,) = units(tmp_path, [inner], kind)
    for at in range(20):
        assert salvaged(first + flipped(outer, at, 16) + last)[0] == [b"first", b"last"], at
    for size in range(0, len(outer), 7):
        assert salvaged(first + outer[:size])[0] == [b"first"], size
    if kind == ("paddle", "none"):
        assert salvaged(first + bytes(20) + outer[20:] + last)[0] == [b"first", b"last"]


def test_a_wrong_count_is_reported_as_what_the_chunk_held(tmp_path, salvaged):
    data = written(tmp_path / "a", some_records(6), chunk_records=3)
    assert salvaged(flipped(data, 16, 4))[1].lost[0].records == 3


def test_an_mxnet_record_with_a_wrong_length_is_not_kept(tmp_path, salvaged):
    records = [bytes([n]) * 24 for n in range(1, 5)]
    data = written(tmp_path / "a", records, "mxnet")
    for mask in (4, 8, 16, 32):
        assert salvaged(flipped(data, 32 + 4, mask))[0] == records[:1] + records[2:]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_a_compressed_tfrecord_keeps_all_before_the_break(compress, tmp_path, salvaged):
    records = some_records(300, 200)
    plain = written(tmp_path / "a", records, "tfrecord")
    found, report = salvaged(compress(flipped(plain, 13)), plain=False)
    assert (found, spans(report)) == (records[1:], [(0, len(records[0]) + 16, 1)])
    found, report = salvaged(compress(plain)[:-300], plain=False)
    assert found == records[: len(found)]
    assert len(found) > 290
    assert report.lost[-1].records is None
    found, report = salvaged(flipped(compress(plain), len(compress(plain)) - 2), plain=False)
    assert (found, len(report.lost)) == (records, 1)


def test_false_headers_cost_a_bounded_number_of_readings(tmp_path, salvaged, monkeypatch):
    monkeypatch.setattr(resuming, "_ALWAYS_TRIED", 64)
    checked = []
    paddle = recordio.DIALECTS["paddle"]
    crc = paddle.checksum
    monkeypatch.setattr(paddle, "checksum", lambda *a: checked.append(len(a[0])) or crc(*a))
    good = written(tmp_path / "a", [b"good"])
    data = (good + chunked.MAGIC + struct.pack("<4I", 0, 0, 10_001, 1)) * 600
    assert set(salvaged(data)[0]) == {b"good"}
    assert sum(checked) < 60 * len(data)


def test_refusals(tmp_path):
    (tmp_path / "text").write_text("neither a chunk nor a record")
    with pytest.raises(tensorfmt.DataError, match="no intact"):
        recordio.salvage(tmp_path / "text", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    written(tmp_path / "a", [b"a"])
    with pytest.raises(tensorfmt.UsageError, match="exists"):
        recordio.salvage(tmp_path / "a", tmp_path / "text")
