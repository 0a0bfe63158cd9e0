"""Small files that declare or unpack to more than the limits allow are refused, under a cap.

The cap needs a process of its own, which is this module run as a program.
"""

import json
import pickle
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import limits, recordio
from tensorfmt.formats import registry
from tensorfmt.recordio.checksums import crc32c_of_word, masked
from tests.formats import files

MEMORY_BYTES = 768 << 20  # less than one record at the limit
SECONDS = 120
TOO_LARGE = limits.MAX_CHUNK_BYTES + (1 << 20)
HUGE = 1 << 40


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def deflated(head, zeros):
    """A gzip stream that really holds so many zeros, made by repeating one block."""
    packer, block = zlib.compressobj(9, wbits=31), bytes(1 << 20)
    first = packer.compress(head + block) + packer.flush(zlib.Z_FULL_FLUSH)
    again = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    size = struct.pack("<I", len(head) + zeros)
    return first + again * ((zeros >> 20) - 1) + packer.flush()[:-4] + size


def chunk(body, compressor=0, records=1, size=None):
    words = 0x01020304, zlib.crc32(body), compressor, size or len(body), records
    return struct.pack("<5I", *words) + body


def tfrecord_head(size):
    return struct.pack("<QI", size, masked(crc32c_of_word(size)))


def npy(shape, descr="<f4"):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def paddle_tensor(*shape, levels=0):
    descriptor = b"\x08\x05" + b"".join(b"\x10" + varint(size) for size in shape)
    opening = struct.pack("<IQ", 0, levels) + struct.pack("<3Q", 16, 0, 1) * levels
    return opening + struct.pack("<II", 0, len(descriptor)) + descriptor + bytes(4)


def message(*numbers, body):
    """``body`` inside protobuf fields of these numbers, the outermost first."""
    for number in reversed(numbers):
        body = bytes([number << 3 | 2]) + varint(len(body)) + body
    return body


def records(path, *given, dialect="paddle"):
    with recordio.Writer(path, dialect=dialect) as out:
        out.write_many(given)


def samples(path, record=bytes(4), **field):
    records(path, record)
    data, schema = path.read_bytes(), [{"name": "x", "dtype": "int32", "shape": [], **field}]
    facts = {"format_version": 1, "rows": 1, "bytes": len(data), "head": data[:20].hex()}
    Path(f"{path}.schema.json").write_text(json.dumps(facts | {"schema": schema}))


def slots(path):
    files.write("slots", path, pa.record_batch({"x": pa.array([1], pa.float32())}))
    header, batch = recordio.Reader(path)
    records(path, header, batch[:4] + b"\xff\xff\xff\x7f" + batch[8:])


def npz(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy((HUGE,)))
        archive.infolist()[0].file_size += 4 * HUGE


def table(path, column, **options):
    if path.suffix == ".parquet":
        return pq.write_table(pa.table({"x": column}), path, **options)
    schema, options = pa.schema({"x": column.type}), pa.ipc.IpcWriteOptions(**options)
    with pa.ipc.new_file(path, schema, options=options) as out:
        return out.write_table(pa.table({"x": column}))


def arrow_buffer(path):
    table(path, pa.array(np.zeros(1234)), compression="zstd")
    path.write_bytes(path.read_bytes().replace(*(struct.pack("<q", n) for n in (8 * 1234, HUGE))))


def nested(depth):
    column = pa.array([1])
    for _ in range(depth):
        column = pa.ListArray.from_arrays([0, 1], column)
    return column


def ranked(rank):
    return pa.fixed_shape_tensor(pa.int64(), [1] * rank).wrap_array(
        pa.array([[1]], pa.list_(pa.int64(), 1))
    )


def shared_lists(path):
    """A pickle names a list again in two bytes, so this one stands for 100^6 numbers."""
    value = 0
    for _ in range(6):
        value = [value] * 100
    records(path, pickle.dumps((value,)))


def of_bytes(make):
    return lambda path: path.write_bytes(make())


RANK, DEPTH = limits.MAX_RANK + 1, limits.MAX_NESTING + 1
SNAPPY_FRAME = b"\xff\6\0\0sNaPpY" + b"\0\x09\0\0" + bytes(4)
MXNET = partial(records, dialect="mxnet")
TFRECORD = partial(records, dialect="tfrecord")
FILES = {
    "chunk.recordio": of_bytes(lambda: chunk(bytes(4), size=TOO_LARGE)),
    "absent-chunk.recordio": of_bytes(lambda: chunk(bytes(4), size=1 << 30)),
    "count.recordio": of_bytes(lambda: chunk(bytes(4), records=2**32 - 1)),
    "record.recordio": of_bytes(lambda: chunk(b"\xff" * 4)),
    "snappy.recordio": of_bytes(lambda: chunk(SNAPPY_FRAME + varint(1 << 30), 1)),
    "gzip-bomb.recordio": of_bytes(lambda: chunk(deflated(b"", TOO_LARGE), 2)),
    "modest-gzip-bomb.recordio": of_bytes(lambda: chunk(deflated(b"", 1 << 30)[:-1] + b"\0", 2)),
    "list.recordio": partial(samples, record=b"\xff" * 4, lists=1),
    "axes.recordio": partial(samples, record=b"\xff" * 8, shape=[-1, -1]),
    "shape.recordio": partial(samples, shape=[HUGE]),
    "rank.recordio": partial(samples, shape=[1] * RANK),
    "nesting.recordio": partial(samples, lists=DEPTH),
    "pickled-sharing.recordio": shared_lists,
    "pickled-nesting.recordio": lambda path: records(path, b"]" * 99_999 + b"a" * 99_998 + b"."),
    "pickled-bytes.recordio": lambda path: records(path, b"\x8e" + struct.pack("<Q", HUGE)),
    "pickled-memo.recordio": lambda path: records(path, b"Nr\xff\xff\xff\x7f"),
    "header.slots": lambda path: records(path, b"\xff\xff\xff\x7f" * 2),
    "samples.slots": slots,
    "record.rec": of_bytes(lambda: struct.pack("<II", 0xCED7230A, (1 << 29) - 1)),
    "labels.rec": lambda path: MXNET(path, struct.pack("<IfQQ", 2**32 - 1, 0, 0, 0)),
    "field.pbr": lambda path: MXNET(path, b"\x0a" + varint(HUGE)),
    "record.tfrecord": of_bytes(lambda: tfrecord_head(HUGE)),
    "absent-record.tfrecord": of_bytes(lambda: tfrecord_head(1 << 30)),
    "absent-record.tfrecord.gz": of_bytes(lambda: zlib.compress(tfrecord_head(1 << 30), wbits=31)),
    "bomb.tfrecord.gz": of_bytes(lambda: deflated(tfrecord_head(TOO_LARGE), TOO_LARGE)),
    "field.tfrecord": lambda path: TFRECORD(path, message(1, body=b"\x0a" + varint(HUGE))),
    "groups.tfrecord": lambda path: TFRECORD(path, b"\x1b" * 100_000),
    "rows.npy": of_bytes(lambda: npy((HUGE,))),
    "row.npy": of_bytes(lambda: npy((0, HUGE))),
    "rank.npy": of_bytes(lambda: npy((1,) * RANK) + bytes(4)),
    "member.npz": npz,
    "rows.pdtensor": of_bytes(lambda: paddle_tensor(HUGE)),
    "row.pdtensor": of_bytes(lambda: paddle_tensor(0, HUGE)[:-4]),
    "rank.pdtensor": of_bytes(lambda: paddle_tensor(*[1] * RANK)),
    "nesting.pdtensor": of_bytes(lambda: paddle_tensor(1, levels=DEPTH)),
    "level.pdtensor": of_bytes(lambda: struct.pack("<IQQ", 0, 1, HUGE)),
    "buffer.arrow": arrow_buffer,
    "message.arrows": of_bytes(lambda: b"\xff\xff\xff\xff\xf8\xff\xff\x7f"),
    "footer.parquet": of_bytes(lambda: b"PAR1\xff\xff\xff\x7fPAR1"),
    **{
        f"{name}.{suffix}": lambda path, make=make: table(path, make())
        for suffix in ("arrow", "parquet")
        for name, make in {
            "rank": partial(ranked, RANK),
            "nesting": partial(nested, DEPTH),
        }.items()
    },
}
OPTIONS = {name: {"pickled": True} for name in FILES if name.startswith("pickled")}
OPTIONS["labels.rec"] = {"labels": 2}


def read_all(path):
    name = registry.name_for(str(path), "")
    for _ in files.reader(name, path, **OPTIONS.get(path.name, {})).batches():
        pass


def main(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    for name in FILES:
        try:
            read_all(Path(folder, name))
            outcome = "read"
        except tensorfmt.Error as refusal:
            outcome = f"refused: {refusal}"
        except Exception as failure:
            outcome = repr(failure)
        print(json.dumps([name, outcome]), flush=True)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, make in FILES.items():
        make(folder / name)
    command = [sys.executable, "-m", "tests.formats.test_limits", folder]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, timeout=SECONDS
    )
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("name", FILES)
def test_it_is_refused(outcomes, name):
    assert outcomes.get(name, "the process died").startswith("refused")


if __name__ == "__main__":
    main(*sys.argv[1:])
