"""Which columns a field reads, in files that differ or that store types."""

import datetime
import decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tests.projects import NAMED_TABLE

PARQUET = '[[source]]\npaths = "d"\nformat = "parquet"\n'


def write(project, name, **columns):
    pq.write_table(pa.table(columns), project.write(f"d/{name}.parquet", b""))


@pytest.mark.parametrize("columns", [None, "1:", "0:-1"])
def test_a_column_of_a_later_file_is_not_lost_silently(project, columns):
    project.write("a.csv", "id,x\n1,2\n")
    project.write("b.csv", "id,x,y\n3,4,5\n")
    fields = f'[fields.v]\ncolumns = "{columns}"' if columns else ""
    assert "b.csv: its column 'y' would be lost" in project.refuse(NAMED_TABLE + fields)
    project.build(NAMED_TABLE + '[fields.v]\ncolumns = "1:2"')
    assert project.samples()["v"] == [["2"], ["4"]]


def test_trailing_rows_of_gaps_are_counted_and_empty_parts_pass(project):
    project.write("a.csv", "")
    project.write("b.csv", "x,y\n1,2\n,\n,\n")
    project.build(NAMED_TABLE + '[fields.x]\ndtype = "int8"')
    assert (project.manifest["rows_read"], project.manifest["rows_filtered"]) == (3, 2)


def test_missing_values_can_be_one_fields(project):
    project.write("a.csv", "note,score\nNA,NA\nb,1\n")
    score = '[fields.score]\ndtype = "int8"\nmissing = 7\nmissing_values = ["NA"]'
    project.build(f"{NAMED_TABLE}[fields.note]\n{score}")
    assert project.samples() == {"note": ["NA", "b"], "score": [7, 1]}
    served = tensorfmt.open_transforms(project.out).arrow([["NA", "NA"]])
    assert served.to_pydict() == {"note": ["NA"], "score": [7]}


def test_bracketed_lists_take_a_shape(project):
    project.write("a.csv", 'x\n"[1, 2.5]"\n"[3, 4]"\n[5]\n')
    spec = NAMED_TABLE + '[fields.x]\nseparator = ","\ndtype = "float32"\nshape = [2]\n'
    assert "line 4, column x" in project.refuse(spec)
    project.build(spec + "[errors]\nmax_rows = 1")
    assert project.read()["x"].tolist() == [[1, 2.5], [3, 4]]


def test_folder_keys_are_columns(project):
    write(project, "label=0/p", x=[1]), write(project, "label=1/p", x=[2])
    project.build(PARQUET)
    assert project.samples() == {"x": [1, 2], "label": ["0", "1"]}
    project.build(f"""{PARQUET}
        [derive]
        sum = "x + label::INT"
        [fields]
        all = {{ columns = "0:" }}
        label = {{ dtype = "int8" }}
        sum = {{}}
    """)
    stored = project.samples()
    assert stored == {"all": [[1], [2]], "label": [0, 1], "sum": [1, 3]}
    served = tensorfmt.open_transforms(project.out).arrow({"x": [1, 2], "label": [0, 1]})
    assert served.to_pydict() == stored


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_files_agree_on_the_widest_type_whichever_is_first(project, names):
    write(project, names[0], n=pa.array([1], "int32"), v=pa.nulls(1))
    write(project, names[1], n=[2**40], v=[1.5])
    project.build(PARQUET)
    rows = sorted(zip(*project.samples().values(), strict=True))
    assert rows == [(1, None), (2**40, 1.5)]


def test_a_wider_file_rebuilds_the_units_of_the_others(project):
    write(project, "a", n=pa.array([1], "int32"))
    project.build(PARQUET + '[shards]\nsize = "16"')
    write(project, "b", n=[2**40])
    project.build()
    assert project.samples()["n"] == [1, 2**40]


def test_times_decimals_and_members_are_read_and_served(project):
    columns = {
        "when": pa.array([datetime.datetime(1970, 1, 2)], pa.timestamp("ms")),
        "day": [datetime.date(1970, 1, 3)],
        "price": [decimal.Decimal("1.25")],
        "image": [{"bytes": b"png", "size": 3}],
    }
    write(project, "a", **columns)
    project.build(f"""{PARQUET}
        [fields]
        when = {{ dtype = "int64" }}
        day = {{ dtype = "string" }}
        price = {{ dtype = "float32" }}
        bytes = {{ columns = "image.bytes" }}
    """)
    stored = project.samples()
    assert stored == {
        "when": [86400_000],
        "day": ["1970-01-03"],
        "price": [1.25],
        "bytes": [b"png"],
    }
    served = tensorfmt.open_transforms(project.out)
    assert served.arrow(pa.table(columns)).to_pydict() == stored
    assert served.arrow(pa.table(columns).to_pylist()).to_pydict() == stored


def test_scale_takes_a_value_for_each_column_and_first_keeps_the_start(project):
    project.write("a.csv", "a,b,l\n1,1,1 2 3\n2,4,4\n")
    scale = 'columns = "0:2", transform = [{ scale = { factor = [2, 3], offset = [0, 1] } }]'
    spec = f"""{NAMED_TABLE}
        [fields]
        x = {{ {scale} }}
        y = {{ {scale}, per_column = true }}
        l = {{ separator = " ", dtype = "int8", transform = [{{ first = 2 }}] }}
    """
    project.build(spec)
    assert project.samples() == {
        "x": [[2, 4], [4, 13]],
        "y_a": [2, 4],
        "y_b": [4, 13],
        "l": [[1, 2], [4]],
    }
    assert "scale needs 3 columns" in project.refuse(
        spec.replace("[2, 3]", "[2, 3, 4]"), tensorfmt.UsageError
    )
