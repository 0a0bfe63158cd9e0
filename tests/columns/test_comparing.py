import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tensorfmt import columns
from tensorfmt.formats.base import Rows
from tensorfmt.formats.conversion.comparing import compare_rows, side_of

NAN, NOON = float("nan"), datetime.datetime(2026, 1, 1, 12)


def rows(table, batch_rows=1000):
    table = pa.table(table)
    return Rows(table.schema, table.to_batches(batch_rows))


def array(values, dtype):
    return columns.from_numpy(np.array(values, columns.dtype_named(dtype)))


def sparse(*values):
    pairs = [[{"id": id_, "value": value} for id_, value in row] for row in values]
    return pa.array(pairs, columns.sparse_type(pa.int64(), pa.float32()))


def varying(*tensors):
    type_ = columns.VaryingTensor(np.dtype("int64"), (-1, -1))
    parts = [{"sizes": list(np.shape(t)), "data": np.ravel(t).tolist()} for t in tensors]
    return pa.ExtensionArray.from_storage(type_, pa.array(parts, type_.storage_type))


def union(number, text):
    members = [pa.array([number, 0.0]), pa.array(["", text])]
    return pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), members)


# Two columns, and for each row whether it is the same (=) or not (x).
CASES = [
    ([2**53, 2**53 + 1, 2**63 - 1, 0], [2.0**53, 2.0**53, 2.0**63, -0.0], "=xx="),
    (array([2**64 - 1, 2**63, 5], "uint64"), [-1, -(2**63), 5], "xx="),
    ([NAN, NAN, 0.0, -0.0, np.inf], [-NAN, 0.0, -0.0, -0.0, np.inf], "=xx=="),
    (array([0.1, 0.5, NAN, np.inf, -0.0], "float32"), [0.1, 0.5, NAN, 1e300, 0.0], "x==xx"),
    (array([1.5, 0.1, NAN], "bfloat16"), array([1.5, 0.1, NAN], "float16"), "=x="),
    (array([1, 1j, 2 + 1j], "complex64"), [1, 0, 2], "=xx"),
    (array([1j, 0.1j], "complex64"), array([1j, 0.1j], "complex128"), "=x"),
    (array([2**63 - 1, 2**63 - 2], "longdouble"), [2**63 - 1] * 2, "=x"),
    ([True, False, True], [1, 0, 2], "==x"),
    ([None, None, NAN, 1.0], [None, 0.0, None, 1.0], "=xx="),
    ([None, None], [None, 1], "=x"),
    (["a", "", "1.0", None], ["a", None, "1", None], "=xx="),
    (["a", "b"], [b"a", b"\xff"], "=x"),
    (pa.array(["a", "b"]).dictionary_encode(), pa.array(["a", "c"], pa.large_string()), "=x"),
    (pa.array(["a", "b"]).dictionary_encode(), pa.array(["a", "c"]).dictionary_encode(), "=x"),
    (["7", " 7.0", "7.5", "", "x", "9007199254740993"], [7, 7, 7, 0, 0, 2**53], "==xxxx"),
    (["0.1", "nan", "-0", "1e39"], array([0.1, NAN, 0, np.inf], "float32"), "==xx"),
    (["16777217", "16777216", "123456790.0"], array([2**24, 2**24, 123456792], "float32"), "x=="),
    (["9007199254740993", "1e22"], [2.0**53, 1e22], "x="),
    ([Decimal("1.50"), Decimal("2.00")], [1.5, 3], "=x"),
    ([NOON, NOON], pa.array([NOON, NOON.replace(second=1)], pa.timestamp("s")), "=x"),
    ([NOON, NOON], ["2026-01-01 12:00:00", "2026-01-02"], "=x"),
    ([NOON], [5], "x"),
    ([[1, 2], [1], [], [3, 4], None], [[1.0, 2], [1, 1], [], [3, 5], []], "=x=xx"),
    ([[0.0], [NAN]], [[-0.0], [NAN]], "x="),
    ([[1, 2], [3], [5, 7]], array([[1, 2], [3, 4], [5, 6]], "uint8"), "=xx"),
    ([[1], [1, 1], []], [1, 1, 1], "=xx"),
    ([[[1], [2]], [[1, 2]]], array([[[1], [2]]] * 2, "int8"), "=x"),
    ([[[1], [2]], [[1, 2]]], [[[1], [2]], [[1], [2]]], "=x"),
    (array([[[1, 2, 3]]], "int8"), array([[[1], [2], [3]]], "int8"), "x"),
    (array([[[1, 2], [3, 4]]] * 2, "int8"), [[1, 2, 3, 4], [1, 3, 2, 4]], "=x"),
    (varying([[1, 2]], [[1, 2]]), varying([[1, 2]], [[1], [2]]), "=x"),
    (varying([[1], [2]], [[1, 2]]), [[[1], [2]]] * 2, "=x"),
    (sparse([(1, 2)], [(0, 2)], []), array([[0, 2], [0, 2], [0, 0]], "int8"), "=x="),
    (sparse([(3, 1), (1, 2), (2, 0)], [(1, 1)]), sparse([(1, 2), (3, 1)], [(2, 1)]), "=x"),
    (pa.array([[1.0], [NAN], [2.0]], pa.list_view(pa.float64())), [[1], [NAN], [3]], "==x"),
    (pc.run_end_encode(pa.array([1.0, 1.0, 2.0])), [1, 2, 2], "=x="),
    (union(NAN, "a"), union(NAN, "b"), "=x"),
    (sparse([(1, 2)]), ["a"], "x"),
    ([{"a": 1, "b": "x"}] * 2, [{"b": "x", "a": 1.0}, {"b": "y", "a": 1.0}], "=x"),
    (
        pa.array([[("k", 1.0)], [("k", 2.0)]], pa.map_(pa.string(), pa.float64())),
        pa.array([[("k", 1.0)], [("k", 3.0)]], pa.map_(pa.string(), pa.float64())),
        "=x",
    ),
]


@pytest.mark.parametrize(("first", "second", "expected"), CASES)
def test_values_are_compared_exactly_across_types(first, second, expected):
    differing = [row for row, mark in enumerate(expected, 1) if mark == "x"]
    for a, b in ((first, second), (second, first)):
        for batch_rows in (1, 2, 9):
            found = compare_rows(rows({"x": a}, batch_rows), rows({"x": b}, 3))
            assert [each.row for each in found.differences] == differing
            assert (found.equal, found.differing_rows) == (not differing, len(differing))
        assert compare_rows(rows({"x": a}, 1), rows({"x": a})).equal


def test_the_first_differences_are_named_however_the_rows_are_batched():
    rng = np.random.default_rng(0)
    for _ in range(20):
        x, y = rng.integers(0, 99, (200, 2, 3)), rng.integers(0, 99, 200)
        changed = x + (rng.random(x.shape) < 0.01), y + (rng.random(200) < 0.02)
        expected = []
        for row in range(200):
            for index in np.argwhere(x[row] != changed[0][row])[:1].tolist():
                expected.append((row + 1, f"x{index}", str(x[row][*index])))
            expected += [(row + 1, "y", str(y[row]))] * int(y[row] != changed[1][row])
        found = compare_rows(
            rows({"x": columns.from_numpy(x), "y": y}, rng.integers(1, 99)),
            rows({"y": changed[1] * 1.0, "x": changed[0].tolist()}, rng.integers(1, 99)),
        )
        assert [(d.row, d.column, d.first) for d in found.differences] == expected[:10]
        assert sum(found.differing_columns.values()) == len(expected)


def test_missing_rows_and_columns_make_sides_unequal():
    found = compare_rows(rows({"a": [1, 2, 3]}, 1), rows({"a": [1]}))
    assert not found.equal and found.describe() == "the first has 3 rows, but the second has 1"
    found = compare_rows(rows({"a": [1], "b": [2]}), rows({"a": [1], "c": [2]}))
    assert (found.equal, found.only_in_first, found.only_in_second) == (False, ["b"], ["c"])


def test_a_tensor_matches_the_cells_of_a_table():
    x = array([[1, 2, 3], [4, 5, 6]], "float32")
    table = {"x_0": ["1", "4"], "x_1": ["2", "0"], "x_2": [3, 6], "y": ["7", "8"]}
    nameless = {str(n): cells for n, cells in enumerate(table.values())}
    for cells, label in ((table, "x_1"), (nameless, "1")):
        found = compare_rows(rows({"x": x, "y": [7, 8]}), rows(cells))
        assert found.describe() == f"row 2, column {label}: 5.0 against '0'"
        assert compare_rows(rows(cells), rows({"x": x, "y": [7, 8]})).differing_rows == 1
    assert compare_rows(rows({"tensor": x}), rows({"a": [1, 4], "b": [2, 5], "c": [3, 6]})).equal
    assert not compare_rows(rows({"tensor": x}), rows({"a": [1, 4], "b": [2, 5]})).equal
    assert compare_rows(rows({"0": [1], "1": [2]}), rows({"1": [2], "0": [1]})).equal


def test_a_text_table_spells_nulls_and_lists_as_it_is_told():
    text = {"a": ["", "NA", "1"], "b": ["1 2", "", "3"], "c": ["", "", "x"]}
    typed = {"a": [None, None, 1], "b": [[1, 2], [], [3]], "c": [None, "", "x"]}
    assert compare_rows(side_of(rows(text), ["", "NA"], " "), rows(typed)).equal
    assert compare_rows(rows(text), rows(typed)).differing_columns == {"a": 2, "b": 2, "c": 1}
