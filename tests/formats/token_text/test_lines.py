"""What the three formats share."""

import gzip
import re
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import Error
from tensorfmt.formats.text.tokens import padded_copy, tokenize
from tests.formats.token_text.files import read
from tests.slots import plain

FORMATS = [
    ("multislot", b"1 %d 2 0.5 -1e3\n", {"slots": "n:int64:1,x:float32"}),
    ("paddlerec", b"x:0.5 n:%d x:2\r\n", {"slots": "n:int64:1,x:float32"}),
    ("libsvm", b"%d qid:1 3:0.5 4:1 # why\n\n", {"base": 1}),
    ("libsvm", b"%d 1:3:0.5 2:4:1\n", {"base": 0}),
]


@pytest.mark.parametrize("comments", [False, True])
def test_tokens_are_those_of_a_plain_split(comments):
    random = Random(0)
    for _ in range(300):
        text = bytes(random.choices(b"aaaa1: \t\r\n#\0", k=random.randrange(200))) + b"\n"
        lines = [line.removesuffix(b"\r") for line in text.split(b"\n")[:-1]]
        lines = [re.sub(rb"#[^\r]*\r*", b" ", line) if comments else line for line in lines]
        rows = {number: re.findall(rb"[^ \t]+", line) for number, line in enumerate(lines)}
        tokens, count = tokenize(padded_copy(np.frombuffer(text, np.uint8)), comments)
        found = {
            line: [tokens.token(span) for span in tokens.rows(row, row + 1).spans]
            for row, line in enumerate(tokens.lines)
        }
        assert count == len(lines)
        if not (comments and b"\r#" in text):
            assert found == {line: row for line, row in rows.items() if row or not comments}


@pytest.mark.parametrize(("format_", "line", "options"), FORMATS)
def test_marks_threads_and_gzip_give_the_same_rows(tmp_path, format_, line, options):
    count, text = 150_000, b"".join(line % number for number in range(150_000))
    (tmp_path / "a").write_bytes(text)
    (tmp_path / "a.gz").write_bytes(gzip.compress(text, 1))
    reader = plain.reader_of(tmp_path / "a", format_, threads=2, **options)
    rows, seek_points = reader.survey(1 << 20)
    assert rows == count and len(seek_points) > 1
    assert 0.8 < reader.estimate_rows() / count < 1.2
    for mark in seek_points:
        blocks = list(reader.blocks(mark))
        numbers = np.concatenate([block.batch[0] for block in blocks])
        assert np.array_equal(numbers, np.arange(mark.row, count))
        lines = np.concatenate([block.lines for block in blocks])
        assert np.array_equal(lines, numbers * line.count(b"\n") + 1)
    assert read(tmp_path / "a.gz", format_, **options) == read(tmp_path / "a", format_, **options)
    assert (
        len(plain.reader_of(tmp_path / "a.gz", format_, **options).survey(1 << 20).seek_points) == 1
    )


@pytest.mark.parametrize(("format_", "line", "options"), FORMATS)
def test_damage_never_crashes_or_touches_other_rows(tmp_path, format_, line, options):
    path, random, errors = tmp_path / "a", Random(0), 0
    first, middle, last = line % 1, line % 22, line % 3
    path.write_bytes(first + last)
    expected = read(path, format_, **options).to_pylist()
    for _ in range(150):
        damaged = bytearray(middle[: random.randint(1, len(middle))])
        damaged[random.randrange(len(damaged))] = random.choice(b"09 :#-.e\n\r\0\xff")
        path.write_bytes(first + damaged + b"\n" + last)
        reader = plain.reader_of(path, format_, **options)
        rows = pa.Table.from_batches(block.batch for block in reader.blocks())
        rows.validate(full=True)
        assert rows.take([0, len(rows) - 1]).to_pylist() == expected
        assert reader.survey(100).rows == len(rows)
        try:
            read(path, format_, **{key: value for key, value in options.items() if key != "slots"})
        except Error:
            errors += 1
    assert errors > 30


@pytest.mark.parametrize(("format_", "line", "options"), FORMATS)
def test_an_empty_file_has_no_rows(tmp_path, format_, line, options):
    (tmp_path / "a").touch()
    assert len(read(tmp_path / "a", format_, **options)) == 0


def test_short_lines_of_a_wide_slot_come_in_small_blocks(tmp_path):
    (tmp_path / "a").write_bytes(b"1 1\n" * 100)
    blocks = list(plain.reader_of(tmp_path / "a", "multislot", slots="x:uint8:1000000").blocks())
    assert max(len(block.batch) for block in blocks) < 10
    assert plain.joined(block.lines.tolist() for block in blocks) == list(range(1, 101))
