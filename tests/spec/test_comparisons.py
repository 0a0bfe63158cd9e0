"""Text is compared with a number by value, where DuckDB alone would round it."""

import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.spec import expressions
from tensorfmt.spec.comparisons import compared_by_value
from tests.projects import NAMED_TABLE

ROWS = {
    "r": pa.array(["3.5", "4.0", "3.54", None]),
    "n": pa.array([4, 4, 3, 4]),
    "id": pa.array([str(2**53 + n) for n in range(4)]),
    "single": pa.array([3.5, 4, 3.54, 0], pa.float32()),
}


def rewritten(sql):
    return compared_by_value(sql, {name: column[:0] for name, column in ROWS.items()})


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("r = 4", [False, True, False, None]),
        ("n <> trim(r)", [True, False, True, None]),
        ("r = 3.5", [True, False, False, None]),
        ("r IN (4, 5)", [False, True, False, None]),
        ("r NOT IN (4, -5)", [True, False, True, None]),
        ("r IS DISTINCT FROM 4", [True, False, True, True]),
        ("CASE r WHEN 4 THEN 1 ELSE 0 END", [0, 1, 0, 0]),
        ("nullif(r, 4)", ["3.5", None, "3.54", None]),
        ("n > '3.5'", [True, True, False, True]),
        ("n BETWEEN '2' AND '3.5'", [False, False, True, False]),
        ("len(list_filter([r], lambda n: n = 4))", [0, 1, 0, 0]),
        (f"id = {2**53 + 1}", [False, True, False, False]),
        ("r = single", [True, True, True, None]),
    ],
)
def test_text_equals_only_the_number_that_it_spells(sql, expected):
    (column,), bad_rows = expressions.evaluate({"x": rewritten(sql)}, ROWS, 4, 1)
    assert (column.to_pylist(), bad_rows) == (expected, [])


@pytest.mark.parametrize("sql", ["r = '4'", "r::INT = 4", "n = '4' or n in (1, 2)", "nullif(n, 0)"])
def test_other_comparisons_stay_as_written(sql):
    assert rewritten(sql) == sql


def test_a_filter_and_serving_compare_by_value_and_a_word_is_a_bad_row(project):
    project.write("a.csv", "r\n3.5\n4\n4.4\nn/a\n")
    summary = project.build(f"""{NAMED_TABLE}
        [derive]
        four = "r = 4"
        [rows]
        where = "NOT four"
        [errors]
        max_rows = 1
        [fields]
        r = {{}}
        four = {{}}
    """)
    assert (project.samples()["r"], summary.rejected) == (["3.5", "4.4"], 1)
    served = tensorfmt.open_transforms(project.out)([["3.5"], ["4"]])
    assert served["four"].tolist() == [False, True]
