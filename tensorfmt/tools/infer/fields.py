"""Chooses fields and slots for what the data holds."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorfmt import columns
from tensorfmt.columns import DType
from tensorfmt.columns.casts import is_integer
from tensorfmt.formats.schema import parts_of
from tensorfmt.tools.infer.profile import MOST_CLASSES, Profile
from tensorfmt.tools.infer.toml import Section, field_title

Key = tuple[str, object, str]

HASH_SIZE = 1_000_001
EXACT_IN_FLOAT32 = 2**24
_DENSE: list[Key] = [
    ("dtype", "float32", "the consent to round to float32, which a dense slot holds"),
    ("slot", "dense", ""),
]


def _is_label(profile: Profile, position: int, named: bool) -> bool:
    if profile.gaps[position] or not profile.filled[position]:
        return False
    if not profile.numeric[position]:
        classes = profile.classes.get(position, set())
        words = named or all(name[:1].isalpha() for name in classes)
        return (
            words
            and 1 < len(classes) <= (MOST_CLASSES if named else 5)
            and not profile.blanks[position]
        )
    low, high = profile.low[position], profile.high[position]
    return bool(profile.whole[position] and 0 <= low < high + named and high < MOST_CLASSES)


def _label(profile: Profile) -> int | None:
    """A column named like one; else the last or first, preferring numbers to words."""
    filled = np.flatnonzero(profile.filled).tolist()
    named = profile.named_labels
    ends = sorted(filled[-1:] + filled[:1], key=lambda position: not profile.numeric[position])
    fitting = (i for i in named or ends if filled[1:] and _is_label(profile, i, bool(named)))
    return next(fitting, None)


def _kinds(profile: Profile) -> list[str]:
    reach = np.maximum(-profile.low, profile.high)
    large = profile.whole & (reach > EXACT_IN_FLOAT32)
    choices = {
        "wide": profile.numeric & (reach > np.finfo(np.float32).max),
        "large": profile.numeric & large & (reach < 2**53),
        "features": profile.numeric & ~large,
        "sequence": ~profile.numeric & profile.id_lists & profile.blanks,
        "text": profile.blanks,
    }
    kinds: list[str] = np.select(list(choices.values()), list(choices), "ids").tolist()
    return kinds


def _columns(positions: Sequence[int], profile: Profile, header: bool) -> object:
    names = [profile.names[position] for position in positions]
    if (
        header
        and len(names) <= 8
        and all(name and profile.names.count(name) == 1 for name in names)
    ):
        return names if names[1:] else names[0]
    runs = [
        [p for _, p in run]
        for _, run in itertools.groupby(enumerate(positions), lambda e: e[1] - e[0])
    ]
    written = [f"{run[0]}:{run[-1] + 1}" if run[1:] else run[0] for run in runs]
    return written if written[1:] else written[0]


def _keys(kind: str, positions: Sequence[int], profile: Profile) -> Iterator[Key]:
    if profile.gaps[positions].any():
        if kind in ("features", "wide", "large"):
            yield "missing", 0, "a guess: what an empty cell stands for"
        else:
            yield "missing", "", "some cells are empty"
    if kind == "features":
        yield from _DENSE
    elif kind in ("wide", "large"):
        yield "dtype", "float64" if kind == "wide" else "int64", "no slot: too large for float32"
    elif kind == "ids":
        yield "transform", [{"hash": HASH_SIZE}], "a guess: these are ids, not numbers"
        yield "slot", "sparse", "per_column = true gives each column its own slot"
    elif kind == "sequence":
        yield "separator", " ", "a guess: each cell is a list of ids"
        yield "transform", ["vocab"], 'fields share one with { vocab = { name = "items" } }'
        yield "slot", "index", ""
    elif kind == "text":
        yield "slot", "string", "a guess: free text"
    elif profile.numeric[position := positions[0]]:
        yield "dtype", "int32", "a guess: this is the label"
        yield from (
            ("slot", "index", ""),
            ("dim", int(profile.high[position]) + 1, "the largest, plus 1"),
        )
    else:
        yield "transform", [{"classes": sorted(profile.classes[position])}], "a guess: the label"
        yield "slot", "index", ""


def table_fields(profile: Profile, header: bool) -> list[Section]:
    kinds = _kinds(profile)
    if (label := _label(profile)) is not None:
        kinds[label] = "label"
    groups: dict[tuple[str, int], list[int]] = {}
    for position, kind in enumerate(kinds):
        if profile.filled.any() and not profile.filled[position]:
            continue  # such as the column that a delimiter at each line's end makes
        alone = kind in ("sequence", "text")
        groups.setdefault((kind, position if alone else -1), []).append(position)
    sections, taken = [], set(kinds)
    for (kind, position), positions in groups.items():
        name = kind if position < 0 else profile.names[position]
        if position >= 0 and (not header or not name or name in taken):
            name = f"{kind}_{position}"
        taken.add(name)
        chosen: Key = "columns", _columns(positions, profile, header), ""
        sections.append(Section(field_title(name), [chosen, *_keys(kind, positions, profile)]))
    return sections


def typed_fields(readers: Sequence[Any]) -> list[Section]:
    """A field for each column of a format that stores types."""
    fields = [field for field in readers[0].schema if parts_of(field.type)]
    layouts = {field.name: columns.fixed_layout(field.type) for field in fields}
    real = {name: layout for name, layout in layouts.items() if layout and layout[0].kind != "c"}
    low, high, nullable = dict.fromkeys(real, 0.0), dict.fromkeys(real, 0.0), set()
    for batch in (batch for reader in readers for batch in reader.batches()):
        present = layouts.keys() & batch.schema.names  # the build reports a file that lacks one
        nullable |= {name for name in present if batch[name].null_count}
        for name in (real.keys() & present) - nullable:
            values = columns.to_numpy(batch[name])
            finite = np.isfinite(values)
            low[name] = min(low[name], float(values.min(initial=0, where=finite)))
            high[name] = max(high[name], float(values.max(initial=0, where=finite)))
    sections = []
    for name in layouts:
        keys = list[Key]()
        if name in nullable:
            keys.append(("nullable", True, "for a slot, replace this by a `missing` value"))
        elif name in real:
            keys += _number_keys(*real[name], low[name], high[name])
        sections.append(Section(field_title(name), keys))
    return sections


def _number_keys(dtype: DType, shape: Sequence[int], low: float, high: float) -> list[Key]:
    if not is_integer(dtype):
        return _DENSE if max(-low, high) <= float(np.finfo(np.float32).max) else []
    if not shape and low == 0 and high < MOST_CLASSES:
        return [("slot", "index", "a guess: these are labels"), ("dim", int(high) + 1, "")]
    return [("slot", "dense", "")] if max(-low, high) <= EXACT_IN_FLOAT32 else []
