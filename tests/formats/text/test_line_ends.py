"""Lone CRs end lines in every format that has a row on each line."""

import gzip

import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.formats.convert import open_rows
from tests.slots import plain

FORMATS = [
    ("libsvm", b"# top\n" + b"%d 1:2 # why\n", {"base": 1}),
    ("multislot", b"1 %d 1 6\n", {"slots": "a:int64:1,b:int64"}),
    ("paddlerec", b"a:%d b:2\n", {"slots": "a:int64:1,b:int64"}),
    ("jsonl", b'{"a": %d}\n', {}),
]


def rows_of(path, format_, options):
    return pa.Table.from_batches(open_rows(path, format_, options).batches).to_pylist()


@pytest.mark.parametrize(("format_", "line", "options"), FORMATS)
def test_cr_gives_the_rows_that_lf_does(tmp_path, format_, line, options):
    text = b"".join(line % number for number in range(40))
    (tmp_path / "lf").write_bytes(text)
    expected = rows_of(tmp_path / "lf", format_, options)
    assert len(expected) == 40
    crs = text.replace(b"\n", b"\r")
    files = {"cr": crs, "open": crs[:-1], "closed": crs + b"\n", "cr.gz": gzip.compress(crs)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert rows_of(tmp_path / name, format_, options) == expected
    reader = plain.reader_of(tmp_path / "cr", format_, **options)
    rows, seek_points = reader.survey(64)
    assert rows == 40 and len(seek_points) > 2
    for point in seek_points:
        found = [row for block in reader.blocks(point) for row in block.batch.to_pylist()]
        assert found == expected[point.row :]


def test_a_comment_hides_no_row_behind_a_stray_cr(tmp_path):
    (tmp_path / "a").write_bytes(b"0 1:2\n# note\r1 1:3\n")
    assert [row["label"] for row in rows_of(tmp_path / "a", "libsvm", {"base": 1})] == [0, 1]


@pytest.mark.parametrize(("format_", "read"), [("rml-csv", {}), ("rml-csv-raw", {"dtype": "int8"})])
def test_a_dump_names_its_lone_crs(tmp_path, format_, read):
    (tmp_path / "a").write_bytes(b"4,1\r2,5,6\r")
    with pytest.raises(tensorfmt.DataError, match="lone CR"):
        rows_of(tmp_path / "a", format_, read)
