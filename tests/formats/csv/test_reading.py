import bz2
import csv
import gzip
import io

import numpy as np
import pyarrow as pa
import pytest

from tensorfmt import DataError, UsageError, columns, limits, storage
from tensorfmt.formats.base import Pick
from tensorfmt.formats.csv.options import CsvOptions
from tensorfmt.formats.csv.reading import CsvReader
from tests.formats.tables import outcomes, read, reader

CLEAN = "id,x,name\n1,0.5,ann\n2,-3,bo\n"
PICKS = (Pick("n", ("id", "x"), "float32"), Pick("name", ("name",)))
PAIR = Pick("pair", (range(2),), "int8")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r\n", 2), {}),
        (CLEAN[:-1], {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", "\r", 2), {}),
        ("\ufeffA title\r" + CLEAN.replace("\n", "\r") + ",,\r\r", {"skip": 1}),
        (CLEAN.replace(",", "::") + "::::\n", {"delimiter": "::"}),
        (CLEAN.replace(",", " | ").replace("ann", '"ann"'), {"delimiter": " | "}),
        (CLEAN.replace(",", "§"), {"delimiter": "§"}),
        (" " + CLEAN.replace(",", " \t ").replace("\n", " \r\n\n"), {"delimiter": "whitespace"}),
        (
            '"id" "x" "name"\n1 .5 "ann"#c\n2 -3 bo # "d\n',
            {"delimiter": "whitespace", "comment": "#"},
        ),
        ('// a, "b\n' + CLEAN.replace("\n", "\n  //,,\n"), {"comment": "//"}),
        (bz2.compress(CLEAN.replace(",", "\t").encode()), {"name": "t.TSV.bz2"}),
        ("\n" + CLEAN.replace("\n", "\n \r\n\n"), {}),
        (CLEAN + ",,\r\n\n , ,\n,,", {}),
        (" id , x , name\n 1 , 0.5 ,ann\n2,\t-3,bo\n", {}),
        ('\ufeff"id","x","name"\r\n"1", "0.5" ,"ann"\r\n"2","-3","bo"', {}),
        ("name,x,id\nann,.5,1.0\nbo,-3e0,+2\n", {}),
        ('A "title\n\n' + CLEAN, {"skip": 2}),
        (CLEAN.replace(",", ";"), {"delimiter": ";"}),
        (CLEAN.replace(",", "\t"), {"delimiter": r"\t"}),
        (gzip.compress(CLEAN.replace(",", "\t").encode()), {"name": "t.tsv.gz"}),
        (CLEAN.replace("ann", "'ann'"), {"quote": "'"}),
        (CLEAN.encode("utf-16"), {"encoding": "UTF-16"}),
        (("\ufeff" + CLEAN).encode("utf-16-be"), {"encoding": "utf-16-be"}),
        ('"id\n",x,name' + CLEAN[9:], {"multiline": True}),
    ],
)
def test_ways_of_saving_give_the_same_rows(text, options):
    assert read(text, *PICKS, header=True, **options) == [[[1, 0.5], "ann"], [[2, -3], "bo"]]
    table = reader(text, header=True, **options)
    assert CsvReader(table.source, table.options_for(PICKS)).survey(1).rows == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace(",name", "\r,name"), {}, "CR that no LF follows"),
        (CLEAN.replace("\n", "\r\r\n"), {}, "CR that no LF follows"),
        (CLEAN.replace(",", "::"), {}, 'Set `delimiter = "::"`'),
        (CLEAN.replace(",", "  "), {}, 'set `delimiter = "whitespace"`'),
        (CLEAN + "# the end\n", {}, 'line 4: .*Set `comment = "#"`'),
        (CLEAN.replace("2,", "#DIV/0!,"), {}, "is not a number. Correct the value"),
        (bz2.compress(CLEAN.encode()), {}, "Add .bz2"),
        (CLEAN.replace(",", ";"), {}, 'Set `delimiter = ";"`'),
        ('"id"\t"x"\n', {}, r'Set `delimiter = "\\t"`'),
        (CLEAN, {"delimiter": ";"}, 'set `delimiter = ","`'),
        ("Sales, 2020\n\n" + CLEAN, {}, "set `skip = 2`"),
        ("sep=;\n" + CLEAN, {}, '`skip = 1` and `delimiter = ";"`'),
        (CLEAN, {"header": False}, "set `header = true`"),
        (CLEAN.encode("utf-16"), {}, 'encoding = "utf-16"'),
        (CLEAN.encode("utf-16-le"), {}, "UTF-16"),
        (CLEAN.encode("utf-16")[:-1], {"encoding": "utf-16"}, "not in the stated encoding"),
        (gzip.compress(CLEAN.encode()), {}, "Add .gz"),
        (gzip.compress(CLEAN.encode())[:-3], {"name": "t.csv.gz"}, "not whole gzip"),
        (CLEAN.replace("0.5", '"0,5"'), {}, "line 2, column x: .*decimal point"),
        (CLEAN.replace("0.5", "0,5"), {}, "line 2: .* 4 cells.*decimals with a point"),
        (CLEAN.replace("0.5", "NA"), {}, "missing_values"),
        (CLEAN.replace("bo", "bö").encode("cp1252"), {}, "line 3, column name: .*`encoding`"),
        (CLEAN.replace("id", "ïd").encode("cp1252"), {}, "line 1: the name .*`encoding`"),
        ("id,x,name,x\n", {}, "several columns are named 'x'"),
        ("A title\n", {"skip": 1}, "ends before its header"),
    ],
)
def test_a_file_that_does_not_fit_its_options_says_why(text, options, message):
    with pytest.raises(DataError, match=message):
        read(text, *PICKS, **{"header": True, **options})


@pytest.mark.parametrize(
    ("text", "header", "message"),
    [
        ("a,b\n1,2\n", False, "line 1, column 0: 'a' is not a number.*`header = true`"),
        ("5,-7\n1,2\n", True, "the header is a line of numbers. Set `header = false`"),
        ("5,1;3,5\n", False, "separated by ';'"),
        ("1,\n2,\n", False, "ends with a delimiter"),
    ],
)
def test_wrong_options_show_with_positions_too(text, header, message):
    with pytest.raises(DataError, match=message):
        read(text, PAIR, header=header)


def test_numbers_can_be_names():
    assert read("0,1\n7,8\n", PAIR, header=True) == [[[7, 8]]]
    assert read("2019,2020\n7,8\n", Pick("y", ("2020",), "int8"), header=True) == [[8]]


def test_a_stated_delimiter_is_believed():
    assert read("a;b\n", delimiter=",") == [["a;b"]]


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ""},
        {"delimiter": "a\n"},
        {"quote": ","},
        {"encoding": "hex"},
        {"dtype": "float"},
        {"skip": -1},
        {"comment": ","},
        {"comment": "#", "missing_values": ["#N/A"]},
        {"names": ["a"], "header": True},
        {"names": ["a", "a"]},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError):
        reader("", **options)


def test_no_type_is_inferred():
    table = reader("007,1e5,\n")
    assert table.schema == columns.schema_of(dict.fromkeys("012", pa.string()))
    assert (table.column_names(), table.details()) == (["0", "1", "2"], {"columns": 3})
    assert read("007,1e5,\n") == [["007", "1e5", ""]]


def test_dtype_makes_one_tensor():
    table = reader("1,2\n3,18446744073709551615\n", dtype="uint64")
    assert table.schema == columns.schema_of({"values": pa.fixed_shape_tensor(pa.uint64(), [2])})
    assert columns.to_numpy(next(table.batches())[0]).tolist() == [[1, 2], [3, 2**64 - 1]]


def test_each_kind_of_pick():
    picks = [
        Pick("scalar", (1,), "int16"),
        Pick("one", (range(1, 2),), "float64"),
        Pick("mixed", (2, range(2), 2), "uint8"),
        Pick("text", (3,), "string"),
        Pick("texts", (3, 0)),
    ]
    table = reader("1,2,3,é\r\n4,5,6,b\r\n")
    (block,) = table.pick(picks)
    assert block.batch.schema == table.picked_schema(picks)
    assert [column.type for column in block.batch.columns] == block.batch.schema.types
    assert outcomes([block]) == [
        (1, [2, [2.0], [3, 1, 2, 3], "é", ["é", "1"]]),
        (2, [5, [5.0], [6, 4, 5, 6], "b", ["b", "4"]]),
    ]


@pytest.mark.parametrize(
    ("pick", "expected"),
    [
        (PAIR._replace(missing=-1), [[1, -1], [-1, -1], [-1, 2], [3, 4]]),
        (PAIR._replace(nullable=True), [None, None, None, [3, 4]]),
        (Pick("p", (0,), "float32", 0.5), [1, 0.5, 0.5, 3]),
        (Pick("p", (1, 0), None, "?"), [["?", "1"], ["?", "?"], ["2", "?"], ["4", "3"]]),
        (Pick("p", (0,), None, ""), ["1", "", "", "3"]),
        (Pick("p", (1,), nullable=True), [None, None, "2", "4"]),
    ],
)
@pytest.mark.parametrize("gap", ["", '""'])
def test_gaps(pick, expected, gap):
    text = f"1, NA\r\n{gap},{gap}\r\n-99,2\r\n3,4\r\n"
    assert read(text, pick, missing_values=["NA", "-99"]) == [[value] for value in expected]


def test_a_missing_value_must_fit():
    with pytest.raises(UsageError, match="int8 cannot hold"):
        read("1,2\n", PAIR._replace(missing=300))


def test_an_inner_empty_line_of_one_column_is_a_gap():
    assert read("\n1\n\n2\n\n\n", Pick("p", (0,), "int8", 9)) == [[9], [1], [9], [2]]


def test_bad_rows_keep_their_places():
    text = b'a,b,c\n1,2,x\n1,2\n\nq,r,x\n1,300,x\n,,\n1,2,\xff\n1,2,"x\n1,2,x"y\n1,2,x\ry\n3,4,z\n'
    found = outcomes(reader(text, header=True).pick([PAIR, Pick("c", (2,))]))
    assert (found[0], found[-1]) == ((2, [[1, 2], "x"]), (12, [[3, 4], "z"]))
    expected = {
        3: [("", "1,2", "has 2 cells, but line 1 has 3")],
        5: [("a", "q", "not a number")],
        6: [("b", "300", "does not fit int8")],
        7: [("a", "", "empty"), ("c", "", "empty")],
        8: [("c", "\ufffd", "not UTF-8")],
        9: [("", '1,2,"x', "not closed")],
        10: [("", '1,2,x"y', "stray quote")],
        11: [("", "1,2,x\ry", "CR")],
    }
    assert [line for line, _ in found[1:-1]] == list(expected)
    for line, bad_rows in found[1:-1]:
        for (column, text, cause, remedy), wanted in zip(bad_rows, expected[line], strict=True):
            assert (column, text) == wanted[:2] and wanted[2] in cause and remedy


def test_cells_that_are_not_picked_are_not_judged():
    assert read(b"1,\xff,\n", Pick("p", (0,), "int8")) == [[1]]


def test_half_a_character_in_each_of_two_cells_is_not_utf8():
    ((_, bad_rows),) = outcomes(reader(b"\xc3,\xa9\n").blocks())
    assert [bad_row[0] for bad_row in bad_rows] == ["0", "1"]


def test_quoting_can_be_off():
    assert read('"a,5" b\n', quote="") == [['"a', '5" b']]


@pytest.mark.parametrize("later", ["c", '"c"', 'c"d'])
def test_a_stray_quote_costs_one_row_even_with_multiline(later):
    found = outcomes(reader(f'0,"x\ny"\n1,"a\n2,b\n3,{later}\n', multiline=True).blocks())
    assert [line for line, _ in found] == [1, 3, 4, 5]
    assert (found[0][1], found[2][1]) == (["0", "x\ny"], ["2", "b"])
    assert "not closed" in found[1][1][0][2]


def test_the_line_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 100)
    monkeypatch.setattr("tensorfmt.formats.csv.reading.BLOCK_BYTES", 16)
    for text in ("1" * 500, "1\n" + "1" * 500):
        with pytest.raises(DataError, match="longer than 100 bytes"):
            read(text)
    with pytest.raises(DataError, match="hold no value"):
        read("1,2\n" + ",\n" * 500, PAIR)
    found = outcomes(reader('a\n"' + "b\n" * 200 + 'c"\n', multiline=True).blocks())
    assert [line for line, row in found if isinstance(row, tuple)] == [2, 202]
    assert len(found) == 202


def test_short_lines_in_a_wide_table_take_little_memory():
    table = reader(",".join("1" * 20_000) + "\n" + "1\n" * 300, dtype="uint8")
    sizes = [(len(block.batch), len(block.bad_rows)) for block in table.blocks()]
    assert max(rows for rows, _ in sizes) < 5
    assert np.sum(sizes, axis=0).tolist() == [301, 300]


def test_rows_longer_than_a_block():
    values = np.random.default_rng(0).integers(0, 2**63, (2, 150_528))
    table = reader("\n".join(",".join(map(str, row)) for row in values.tolist()), dtype="int64")
    assert np.array_equal(np.vstack([columns.to_numpy(b[0]) for b in table.batches()]), values)
    assert table.column_names()[-1] == "150527"
    assert table.estimate_rows() == table.survey(1000).rows == 2


def test_an_empty_file_has_no_rows():
    assert read("", PAIR) == read("\n\n") == read("a,b", PAIR, header=True) == []
    assert reader("").survey(10).rows == 0


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_estimate(name):
    numbers = np.random.default_rng(0).integers(0, 10**9, 200_000).tolist()
    text = "".join(f"{number},x\n" for number in numbers).encode()
    table = reader(gzip.compress(text, 1) if name.endswith(".gz") else text, name)
    assert table.estimate_rows() == pytest.approx(200_000, rel=0.1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("iris.csv", {"skip": 1}), ("mnist_train_100.csv", {}), ("digits.csv.gz", {})],
)
def test_public_samples_of_numbers(shared, name, options):
    path = shared / "samples" / name
    table = CsvReader(
        storage.open_input(path), CsvOptions(header=False, dtype="float64", **options)
    )
    expected = np.loadtxt(path, delimiter=",", skiprows=options.get("skip", 0))
    assert np.array_equal(np.vstack([columns.to_numpy(b[0]) for b in table.batches()]), expected)


def test_click_log_sample(shared):
    text = (shared / "samples" / "criteo_sample.csv").read_text()
    picks = Pick("n", (range(14),), "int32", 0), Pick("ids", (range(14, 40),), "string", "")
    rows = list(csv.reader(io.StringIO(text)))[1:]
    expected = [[[float(cell or 0) for cell in row[:14]], row[14:]] for row in rows]
    assert read(text, *picks, header=True) == expected
