import gzip
import io
import os
import random
import struct
import subprocess
import sys
import zlib

import cramjam
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorfmt
from tensorfmt import recordio, storage
from tensorfmt.recordio import Records, checksums, mxnet
from tests.recordio.files import KINDS, PLAIN_STREAMS, chunks_of, records_of, some_records, written

PIECES = st.sampled_from([b"", b"a", b"four", mxnet.MAGIC, b"\x04\x03\x02\x01", bytes(5000)])
RECORDS = st.lists(st.lists(PIECES, max_size=4).map(b"".join), max_size=20)


class MemorySink(io.BytesIO):
    url, size = "memory", 0


@given(RECORDS, st.slices(20))
def test_records_slice_and_pass_through_arrow(items, part):
    part = slice(part.start, part.stop)
    records = Records.of(items)[part]
    assert records.data.tobytes() == b"".join(struct.pack("<I", len(r)) + r for r in items[part])
    assert [bytes(records.record(i)) for i in range(len(records))] == items[part]
    assert records.to_arrow().to_pylist() == items[part]
    for kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        assert Records.from_arrow(pa.array(items, kind)[part]).to_list() == items[part]


@given(RECORDS, st.sampled_from(KINDS), st.integers(1, 30), st.integers(1, 7))
def test_chunks_close_by_the_go_rule_whatever_the_calls(items, kind, limit, step):
    counts, size = [], 0
    for item in items:
        if not counts or size + len(item) > limit:
            counts.append(size := 0)
        counts[-1] += 1
        size += len(item)
    outputs = set()
    for each in (step, 100):
        out = recordio.ChunkWriter(sink := MemorySink(), *kind, chunk_bytes=limit)
        for first in range(0, len(items), each):
            out.write(Records.of(items[first : first + each]))
        out.flush()
        assert [count for _, count in out.chunks] == counts
        outputs.add(sink.getvalue())
    (data,) = outputs
    assert records_of(data, kind[0]) == items


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_reused_buffers_change_no_byte(kind):
    items = [*some_records(1500, 2000), bytes(3 << 20), *some_records(500, 2000)]
    outputs = set()
    for threads, step in ((1, 5000), (3, 5000), (3, 300)):
        out = recordio.ChunkWriter(sink := MemorySink(), *kind, 200_000, threads)
        for first in range(0, len(items), step):
            records = Records.of(items[first : first + step])
            memory = records.data.copy()
            out.write(Records(memory, records.offsets))
            memory[:] = 0
        out.flush()
        outputs.add(sink.getvalue())
    (data,) = outputs
    chunks = list(chunks_of(data, threads=3))
    assert [record for chunk in chunks for record in chunk.records.to_list()] == items
    assert {chunk.compression for chunk in chunks} == {kind[1]}


@pytest.mark.parametrize("kind", PLAIN_STREAMS)
def test_each_listed_chunk_can_be_read_alone(kind, tmp_path):
    items = some_records(30, 200_000)
    with storage.create(str(tmp_path / "a")) as sink:
        out = recordio.ChunkWriter(sink, *kind, chunk_bytes=2 << 20)
        out.write(Records.of(items))
        out.flush()
    data, (_, (middle, count)) = (tmp_path / "a").read_bytes(), out.chunks
    assert recordio.decode_chunk(data[:middle], "a", 0).records.to_list() == items[:-count]
    assert recordio.decode_chunk(data[middle:], "a", middle).records.to_list() == items[-count:]
    with pytest.raises(tensorfmt.DamagedError):
        recordio.decode_chunk(data[: middle + 1], "a", 0)


def test_gzip_is_ordinary_and_undated(tmp_path):
    body = written(tmp_path / "a", [b"one"], compression="gzip")[20:]
    assert gzip.decompress(body) == b"\3\0\0\0one"
    assert body[4:8] == bytes(4)
    plain = written(tmp_path / "a", [b"one"], "tfrecord")
    assert gzip.decompress(written(tmp_path / "a", [b"one"], "tfrecord", "gzip")) == plain
    assert zlib.decompress(written(tmp_path / "a", [b"one"], "tfrecord", "zlib")) == plain
    assert records_of(gzip.compress(plain[:5]) + gzip.compress(plain[5:] + plain)) == [b"one"] * 2


def test_a_flush_ends_a_whole_file_compression():
    out = recordio.ChunkWriter(MemorySink(), "tfrecord", "zlib")
    out.flush()
    with pytest.raises(tensorfmt.UsageError, match="ended"):
        out.write(Records.of([b"late"]))


@pytest.mark.parametrize("size", [0x088B1F, 0x0178, 0x01020304])
def test_a_first_length_that_spells_a_magic_is_still_a_tfrecord(size, tmp_path):
    assert records_of(written(tmp_path / "a", [bytes(size)], "tfrecord")) == [bytes(size)]


def test_joined_files_may_mix_dialects_unless_one_is_named(tmp_path):
    names = ("paddle", "fluid", "elasticdl")
    data = b"".join(written(tmp_path / "a", [name.encode()], name) for name in names)
    assert [chunk.dialect for chunk in chunks_of(data)] == list(names)
    with pytest.raises(tensorfmt.DamagedError):
        records_of(data, "paddle")


def plain_crc32c(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ 0x82F63B78 * (state & 1)
    return state ^ 0xFFFFFFFF


def test_crc32c_agrees_with_its_definition():
    data = np.random.default_rng(1).integers(0, 256, 2000, np.uint8)
    for size in (*range(20), 767, 768, 769, 1536, 2000):
        assert checksums.crc32c(data[:size], 0) == plain_crc32c(data[:size].tobytes())
    assert checksums.crc32c(data[9:], checksums.crc32c(data[:9], 0)) == checksums.crc32c(data, 0)


def test_crc32c_is_the_same_without_the_instruction():
    code = (
        "import numpy; from tensorfmt.recordio.checksums import crc32c;"
        "print(crc32c(numpy.arange(2001).astype('u1'), 0))"
    )
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=generic)
    assert int(printed) == plain_crc32c(np.arange(2001).astype("u1").tobytes())


@pytest.mark.parametrize("zeros", [0, 100_000])
def test_snappy_frames_are_standard_whether_or_not_they_shrink(zeros, tmp_path):
    record = bytes(zeros) + random.Random(1).randbytes(200_000)
    body = written(tmp_path / "a", [record], compression="snappy")[20:]
    assert bytes(cramjam.snappy.decompress(body))[4:] == record
    assert len(body) < 210_000
