import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorfmt import UsageError, columns
from tensorfmt.columns.shaping import with_shape

NUMBERS = st.lists(st.integers(-9, 9), max_size=4)


def shaped(rows, type_, shape):
    """Each row's values, None for a null and "bad" for a bad row. The column is a slice."""
    column, bad_rows = with_shape(pa.array([*rows[:1], *rows], type_)[len(rows[:1]) :], shape, "x")
    column.validate(full=True)
    bad = {bad_row.row for bad_row in bad_rows}
    return ["bad" if row in bad else value for row, value in enumerate(column.to_pylist())]


@given(st.lists(st.none() | st.lists(NUMBERS, max_size=3)))
def test_nested_lists_fit_only_if_every_list_does(rows):
    expected = [
        row if row is None else [*row[0], *row[1]] if list(map(len, row)) == [2, 2] else "bad"
        for row in rows
    ]
    assert shaped(rows, pa.list_(pa.list_(pa.int8())), (2, 2)) == expected


@given(st.lists(st.none() | NUMBERS))
def test_a_first_axis_may_vary(rows):
    expected = [
        row and ("bad" if len(row) % 2 else np.reshape(row, (-1, 2)).tolist()) for row in rows
    ]
    assert shaped(rows, pa.list_(pa.int8()), (-1, 2)) == expected


@given(st.lists(st.lists(st.integers(-1, 4), max_size=3)))
def test_sparse_values_take_their_places(rows):
    pairs = [[{"id": id_, "value": id_ + 10} for id_ in ids] for ids in rows]
    expected = [
        [(place + 10) * (place in ids) for place in range(4)]
        if len(set(ids) & set(range(4))) == len(ids)
        else "bad"
        for ids in rows
    ]
    assert shaped(pairs, columns.sparse_type(pa.int8(), pa.int8()), (4,)) == expected


@pytest.mark.parametrize(
    ("values", "shape"),
    [([1], (2,)), ([["a"]], (1,)), ([[1]], (-1, -1)), ([[[1, 2]]], (2,)), ([[1]], (2**40,))],
)
def test_a_shape_that_no_row_could_take_is_refused(values, shape):
    with pytest.raises(UsageError):
        with_shape(pa.array(values), shape, "x")
