"""Finds the column that is the label: as it is stated, by its name, or by its values."""

import re
from collections.abc import Sequence

from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.tools.infer.findings import MOST_CLASSES, Column, Kind, Table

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
_Y_RANK = 2  # of the name "y"; a column with a higher rank is never a feature
_SPLIT_NAME = re.compile("split|usage|(sub)?set|k?fold|partition|is_(train|test|valid)", re.I)
_WIDE = 20
_EPOCH_SECONDS = 1e8  # a column of larger integers at a row's end is its time


def label_rank(name: str) -> int:
    """How surely a column's name says that it is a label; 0 if it does not."""
    ranks = (n for n, names in enumerate(_NAMES, 1) if re.fullmatch(names, name, re.I))
    return max(ranks, default=0)


def is_label_name(name: str) -> bool:
    """Whether the name leaves no doubt, as `target` does and `rating` does not."""
    return label_rank(name) > _Y_RANK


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
        if rank == _Y_RANK and "x" in names and table.is_text:  # y may be a coordinate
            is_class = not column.numbers or column.numbers.whole
            return rank == best and "z" not in names and (is_class or len(names) == 2)
        return is_label_name(column.name) or rank == best > 0

    labels = [(rank, column) for rank, column in ranked if is_label(rank, column)]
    if best == _Y_RANK and len(labels) > 1 and any(re.fullmatch(r"x_?\d+", name) for name in names):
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
    used = [column for column in used if not _SPLIT_NAME.fullmatch(column.name)]
    if len(used) > 2 and (ids := used[0].numbers) and ids.whole and not ids.repeats:
        used = used[1:] if ids.counts_rows or ids.high > MOST_CLASSES else used  # after an id
    ends = _ends(used, table.is_named)
    fitting = [c for c in ends if _holds_classes(c, [o for o in used if o is not c], table.rows)]
    if len(fitting) == 2 and (last := fitting[0].numbers) and (first := fitting[1].numbers):
        is_pixel = last.high >= 10 and first.high < last.high
        return fitting[1] if is_pixel else fitting[0]
    integers = sum(bool(column.numbers and column.numbers.whole) for column in used)

    def is_unlikely(column: Column) -> bool:
        """Integers go before words if they are 0 and 1, or the table's only ones."""
        return not column.numbers or (column.numbers.high > 1 and integers > 1)

    return min(fitting, key=lambda c: (is_unlikely(c), c.numbers is not None), default=None)


def _ends(used: Sequence[Column], is_named: bool) -> list[Column]:
    """The places where a label usually stands, the likelier first."""
    if len(used) < 2:
        return []
    ends = [used[-1], used[0]]
    if len(used) > 2 and (last := used[-1].numbers) and last.whole and last.low > _EPOCH_SECONDS:
        ends = [used[-2]]  # user, item, rating, time
    if not is_named:
        return ends
    # An ordinary name speaks against a label. A first column is then one only before many pixels.
    ends = ends if len(used) >= _WIDE else ends[:1]
    return [c for c in ends if not c.numbers or c.numbers.high <= 1 or c.numbers.repeats]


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
