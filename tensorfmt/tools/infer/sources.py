"""Looks at one source's files: their format, their columns, and whether each is one sample."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.formats import registry
from tensorfmt.formats.schema import parts_of
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.formats.sourcing.sources import SourceFiles
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.tools.infer.content import source_keys
from tensorfmt.tools.infer.draft import Key, guess, values_of
from tensorfmt.tools.infer.findings import Column, Kind, Table
from tensorfmt.tools.infer.labels import named_labels
from tensorfmt.tools.infer.layout import is_media, split_in, suffix_of
from tensorfmt.tools.infer.spellings import is_number
from tensorfmt.tools.infer.tables import folder_keys, read_table
from tensorfmt.tools.infer.typed import read_typed

_SHARD_NAME = re.compile(r"part|shard|batch|chunk|-of-|train|test|(?<![a-z])[xy](?![a-z])", re.I)
_BY_CLASS = guess(
    "per_file", True, "each file in a class folder is a sample; false makes each row one"
)


class Hints(NamedTuple):
    """What the user has said."""

    format: str | None
    read: Mapping[str, Any]
    label: str | None
    text: Collection[str]


class Source(NamedTuple):
    keys: list[Key]  # the format and its options
    table: Table
    per_file: bool


def look_at(files: Sequence[NamedFile], hints: Hints, has_classes: bool) -> Source:
    format = hints.format
    if not format and (all(is_media(n) for _, n in files) or (has_classes and _is_prose(files))):
        format = "files"
    keys = source_keys(files, format, hints.read)
    format, is_settled = keys[0].value, "per_file" in hints.read
    if format == "files":
        return Source(keys, _files_table(files, hints.text), True)
    if format == "csv":
        options = [key for key in keys[1:] if key.name != "lists"]  # fields get a `separator`
        table = read_table(files, options, hints.read, hints.text)
        keys[1:] = options
        used = [column for column in table.columns if column.kind is not Kind.LEFT_OUT]
        has_label = hints.label or named_labels(table)
        if has_classes and not (is_settled or has_label) and all(c.numbers for c in used):
            keys.append(_BY_CLASS)
        return Source(keys, table, bool(values_of(keys).get("per_file")))
    known, others = registry.load(format).read_options.model_fields, list[Column]()
    if "arrays" in known and "arrays" not in hints.read:
        others = _choose_train_arrays(files, keys)
    if "per_file" in known:
        keys += _tensor_keys(files, keys, has_classes)
    table = read_typed(files, format, values_of(keys[1:]), hints.text)
    table.columns.extend(others)
    return Source(keys, table, False)


def _is_prose(files: Sequence[NamedFile]) -> bool:
    """Whether the files are documents, as in a folder of reviews for each rating."""
    if any(suffix_of(name) not in ("", ".txt", ".md", ".html", ".eml") for _, name in files):
        return False
    text = b" ".join(storage.Input(file).read(0, 2048) for file, _ in files[:5])
    words = text.decode(errors="replace").split()
    is_table = b"\0" in text or text.count(b"\t") + text.count(b",") > len(words) / 3
    return not is_table and sum(is_number(w.rpartition(":")[2]) for w in words) < len(words) / 4


def _files_table(files: Sequence[NamedFile], text: Collection[str]) -> Table:
    """The types are known, so the files need not be read."""
    source = SourceFiles(files, "files", {})
    keys = folder_keys(partial(source.readers, source.opener), text)
    columns = [Column("path", 0, tuple), Column("bytes", 1, tuple), *keys]
    return Table(columns, len(files), False, True)


def _choose_train_arrays(files: Sequence[NamedFile], keys: list[Key]) -> list[Column]:
    """Keras keeps x_train, y_train, x_test and y_test in one file. Gives those left out."""
    source = SourceFiles(files[:1], keys[0].value, values_of(keys[1:]) | {"per_file": True})
    splits = {name: split_in(name) for name in next(source.readers(source.opener)).column_names()}
    train = [name for name, split in splits.items() if split == ONLY_SPLIT]
    if not train or not set(splits.values()) - {ONLY_SPLIT, None}:
        return []
    keys.append(guess("arrays", train, "the other arrays' rows are other samples"))
    reason = "it is not of the train split; `read={'arrays': ...}` chooses others"
    return [Column(n, None, tuple, Kind.LEFT_OUT, reason) for n in splits if n not in train]


def _tensor_keys(files: Sequence[NamedFile], keys: Sequence[Key], has_classes: bool) -> list[Key]:
    """`per_file` where files are samples, with a `shape` if theirs differ."""
    options = values_of(keys[1:])
    if not files[1:]:
        return []
    source = SourceFiles(files, keys[0].value, options | {"per_file": True})
    forms = [[parts_of(t) for t in r.schema.types] for r in source.readers(source.opener)]
    # Of several arrays in a file, or of values that state no shape, nothing is guessed.
    shapes = {own[0].shape for own in forms if len(own) == 1 and own[0] and not own[0].lists}
    added = []
    if "per_file" not in options:
        are_vectors = len(shapes) == 1 and len(min(shapes)) == 1
        if has_classes:
            added = [_BY_CLASS]
        elif len({shape[1:] for shape in shapes}) > 1:
            added = [guess("per_file", True, "the files differ in shape, so each is one sample")]
        elif are_vectors and not any(_SHARD_NAME.search(name) for _, name in files):
            why = "each file is one vector of the same length; false makes a sample of each value"
            added = [guess("per_file", True, why)]
        else:
            why = "the first axis counts samples; true makes each file one sample"
            return [guess("per_file", False, why)]
    if (added or options["per_file"]) and len(shapes) > 1 and "shape" not in options:
        if len(set(map(len, shapes))) > 1:
            cause = "the files' tensors differ in their number of axes"
            raise DataError(
                cause, path=files[0][0].url, remedy="Name files of one kind, with a glob"
            )
        shape = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True)]
        added.append(Key("shape", shape, "-1 is an axis that varies"))
    return added
