"""Chooses the label, and stores it as torch's and Paddle's losses take it.

Classes are int64 from 0, and a quantity to predict is float32.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.findings import MOST_CLASSES, Column, Kind, Table
from tensorfmt.tools.infer.spellings import is_number

NO_LABEL = "none"
_NAMES = (  # from the least telling to the most
    r"(is_?)?click(ed)?|outcome|survived|species|variety|diagnosis|rating|sentiment|churn"
    r"|emotion|digit",
    r"y(_?(\d+|true|train|test))?",
    r"(target|class)[ _.-]?(\d+|id|idx|index|name|text)|label[ _.-].+|label\d+"
    r"|.+[ _.-](label|target)s?",
    r"class(es)?",
    r"targets?",
    r"labels?",
)
_SPLIT_NAME = re.compile("split|usage|(sub)?set|k?fold|partition|is_(train|test|valid)", re.I)
_WIDE = 20
_EPOCH_SECONDS = 1e8  # a column of larger integers at a row's end is its time


def label_rank(name: str) -> int:
    """How surely a column's name says that it is a label; 0 if it does not."""
    ranks = (n for n, names in enumerate(_NAMES, 1) if re.fullmatch(names, name, re.I))
    return max(ranks, default=0)


def require_no_label(name: str, url: str) -> None:
    """For a column that only some files have, as when a competition's test file has no answers."""
    if label_rank(name):
        cause = f"only some of the files have the column {name!r}, which is named like a label"
        raise DataError(cause, path=url, remedy="Name only the files that have it")


def named_labels(table: Table) -> list[Column]:
    """The columns that are named like labels, the likeliest first."""
    if not table.is_named:
        return []
    names = {column.name.lower() for column in table.columns}
    ranked = [(label_rank(c.name), c) for c in table.columns if c.kind is not Kind.LEFT_OUT]
    best = max((rank for rank, _ in ranked), default=0)

    def is_label(rank: int, column: Column) -> bool:
        if rank == 2 and "x" in names and table.is_text:  # y may be a coordinate
            is_class = not column.numbers or column.numbers.whole
            return rank == best and "z" not in names and (is_class or len(names) == 2)
        return rank > 2 or rank == best > 0

    labels = [(rank, column) for rank, column in ranked if is_label(rank, column)]
    if best == 2 and len(labels) > 1 and any(re.fullmatch(r"x_?\d+", name) for name in names):
        xs = sum(name.startswith("x") for name in names)
        labels = [] if xs == len(labels) else labels  # x1, y1, x2, y2 are corners
    return [column for _, column in sorted(labels, key=lambda entry: -entry[0])]


def stated_label(tables: Sequence[Table], label: str) -> Column | None:
    """By name, or else by position; negative positions count from the end."""
    found = [column for table in tables for column in table.columns]
    chosen = next((column for column in found if column.name == label), None)
    own = [column for column in tables[0].columns if column.position is not None]
    if not chosen and re.fullmatch(r"-?\d{1,9}", label) and -len(own) <= int(label) < len(own):
        chosen = own[int(label)]
    if not chosen and label != NO_LABEL:
        remedy = suggest(label, [column.name for column in found])
        raise UsageError(f"there is no column {label!r} to be the label", remedy=remedy)
    if chosen and chosen.kind is Kind.LEFT_OUT:
        cause = f"the column {label!r} cannot be the label: {chosen.reason}"
        raise UsageError(cause, remedy="Name another with `label=...`")
    return chosen


def label_by_values(table: Table) -> Column | None:
    """The last or first column, if it holds a few classes and so differs from the others."""
    used = [c for c in table.columns if c.kind is not Kind.LEFT_OUT and c.position is not None]
    if not table.is_text:
        return used[0] if len(used) == 1 and _holds_classes(used[0], [], table.rows) else None
    used = [column for column in used if not _SPLIT_NAME.fullmatch(column.name)] or used
    if len(used) > 2 and (ids := used[0].numbers) and ids.whole and not ids.repeats:
        used = used[ids.counts_rows or ids.high > MOST_CLASSES :]  # the label may follow an id
    # Below a header, a first column with an ordinary name is a label only before many pixels.
    ends = [used[-1], used[0]][: 1 if table.is_named and len(used) < _WIDE else 2] * (len(used) > 1)
    if len(used) > 2 and (last := used[-1].numbers) and last.whole and last.low > _EPOCH_SECONDS:
        ends = [used[-2]]  # user, item, rating, time
    ends = [
        c
        for c in ends
        if not (table.is_named and c.numbers and c.numbers.high > 1 and not c.numbers.repeats)
    ]
    fitting = [c for c in ends if _holds_classes(c, [o for o in used if o is not c], table.rows)]
    if len(fitting) == 2 and (last := fitting[0].numbers) and (first := fitting[1].numbers):
        return fitting[last.high >= 10 and first.high < last.high]
    integers = sum(bool(column.numbers and column.numbers.whole) for column in used)

    def is_unlikely(column: Column) -> bool:
        """Integers go before words if they are 0 and 1, or the table's only ones."""
        return not column.numbers or (column.numbers.high > 1 and integers > 1)

    return min(fitting, key=lambda c: (is_unlikely(c), c.numbers is not None), default=None)


def _holds_classes(column: Column, others: Sequence[Column], rows: int) -> bool:
    if column.kind is Kind.FLAG:
        return not column.has_gaps
    if column.kind is Kind.TOKEN:
        are_numbers = all(other.numbers for other in others)
        classes = None if column.has_gaps else column.distinct(30 if are_numbers else 5)
        is_few = classes and 1 < len(classes) < max(rows, 3)
        return bool(is_few and all(name.strip()[:1] not in "0123456789" for name in classes or ()))
    own = column.numbers
    if column.kind is not Kind.NUMBER or not own or column.has_gaps or column.holds_ids:
        return False
    if not own.whole or own.counts_rows or own.low == own.high:
        return False
    ranges = [other.numbers for other in others if other.numbers]
    if len(ranges) > 1 and all((r.low, r.high, r.whole) == own[:3] for r in ranges):
        return False  # one of many alike, as in a matrix of pixels
    stands_out = not all(r.whole for r in ranges) or len(ranges) < len(others)
    if (own.low, own.high) in ((0, 1), (-1, 1)):
        return True
    is_few = own.high <= 10 or (own.low <= 2 and own.high < min(rows / 3, 100 + 900 * stands_out))
    return own.low >= 0 and is_few and (own.repeats or stands_out)


def class_keys(classes: Sequence[str]) -> list[Key]:
    """Numbers go in their own order, so that a class named 10 follows 9."""
    are_numbers = all(map(is_number, classes))
    ordered = sorted(classes, key=_value) if are_numbers else sorted(classes)
    step = guess("transform", [{"classes": ordered}], "each class becomes its position in the list")
    return [step, Key("dtype", "int64"), Key("slot", "index")]


def _value(number: str) -> float:
    return float(re.sub("[dD]", "e", number))


def label_keys(column: Column) -> list[Key] | None:
    """None for a label that is stored as any other column would be."""
    own = column.numbers
    if column.kind is Kind.FLAG and column.stored and not column.has_gaps:
        return [Key("dtype", "int64"), Key("slot", "index"), Key("dim", 2)]
    if column.kind in (Kind.FLAG, Kind.TOKEN, Kind.TEXT) and not column.lists:
        classes = column.distinct() or set()
        is_complete = not column.has_gaps or column.gap_words  # None may be a class
        has_empty = is_complete and any(
            not all(values.unique().to_pylist()) for values in column.read()
        )
        return class_keys(list(classes)) if classes and is_complete and not has_empty else None
    if column.shape == (1,) and not column.lists:  # a column vector, as MATLAB and Keras have them
        keys = (
            label_keys(replace(column, kind=Kind.NUMBER, shape=()))
            if own and own.low >= 0
            else None
        )
        return keys and [*keys, Key("shape", [])]
    if column.kind is not Kind.NUMBER or not own or not own.whole:
        return None
    is_named_so = re.search("label|class", column.name, re.I)
    if own.high >= (1 << 20 if is_named_so else MOST_CLASSES):
        return None
    if column.has_gaps:
        return [Key("dtype", "int64"), guess("nullable", True, "some rows have no label")]
    if own.low >= 0:
        dim = Key("dim", max(int(own.high) + 1, 2), "the largest class, plus 1")
        quantity = 'these are classes; for a quantity, "float32" in a dense slot with no dim'
        dtype = guess("dtype", "int64", quantity) if own.high > 10 else Key("dtype", "int64")
        return [dtype, Key("slot", "index"), dim]
    if not (spelled := column.distinct(20)):
        return None
    values = sorted({int(_value(text)) for text in spelled})
    if len(values) == len(spelled) and not (column.stored or "").startswith(("float", "bfloat")):
        return class_keys(list(spelled))
    step = guess(
        "transform", [{"bucketize": values[1:] or [0]}], f"the classes {values} count from 0"
    )
    return [step, Key("dtype", "int64"), Key("slot", "index")]
