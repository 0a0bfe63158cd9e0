"""libsvm, slot text and record files, whose columns a spec should state.

Their readers find columns by scanning one file, so two files could disagree in a build.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.formats.sourcing.sources import SourceFiles
from tensorfmt.tools.infer.draft import Key, guess, values_of
from tensorfmt.tools.infer.spellings import is_number

_LINES_SEEN, _TOKENS_SEEN = 200, 2000
_VALUE = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?|nan|inf"
_FEATURE = re.compile(rf"(?:qid|\d+|\d+:\d+):(?:{_VALUE})")
_LABELS = re.compile(rf"(?:{_VALUE})(?:[,:](?:{_VALUE}))*")
_SLOT_FIRST = re.compile(rf"[^\s:,;]+:(?:{_VALUE})")
_VALUE_FIRST = re.compile(rf"(?:{_VALUE}):[^\s:,;]+")
_INDEX_ZERO = re.compile(rb"[ \t](?:\d+:)?0+:[^\s:]+(?!\S)")


def _lines(text: str) -> list[list[str]]:
    lines = (line.partition("#")[0].split()[:_TOKENS_SEEN] for line in text.splitlines())
    return list(islice(filter(None, lines), _LINES_SEEN))


def format_of(text: str) -> str | None:
    lines = _lines(text)
    if not any(line[1:] for line in lines):
        return None
    if all(_LABELS.fullmatch(line[0]) and all(map(_FEATURE.fullmatch, line[1:])) for line in lines):
        are_pairs = all(":" in line[0] for line in lines)
        is_clock = all(re.fullmatch(r"\d\d:\d\d(:\d\d)?", t) for line in lines for t in line[1:])
        if not is_clock and (not are_pairs or _have_weights(lines)):
            return "libsvm"
    for form in (_SLOT_FIRST, _VALUE_FIRST):
        if all(form.fullmatch(token) for line in lines for token in line):
            return "paddlerec"
    slots = {_count_slots(line) for line in lines}
    is_ragged = len(set(map(len, lines))) > 1
    # Equally long lines are a matrix, unless a slot of several values shows the counts.
    has_counts = len({line[0] for line in lines}) == 1 and lines[0][0] != "1" and len(lines) > 3
    if len(slots) == 1 and min(slots) > 1 and (is_ragged or has_counts):
        return "multislot"
    return None


def _have_weights(lines: Sequence[Sequence[str]]) -> bool:
    """Lines that start with ``label:weight``; in slot text, the first slot would not vary."""
    labels = {line[0].partition(":")[0] for line in lines}
    indices = (
        [int(token.partition(":")[0]) for token in line[1:] if token[0] != "q"] for line in lines
    )
    is_fractional = any("." in line[0].partition(":")[2] for line in lines)
    return len(labels) > 1 and is_fractional and all(each == sorted(set(each)) for each in indices)


def _count_slots(tokens: Sequence[str]) -> int:
    """In a line where each count is followed by that many numbers; 0 for any other line."""
    at = slots = 0
    while at < len(tokens) and re.fullmatch(r"[1-9]\d{0,5}", tokens[at]):
        at, slots = at + 1 + int(tokens[at]), slots + 1
    return slots if at == len(tokens) and all(map(is_number, tokens)) else 0


def options_for(
    format: str, text: str, files: Sequence[NamedFile], given: Mapping[str, Any]
) -> list[Key]:
    keys = []
    if format == "libsvm":
        return _libsvm_options(_lines(text), files, given)
    if format == "paddlerec" and "order" not in given:
        keys.append(_order(_lines(text), files[0][0].url))
    option = {"paddlerec": "slots", "multislot": "slots", "tfrecord": "features"}.get(format)
    if not option or option in given or given.get("raw"):
        return keys
    source = SourceFiles(files, format, values_of(keys) | {**given})
    scans = [r.details()[option] for r in source.readers(source.opener) if r.column_names()]
    found = [dict(_entries(scan)) for scan in scans]
    widen = _widest_slot if option == "slots" else _widest_feature
    names = dict.fromkeys(name for types in found for name in types)
    stated = ",".join(f"{name}:{widen({types.get(name) for types in found})}" for name in names)
    return [*keys, Key(option, stated, "found in all files")] if stated else keys


def _entries(scan: str) -> Iterator[tuple[str, str]]:
    for entry in filter(None, re.split(r",(?![^\[]*\])", scan)):
        found = re.fullmatch(r"(.*):([a-z][^:]*(?::\d+)?)", entry)
        assert found
        yield found[1], found[2]


def _widest_slot(types: set[str | None]) -> str:
    """Of types such as ``int64:3``, and None where a file lacks the slot."""
    parts = [(type_ or "").partition(":") for type_ in types]
    order = ("", "uint64", "int64", "float32", "float64")
    dtype, widths = max((p[0] for p in parts), key=order.index), {p[2] for p in parts}
    return f"{dtype}:{widths.pop()}".rstrip(":") if len(widths) == 1 else dtype


def _widest_feature(types: set[str | None]) -> str:
    """Of types such as ``int64[3]`` and ``list<int64>?``. The reader reports other conflicts."""
    present = sorted({type_.rstrip("?") for type_ in types if type_} - {"none"}) or ["none"]
    optional = "?" * any(not type_ or type_.endswith("?") for type_ in types)
    dtype = re.search(r"float32|int64|binary", present[0])
    if len(present) == 1 or not dtype:
        return present[0] + optional
    return (f"steps<list<{dtype[0]}>>" if "steps" in present[0] else f"list<{dtype[0]}>") + optional


def _order(lines: Sequence[Sequence[str]], url: str) -> Key:
    """The side of the colon that has words, or else fewer different texts, names the slot."""
    pairs = [token.partition(":") for line in lines for token in line]
    left, right = {pair[0] for pair in pairs}, {pair[2] for pair in pairs}
    has_words = [not all(map(is_number, side)) for side in (left, right)]
    if any(has_words):
        return Key("order", "slot:value" if has_words[0] else "value:slot")
    if max(len(left), len(right)) < 1.5 * min(len(left), len(right)):
        remedy = "Pass `read={'order': 'slot:value'}` or `read={'order': 'value:slot'}`"
        raise DataError("either side of each colon could name the slot", path=url, remedy=remedy)
    order = "slot:value" if len(left) < len(right) else "value:slot"
    return guess("order", order, "the other side of the colon varies more")


def _libsvm_options(
    lines: Sequence[Sequence[str]], files: Sequence[NamedFile], given: Mapping[str, Any]
) -> list[Key]:
    keys = []
    if "base" not in given:
        has_zero = any(_has_index_zero(storage.Input(file)) for file, _ in files)
        why = "the first index is 0" if has_zero else "no index is 0, so index 1 becomes id 0"
        keys.append(guess("base", int(not has_zero), why))
    for option, mark in {"weights": ":", "multilabel": ","}.items():
        if any(mark in line[0] for line in lines):
            keys.append(guess(option, True, f"some labels hold a {mark!r}"))
    return keys + [Key("label_dtype", "int64")] * any(key.name == "multilabel" for key in keys)


def _has_index_zero(source: storage.Input) -> bool:
    with source.open_unpacked() as stream:
        while lines := stream.readlines(1 << 22):
            text = b"".join(lines)
            if b"0:" in text and _INDEX_ZERO.search(re.sub(rb"#.*", b"", text)):
                return True
    return False
