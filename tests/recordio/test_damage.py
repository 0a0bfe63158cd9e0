import gzip
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorfmt
from tensorfmt import recordio
from tensorfmt.recordio import checksums, chunked, mxnet
from tests.recordio.files import KINDS, chunks_of, flipped, records_of, some_records, written

RECORDS = [*some_records(6), b"", b"abcd" + mxnet.MAGIC + b"e" * 50]


def sealed(dialect, compression, body, count=1):
    """A chunk whose checksum is right, whatever its body."""
    kind = recordio.DIALECTS[dialect]
    number = next(n for n, codec in kind.codecs.items() if codec.name == compression)
    words = {"checksum": kind.checksum(np.frombuffer(body, np.uint8), 0), "compressor": number}
    return kind.pack_header(chunked.ChunkHeader(**words, size=len(body), records=count)) + body


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_is_an_error_unless_it_falls_between_chunks(kind, tmp_path):
    data = written(tmp_path / "a", RECORDS, *kind, chunk_records=3)
    chunks = list(chunks_of(data, kind[0]))
    bounds = [c.offset for c in chunks] if chunks[0].starts is None else chunks[0].starts.tolist()
    bounds = [0] if kind[0] == "tfrecord" and kind[1] != "none" else bounds
    for size in range(len(data)):
        if size in bounds:
            found = records_of(data[:size])
            assert found == RECORDS[: len(found)]
            continue
        with pytest.raises(tensorfmt.DamagedError, match="cut short") as caught:
            records_of(data[:size])
        if len(bounds) > 1:
            assert caught.value.offset == max(bound for bound in bounds if bound < size)


@pytest.mark.parametrize("kind", KINDS)
def test_a_flip_gives_the_right_data_or_an_error(kind, tmp_path):
    data = written(tmp_path / "a", RECORDS, *kind, chunk_records=3)
    refused = 0
    for at in range(len(data)):
        for mask in (1, 2, 128):
            try:
                found = records_of(flipped(data, at, mask))
            except tensorfmt.DamagedError:
                refused += 1
            else:
                assert found == RECORDS or not recordio.DIALECTS[kind[0]].checksummed
    assert refused > len(data) // 2


@pytest.mark.parametrize("kind", [k for k in KINDS if k[0] in ("paddle", "fluid", "elasticdl")])
def test_a_wrong_body_under_a_right_checksum_is_refused(kind, tmp_path):
    body = written(tmp_path / "a", RECORDS, *kind)[20:]
    for size in range(len(body)):
        with pytest.raises(tensorfmt.DamagedError):
            records_of(sealed(*kind, body[:size], len(RECORDS)))
        with suppress(tensorfmt.DamagedError):
            found = records_of(sealed(*kind, flipped(body, size, 129), len(RECORDS)))
            assert len(found) == len(RECORDS)


@given(st.sampled_from([b"", chunked.MAGIC, mxnet.MAGIC, b"\x1f\x8b\x08"]), st.binary(max_size=60))
def test_noise_is_refused_or_holds_no_more_than_itself(opening, rest):
    with suppress(tensorfmt.DamagedError):
        assert sum(map(len, records_of(opening + rest))) <= len(rest)


@pytest.mark.parametrize(
    ("dialect", "compression", "body", "cause"),
    [
        ("paddle", "gzip", gzip.compress(bytes(4))[:-4] + b"\0\0\0\x20", "cannot expand"),
        ("paddle", "gzip", gzip.compress(bytes(1 << 20))[:-4] + b"\4\0\0\0", "unreadable"),
        ("paddle", "gzip", bytes(2 << 20) + b"\0\0\0\x7f", "over the limit"),
        ("paddle", "snappy", b"\xff\6\0\0sNaPpY\0\x08\0\0crc!\xff\xff\xff\x7f", "malformed"),
        ("paddle", "snappy", b"\xff\6\0\0sNaPpY\1\x08\0\0crc!\0\0\0\0", "frame fails its checksum"),
        ("elasticdl", "snappy", b"\xff\xff\xff\x7f", "cannot expand"),
        ("fluid", "snappy", b"snappy\0\1\0\4crc!\xff\xff\xff\x7f", "cannot expand"),
        ("fluid", "snappy", b"snappy\0\0\0\4crc!\0\0\0\0", "block fails its checksum"),
        ("paddle", "none", b"\xff\xff\xff\xffa", "runs past"),
    ],
    ids=range(9),
)
def test_declared_sizes_are_not_believed(dialect, compression, body, cause):
    with pytest.raises(tensorfmt.DamagedError, match=cause):
        records_of(sealed(dialect, compression, body))


def test_a_huge_count_or_length_allocates_nothing():
    with pytest.raises(tensorfmt.DamagedError, match="declares 4,294,967,295 records but holds 1"):
        records_of(sealed("paddle", "none", bytes(4), 0xFFFFFFFF))
    for size, cause in ((1 << 29, "cut short"), (1 << 31, "limit")):
        length = struct.pack("<Q", size)
        header = length + struct.pack("<I", checksums.masked_crc32c(np.frombuffer(length, "u1")))
        for data in (header, zlib.compress(header)):
            with pytest.raises(tensorfmt.DamagedError, match=cause):
                records_of(data)


def test_zeroed_pages_are_not_an_empty_chunk():
    for data in (chunked.MAGIC + bytes(16), bytes(4096)):
        with pytest.raises(tensorfmt.DamagedError):
            records_of(data)


def test_parts_that_mxnet_cannot_have_written_are_not_joined_with_its_magic():
    first, last = (mxnet.MAGIC + struct.pack("<I", flag << 29 | 1) + b"a\0\0\0" for flag in (1, 3))
    assert records_of(first + last, "sagemaker") == [b"aa"]
    with pytest.raises(tensorfmt.DamagedError, match="sagemaker"):
        records_of(first + last)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: flipped(data, -2)])
def test_threads_yield_every_chunk_before_the_damage(damage, tmp_path):
    data = written(tmp_path / "a", [bytes(100_000)] * 30, chunk_records=1)
    seen = []
    with pytest.raises(tensorfmt.DamagedError) as caught:
        seen.extend(chunks_of(damage(data), threads=3))
    assert (len(seen), caught.value.offset) == (29, 29 * 100_024)
