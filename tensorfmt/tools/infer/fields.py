"""Chooses a field for each column, or names the column as left out."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tensorfmt.slots.header import MAX_DIM
from tensorfmt.tools.infer.classes import label_keys
from tensorfmt.tools.infer.draft import Draft, Key, guess
from tensorfmt.tools.infer.findings import EXACT_IN_FLOAT32, Column, Kind, Table
from tensorfmt.wording import listed

HASH_SIZE = 1_000_001
_NARROW_FLOATS = ("float32", "float16", "bfloat16")
_MOST_NAMED = 8  # more columns than this are chosen by position
_MOST_ALONE = 16  # more columns than this, that float32 cannot hold, make one tensor
_SURE_COUNT = 50  # fewer rows may count 1, 2, 3, ... by chance
_ROW_NAME = re.compile(r"Unnamed: [\d.]+|level_0|\.\.\.1|X|#|(?i:no\.?|nr|row\w*)")
_TIME_NAME = re.compile(r"(^|[ _.-])(t|ts|m?jd|epoch|sec(ond)?s?)$|time|date", re.I)
_NULLABLE = Key("nullable", True, "for a slot, replace this by a `missing` value")
_FLOAT32 = Key("dtype", "float32", "the consent to round to float32, which a dense slot holds")


class FieldMaker:
    """For one source. A text table's numbers become one tensor, and its tokens another."""

    def __init__(self, table: Table, draft: Draft, source: int | None, per_file: bool) -> None:
        self._table, self._draft = table, draft
        self._per_file = per_file and table.is_text  # each column is then a list of its rows
        self._source = [] if source is None else [Key("source", source)]
        self._counts = Counter(column.name for column in table.columns)
        self._positions = {id(column): n for n, column in enumerate(table.columns)}

    def add_fields(self, labels: Sequence[Column], why: str, are_targets: bool) -> None:
        """The first of ``labels`` is the label, for the reason ``why``; none joins the features.

        ``are_targets`` says that the source holds nothing but what is to be predicted.
        """
        table, groups = self._table, defaultdict[str, list[Column]](list)
        reasons, made = defaultdict[str, list[Column]](list), []
        for column in table.columns:
            if column.kind is Kind.LEFT_OUT:
                reasons[column.reason].append(column)
            elif any(column is label for label in labels):
                made.append((column, self._label_field(column, column is labels[0], why)))
            else:
                groups[self._group_of(column)].append(column)
        for name, group in groups.items():
            if name in ("features", "ids") or (name and len(group) > _MOST_ALONE):
                made.append((group[0], (name, self._field(group))))
            else:
                made += [(c, (self._name(c, name), self._field([c]))) for c in group]
        for _, (name, keys) in sorted(made, key=lambda entry: self._positions[id(entry[0])]):
            is_label = are_targets and len(made) == 1
            self._draft.add_field("label" if is_label else name, keys)
        for reason, group in reasons.items():
            self._draft.leave_out([self._called(group, len(group))], reason)
        if odd := [c for c in table.columns if c.numbers and not c.numbers.finite]:
            self._draft.notes.append(f"NaN or infinity stays as it is in {self._called(odd)}")

    def _called(self, group: Sequence[Column], most: int = 5) -> str:
        is_named = self._table.is_named
        names = [repr(c.name) if is_named and c.name else c.name or str(c.position) for c in group]
        return f"column{'s' * (len(group) > 1)} {listed(names, most)}"

    def _name(self, column: Column, group: str) -> str:
        if column.name and (self._table.is_named or column.position is None):
            return column.name
        kinds = {Kind.NUMBERS: "sequence", Kind.NUMBER: "number"}
        return f"{group or kinds.get(column.kind, column.kind.name.lower())}_{column.position}"

    def _group_of(self, column: Column) -> str:
        """The tensor that the column can join; empty if it is a field of its own."""
        if not self._table.is_text or column.position is None:
            return ""
        if column.kind is not Kind.NUMBER or not column.numbers:
            return {Kind.TOKEN: "ids", Kind.FLAG: "flags"}.get(column.kind, "")
        if self._is_id(column):
            return ""
        dtype = _dtype_for(column)
        return {"float32": "features", "float64": "wide", "int64": "large"}.get(dtype, "unsigned")

    def _is_id(self, column: Column) -> bool:
        if not column.numbers or not column.numbers.whole or self._per_file:
            return False
        is_first = column.position == 0 and len(self._table.columns) > 1
        is_sure = self._table.rows >= _SURE_COUNT or bool(_ROW_NAME.fullmatch(column.name))
        counts = is_first and column.numbers.counts_rows and is_sure
        return column.holds_ids or (counts and self._table.is_text)

    def _label_field(self, column: Column, is_first: bool, why: str) -> tuple[str, list[Key]]:
        is_free = not self._counts["label"] and "label" not in self._draft.fields
        name = "label" if is_first and self._table.is_text and is_free else ""
        keys = None if self._per_file and column.position is not None else label_keys(column)
        if keys is None:
            if column.kind is Kind.TOKEN:
                column.kind = Kind.TEXT  # hashing would merge classes
            keys = list(self._storing([column], is_label=True))
        elif column.numbers and column.gap_words:
            keys.insert(0, Key("missing_values", column.gap_words))
        chosen = self._columns([column])
        why = why if is_first else "another label, which is kept out of the features"
        first = guess("columns", chosen, why) if why else Key("columns", chosen)
        return name or self._name(column, ""), [first, *self._source, *keys]

    def _field(self, group: Sequence[Column]) -> list[Key]:
        keys = [Key("columns", self._columns(group)), *self._source, *self._storing(group)]
        rows = self._table.file_rows
        if self._per_file and (rows or 0) > 1 and self._group_of(group[0]) == "features":
            shape = [rows, len(group)] if group[1:] else [rows]
            keys.append(Key("shape", shape, "every file has this many rows"))
        return keys

    def _columns(self, group: Sequence[Column]) -> object:
        names = [column.name for column in group]
        are_plain = all(name and self._counts[name] == 1 for name in names)
        if group[0].position is None or (
            self._table.is_named
            and are_plain
            and len(group) <= _MOST_NAMED
            and not any(map(str.isdigit, names))
        ):
            return names if names[1:] else names[0]
        positions = enumerate(column.position or 0 for column in group)
        runs = [
            [p for _, p in run] for _, run in itertools.groupby(positions, lambda e: e[1] - e[0])
        ]
        written = [f"{run[0]}:{run[-1] + 1}" if run[1:] else run[0] for run in runs]
        return written if written[1:] else written[0]

    def _storing(self, group: Sequence[Column], is_label: bool = False) -> Iterator[Key]:
        """How the columns' values are read and stored."""
        column = group[0]
        yield from column.keys
        gaps = list(self._gaps(group, is_label))
        yield from gaps
        slots = list(self._slot(group, is_label))
        # A null fits no slot, and Paddle takes nested lists only in the first slots.
        has_no_slot = column.lists + self._per_file > 1 or any(k.name == "nullable" for k in gaps)
        yield from (key for key in slots if not (has_no_slot and key.name in ("slot", "dim")))

    def _gaps(self, group: Sequence[Column], is_label: bool) -> Iterator[Key]:
        column, gapped = group[0], [c for c in group if c.has_gaps]
        if not gapped:
            return
        if not self._table.is_text:
            yield _NULLABLE
        elif column.kind in (Kind.TOKEN, Kind.TEXT):
            yield Key("missing", "", "an empty cell is empty text")
        else:
            if words := sorted({word for c in gapped for word in c.gap_words}):
                yield guess("missing_values", words, "these mark gaps, in this field only")
            is_feature = self._group_of(column) == "features" and not is_label
            if column.kind in (Kind.NUMBERS, Kind.SPARSE):
                yield guess("missing", "", "a gap becomes an empty list")
            elif is_feature or group[1:] or self._per_file:
                which = self._called(gapped)
                yield guess("missing", 0, f"this fills the gaps in {which}")
            else:
                yield _NULLABLE

    def _slot(self, group: Sequence[Column], is_label: bool) -> Iterator[Key]:
        column, numbers = group[0], group[0].numbers
        if column.kind is Kind.TOKEN and self._table.is_text:
            is_named = self._table.is_named and all(self._counts[c.name] == 1 for c in group)
            step = {"hash": {"size": HASH_SIZE, "salt": "name"} if is_named else HASH_SIZE}
            which = self._called(group)
            yield guess("transform", [step], f"ids or categories are in {which}")
            yield Key("slot", "sparse", "per_column = true gives each column its own slot")
        elif column.kind in (Kind.TOKEN, Kind.TEXT):
            ids = f'for ids: transform = [{{ hash = {{ size = {HASH_SIZE}, salt = "name" }} }}]'
            yield Key("slot", "string", ids if column.kind is Kind.TOKEN else "")
        elif column.kind is Kind.FLAG:
            yield from [] if column.stored else [Key("dtype", "bool")]
            yield Key("slot", "dense")
        elif column.kind is Kind.SPARSE and numbers:
            yield _FLOAT32._replace(comment="the consent to round to float32, which a slot holds")
            if numbers.low >= 0 and numbers.high < MAX_DIM:
                yield from (Key("slot", "sparse-value"), _dim(column))
        elif numbers:
            yield from self._number_slot(group, is_label)

    def _number_slot(self, group: Sequence[Column], is_label: bool) -> Iterator[Key]:
        column, numbers = group[0], group[0].numbers
        assert numbers
        is_integer = (column.stored or "").startswith(("int", "uint", "bool"))
        dtype = _dtype_for(column)
        is_quantity = column.kind is Kind.NUMBER or numbers.high <= 1  # or one-hot, as a label
        is_list = column.lists and (is_integer or (numbers.whole and not column.stored))
        if (is_list and not self._per_file) or (self._is_id(column) and not group[1:]):
            yield from (
                [] if is_integer else [Key("dtype", "int64" if dtype == "float32" else dtype)]
            )
            if numbers.counts_rows and column.kind is Kind.NUMBER:
                note = f"{self._called(group)} counts the rows, so it is kept out of the slots"
                self._draft.notes.append(note)
            elif numbers.low >= 0 and numbers.high < MAX_DIM and not _is_tensor(column):
                yield from (guess("slot", "index", "these are ids"), _dim(column))
        elif is_integer and not (is_label and dtype == "float32" and is_quantity):
            if numbers.reach <= EXACT_IN_FLOAT32:
                yield Key("slot", "dense")
        elif dtype == "float32":
            yield from [] if column.stored in _NARROW_FLOATS else [_FLOAT32]
            yield Key("slot", "dense")
        else:
            why = numbers.lost_in_float32(_is_time(column))
            yield guess("dtype", column.stored or dtype, f"no slot, since {why}")


def _is_tensor(column: Column) -> bool:
    return column.kind is Kind.NUMBERS and not column.lists


def _is_time(column: Column) -> bool:
    return bool(_TIME_NAME.search(column.name))


def _dim(column: Column) -> Key:
    assert column.numbers
    return Key("dim", int(column.numbers.high) + 1, "the largest id, plus 1")


def _dtype_for(column: Column) -> str:
    """float32 where that loses nothing that matters, or else the type that loses nothing."""
    numbers = column.numbers
    assert numbers
    is_narrow = column.stored in _NARROW_FLOATS
    if is_narrow or not numbers.lost_in_float32(_is_time(column)):
        return "float32"
    if numbers.whole and numbers.low >= -(2**63) and numbers.high < 2**63:
        return "int64"
    return "uint64" if numbers.whole and numbers.low >= 0 and numbers.high <= 2**64 else "float64"
