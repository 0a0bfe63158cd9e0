import json
import random

import pyarrow as pa
import pytest

from tensorfmt.formats.text.lists import split_cells


def split(cell, separators, numbers):
    lists = split_cells(pa.array(["", cell, None, cell]).slice(1), separators, numbers)
    lists.validate(full=True)
    first, null, again = lists.to_pylist()
    assert null is None and again == first
    return first


@pytest.mark.parametrize("separator", [",", " ", ", "])
@pytest.mark.parametrize(
    "cell", ["[1, -2.5]", " [ 1  -2.5 ] ", "(1, -2.5,)", "{1,-2.5}", "[1\n -2.5]", "['1', '-2.5']"]
)
def test_numbers_in_brackets(cell, separator):
    assert split(cell, [separator], True) == ["1", "-2.5"]


@pytest.mark.parametrize(
    ("cell", "separators", "numbers", "expected"),
    [
        ("[]", [","], True, []),
        ("[1,,2]", [","], True, ["1", "", "2"]),
        ("[1,2", [","], True, ["[1", "2"]),
        ("[[1, 2], [], [3]]", [",", ","], True, [["1", "2"], [], ["3"]]),
        ("[[1, 2], [3]]", [", ", ", "], True, [["1", "2"], ["3"]]),
        ("[[1 2]\n [3 4]]", [" ", " "], True, [["1", "2"], ["3", "4"]]),
        ("[1 2; 3 4]", [";", " "], True, [["1", "2"], ["3", "4"]]),
        ("[1,2];[3]", [";", ","], True, [["1", "2"], ["3"]]),
        ("[[1, 2], [3]]", [","], True, ["[1", "2]", "[3]"]),
        ("[new york, rome]", [","], False, ["new york", "rome"]),
        ("[CLS] a [SEP]", [" "], False, ["[CLS]", "a", "[SEP]"]),
        ("[1] a, b [2]", [","], False, ["[1] a", " b [2]"]),
        ("(a, b)", [","], False, ["(a", " b)"]),
    ],
)
def test_other_cells(cell, separators, numbers, expected):
    assert split(cell, separators, numbers) == expected


@pytest.mark.parametrize("spell", [repr, ascii, json.dumps])
def test_texts_as_python_and_json_write_them(spell):
    rng = random.Random(0)
    letters = "a ,[]'\"\\\n\0é€😀"
    lists = [
        ["".join(rng.choices(letters, k=rng.randrange(6))) for _ in range(rng.randrange(4))]
        for _ in range(300)
    ]
    for separator in ",", ", ":
        assert split_cells(pa.array(map(spell, lists)), [separator], False).to_pylist() == lists
