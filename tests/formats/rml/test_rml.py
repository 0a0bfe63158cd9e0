import gzip
import hashlib
import json
import random

import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt import DataError, UsageError, columns, read_tensor, storage, write_tensor
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows
from tensorfmt.formats.rml import csv as rml_csv
from tensorfmt.formats.rml.header import TYPES
from tensorfmt.formats.tensors import reading as tensor
from tensorfmt.formats.tensors.writing import shaped_tensor

FORMATS = {"csv-full": "rml-csv", "csv-raw": "rml-csv-raw", "bin": "rml-bin", "hex": "rml-hex"}
USABLE = [name for name in TYPES if name != "longdouble" or np.finfo(name).nmant == 63]
every_format = pytest.mark.parametrize("format", FORMATS.values())


@pytest.fixture
def file(tmp_path):
    def make(content, name="x"):
        path = tmp_path / name
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return make


@pytest.fixture(params=[None, 5], ids=["whole", "tiny-blocks"])
def block_bytes(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(tensor, "BLOCK_BYTES", request.param)
        monkeypatch.setattr(rml_csv, "_SPAN_BYTES", 300)
        monkeypatch.setattr(rml_csv, "_counted", {})
        monkeypatch.setattr(rml_csv, "_MOST_REMEMBERED", 0)


def reader_of(path, format, threads=1, **options):
    format_ = registry.load(format)
    return format_.reader(storage.open_input(path), format_.read_options.parse(options), threads)


def stacked(blocks):
    return np.concatenate([columns.to_numpy(block.batch.column(0)) for block in blocks])


def vectors(shared):
    folder = shared / "vectors" / "rml"
    for name, facts in json.loads((folder / "expected.json").read_text())["files"].items():
        if facts["dtype"] in USABLE:
            yield folder / name, FORMATS[facts["format"]], facts


def test_every_vector_reads_to_its_values(shared):
    for path, format, facts in vectors(shared):
        stated = () if format == "rml-csv" else (facts["dtype"], facts["shape"])
        x = read_tensor(path, format, *stated)
        assert (columns.dtype_name(x.dtype), list(x.shape)) == (facts["dtype"], facts["shape"])
        if "values_le_hex" in facts:
            assert x.tobytes().hex() == facts["values_le_hex"], path
        else:
            assert hashlib.sha256(x.tobytes()).hexdigest() == facts["values_le_sha256"], path


def test_original_vectors_are_written_byte_for_byte(shared, tmp_path):
    for path, format, facts in vectors(shared):
        if facts["origin"] != "original" or "dirty" in path.name:
            continue
        twin = path.with_name(path.name.split(".")[0] + ".bin")
        x = (
            read_tensor(twin, None, facts["dtype"], facts["shape"])
            if twin.exists()
            else read_tensor(path, format)
        )
        write_tensor(tmp_path / "x", x, format, **({"decimals": 6} if "csv" in format else {}))
        assert (tmp_path / "x").read_bytes() == path.read_bytes(), path


def test_public_dumps_read_exactly(shared):
    for path in (shared / "samples" / "tensor_dumps").iterdir():
        x, expected = read_tensor(path, "rml-csv-raw", "float64"), np.loadtxt(path, delimiter=",")
        assert (x.shape, x.tobytes()) == (expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("rml-csv", b"2,2,2,1,1,-2"),
        ("rml-csv-raw", b"1,-2"),
        ("rml-bin", b"\x01\x00\xfe\xff"),
        ("rml-hex", b"0001\nfffe\n"),
    ],
)
def test_the_layouts(tmp_path, format, content):
    write_tensor(tmp_path / "x", np.array([[1], [-2]], ">i2"), format)
    assert (tmp_path / "x").read_bytes() == content


@every_format
@pytest.mark.parametrize("name", USABLE)
def test_round_trips(tmp_path, format, name):
    rng = np.random.default_rng(0)
    for shape, file_name in [((), "x"), ((0, 3), "x"), ((3, 0), "x.gz"), ((5, 2, 3), "x.gz")]:
        x = np.asarray(
            (rng.random(shape) * 300).astype(np.longdouble).astype(name)
            if "int" in name
            else rng.random(shape).astype(name) / 3
        ).T
        write_tensor(tmp_path / file_name, x, format)
        back = read_tensor(tmp_path / file_name, format, np.dtype(name), x.shape)
        assert back.dtype == x.dtype and np.array_equal(back, x) and back.flags.writeable
        reader = reader_of(tmp_path / file_name, format, dtype=name, shape=x.shape)
        assert sum(map(len, reader.batches())) == reader.known_rows() == len(np.atleast_1d(x))


@every_format
def test_a_tensor_of_many_blocks(tmp_path, format):
    x = np.random.default_rng(1).standard_normal((200_001, 3), np.float32)
    write_tensor(tmp_path / "x", x, format)
    assert np.array_equal(read_tensor(tmp_path / "x", format, "float32", (-1, 3)), x)
    reader = reader_of(tmp_path / "x", format, 2, dtype="float32", shape=[-1, 3])
    assert np.array_equal(stacked(reader.blocks()), x)
    assert reader.estimate_rows() == pytest.approx(len(x), rel=0.05)


@every_format
@pytest.mark.parametrize("shape", [(400,), (57, 7), (3, 10, 13)])
@pytest.mark.parametrize("step", [8, 150])
def test_reading_starts_at_every_mark(tmp_path, block_bytes, format, shape, step):
    x = np.random.default_rng(2).integers(-999, 999, shape, np.int16)
    write_tensor(tmp_path / "x", x, format)
    options = {"dtype": "int16", "shape": (-1, *shape[1:])}
    rows, seek_points = reader_of(tmp_path / "x", format, 2, **options).survey(step)
    assert (rows, seek_points) == reader_of(tmp_path / "x", format, **options).survey(step)
    assert rows == len(x) and len(seek_points) > 2
    for mark in seek_points[:: 1 + len(seek_points) // 4]:
        blocks = list(reader_of(tmp_path / "x", format, **options).blocks(mark))
        assert np.array_equal(stacked(blocks), x[mark.row :])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", []),
        (b"\xef\xbb\xbf1, 2 ,\t3,\r\n", [1, 2, 3]),
        (b"\n1\r\n\r\n \n2\n3", [1, 2, 3]),
        (b"1,2,\n3,4,\n5", [1, 2, 3, 4, 5]),
        (b"1,2,", [1, 2]),
        (b"0x1.8p1,1e1", [3, 10]),
        (b"1,2,3\n", [1, 2, 3]),
        (b"1,2,3\r\n\r\n4,5,6", [[1, 2, 3], [4, 5, 6]]),
    ],
)
@pytest.mark.parametrize("name", ["x", "x.gz"])
def test_loose_text(file, block_bytes, content, expected, name):
    assert read_tensor(file(content, name), "rml-csv-raw", "float32").tolist() == expected


def test_lines_are_counted_as_a_plain_split_would(file, block_bytes):
    rng = random.Random(3)
    for number in range(60):
        width = rng.choice([1, 2, 40])
        lines = [["7"] * (width + (rng.random() < 0.1)) for _ in range(rng.randint(1, 6))]
        ends = rng.choices(["\n", "\r\n", " \n\n", ",\n"], [3, 3, 3, number % 3 * 4], k=len(lines))
        path = file(
            "".join(",".join(line) + end for line, end in zip(lines, ends, strict=True)).encode(),
            f"{number}",
        )
        matrix = (
            sum(len(line) > 1 and "," not in end for line, end in zip(lines, ends, strict=True)) > 1
        )
        if matrix and len(set(map(len, lines))) > 1:
            with pytest.raises(DataError, match="as on line 1"):
                read_tensor(path, "rml-csv-raw", "int8")
        else:
            shape = (len(lines), len(lines[0])) if matrix else (sum(map(len, lines)),)
            assert read_tensor(path, "rml-csv-raw", "int8").shape == shape


@pytest.mark.parametrize("shape", [(2, 6), (-1, 2, 3), (1, 2, 6), (12,)])
def test_shapes_that_a_matrix_fits(file, shape):
    x = read_tensor(file(b"0,1,2,3,4,5\n6,7,8,9,10,11\n"), "rml-csv-raw", "int8", shape)
    assert np.array_equal(x, np.arange(12).reshape(shape))


def test_a_header_on_its_own_line(file):
    assert read_tensor(file(b"4,2,2,2\n1,2\n3,4\n"), "rml-csv").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("format", "content", "shape", "message"),
    [
        ("rml-csv", b"4,2,2,2,10,20,30", None, r"expected 4 values .*found 3"),
        ("rml-csv", b"4,2,2,2,1,2,3,4,5", None, r"expected 4 values .*found 5"),
        ("rml-csv", b"4,2,99999999999,4,1", None, r"expected 399999999996 values .*found 1"),
        ("rml-csv", b"4,2,99999999999,0,", None, "enormous"),
        ("rml-csv", b"4,1,2,1,,2", None, "found 3; also, at byte 8 a value is missing"),
        ("rml-csv", b"4,1,2,1,2", (3,), r"expected 3 values for the shape \[3\], found 2"),
        ("rml-csv", b"8,1,1,1", None, "holds float32, not int32"),
        ("rml-csv", b"11,1,1,1", None, "byte 0: expected a type code"),
        ("rml-csv", b"4,33,1", None, "byte 2: expected a rank"),
        ("rml-csv", b"4,2,1", None, "size of axis 1, found the end of the file"),
        ("rml-csv", b"4,2,3,2\n1,2,3\n4,5,6", None, "2 lines of 3 values do not fit"),
        ("rml-csv-raw", b"1,2,3", (-1, 2), "expected a multiple of 2 values .*found 3"),
        ("rml-csv-raw", b"1 2\n3 4\n", (2, 2), "'1 2' is not one number"),
        ("rml-csv-raw", b"1,2,3\n\n4,5\n6,7,8,9", (3, 3), "line 3: expected 3 .*found 2"),
        ("rml-csv-raw", b"1,2,3\n4,5,\n6,7,8\n", (-1,), "line 2: expected 3 .*found 2"),
        ("rml-csv-raw", b"1,2,3\n4,5,6\n", (-1, 2), "2 lines of 3 values do not fit"),
        ("rml-bin", b"123456", None, "byte 4: after 1 int32 values, the file ends with 2 bytes"),
        ("rml-bin", b"12345678", (3,), "expected 3 values .*found 2"),
        ("rml-hex", b"00000001\n0002\n", None, "the last value has 4 digits"),
    ],
)
@pytest.mark.parametrize("name", ["x", "x.gz"])
def test_a_wrong_count_or_layout_is_refused(
    file, block_bytes, name, format, content, shape, message
):
    path, options = file(content, name), {"dtype": "int32", "shape": shape}

    def read_as_a_build_does():
        reader = reader_of(path, format, **options)
        rows, seek_points = reader.survey(4)
        blocks, rows = reader.blocks(seek_points[-1]), rows - seek_points[-1].row
        while rows > 0:
            rows -= len(next(blocks).batch)

    for read in (lambda: read_tensor(path, format, **options), read_as_a_build_does):
        with pytest.raises(DataError, match=message) as caught:
            read()
        assert caught.value.path == str(path) and caught.value.remedy


@pytest.mark.parametrize("content", [b"1,,2", b",1", b"1,\n,2", b"1, ,2"])
def test_a_gap_is_an_error(file, block_bytes, content):
    with pytest.raises(DataError, match="a value is missing"):
        list(reader_of(file(content), "rml-csv-raw", dtype="int8").blocks())


@pytest.mark.parametrize(
    ("format", "content", "second"),
    [
        ("rml-csv-raw", b"1,2,\n\nx,y,\n5,6,7,300", "value 8 (byte 17): '300' does not fit"),
        ("rml-hex", b"01\n02\nxx\nyy\n05\n06\n07\n0g\n", "value 8 (byte 21): '0g' is not hex"),
    ],
)
def test_a_bad_value_is_a_bad_row_of_its_row(file, block_bytes, format, content, second):
    blocks = list(reader_of(file(content), format, dtype="int8", shape=[-1, 2]).blocks())
    starts = np.cumsum([0, *(len(block.batch) for block in blocks)])
    bad_rows = {
        at + f.row: f.cause
        for at, block in zip(starts, blocks, strict=False)
        for f in block.bad_rows
    }
    assert list(bad_rows) == [1, 3] and bad_rows[3].startswith(second)
    assert stacked(blocks)[::2].tolist() == [[1, 2], [5, 6]]
    with pytest.raises(DataError, match=r"value 3 \(byte 6\)"):
        read_tensor(file(content), format, "int8")


def test_many_bad_rows_come_a_few_at_a_time(file):
    blocks = list(reader_of(file(b"1,x," * 2500), "rml-csv-raw", dtype="int8").blocks())
    assert [len(block.bad_rows) for block in blocks] == [1000, 1000, 500]
    assert stacked(blocks).tolist() == [1, 0] * 2500
    assert all(stacked([block])[[f.row for f in block.bad_rows]].max() == 0 for block in blocks)


def test_a_bool_is_0_or_1(file):
    with pytest.raises(DataError, match="value 2 is the byte 2"):
        read_tensor(file(b"\x01\x02"), "rml-bin", bool)


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        (None, [0, 1, 2, 3, 4, 5]),
        ([3, 2], [0, 1, 2, 3, 4, 5]),
        ([-1, 3], [[0, 1, 2], [3, 4, 5]]),
        ([3, -1], {"sizes": [2], "data": [0, 1, 2, 3, 4, 5]}),
        ([-1, -1], {"sizes": [2, 3], "data": [0, 1, 2, 3, 4, 5]}),
    ],
)
def test_a_file_as_one_row(file, shape, value):
    reader = reader_of(
        file(b"4,2,2,3,0,1,2,3,4,5"), "rml-csv", per_file=True, shape=shape, name="x"
    )
    (batch,) = reader.batches()
    batch.validate(full=True)
    assert batch.column("x").type == columns.type_of(np.dtype("int32"), shape or (2, 3))
    assert (batch.column("x").to_pylist(), reader.survey(1).rows) == ([value], 1)


def test_a_bad_file_as_one_row(file, block_bytes):
    (block,) = reader_of(file(b"1,2,3,x,y"), "rml-csv-raw", per_file=True, dtype="int8").blocks()
    assert [(bad_row.row, bad_row.text) for bad_row in block.bad_rows] == [(0, "x")]


def test_an_unknown_later_axis(file):
    reader = reader_of(file(b"1,2,3,4,5,6"), "rml-csv-raw", dtype="int8", shape=[2, -1])
    assert stacked(reader.blocks()).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_rank_0_survives_conversion(file, tmp_path):
    tensorfmt.convert(file(b"4,0,42"), tmp_path / "x.arrow", source_format="rml-csv")
    tensorfmt.convert(tmp_path / "x.arrow", tmp_path / "y", target_format="rml-csv")
    assert (tmp_path / "y").read_bytes() == b"4,0,42"
    assert read_tensor(tmp_path / "x.arrow").shape == ()


def test_other_formats_hold_a_tensor_too(tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    write_tensor(tmp_path / "x.arrow", x)
    assert np.array_equal(read_tensor(tmp_path / "x.arrow", shape=(-1, 2)), x.reshape(3, 2))
    with pytest.raises(DataError, match="holds float32, not int8"):
        read_tensor(tmp_path / "x.arrow", dtype=np.int8)


def test_uncounted_rows_are_counted_before_the_header():
    x = np.arange(300_000).reshape(-1, 3)
    batch = columns.batch_of({"x": columns.from_numpy(x)})
    with shaped_tensor(Rows(batch.schema, [batch[:7], batch[7:]])) as counted:
        assert np.array_equal(np.concatenate(list(counted.chunks)).reshape(counted.shape), x)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [1], "b": [2.5]}, "there are 2"),
        ({"a": ["1"]}, "holds numbers"),
        ({"a": [1, None]}, "row 2: a tensor cannot hold a missing value"),
        ({"a": [True]}, "no type code for bool"),
    ],
)
def test_what_is_no_tensor_is_refused(tmp_path, table, message):
    batch = pa.record_batch(table)
    with (tmp_path / "x.arrow").open("wb") as file, pa.ipc.new_file(file, batch.schema) as out:
        out.write(batch)
    with pytest.raises(DataError, match=message):
        tensorfmt.convert(tmp_path / "x.arrow", tmp_path / "y", target_format="rml-csv")
    assert not (tmp_path / "y").exists()


def test_wrong_calls(file):
    path = file(b"1", "x.csv")
    for call, message in [
        (lambda: read_tensor(path), "State it with `format="),
        (lambda: read_tensor(path, "rml-csv-raw"), "dtype: this key is required"),
        (lambda: read_tensor(path, "rml-csv-raw", "flaot32"), "meant 'float32'"),
        (lambda: read_tensor(path, "rml-csv-raw", "complex64"), "cannot hold complex64"),
        (lambda: read_tensor(path, "rml-bin", ">i4"), "no dtype '>i4'"),
        (lambda: read_tensor(path, "rml-bin", "int8", (-1, -1)), "only one axis"),
        (lambda: read_tensor(path, "rml-bin", "int8", (1.5,)), "shape"),
        (lambda: write_tensor(path, [1], "rml-bin", overwrite=False), "exists"),
        (lambda: write_tensor(path, ["a"], "rml-bin"), "no dtype"),
        (lambda: write_tensor(path, np.ma.array([1], mask=True), "rml-bin"), "masked"),
    ]:
        with pytest.raises(UsageError, match=message):
            call()


@every_format
def test_cuts_and_flips(file, tmp_path, format):
    x = np.random.default_rng(4).standard_normal((6, 5), np.float32)
    write_tensor(tmp_path / "good", x, format)
    good, rng = (tmp_path / "good").read_bytes(), random.Random(4)
    for _ in range(150):
        at = rng.randrange(len(good))
        flipped = good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :]
        try:
            back = read_tensor(file(rng.choice([good[:at], flipped])), format, "float32", x.shape)
        except tensorfmt.Error:
            continue
        assert (back != x).sum() <= 1  # with no checksum, a changed digit is another number


@pytest.mark.parametrize("content", [b"1;2\n", b"1\t2\n", b'"1","2"', b"# x\n1\n"])
def test_a_table_is_pointed_to_the_csv_format(file, content):
    with pytest.raises(DataError, match="as a csv table"):
        read_tensor(file(content), "rml-csv-raw", "float32")


@every_format
def test_a_remote_file_has_the_same_marks(tmp_path, block_bytes, format):
    x, surveys = np.arange(900, dtype=np.int16).reshape(-1, 3), []
    for url in (tmp_path / "x", f"memory://{tmp_path.name}/x"):
        write_tensor(url, x, format)
        reader = reader_of(url, format, dtype="int16", shape=[-1, 3])
        surveys.append(reader.survey(500))
        last = surveys[-1].seek_points[-1]
        assert np.array_equal(stacked(reader.blocks(last)), x[last.row :])
    assert surveys[0] == surveys[1]


@pytest.mark.parametrize("name", ["images-idx3-ubyte", "images-idx3-ubyte.gz"])
def test_an_offset_passes_over_an_idx_header(file, name, block_bytes):
    images = np.arange(30, dtype="u1").reshape(5, 2, 3)
    path = file(np.array([0x803, 5, 2, 3], ">u4").tobytes() + images.tobytes(), name)
    reader = reader_of(path, "rml-bin", dtype="uint8", shape=[-1, 2, 3], offset=16)
    assert np.array_equal(reader.array(), images)
    survey = reader.survey(8)
    assert survey.rows == 5
    for point in survey.seek_points:
        assert np.array_equal(stacked(reader.blocks(point)), images[point.row :])
    with pytest.raises(DataError, match="ends within the 47 bytes"):
        read_tensor(path, "rml-bin", dtype="uint8", offset=47)
