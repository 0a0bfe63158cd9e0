"""Puts a spec together from what the files' names and columns show."""

from collections.abc import Sequence

from tensorfmt.errors import DataError, UsageError, suggest
from tensorfmt.tools.infer import labels
from tensorfmt.tools.infer.classes import class_keys
from tensorfmt.tools.infer.dates import find_window
from tensorfmt.tools.infer.draft import Draft, Key, guess, values_of
from tensorfmt.tools.infer.fields import FieldMaker
from tensorfmt.tools.infer.findings import Column, Kind
from tensorfmt.tools.infer.layout import DataFiles, class_folders
from tensorfmt.tools.infer.sources import Hints, Source, look_at
from tensorfmt.wording import listed

BATCH_SIZE = 512


def draft_spec(path: str, url: str, hints: Hints) -> tuple[Draft, int]:
    """The spec that is to lie at ``url``, and how many samples it gives."""
    draft = Draft()
    data = DataFiles(path, url, draft, hints.format)
    dated = find_window(data, draft)
    if not dated and (split := data.splits()):
        draft.tables["split"] = split
    groups = [dated.files] if dated else data.sources()
    classes = None if dated or groups[1:] else class_folders(groups[0])
    sources = [look_at(files, hints, bool(classes)) for files in groups]
    _check_text_columns(sources, hints)
    if sources[1:]:
        _pair(sources, [files[0][0].url for files in groups])
    for files, source in zip(groups, sources, strict=True):
        paths = dated.keys if dated else data.paths(files, bool(groups[1:]))
        draft.sources.append([*paths, *source.keys])
    for column in sources[0].table.columns if dated else ():
        if dated and column.name in dated.folder_keys - {hints.label} and column.position is None:
            column.leave_out("it is the date of the window")
    _add_fields(draft, sources, hints, classes)
    if sources[0].table.is_text and "dtype" in hints.read and "features" in draft.fields:
        unwanted = ("dtype", "slot") if hints.read["dtype"] == "float64" else ("dtype",)
        draft.fields["features"] = [k for k in draft.fields["features"] if k.name not in unwanted]
    rows = _settle_empty_rows(draft, sources[0])
    if any("slot" in values_of(keys) for keys in draft.fields.values()):
        draft.tables["batches"] = [Key("size", BATCH_SIZE, "rows in a batch")]
    return draft, len(groups[0]) if sources[0].per_file else rows


def _check_text_columns(sources: Sequence[Source], hints: Hints) -> None:
    found = [column for source in sources for column in source.table.columns]
    for name in set(hints.text) - {n for c in found for n in (c.name, str(c.position))}:
        remedy = suggest(name, [column.name for column in found])
        raise UsageError(f"there is no column {name!r} to keep as text", remedy=remedy)


def _pair(sources: Sequence[Source], urls: Sequence[str]) -> None:
    """The second source holds the first one's labels."""
    inputs, targets = (source.table for source in sources)
    if inputs.rows != targets.rows:
        cause = f"it is named like the labels of {urls[0]}, but there are {targets.rows:,} labels"
        remedy = "Name only one of the two, or give them equally many rows"
        raise DataError(f"{cause} for {inputs.rows:,} rows", path=urls[1], remedy=remedy)


def _add_fields(
    draft: Draft, sources: Sequence[Source], hints: Hints, classes: tuple[str, list[str]] | None
) -> None:
    chosen, why = _choose_labels(sources, hints, bool(classes))
    for number, source in enumerate(sources):
        maker = FieldMaker(source.table, draft, number if sources[1:] else None, source.per_file)
        maker.add_fields(chosen, why, are_targets=number == 1)
    if not draft.fields:
        cause = f"no column can be a field. Left out are {listed(draft.left_out, 3)}"
        raise DataError(cause, remedy="Save the values as numbers, text or lists of them")
    if classes and not chosen and hints.label is None:
        folder = guess("from_path", classes[0], "each file's folder names its class")
        draft.add_field("label", [folder, *class_keys(classes[1])])
    elif classes:
        draft.leave_out([f"the folders' names ({listed(classes[1])})"], "they are not the label")
    elif not chosen and hints.label is None and len(sources[0].table.columns) > 1:
        draft.notes.append("no column looks like a label; `label=...` names one")


def _choose_labels(
    sources: Sequence[Source], hints: Hints, has_classes: bool
) -> tuple[list[Column], str]:
    """The label and why it is taken for one; after it, other columns that are named like labels."""
    tables = [source.table for source in sources]
    named = labels.named_labels(tables[0])
    if hints.label is not None:
        if not (stated := labels.stated_label(tables, hints.label)):
            return [], ""
        return [
            stated,
            *(c for c in named if c is not stated and labels.is_label_name(c.name)),
        ], ""
    if tables[1:]:
        used = [c for c in tables[1].columns if c.kind is not Kind.LEFT_OUT]
        own = used if len(used) == 1 else labels.named_labels(tables[1])
        return own, "its file is named like labels"
    if named:
        return named, "it is named like a label"
    found = None if has_classes or sources[0].per_file else labels.label_by_values(tables[0])
    return [found] if found else [], "it holds a few classes, so it may be the label"


def _settle_empty_rows(draft: Draft, source: Source) -> int:
    """Says what becomes of rows with no value at all, and gives the number of samples."""
    table = source.table
    takes_gaps = all({"missing", "nullable"} & values_of(k).keys() for k in draft.fields.values())
    if table.is_text and takes_gaps and "keep_trailing_gaps" not in values_of(source.keys):
        draft.sources[0].append(Key("keep_trailing_gaps", False, "empty last rows are padding"))
    if not table.empty_rows:
        return table.rows
    if takes_gaps:
        draft.notes.append(f"{table.empty_rows:,} rows hold no value at all, and become samples")
        return table.rows + table.empty_rows
    why = "this many rows hold no value at all; the build sets them aside and lists them"
    draft.tables["errors"] = [guess("max_rows", table.empty_rows, why)]
    return table.rows
