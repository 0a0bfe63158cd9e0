"""Stores a label's classes as torch's and Paddle's losses take them: as int64, from 0."""

import re
from collections.abc import Sequence

from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.findings import MOST_CLASSES, Column, Kind, Numbers
from tensorfmt.tools.infer.spellings import is_number, value_of

_FEW_CLASSES = 20


def class_keys(classes: Sequence[str]) -> list[Key]:
    """Numbers go in their own order, so that a class named 10 follows 9."""
    are_numbers = all(map(is_number, classes))
    ordered = sorted(classes, key=value_of) if are_numbers else sorted(classes)
    step = guess("transform", [{"classes": ordered}], "each class becomes its position in the list")
    return [step, Key("dtype", "int64"), Key("slot", "index")]


def label_keys(column: Column) -> list[Key] | None:
    """None for a label that holds no classes, and is stored as any other column would be."""
    if column.kind is Kind.FLAG and column.stored and not column.has_gaps:
        return [Key("dtype", "int64"), Key("slot", "index"), Key("dim", 2)]
    if column.kind in (Kind.FLAG, Kind.TOKEN, Kind.TEXT) and not column.lists:
        return _word_classes(column)
    numbers = column.numbers
    if not numbers or not numbers.whole or _is_quantity(column.name, numbers):
        return None
    if column.kind is Kind.NUMBER:
        return _number_classes(column, numbers)
    if column.shape == (1,) and not column.lists and numbers.low >= 0:  # as Keras has labels
        return [*(_number_classes(column, numbers) or ()), Key("shape", [])]
    return None


def _word_classes(column: Column) -> list[Key] | None:
    """Words such as None are classes like any other. An empty cell is not."""
    if column.has_gaps and any(not all(values.unique().to_pylist()) for values in column.read()):
        return None
    classes = column.distinct()
    return class_keys(list(classes)) if classes else None


def _is_quantity(name: str, numbers: Numbers) -> bool:
    """For integers. Classes start near 0, and are few."""
    if re.search("label|class", name, re.I):
        return numbers.high >= 1 << 20
    return numbers.high >= MOST_CLASSES or (numbers.low > 2 and numbers.high > _FEW_CLASSES)


def _number_classes(column: Column, numbers: Numbers) -> list[Key] | None:
    if column.has_gaps:
        return [Key("dtype", "int64"), guess("nullable", True, "some rows have no label")]
    if numbers.low >= 0:
        dim = Key("dim", max(int(numbers.high) + 1, 2), "the largest class, plus 1")
        doubt = 'these are classes; for a quantity, "float32" in a dense slot with no dim'
        dtype = guess("dtype", "int64", doubt) if numbers.high > 10 else Key("dtype", "int64")
        return [dtype, Key("slot", "index"), dim]
    if not (spelled := column.distinct(_FEW_CLASSES)):
        return None
    values = sorted({int(value_of(text)) for text in spelled})
    if len(values) == len(spelled) and not (column.stored or "").startswith(("float", "bfloat")):
        return class_keys(list(spelled))
    # `classes` compares text, which would tell 1 from +1 and takes no floats.
    steps = [{"bucketize": values[1:] or [0]}]
    step = guess("transform", steps, f"the classes {values} count from 0")
    return [step, Key("dtype", "int64"), Key("slot", "index")]
