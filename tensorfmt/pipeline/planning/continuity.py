"""Stops a build that would move rows between splits, or change what fields mean, unasked.

A model outlives a version of its dataset. Its test rows must stay test rows, and its embeddings
must keep their meaning.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.columns import text_array
from tensorfmt.digests import strict_json
from tensorfmt.errors import DataError, UsageError
from tensorfmt.pipeline.planning.inputs import InputFile
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.planning.known_files import KnownFile, known_files, old_root
from tensorfmt.pipeline.samples.unit_samples import text_in_path
from tensorfmt.spec.field import Field
from tensorfmt.spec.field_plan import FieldPlan, types_in
from tensorfmt.spec.keys import key_text
from tensorfmt.spec.recipe import Recipe, SplitKey, source_columns
from tensorfmt.spec.row_plan import FILE, RANDOM, ROW
from tensorfmt.spec.source_plan import are_positions
from tensorfmt.spec.transforms.ids import Hash
from tensorfmt.spec.writing import one_or_more, toml_key, toml_line
from tensorfmt.versions.manifest import Manifest, Version

_MOVES = "rows would move to another split"


class _Change(NamedTuple):
    cause: str
    lines: Sequence[str]  # that undo it: a table's heading and its keys, or a comment


def require_continuity(inventory: Inventory, recipe: Recipe, current: Version) -> None:
    old, spec = current.manifest, strict_json(recipe.spec.resolved())
    known = [known_files(inventory, old, number) for number in range(len(recipe.sources))]
    same_split = bool(recipe.spec.split) and spec["split"] == old.spec.get("split")
    kept = [name for name in spec["fields"] if spec["fields"][name] == old.spec["fields"].get(name)]
    changes: list[_Change] = []
    if any(old.recipe[key] != strict_json(recipe.described[key]) for key in ("columns", "fields")):
        changes += [change for name in kept for change in _other_columns(recipe, name, old)]
        changes += _other_time_units(recipe, old)
    changes += _other_names(recipe, known, same_split, kept)
    if same_split:
        changes += _other_first_source(recipe, known)
        changes += _other_row_numbers(recipe, spec, old, known[0])
        changes += _other_keys(recipe, old, known)
    if changes:
        lines = "\n\n".join("\n".join(change.lines) for change in changes)
        causes = "; and ".join(change.cause for change in changes)
        raise UsageError(
            f"compared with the current version, {causes}",
            path=inventory.loaded.url,
            remedy=f"To keep things as they were, set these keys in the spec:\n\n{lines}\n\n"
            "Or accept the change with `force=True`",
        )


def _other_names(
    recipe: Recipe,
    known: Sequence[Sequence[KnownFile]],
    same_split: bool,
    kept: Sequence[str],
) -> Iterator[_Change]:
    """``kept`` are the fields that the user has not changed."""
    keys = [key.plan for key in recipe.split_keys]
    # A field that only stores `_file` is meant to follow the name.
    fields = [p for p in recipe.fields if p.name in kept and (p.steps or p.names != (FILE,))]

    def effect(source: int, file: KnownFile) -> str | None:
        if file.entry.name == file.old_name:
            return None
        by_place = source == 0 and _follows(recipe, FILE, RANDOM)
        if same_split and (by_place or any(_sees_name(recipe, p, source, file) for p in keys)):
            return _MOVES
        if file.has_moved:  # as from one class's folder to another's, which is meant
            return None
        changed = (plan.name for plan in fields if _sees_name(recipe, plan, source, file))
        return next((f"the field {name!r} would get other values" for name in changed), None)

    for source, files in enumerate(known):
        renamed = [file for file in files if effect(source, file)]
        if not renamed:
            continue
        entry, old_name, *_ = renamed[0]
        cause = f"since {entry.path} would be named {entry.name!r}, not {old_name!r}"
        cause = f"{effect(source, renamed[0])}, {cause}"
        roots = {old_root(file) for file in files} - {None}
        lines = []
        if any(map(old_root, renamed)):
            root = sorted(map(str, roots))
            lines += [f"[[source]]  # number {source + 1}", toml_line("root", one_or_more(root))]
        lines += [
            f"# Restore {file.old_name} in place of {file.entry.path}"
            for file in renamed
            if not old_root(file)
        ][:5]
        yield _Change(cause, lines)


def _sees_name(recipe: Recipe, plan: FieldPlan, source: int, file: KnownFile) -> bool:
    """Whether the file's new name gives this field other values."""
    if plan.added and recipe.rows:
        return source == 0 and FILE in recipe.rows.needed_for(plan.names or ())
    if plan.columns or plan.source != source:
        return False
    try:
        before = file.entry._replace(name=file.old_name)
        return text_in_path(plan, before) != text_in_path(plan, file.entry)
    except DataError:  # the pattern has changed, or reading will say that it does not match
        return False


def _follows(recipe: Recipe, *built_in: str) -> bool:
    """Whether a row's split follows from its place, or from these built-in columns."""
    if not recipe.split_keys:
        return bool(recipe.spec.split and recipe.spec.split.ratios)
    added = [key.column for key in recipe.split_keys if key.plan.added]
    return bool(recipe.rows and set(built_in) & set(recipe.rows.needed_for(added)))


def _other_first_source(recipe: Recipe, known: Sequence[Sequence[KnownFile]]) -> Iterator[_Change]:
    firsts = {file.old_name for files in known for file in files if file.old_source == 0}
    new = [file for file in known[0] if file.old_source and file.entry.name not in firsts]
    if new and _follows(recipe, FILE, RANDOM):
        cause = f"{_MOVES}, since they would follow the name of {new[0].entry.path}"
        yield _Change(
            cause, [f"# Move the first [[source]] back to number {new[0].old_source + 1}"]
        )


def _other_row_numbers(
    recipe: Recipe, spec: Mapping[str, Any], old: Manifest, known: Sequence[KnownFile]
) -> Iterator[_Change]:
    then, now = old.spec["source"][0], spec["source"][0]
    keys = [key for key in ("header", "skip") if key in then and key in now]
    shifted = sum(then[key] for key in keys) != sum(now[key] for key in keys)
    if shifted and _follows(recipe, ROW, RANDOM) and any(file.is_unchanged for file in known):
        lines = ["[[source]]  # number 1", *(toml_line(key, then[key]) for key in keys)]
        yield _Change(f"{_MOVES}, since they would be counted from another line", lines)


def _other_keys(
    recipe: Recipe, old: Manifest, known: Sequence[Sequence[KnownFile]]
) -> Iterator[_Change]:
    split, keys = recipe.spec.split, recipe.split_keys
    if not (split and keys and any(known)):
        return
    before = old.recipe.get("split_keys") or [
        {"column": _key_in_0_2(recipe, old), "as_number": False}
    ]
    names = [key["column"] for key in before]
    kinds = one_or_more(["number" if key["as_number"] else "text" for key in before])
    if names != [key.column for key in keys]:
        if set(names) <= set(recipe.sources[keys[0].plan.source].names):
            which = "by" if split.ratios else "column"
            now = ", ".join(key.column for key in keys)
            cause = f"{_MOVES}, since `{which}` would mean {now}, not {', '.join(names)}"
            lines = [toml_line(which, one_or_more(names)), toml_line("by_as", kinds)]
            yield _Change(cause, ["[split]", *lines[: 2 if split.ratios else 1]])
        return
    for key, then in zip(keys, before if split.ratios else (), strict=False):
        if not key.is_text or key.as_number == then["as_number"]:
            continue
        if (example := _other_spelling(recipe, key, known[key.plan.source])) is not None:
            how = "a number" if key.as_number else "text"
            cause = f"{_MOVES}, since {key.column!r} would count as {how}{example}"
            yield _Change(cause, ["[split]", toml_line("by_as", kinds)])
            return


def _key_in_0_2(recipe: Recipe, old: Manifest) -> str:
    """Release 0.2.0 recorded only the spec's `by`, and took its one column as text."""
    key, by = recipe.split_keys[0], old.spec["split"]["by"]
    sources = source_columns(old.recipe)
    names = sources[min(key.plan.source, len(sources) - 1)]
    if isinstance(by, int):
        return names[by]
    plans = [FieldPlan.parse(plan) for plan in old.recipe["fields"] if plan["name"] == by]
    return plans[0].column_names(names)[0] if plans and by not in names else str(by)


def _other_spelling(recipe: Recipe, key: SplitKey, known: Sequence[KnownFile]) -> str | None:
    """An example of a key that differs as text and as a number. It reads the column to find one."""
    if key.plan.added:
        return "" if known else None
    for cells in (cells for file in known for cells in _key_cells(recipe, key, file.entry)):
        text, number = key_text([cells], [False]), key_text([cells], [True])
        if not text.equals(number):
            pairs = zip(text.to_pylist(), number.to_pylist(), strict=True)
            one, other = next(pair for pair in pairs if pair[0] != pair[1])
            return f", where {one.decode()!r} is {other.decode()!r} as a number"
    return None


def _key_cells(recipe: Recipe, key: SplitKey, entry: InputFile) -> Iterator[pa.Array]:
    if not key.plan.columns:
        yield text_array([text_in_path(key.plan, entry)])
        return
    source = recipe.sources[key.plan.source]
    reader = source.open(storage.Input(entry.file), name=entry.name)
    if names := reader.column_names():
        picks = [
            pick for pick in source.picks_for(names, entry.file.url) if pick.name == key.plan.name
        ]
        yield from (block.batch.column(0) for block in reader.pick(picks))


def _other_columns(recipe: Recipe, name: str, old: Manifest) -> Iterator[_Change]:
    """Positions, in `columns` and in salts, are those of whichever file is first."""
    sources = [source.names for source in recipe.sources]
    field = recipe.spec.fields[name]
    earlier = [FieldPlan.parse(p) for p in old.recipe["fields"] if p["name"].startswith(name)]
    then, old_salts = _columns_of(name, field, earlier, source_columns(old.recipe))
    now, new_salts = _columns_of(name, field, recipe.fields, sources)
    named = {column for names in sources if not are_positions(names) for column in names}
    swapped = (
        then != now[: len(then)] and set(then) <= named | set(now) and not named.isdisjoint(then)
    )
    causes = [f"would read {_some(now)}, not {_some(then)}"] if swapped else []
    lines = [toml_line("columns", one_or_more(then))] if swapped else []
    steps = list(written := old.spec["fields"][name].get("transform", []))
    for position, step in enumerate(field.transform or ()):
        if not isinstance(step, Hash) or step.salt in (False, "name"):
            continue
        before = dict(zip(then, step.salts(old_salts, then), strict=True))
        after = dict(zip(now, step.salts(new_salts, now), strict=True))
        moved = [column for column in now if before.get(column, after[column]) != after[column]]
        causes += [f"would get other ids, since its column {c!r} has moved" for c in moved[:1]]
        if moved or swapped:
            salts = list(map((after | before).get, then if swapped else now))
            steps[position] = {"hash": {"size": step.size, "salt": salts}}
    if causes:
        lines += [toml_line("transform", steps)] if steps != written else []
        yield _Change(f"the field {name!r} {causes[0]}", [f"[fields.{toml_key(name)}]", *lines])


def _other_time_units(recipe: Recipe, old: Manifest) -> Iterator[_Change]:
    """A time is stored as a count of its unit, which is the finest among the source's files."""
    before = {plan["name"]: plan for plan in old.recipe["fields"] if plan.get("other_types")}
    for plan, described in zip(recipe.fields, recipe.described["fields"], strict=True):
        earlier = before.get(plan.name)
        if not (earlier and plan.other_types) or earlier["settings"] != described["settings"]:
            continue
        then = types_in(earlier["other_types"])
        for column, type_ in types_in(plan.other_types).items():
            old_unit, unit = (getattr(each, "unit", None) for each in (then.get(column), type_))
            if old_unit and unit and old_unit != unit:
                cause = f"the field {plan.name!r} would count {unit}, not {old_unit}"
                yield _Change(cause, [f"# Store {column} as {then[column]} in every file"])


def _columns_of(
    name: str, field: Field, plans: Sequence[FieldPlan], sources: Sequence[Sequence[str]]
) -> tuple[list[str], list[int | str]]:
    """The columns and default salts of a field, which `per_column` gives several plans."""
    names, salts = list[str](), list[int | str]()
    for plan in (plan for plan in plans if plan.name.startswith(name)):
        own = plan.column_names(sources[plan.source])
        if plan.name == (f"{name}_{own[0]}" if field.per_column else name):
            names += own
            salts += plan.salts
    return names, salts


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:4])) + ", ..." * (len(names) > 4)
