"""Resolves the spec against an inventory, with every error that shows before any work."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Protocol

from tensorfmt.errors import DataError, UsageError
from tensorfmt.formats.samples import SampleCodec
from tensorfmt.pipeline.checks import check_names
from tensorfmt.pipeline.fitting.carry import require_max_sizes
from tensorfmt.pipeline.planning import frozen
from tensorfmt.pipeline.planning.inputs import InputFile
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.recipe import Recipe
from tensorfmt.spec.resolving import resolve
from tensorfmt.spec.slotting import Slotting, stored_schema
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.spec.user_code import UserCode
from tensorfmt.spec.window import periods_in
from tensorfmt.versions.manifest import Version


class Inputs(Protocol):
    """What a recipe is made from: an inventory, or a preview's files, which are not hashed."""

    @property
    def loaded(self) -> LoadedSpec: ...

    @property
    def sources(self) -> Sequence[Sequence[InputFile]]: ...

    @property
    def lookups(self) -> Sequence[Sequence[InputFile]]: ...

    @property
    def code(self) -> UserCode: ...

    @property
    def frozen(self) -> Version | None: ...


def make_recipe(inventory: Inputs) -> tuple[Recipe, SampleCodec]:
    """The recipe, with every error that the spec and the first files can show."""
    loaded = inventory.loaded
    try:
        recipe = resolve(loaded.spec, inventory.sources, inventory.code, inventory.lookups)
        if inventory.frozen:
            recipe = frozen.adopt(recipe, inventory.frozen)
        elif recipe.fitted_steps and ONLY_SPLIT not in loaded.spec.split_names:
            cause = "statistics are fitted on the split named train, and there is none"
            raise UsageError(cause, place="split", remedy="Name one split train, or set `frozen`")
        require_max_sizes(recipe)
        schema = stored_schema(recipe, recipe.blank_states())
        Slotting(recipe, schema)
        check_names(loaded.spec.checks, schema)
    except UsageError as wrong:
        wrong.path = wrong.path or loaded.url
        raise
    return recipe, SampleCodec(schema)


def splits_by_input(loaded: LoadedSpec) -> Callable[[InputFile], str | None]:
    """Gives the split of a file's rows, or None where each row decides its own."""
    split = loaded.spec.split
    if split and split.days:
        by_period = _splits_by_period(split.days, loaded)
        return lambda entry: by_period[entry.period]
    globs = split and split.files
    return lambda entry: _split_by_name(entry, globs) if globs else None


def _splits_by_period(ranges: Mapping[str, str], loaded: LoadedSpec) -> dict[str, str]:
    names: dict[str, list[str]] = {period: [] for period in loaded.periods}
    for name, ends in ranges.items():
        for period in periods_in(ends, loaded.periods):
            names[period].append(name)
    for period, own in names.items():
        if len(own) != 1:
            remedy = 'Give each its one range, such as { train = "0:-1", test = "-1:" }'
            raise UsageError(
                f"{period} is {_in(own)}", path=loaded.url, place="split.days", remedy=remedy
            )
    return {period: own[0] for period, own in names.items()}


def _split_by_name(entry: InputFile, globs: Mapping[str, Sequence[str]]) -> str:
    path = PurePosixPath(entry.path)
    names = [name for name, own in globs.items() if any(map(path.match, own))]
    if len(names) != 1:
        remedy = "Make one entry of [split] files match it"
        raise DataError(f"it is {_in(names)}", path=entry.file.url, remedy=remedy)
    return names[0]


def _in(splits: Sequence[str]) -> str:
    return f"in the splits {' and '.join(splits)}" if splits else "in no split"
