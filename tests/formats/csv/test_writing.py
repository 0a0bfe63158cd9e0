import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorfmt import DataError, UsageError, columns
from tensorfmt.formats.base import Pick
from tests.formats import files
from tests.formats.tables import read, reader

CELLS = st.text('a=1 ,;\t"\n\r\ufeffé', max_size=4) | st.builds(
    lambda length, rest: "a" * length + rest, st.integers(60, 66), st.text('a",', max_size=4)
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csv")

    def write(data, name="t.csv", **options):
        files.write("csv", folder / name, pa.record_batch(data), step=2, **options)
        return (folder / name).read_bytes()

    return write


def test_layout(written):
    data = {
        "n": pa.array([0.1, None, -1e30], pa.float32()),
        "t": columns.from_numpy(np.arange(6).reshape(3, 1, 2)),
        "s": ['a"b', None, " c"],
        "f": pa.array([["x", "y,z"], None, ["", "w"]], pa.list_(pa.string(), 2)),
        "l": [[1, -2], [], [3]],
        "b": [True, False, None],
    }
    assert written(data, separator=" ", missing="NA").decode().splitlines() == [
        "n,t_0,t_1,s,f_0,f_1,l,b",
        '0.1,0,1,"a""b",x,"y,z",1 -2,1',
        "NA,2,3,NA,NA,NA,,0",
        '-1e+30,4,5," c",,w,3,NA',
    ]
    assert written({"a": [1], "b": [2]}, "t.tsv", header=False) == b"1\t2\n"


@pytest.mark.parametrize("name", [n for n in columns.DTYPE_NAMES if not n.startswith("complex")])
def test_numbers_read_back_exactly(written, name):
    dtype, rng = columns.dtype_named(name), np.random.default_rng(0)
    if name in ("bool", "longdouble"):
        values = (rng.integers(-1, 2, (50, 3)).astype(np.longdouble) / 3).astype(dtype)
    else:
        values = np.frombuffer(rng.bytes(150 * dtype.itemsize), dtype).reshape(50, 3).copy()
        with np.errstate(invalid="ignore"):
            values[values != values] = 0
    table = reader(written({"x": columns.from_numpy(values)}), header=True, dtype=name)
    assert np.array_equal(np.vstack([columns.to_numpy(b[0]) for b in table.batches()]), values)


@given(st.integers(1, 3), st.lists(CELLS), st.booleans())
def test_text_reads_back_exactly(written, width, cells, header):
    rows = [cells[at : at + width] for at in range(0, len(cells) - width + 1, width)]
    data = {f"c,{i}": pa.array([row[i] for row in rows], pa.string()) for i in range(width)}
    text = written(data, header=header, formulas="keep")
    assert read(text, header=header, multiline=True) == rows
    assert list(csv.reader(io.StringIO(text.decode(), ""))) == [list(data)] * header + rows


@pytest.mark.parametrize("names", ["a", "ab"])
def test_last_rows_of_nulls_survive(written, names):
    text = written({name: [1, None, None] for name in names})
    picks = [Pick(name, (name,), "int64", nullable=True) for name in names]
    assert read(text, *picks, header=True) == [[v] * len(names) for v in (1, None, None)]


@pytest.mark.parametrize("text", ["=1+1", "+a", "-", "-2+3", "@SUM(A1)", "\tx", "\r=1", "\t"])
def test_formulas(written, text):
    data = {"s": ["-1.5e3", "+7", "a=b", "", text]}
    with pytest.raises(DataError, match="row 5, column s: a spreadsheet would run"):
        written(data)
    for formulas, prefix in (("keep", ""), ("escape", "'")):
        found = read(written(data, formulas=formulas), header=True)
        assert found == [[cell] for cell in (*data["s"][:4], prefix + text)]


def test_formulas_in_names_and_lists_but_not_under_nulls(written):
    with pytest.raises(DataError, match="header: a spreadsheet"):
        written({"=a": [1]})
    with pytest.raises(DataError, match="row 2, column l: a spreadsheet"):
        written({"l": [["a", "=b"], ["=c"]]}, separator=" ")
    hidden = pa.FixedSizeListArray.from_arrays(pa.array("ab=="), 2, mask=pa.array([False, True]))
    assert written({"f": hidden}) == b'f_0,f_1\na,b\n"",\n'


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ({"a": [b"x"]}, {}, UsageError, "cannot hold binary"),
        ({"a": columns.from_numpy(np.ones(1, "c8"))}, {}, UsageError, "cannot hold"),
        ({"a": [[[1]]]}, {"separator": " "}, UsageError, "cannot hold"),
        ({"a": [[{"id": 1, "value": 2.0}]]}, {"separator": " "}, UsageError, "cannot hold"),
        ({"a": [[1]]}, {}, UsageError, "Set `separator`"),
        ({"a": [["x"], ["y z"]]}, {"separator": " "}, DataError, "row 2, column a: .*separator"),
        ({"a": [[""]]}, {"separator": " "}, DataError, "is empty"),
        ({"a": [[0.5]]}, {"separator": "."}, DataError, "holds the separator"),
        ({"a": ["", None]}, {}, DataError, "written alike"),
        ({"a": [None, [], [1]]}, {"separator": " "}, DataError, "written alike"),
        ({"a": [1]}, {"missing": "0"}, UsageError, "read as a number"),
        ({"a": [1]}, {"missing": "a,b"}, UsageError, "a delimiter"),
        ({"a": [1]}, {"delimiter": "."}, UsageError, "part of a value"),
        ({"a ": [1]}, {}, UsageError, "blanks around"),
        ({"a": columns.from_numpy(np.ones((1, 1))), "a_0": [1]}, {}, UsageError, "several"),
    ],
)
def test_what_would_not_read_back_is_refused(written, data, options, error, message):
    with pytest.raises(error, match=message):
        written(data, **options)
