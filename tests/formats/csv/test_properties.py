import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorfmt import DataError, storage
from tensorfmt.formats.base import Pick
from tensorfmt.formats.csv import lines as csv_text
from tensorfmt.formats.csv import reading
from tensorfmt.formats.csv.reading import CsvReader
from tests.formats.tables import outcomes, read, reader

CELLS = st.text('ab1 ,;\t"\n\ré😀', max_size=6) | st.text('a"', min_size=60, max_size=140)
TABLES = st.integers(1, 5).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), max_size=12)
)


@given(TABLES, st.sampled_from(",;\t"), st.sampled_from([0, 1]), st.sampled_from([7, 100, 9999]))
def test_agrees_with_the_standard_library(rows, delimiter, quoting, block):
    rows = [*rows, ["end"] * len(rows[0])] if rows else []
    rows = [["first"] * len(rows[0]), *rows] if rows else []
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert list(csv.reader(io.StringIO(text.getvalue(), ""), delimiter=delimiter)) == rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_BYTES", block)
        assert read(text.getvalue(), delimiter=delimiter, multiline=True) == rows


def damaged_table(rng, width):
    cells = ["1", "25", "", " ", "-0.5", "é", '"7"', '"a,""b"', '"a\nb"', "NA", "x" * 70]
    cells = rng.choice([cells, cells[:3]])
    lines = [",".join(rng.choices(cells, k=width)) for _ in range(rng.randrange(30))]
    text = bytearray(rng.choice(["\n", "\r\n"]).join(lines).encode())
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(text) + 1)
        text[at : at + rng.randrange(2)] = rng.choice(
            [b'"', b",", b"\n\n", b"\r", b"\xff", b"", b"\n#"]
        )
    return b",".join([b"h"] * width) + b"\n" + text + rng.choice([b"", b"\n", b"\n,,\n\n"])


@pytest.mark.parametrize("multiline", [False, True])
@pytest.mark.parametrize(
    ("delimiter", "ending"), [(",", "\n"), (",", "\r"), ("::", "\n"), ("whitespace", "\n")]
)
def test_damaged_text_reads_alike_in_any_blocks_and_from_any_seek_point(
    monkeypatch, multiline, delimiter, ending
):
    rng = random.Random(1)
    for _ in range(60):
        width = rng.randrange(1, 5)
        text = damaged_table(rng, width).replace(
            b",", delimiter.replace("whitespace", " ").encode()
        )
        text = text if ending == "\n" else text.replace(b"\r\n", b"\n").replace(b"\n", b"\r")
        options = {"header": rng.random() < 0.5, "multiline": multiline, "missing_values": ["NA"]}
        options |= {"delimiter": delimiter, "keep_trailing_gaps": rng.random() < 0.5}
        options["comment"] = comment = rng.choice([None, "#"])
        picks = [Pick("n", (0,), "float32", 0), Pick("s", (width - 1, range(width)), None, "gap")]
        monkeypatch.setattr(reading, "BLOCK_BYTES", 1 << 20)
        table = reader(text, **options)
        expected, plain = outcomes(table.pick(picks)), outcomes(table.blocks())
        assert [line for line, _ in plain] == [line for line, _ in expected]
        size = rng.randrange(4, 100)
        monkeypatch.setattr(csv_text, "BLOCK_BYTES", size)
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        assert outcomes(table.pick(picks)) == expected
        survey = table.survey(rng.randrange(1, 200))
        assert survey.rows == len(expected)
        for mark in survey.seek_points[1:][-3:]:
            assert outcomes(table.pick(picks, mark)) == expected[mark.row :] != []
        if not multiline:  # every line with content is a row of its own
            lines = text.split(b"\n") if ending == "\n" else text.splitlines()
            lines = text.splitlines() if delimiter == "whitespace" else lines
            starts = {n: line.lstrip(b" ,:\r")[:1] for n, line in enumerate(lines[1:], 2)}
            wanted = {n for n, start in starts.items() if start and not (comment and start == b"#")}
            assert wanted <= {n for n, _ in expected}


def test_any_bytes_give_rows_or_an_error():
    rng, read_whole = random.Random(2), 0
    for _ in range(500):
        text = bytes(rng.choices(b'1a,,"\n\n\r \t\0\xef', k=rng.randrange(150)))
        table = reader(text, header=rng.random() < 0.5, multiline=rng.random() < 0.5, delimiter=",")
        try:
            rows = outcomes(table.blocks())
        except DataError:
            continue
        assert table.survey(9).rows == len(rows)
        read_whole += 1
    assert read_whole > 50


def test_threads_and_files_change_nothing(tmp_path, monkeypatch):
    text = "".join(f'{n},"{n % 7}"\n' + "\n" * (n % 1000 == 0) for n in range(60_000))[:-1]
    (tmp_path / "t.csv").write_text(text)
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(csv_text, "_SURVEY_BYTES", 40_000)
    one = reader(text, dtype="int32")
    several = CsvReader(storage.open_input(tmp_path / "t.csv"), one.options, threads=3)
    assert list(several.batches()) == list(one.batches())
    survey = several.survey(100_000)
    assert survey == one.survey(100_000) and survey.rows == 60_000 and len(survey.seek_points) == 6
    for mark in survey.seek_points:
        row, block = mark.row, next(several.blocks(mark))
        assert block.batch[0][0].as_py() == [row, row % 7]
        assert block.lines[0] == 1 + row + (row + 999) // 1000


@pytest.mark.parametrize("seed", range(12))
def test_neighbours_that_are_parsed_together_give_what_each_gives_alone(seed):
    rng = random.Random(seed)
    cells = rng.choice([["1", "25", "7"], ["1", "25", "300", "", "NA", "x", "-0.5"]])
    text = "".join(",".join(rng.choices(cells, k=9)) + ",0\n" for _ in range(rng.randint(1, 700)))
    dtypes = sorted(rng.choices(["float32", "uint8", "float64", None], k=9), key=str)
    gaps = [{}, {"nullable": True}, {"missing": 3}, {"missing": 4, "missing_values": ("NA",)}]
    picks = [Pick(f"c{n}", (n,), dtype, **rng.choice(gaps)) for n, dtype in enumerate(dtypes)]
    (together,) = reader(text).pick(picks)
    bad_rows = []
    for pick in picks:
        (alone,) = reader(text).pick([pick])
        assert together.batch[pick.name].equals(alone.batch[0])
        assert list(together.filled.get(pick.name, ())) == list(alone.filled.get(pick.name, ()))
        bad_rows += alone.bad_rows
    assert sorted(together.bad_rows) == sorted(bad_rows)
