"""`init` on text tables: the spec that it writes builds the right values, or it refuses."""

import gzip
import io

import numpy as np
import pytest

from tests.projects import dump_text, numbers, table_text

ROWS = [[1.5, 2.0], [2.5, 3.0], [0.5, 4.0]]
LABELLED = {"features": ROWS, "label": [0, 1, 1]}
BODY = "1.5,2,0\n2.5,3,1\n0.5,4,1\n"


def spaced(delimiter):
    return BODY.replace(",", delimiter)


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        *(spaced(d) for d in (";", "\t", "|", "::", " ", "   ", ", ", "\x01", " \t")),
        *("a,b,label\n".replace(",", d) + spaced(d) for d in (",", ";", "\t", "  ", " | ")),
        BODY.replace("\n", "\r"),
        BODY.replace("\n", ",\n"),
        "a,b,label\n" + BODY.replace("\n", ",\n"),
        "\ufeffExport\n\na;b;label\r\n" + spaced(";").replace("\n", "\r\n"),
        "sep=;\na;b;label\n" + spaced(";"),
        "Report,,\n,,\na,b,label\n" + BODY + ",,\n,,\n",
        "Report,,\n" + BODY,
        "Sales, by region\nPrinted today\na,b,label\n" + BODY,
        "Results of run\na b label\n" + spaced(" "),
        "a,b,label\n1.5,2,0\n,,\n2.5,3,1\n0.5,4,1\n",
        "# a,b,label\n" + BODY,
        "# made by me\n1.5 2 0\n# half way\n2.5 3 1 # note\n\n0.5 4 1\n",
        "% MATLAB\n   1.5000000e+00   2.0000000e+00   0.0000000e+00\n" + spaced("  ")[10:],
        "\t1.5\t2\t0\n\t2.5\t\t3\t1\n\t0.5\t4\t1\n",
        " 0.15D+01 0.2D+01 0\n 0.25D+01 0.3D+01 1\n 0.5D+00 0.4D+01 1\n",
        "3,2\n" + BODY,
        "Details,,\na,b,label\n" + BODY,
        "0,1,2\n" + BODY,
        ",0,1,2\n0,1.5,2,0\n1,2.5,3,1\n2,0.5,4,1\n",
        "Unnamed: 0,a,b,y\n7,1.5,2,0\n3,2.5,3,1\n4,0.5,4,1\n",
        '"","a","b","Class"\n"1",1.5,2,0\n"2",2.5,3,1\n"3",0.5,4,1\n',
        '"a" "b" "label"\n"1" 1.5 2 0\n"2" 2.5 3 1\n"3" 0.5 4 1\n',
        "a\tb\tlabel\nTP53\t1.5\t2\t0\nBRCA1\t2.5\t3\t1\nEGFR\t0.5\t4\t1\n",
        "2019,2020,label\n" + BODY,
        "label,a,b\n-1,1.5,2\n+1,2.5,3\n1.0,0.5,4\n",
        "a,b,target\n1.5,2,False\n2.5,3,True\n0.5,4,True\n",
        "1.5,2,Iris-setosa\n2.5,3,Iris-virginica\n0.5,4,Iris-virginica\n\n",
        "% c\n@attribute a real\n@attribute 'b c' real\n@attribute class {0,1}\n@data\n" + BODY,
    ],
)
def test_one_table_however_it_is_saved(start, content):
    assert start.on(content, name="data {x}") == LABELLED
    assert (start.types["label"]["dtype"], start.types["label"]["slot"]) == ("int64", "index")


@pytest.mark.parametrize("seed", range(8))
def test_what_numpy_saves_comes_back(start, seed):
    rng = np.random.default_rng(seed)
    x, saved = rng.standard_normal((rng.integers(2, 40), seed + 1)), io.StringIO()
    form, delimiter = rng.choice(["%.18e", "%g", "%12.5f"]), rng.choice([" ", "\t", ","])
    np.savetxt(saved, x, form, delimiter, header="run 7" * (seed % 2), footer="end" * (seed % 3))
    expected = np.loadtxt(saved.getvalue().replace(",", " ").splitlines()).astype("f4")
    built = start.on(saved.getvalue(), name="x.txt")
    assert np.array_equal(np.float32(built.pop("features")), expected)
    assert not built


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 1 2\n3 4 5\n6 7 8\n", {"features": [[0, 1, 2], [3, 4, 5], [6, 7, 8]]}),
        ("n/a,2.5\n1.5,3.5\n", {"features": [[0, 2.5], [1.5, 3.5]]}),
        ("1.5\n\n2.5\n", {"features": [1.5, 2.5]}),
        ("x,y,z\n1.5,2,1.5\n2.5,3,0.5\n", {"features": [[1.5, 2, 1.5], [2.5, 3, 0.5]]}),
        ("a,target\n1,0.5\n2,1.5\n", {"features": [1, 2], "label": [0.5, 1.5]}),
        ("a,label\n1.5,0\n2.5,\n", {"features": [1.5, 2.5], "label": [0, None]}),
        ("a,label,target\n5,1,0\n7,0,1\n", {"features": [5, 7], "label": [1, 0], "target": [0, 1]}),
        ("month,v\n01,0.5\n02,1.5\n", {"features": [[1, 0.5], [2, 1.5]]}),
        (
            "t,v\n1700000000.125,0.5\n1700000000.25,1.5\n",
            {"t": [1700000000.125, 1700000000.25], "features": [0.5, 1.5]},
        ),
        (
            "2459000.501 0.5\n2459000.502 1.5\n",
            {"wide_0": [2459000.501, 2459000.502], "features": [0.5, 1.5]},
        ),
        ("v,key\n0.5,18446744073709551615\n", {"features": [0.5], "key": [2**64 - 1]}),
        (f"v,key\n0.5,{'1' * 25}\n", {"features": [0.5], "key": ["1" * 25]}),
        (
            "1::1193::5::978300760\n1::661::3::978302109\n2::914::3::978301968\n",
            {
                "features": [[1, 1193], [1, 661], [2, 914]],
                "label": [5, 3, 3],
                "large_3": [978300760, 978302109, 978301968],
            },
        ),
        (
            "userId,movieId,rating\n1,31,2.5\n2,10,4.0\n",
            {"userId": [1, 2], "movieId": [31, 10], "label": [2.5, 4]},
        ),
        ("day,v\n2026-01-01,1.5\n", {"day": ["2026-01-01"], "features": [1.5]}),
        ("on,v\nTrue,1.5\nFalse,2.5\n", {"on": [True, False], "features": [1.5, 2.5]}),
        ('e\n"[1.5, 2]"\n"[3, 4]"\n', {"e": [[1.5, 2], [3, 4]]}),
        ("e,y\n[1.5 2. ],0\n[3. 4.],1\n", {"e": [[1.5, 2], [3, 4]], "label": [0, 1]}),
        ('e\n"[[1, 2], [3]]"\n"[[4]]"\n', {"e": [[[1, 2], [3]], [[4]]]}),
        (
            'e,v\n"1,2,3",0.5\n4,1.5\n,2.5\n',
            {"e": [[1, 2, 3], [4], []], "features": [0.5, 1.5, 2.5]},
        ),
        ("e\n\"['a', 'b']\"\n[]\n['c']\n", {"e": [["a", "b"], [], ["c"]]}),
        ("5 7 9\n4\n8 8\n9 3 2 6\n", {"sequence_0": [[5, 7, 9], [4], [8, 8], [9, 3, 2, 6]]}),
        (
            'label,"a ""note"""\n1,"Good, really"\n0,"two\nlines"\n1,so so\n',
            {"label": [1, 0, 1], 'a "note"': ["Good, really", "two\nlines", "so so"]},
        ),
        (
            "#fun day\t1\nso so\t0\n#sad day\t0\n",
            {"text_0": ["#fun day", "so so", "#sad day"], "label": [1, 0, 0]},
        ),
        (
            "ham\tSee you at noon, then\nspam\tWin 5 now\nham\tOk\n",
            {"label": [0, 1, 0], "text_1": ["See you at noon, then", "Win 5 now", "Ok"]},
        ),
        ("T,2,8\nI,5,8\nT,4,9\n", {"label": [1, 0, 1], "features": [[2, 8], [5, 8], [4, 9]]}),
        ("39, <=50K\n50, >50K\n38, <=50K\n", {"features": [39, 50, 38], "label": [0, 1, 0]}),
        (
            '18.0   8   1.5\t"ford a"\n15.0   6   ?\t"fiat b"\n',
            {"features": [[18, 8, 1.5], [15, 6, 0]], "text_3": ["ford a", "fiat b"]},
        ),
        (
            "8423,M,1.5\n8425,B,2.5\n8430,M,0.5\n",
            {"features": [[8423, 1.5], [8425, 2.5], [8430, 0.5]], "label": [1, 0, 1]},
        ),
        ("# edges\n0\t1\n0\t20\n", {"features": [[0, 1], [0, 20]]}),
        ("[1.5, 2]\n[3.5, 4]\n", {"sequence_0": [[1.5, 2], [3.5, 4]]}),
        (
            "a|b,1.5\nc,2.5\nb|d,0.5\n",
            {"text_0": [["a", "b"], ["c"], ["b", "d"]], "features": [1.5, 2.5, 0.5]},
        ),
        ("a b,2019,2020\nc d,1.5,2.5\n", {"a b": ["c d"], "features": [[1.5, 2.5]]}),
        ("X,v\n1,0.5\n2,1.5\n3,2.5\n", {"X": [1, 2, 3], "features": [0.5, 1.5, 2.5]}),
        ("0.5,1.5,2.5", {"x": [0.5, 1.5, 2.5]}),
        ("9,2,1,2,1e300,2", {"x": [[1e300, 2]]}),
    ],
)
def test_values_and_fields(start, content, expected):
    assert start.on(content) == expected


def test_a_word_that_looks_like_a_comment_keeps_its_row(start):
    assert start.on("the 0.5 1.5\n# 2.5 3.5\nof 4.5 5.5\n")["features"][1] == [2.5, 3.5]


def test_codes_are_hashed_by_their_columns_names(start):
    built = start.on("zip,city,v\n00501,Rome,0.5\n10001,Oslo,1.5\n")
    assert start.spec["fields"]["ids"]["transform"][0]["hash"]["salt"] == "name"
    swapped = start.on("v,zip,city\n0.5,00501,Rome\n1.5,10001,Oslo\n", "--label", "none")
    assert swapped["ids"][0][0] in np.ravel(built["ids"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,5;2\n3,5;4\n", "column a: its numbers hold commas"),
        ("5,4;3,9;0\n4,8;3,4;1\n5,1;3,5;0\n", "column 0: its numbers hold commas"),
        ("5,4\t3,9\trose\n4,8\t3,4\tiris\n", "its numbers hold commas"),
        ("a;b\n1 234,5;1\n2,5;0\n", "column a: its numbers hold commas"),
        ("#DIV/0!,2.5\n1.5,2\n3.5,4\n", "also '#DIV/0!'"),
        *(
            (f"v,y\n{form.format(1.5)},0\n{form.format(2.5)},1\n", "it holds formatted numbers")
            for form in ("${}", "{} %", "({})%", "\u2212{}", "{} kg", "{}ms", "tensor({})", "{}+2j")
        ),
        ("'1.5','2'\n'2.5','3'\n'3.5','4'\n", "column 0: it holds formatted numbers"),
        ("e,y\n[0.1 0.2 ... 0.9],0\n[0.3 0.2 ... 0.1],1\n", "column e: it holds formatted"),
        ("1.5,2\n1.5,2,3\n2.5,3,4\n3.5,4,5\n", "has 3 cells, but line 1 has 2"),
        ("1.5 2 3\n2.5 3 4\n3.5 4\n4.5 5 6\n", "line 3"),
        ('a,b\n"x,0\ny,1\nz",0\nw,1\n', "--read quote='' if quotes are plain text"),
        ("v,w\n1.5,2\n(0.5),3\n", "column v: it holds formatted numbers"),
        ("v,w\ncat 0.5 0.2,2\ndog 0.1 0.3,3\n", "column v: it holds formatted numbers"),
        ("3f800000\n40000000\nbf800000\n", "--from rml-hex"),
        ("one, two, three, four,1\nso so,0\nnot bad,1\nfine,1\n", "but line 1 has 5"),
        ("4,2,3,2,1,2,3,4,5\n", "no whole dump"),
        ("8;2;1;2;1.5;2.5\n", "no whole dump"),
        ("8,2,100,3,1.5,2.5,3.5", "expected 300 values"),
        ('[\n{"a": 1},\n{"a": 3}]\n', "this is JSON"),
        ("a,b,c\n", "no rows"),
        ("", "empty"),
        (gzip.compress(BODY.encode(), mtime=0), "this is gzip data. Add .gz"),
        (b"PK\3\4\24\0" + bytes(24) + b"[Content_Types].xml", "this is a workbook"),
        (b"\x89HDF\r\n\x1a\n\0", "this is an HDF5 file"),
        (b"MATLAB 5.0 MAT-file\0", "this is a MATLAB"),
        (b"\x80\4\x95\0", "this is a Python pickle"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(start, content, message):
    assert message in start.refusal(content)


@pytest.mark.parametrize(
    ("content", "flag", "expected"),
    [
        ("a,b,label\nkg,m,\n" + BODY, "--read", LABELLED),
        ("v,w\n1.5,20\nERR,30\n", "--read", {"features": [[1.5, 20], [0, 30]]}),
        ("a,b,label\n-,-,\n" + BODY, "--read", LABELLED),
        ("a,v\nb c,1.5\nTotal,1.5\n", "--read", {"a": ["b c"], "features": [1.5]}),
        ("size,v\n5 kg,1.5\n", "--text", {"size": ["5 kg"], "features": [1.5]}),
        (("a,b,label\n" + BODY).encode("utf-16"), "--read", LABELLED),
        (BODY * 50_000 + "# end\n", "--read", {k: v * 50_000 for k, v in LABELLED.items()}),
    ],
    ids=range(7),
)
def test_a_refusal_names_flags_that_settle_it(start, content, flag, expected):
    flags = start.follow(start.refusal(content), flag)
    start.init(start.project.folder / "a.csv", *flags)
    start.project.build(workers=1)
    assert {name: values.tolist() for name, values in start.project.read().items()} == expected


@pytest.mark.parametrize("content", ["0,1,2\n5,7,9\n4,4,8\n", "red,cup\nblue,pot\ngreen,pan\n"])
def test_a_first_line_that_could_be_either(start, content):
    assert "--header or --no-header" in start.refusal(content)
    for flag, rows in (("--header", 2), ("--no-header", 3)):
        assert len(next(iter(start.on(content, flag).values()))) == rows


def test_the_label_can_be_stated(start):
    content = "a,b,label\n" + BODY
    assert start.on(content, "--label", "a")["a"] == [1.5, 2.5, 0.5]
    assert start.spec["fields"]["features"]["columns"] == "b"
    assert start.on(BODY, "--label", "-2")["label"] == [2, 3, 4]
    assert list(start.on(BODY, "--label", "none")) == ["features"]
    start.project.spec.unlink()
    assert "Perhaps you meant 'label'" in start.refusal(content, "--label", "lable")
    assert "row index" in start.refusal(",a\n0,1.5\n1,2.5\n", "--label", "0")


def test_integers_that_are_no_classes_are_a_float_label(start):
    assert start.on("v,target\n0.5,151\n1.5,75\n")["label"] == [151, 75]
    assert (start.types["label"]["dtype"], start.types["label"]["slot"]) == ("float32", "dense")


def test_a_row_number_is_neither_label_nor_feature(start):
    built = start.on("".join(f"{row},{row / 7},{row / 3}\n" for row in range(60)))
    assert list(built) == ["number_0", "features"]


def test_numbers_among_many_codes_are_left_out_by_name(start):
    tickets = [*map(str, range(300, 320)), *(f"PC {n}x" for n in range(6))]
    content = "ticket,fare\n" + "".join(f"{ticket},7.25\n" for ticket in tickets)
    assert list(start.on(content)) == ["features"]
    assert "Left out column 'ticket'" in start.text
    assert start.on(content, *start.follow(start.printed, "--text"))["ticket"] == tickets


def test_all_rows_are_judged(start):
    rows = "v,w\n" + "1.5,2\n" * 400_000
    assert "column w: it holds numbers, but also 'x'" in start.refusal(rows + "1.5,x\n")
    start.init(start.project.write("a.csv", rows + "NA,16777217\n"))
    assert start.spec["fields"]["features"]["missing_values"] == ["NA"]
    assert start.spec["fields"]["w"]["dtype"] == "int64"


@pytest.mark.slow
def test_dumps_and_very_long_rows(start):
    x, y = numbers(2, 150_528)
    start.init(start.project.write("a.csv", table_text(x, y)))
    assert "float32[150528]" in start.printed
    assert np.array_equal(np.float32(start.on(dump_text(x[:, :3]))["x"]), x[:, :3])


def test_the_datas_text_cannot_leave_a_comment(start):
    start.on('a,"b\noutput = 3 \x1b[2J"\n1.5,\n2.5,\n')
    assert "\x1b" not in start.printed + start.text
    assert start.spec["output"] == "out"


@pytest.mark.parametrize("first", ["1,25,2020-01-05,red", "1,2,3,cat", "20,77516,<=50K,red"])
def test_a_first_row_whose_numbers_rise_is_no_header(start, first):
    third = first.split(",")[2]
    rows = [f"{n * 7 % 5},{n},{third},{['cat', 'dog'][n % 2]}" for n in range(9)]
    start.on("\n".join([first, *rows]))
    assert start.spec["source"][0]["header"] is False


def test_a_header_that_alone_ends_in_a_delimiter_gives_the_names(start):
    samples = start.on('"label","a","b",\n1,0.5,2\n0,1.5,3\n1,2.5,4\n')
    assert samples == {"label": [1, 0, 1], "features": [[0.5, 2], [1.5, 3], [2.5, 4]]}
    assert start.spec["source"][0]["names"] == ["label", "a", "b"]


def test_a_first_row_that_counts_above_integers_is_left_to_the_user(start):
    assert "--no-header" in start.refusal("1,2,3,Ann\n2,9,4,Bob\n3,1,7,Eve\n")
