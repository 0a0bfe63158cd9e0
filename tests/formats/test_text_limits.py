"""Text past the limits is refused, with no buffer much larger than the limit."""

import gzip

import pytest

import tensorfmt
from tensorfmt import columns, limits, storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import BLOCK_BYTES, Pick
from tensorfmt.formats.picks import positions

LONGEST = 4 * BLOCK_BYTES


def read(path, format_, **options):
    found = registry.load(format_)
    return list(found.reader(storage.open_input(path), found.read_options.parse(options)).batches())


@pytest.mark.parametrize(
    ("format_", "options", "start"),
    [
        ("csv", {"header": False}, b""),
        ("csv", {"header": False}, b"1,2\n"),
        ("csv", {"header": False, "multiline": True}, b'1,2\n1,"'),
        ("libsvm", {"base": 0}, b"1 1:1\n"),
        ("multislot", {"slots": "a:uint64"}, b"1 1\n"),
        ("rml-csv", {}, b"8,1,2,"),
        ("rml-csv-raw", {"dtype": "float32", "shape": [-1]}, b""),
    ],
)
def test_an_endless_line_or_value(tmp_path, monkeypatch, format_, options, start):
    def capped(shape, *dtype, empty=columns.empty):
        array = empty(shape, *dtype)
        assert array.nbytes <= LONGEST + 2 * BLOCK_BYTES
        return array

    monkeypatch.setattr(limits, "MAX_LINE_BYTES", LONGEST)
    monkeypatch.setattr(columns, "empty", capped)
    path = tmp_path / "long.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"1" * BLOCK_BYTES, 1) * 64)
    with pytest.raises(tensorfmt.DataError, match="is longer than"):
        read(path, format_, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("8,33," + "1," * 33 + "1", "a rank from 0 to 32"),
        ("8,2,99999999999,99999999999,1", "found 1"),
        ("8,2,1,999999999,1", "found 1"),
        ("8,2,99999999999999,0", "enormous"),
        ("8,1,1," + "1" * (limits.MAX_NUMBER_BYTES + 1), "longer than 8,192 bytes"),
    ],
    ids=range(5),
)
def test_a_dump_past_the_limits(tmp_path, text, message):
    (path := tmp_path / "dump.csv").write_text(text)
    with pytest.raises(tensorfmt.DataError, match=message):
        read(path, "rml-csv")


def test_an_image_of_columns_is_found_by_name():
    names = [f"pixel{i}" for i in range(150_528)]
    assert positions(Pick("x", tuple(names)), names, "") == [range(150_528)]
