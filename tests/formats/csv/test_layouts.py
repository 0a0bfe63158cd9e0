"""Tables that are more than a header and comma-separated rows."""

import gzip
import io
import random

import numpy as np
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import DataError, columns
from tensorfmt.formats.base import Pick
from tensorfmt.formats.csv import reading
from tensorfmt.formats.csv.options import CsvOptions
from tensorfmt.formats.csv.reading import CsvReader
from tests.formats.tables import outcomes, read, reader

SPACED = {"delimiter": "whitespace", "comment": "#"}
PAIR = Pick("pair", (range(2),), "int8")


def matrix_text(rng):
    def number():
        value = rng.gauss(0, 1) * 10.0 ** rng.randrange(-30, 30)
        spelled = [
            f"{value:.18e}",
            repr(value),
            f"{value:+.3f}",
            f"{value:.7E}",
            "007",
            "-.5",
            "5.",
        ]
        return rng.choice(
            [*spelled, rng.choice(["nan", "-inf", "+Infinity", "NaN", "-0", "1e-999"])]
        )

    def blanks(least):
        return "".join(rng.choices("      \t\t\v\f\x1c", k=rng.randrange(least, 4)))

    def comment():
        return rng.choice(["#", "# 1 2", '#"é', "#a#b"]) if rng.random() < commented else ""

    width, commented = rng.randrange(1, 7), rng.choice([0, 0.3])
    endings = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    lines = []
    for row in range(rng.randrange(1, 30)):
        cells = [number() for _ in range(width * (row == 0 or rng.random() < 0.8))]
        line = blanks(0) + "".join(cell + blanks(1) for cell in cells[:-1]) + "".join(cells[-1:])
        lines.append(line + blanks(0) + comment() + rng.choice(endings))
    text = "".join(rng.sample(lines, len(lines)))
    return text.rstrip("\r\n") if rng.random() < 0.3 else text


def test_whatever_loadtxt_reads_gives_the_same_values(monkeypatch):
    rng = random.Random(0)
    for _ in range(300):
        text, size = matrix_text(rng), rng.choice([9, 200, 9999])
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        expected = np.loadtxt(io.StringIO(text, newline=None), ndmin=2)
        table = reader(text, dtype="float64", **SPACED)
        found = np.vstack([columns.to_numpy(batch[0]) for batch in table.batches()])
        assert found.shape == expected.shape and found.tobytes() == expected.tobytes(), text
        assert table.survey(50).rows == len(expected)


def test_a_comment_sign_within_text_is_text():
    assert read("1 C#\n2 a.org/x#y #z\n", **SPACED) == [["1", "C#"], ["2", "a.org/x#y"]]
    assert read("1,#2\n#3,4\n5,6 # 7\n", comment="#") == [["1", "#2"], ["5", "6 # 7"]]
    assert read('"a\n#b"\n#c\n"#d"\n', comment="#", multiline=True) == [["a\n#b"], ["#d"]]


def test_any_columns_between_whitespace():
    picks = Pick("n", (2, 0), "int8"), Pick("t", (1, 0), None, "?")
    found = read("  1   a  2\n 30  NA  4 \n", *picks, delimiter="whitespace", missing_values=["NA"])
    assert found == [[[2, 1], ["a", "1"]], [[4, 30], ["?", "30"]]]


def test_part_of_a_long_delimiter_is_text():
    assert read('1::a: b::"c::d"\n2:::::e\n', delimiter="::") == [
        ["1", "a: b", "c::d"],
        ["2", "", ":e"],
    ]
    assert read("a<SEP>b\nS<SEP>E\n", PAIR._replace(dtype=None), delimiter="<SEP>")[1] == [
        ["S", "E"]
    ]


def test_line_breaks_within_quotes_are_kept_where_lines_end_in_cr():
    assert read('a,b\r1,"x\ry\nz"\r2,w\r', multiline=True)[1:] == [["1", "x\ry\nz"], ["2", "w"]]


@pytest.mark.parametrize(
    ("text", "options"),
    [("  1  2\n 30  4\n", {}), ("  1  2\n 30  4\n", {"delimiter": " "}), ("1 2\n3 4\n", {})],
)
def test_an_aligned_matrix_asks_for_whitespace(text, options):
    with pytest.raises(DataError, match='`delimiter = "whitespace"`'):
        read(text, dtype="float64", **options)


def test_names():
    assert CsvOptions.parse({"names": ["a"]}).header is False
    assert read("1::2\n", Pick("b", ("b",), "int8"), delimiter="::", names=["a", "b"]) == [[2]]
    with pytest.raises(DataError, match="has 3 cells, but `names` has 2"):
        read("1,2,3\n", names=["a", "b"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"x"\t"y"\n"1"\t5\t6\n"2"\t7\t8\n', {"delimiter": "\t"}),
        ('"x" "y"\n"Mazda RX4" 5 6\n"Valiant" 7 8\n', {"delimiter": " "}),
        ("   x y\ngeneA 5 6\ngeneB 7 8\n", {"delimiter": "whitespace"}),
        ('"x","y"\n"1",5,6\n"2",7,8\n', {}),
        ("x,y\na,5,6\na,7,8\n", {"row_names": True}),
        ('"","x","y"\n"1",5,6\n"2",7,8\n', {"row_names": "true"}),
    ],
)
def test_row_names_are_left_out(text, options):
    table = reader(text, header=True, **options)
    assert table.column_names() == ["x", "y"] and table.details()["row_names"] == "left out"
    assert read(text, header=True, **options) == [["5", "6"], ["7", "8"]]
    assert read(text, PAIR, Pick("y", ("y",)), header=True, **options)[1] == [[7, 8], "8"]
    named = reader(text, header=True, **options | {"row_names": "who"})
    assert named.column_names() == ["who", "x", "y"] and len(outcomes(named.blocks())[0][1]) == 3


@pytest.mark.parametrize(
    "text",
    ["id,x\n1,0,5\n2,1,5\n", "a;b\n1;2;\n2;3;\n", "Title\nx;y\n1;2\n", "a;b\n1;2;3\n2;4\n"],
)
def test_other_rows_with_one_cell_too_many_are_not_taken_for_named_ones(text):
    with pytest.raises(DataError, match=r"line 2: .*`row_names = true`"):
        read(text, header=True, delimiter=";" if ";" in text else ",")


@pytest.mark.parametrize(
    ("last", "multiline"), [('end"', False), ('end",extra', False), ('end",extra', True)]
)
def test_no_line_of_a_bad_quoted_cell_is_a_row(monkeypatch, last, multiline):
    text = "0,a\n" * 5 + '1,"first\n' + "2,middle\n" * 20 + last + "\n" + "3,b\n" * 20
    for size in (7, 9999):
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        table = reader(text, multiline=multiline)
        found = outcomes(table.blocks())
        assert [line for line, row in found if isinstance(row, tuple)] == list(range(6, 28))
        survey = table.survey(10)
        assert survey.rows == len(found) == 47 and (multiline or survey.seek_points[-1].row > 27)
        for point in survey.seek_points:
            assert outcomes(table.blocks(point)) == found[point.row :]


def test_a_quoted_cell_of_many_short_lines_in_a_wide_table():
    row = ",".join("1" * 50)
    found = outcomes(reader(f'{row}\n"a\n' + "b\n" * 99 + f'{row}\n",{row[2:]}\n{row}\n').blocks())
    assert [line for line, row in found if isinstance(row, list)] == [1, 104]


@pytest.mark.parametrize(
    ("pick", "options", "last", "empty_rows"),
    [
        (PAIR._replace(missing=0), {}, [[[0, 0]]] * 2, 0),
        (PAIR._replace(nullable=True), {}, [[None]] * 2, 0),
        (PAIR, {}, [], 2),
        (PAIR._replace(missing=0), {"keep_trailing_gaps": False}, [], 2),
    ],
)
def test_trailing_rows_of_gaps_are_kept_or_counted(pick, options, last, empty_rows):
    text = "1,2\n,\n , \n\n"
    assert read(text, pick, **options) == [[[1, 2]], *last]
    table = reader(text, **options)
    assert sum(block.empty_rows for block in table.pick([pick])) == empty_rows
    assert CsvReader(table.source, table.options_for([pick])).survey(1).rows == 1 + len(last)


@pytest.mark.parametrize("read_as", [{}, {"dtype": "int8"}])
def test_empty_parts_hold_no_rows(tmp_path, read_as):
    (parts := tmp_path / "parts").mkdir()
    contents = {"0.csv": b"", "1.csv": b"t\na,b\n1,2\n", "2.csv": b"\xef\xbb\xbf\r\n"}
    for name, content in (contents | {"3.csv.gz": gzip.compress(b"")}).items():
        (parts / name).write_bytes(content)
    options = {"header": True, "skip": 1, **read_as}
    done = tensorfmt.convert(parts, tmp_path / "o.arrow", source_format="csv", read=options)
    assert done.rows == 1


def test_per_file():
    text, options = "t,x,y\na,1,2\nb,,4\n", {"header": True, "per_file": True}
    picks = Pick("xy", ("x", "y"), "int8", 9), Pick("t", ("t",)), Pick("x", (1,), nullable=True)
    assert read(text, *picks, **options) == [[[[1, 2], [9, 4]], ["a", "b"], None]]
    assert read(text, **options) == [[["a", "b"], ["1", ""], ["2", "4"]]]
    assert read("t,x,y\n", *picks, **options) == [[[], [], []]]
    assert reader(text, **options).survey(1).rows == 1
    with pytest.raises(DataError, match="line 3, column x: the cell is empty"):
        read(text, Pick("x", ("x",), "int8"), **options)
    with pytest.raises(DataError, match="the file is empty"):
        read("", **options)


def test_lists_in_convert(tmp_path):
    source, target = tmp_path / "a.csv", tmp_path / "a.parquet"
    source.write_text("emb,tags\n\"[0.5, 2]\",\"['a, b', 'c']\"\n[ 1.  -3. ],[]\n")
    options = {"source_format": "csv", "cast": {"emb": "float32"}}
    with pytest.raises(DataError, match=r"line 2, column emb: .*read=.*lists"):
        tensorfmt.convert(source, target, read={"header": True}, **options)
    tensorfmt.convert(source, target, read={"header": True, "lists": "emb,tags"}, **options)
    assert pq.read_table(target).to_pydict() == {
        "emb": [[0.5, 2], [1, -3]],
        "tags": [["a, b", "c"], []],
    }
    with pytest.raises(DataError, match="line 2, column 0: 'x' is not a number"):
        read('[1]\n"[2, x]"\n', Pick("p", (0,), "int8"), lists=["0"], delimiter=",")


def test_quotes_as_plain_text_is_the_first_remedy():
    for text in 'a\t1\na 12" plate\t2\nb\t3\n', 'a\t1\n"Stop\t2\nall"\t3\n':
        with pytest.raises(DataError, match=r'line 2: [^.]*. Set `quote = ""`'):
            read(text, delimiter="\t")
        assert len(read(text, delimiter="\t", quote="")) == 3
